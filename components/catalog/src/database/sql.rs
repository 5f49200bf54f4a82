//! Statements with their arguments.

use std::time::Duration;

use logbale_task_io::{ArchiveName, AttemptKey, DatasetName, JobId, Key, ObjectId, RunnerJobId, SourceId, StoreRef};
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::dialect::Dialect;

/// Rows in one statement. It keeps the arguments below every database's limit.
pub const BATCH: usize = 1000;

#[derive(Clone, PartialEq)]
pub enum Arg {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! args {
    ($($kind:ty => |$value:ident| $arg:expr;)*) => {
        $(impl From<$kind> for Arg {
            fn from($value: $kind) -> Self {
                $arg
            }
        })*
    };
}

args! {
    Option<i64> => |number| Self::Integer(number);
    i64 => |number| Some(number).into();
    u64 => |number| i64::try_from(number).unwrap_or(i64::MAX).into();
    usize => |number| (number as u64).into();
    u32 => |number| i64::from(number).into();
    bool => |flag| i64::from(flag).into();
    JobId => |id| id.0.into();
    ObjectId => |id| id.0.into();
    SourceId => |id| id.0.into();
    // In milliseconds, and small enough to add to a time.
    Duration => |span| (span.as_millis().min(1 << 60) as u64).into();
    String => |text| Self::Text(Some(text));
    &str => |text| text.to_owned().into();
    Option<String> => |text| Self::Text(text);
    AttemptKey => |key| key.to_string().into();
    ArchiveName => |name| name.to_string().into();
    &RunnerJobId => |id| id.to_string().into();
    &DatasetName => |name| name.as_str().into();
    &StoreRef => |store| String::from(store.clone()).into();
    Option<Vec<u8>> => |bytes| Self::Bytes(bytes);
    Vec<u8> => |bytes| Some(bytes).into();
    &Key => |key| key.0.clone().into();
}

/// A statement. Its text is made of literals alone, so users' text reaches it only as arguments.
#[derive(Clone, Default)]
pub struct Sql {
    text: String,
    args: Vec<Arg>,
}

impl Sql {
    pub fn and(mut self, text: &'static str, args: impl IntoIterator<Item = Arg>) -> Self {
        self.text.extend([" ", text]);
        self.args.extend(args);
        self
    }

    pub fn then(mut self, more: Self) -> Self {
        self.text.push_str(&more.text);
        self.args.extend(more.args);
        self
    }

    /// Adds `(?, ?, ...)`.
    pub fn list(mut self, items: impl IntoIterator<Item = impl Into<Arg>>) -> Self {
        for (index, item) in items.into_iter().enumerate() {
            self.text.push_str(if index == 0 { " (?" } else { ",?" });
            self.args.push(item.into());
        }
        self.and(")", [])
    }

    /// Adds `VALUES (?, ...), (?, ...)`.
    pub fn values<const N: usize>(self, rows: impl IntoIterator<Item = [Arg; N]>) -> Self {
        rows.into_iter()
            .enumerate()
            .fold(self, |sql, (index, row)| sql.and(if index == 0 { "VALUES" } else { "," }, []).list(row))
    }

    pub(super) fn into_query(self, dialect: Dialect) -> Query<'static, Any, AnyArguments> {
        self.args.into_iter().fold(sqlx::query(AssertSqlSafe(dialect.statement(&self.text))), |query, arg| match arg {
            Arg::Integer(number) => query.bind(number),
            Arg::Text(text) => query.bind(text),
            Arg::Bytes(bytes) => query.bind(bytes),
        })
    }
}

/// A message as it is stored: of bounded length, and without the NUL that some databases refuse.
pub fn storable(message: &str) -> String {
    message.chars().take(2000).map(|character| if character == '\0' { ' ' } else { character }).collect()
}
