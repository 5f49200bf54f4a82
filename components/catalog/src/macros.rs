//! A shorthand that most of this crate's files use.

/// An array of arguments.
macro_rules! row {
    ($($arg:expr),* $(,)?) => {
        [$($crate::sql::Arg::from($arg)),*]
    };
}
