//! Shorthands that most of this crate's files use.

/// An array of arguments.
macro_rules! row {
    ($($arg:expr),* $(,)?) => {
        [$($crate::database::Arg::from($arg)),*]
    };
}

/// A statement with its arguments.
macro_rules! sql {
    ($text:expr $(, $arg:expr)* $(,)?) => {
        $crate::database::Sql::default().and($text, row![$($arg),*])
    };
}
