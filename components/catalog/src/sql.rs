//! Statements with their arguments, and the rows that they give.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use logbale_records::Times;
use logbale_task_io::{
    ArchiveName, AttemptKey, DatasetName, JobId, Key, Location, Message, ObjectId, ObjectMeta, RunnerJobId, SourceId,
    StoreRef,
};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Row as _};

use crate::dialect::Dialect;
use crate::{Error, Result};

/// Rows in one statement. It keeps the arguments below every database's limit.
pub const BATCH: usize = 1000;

#[derive(PartialEq)]
pub enum Arg {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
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
    Vec<u8> => |bytes| Self::Bytes(bytes);
    &Key => |key| Self::Bytes(key.0.clone());
}

/// A statement. Its text is made of literals alone, so users' text reaches it only as arguments.
#[derive(Default)]
pub struct Sql {
    text: String,
    args: Vec<Arg>,
}

macro_rules! sql {
    ($text:expr $(, $arg:expr)* $(,)?) => {
        $crate::sql::Sql::default().and($text, row![$($arg),*])
    };
}
pub(crate) use sql;

impl Sql {
    pub fn and(mut self, text: &'static str, args: impl IntoIterator<Item = Arg>) -> Self {
        self.text.extend([" ", text]);
        self.args.extend(args);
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

    pub fn into_query(self, dialect: Dialect) -> Query<'static, Any, AnyArguments> {
        self.args.into_iter().fold(sqlx::query(AssertSqlSafe(dialect.statement(&self.text))), |query, arg| match arg {
            Arg::Integer(number) => query.bind(number),
            Arg::Text(text) => query.bind(text),
            Arg::Bytes(bytes) => query.bind(bytes),
        })
    }
}

/// A row, whose columns are read from left to right.
pub struct Row {
    row: AnyRow,
    next: usize,
}

impl Row {
    pub fn get<T: for<'r> sqlx::Decode<'r, Any> + sqlx::Type<Any>>(&mut self) -> Result<T> {
        self.next += 1;
        self.row.try_get(self.next - 1).map_err(unreadable)
    }

    pub fn count(&mut self) -> Result<u64> {
        self.get::<i64>()?.try_into().map_err(unreadable)
    }

    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.count()? != 0)
    }

    /// Reads milliseconds. Fewer than none, as after a step of the clock, are none.
    pub fn span(&mut self) -> Result<Option<Duration>> {
        Ok(self.get::<Option<i64>>()?.map(|millis| Duration::from_millis(millis.max(0) as u64)))
    }

    pub fn optional<T: FromStr<Err: Display>>(&mut self) -> Result<Option<T>> {
        self.get::<Option<String>>()?.map(|text| text.parse().map_err(unreadable)).transpose()
    }

    pub fn parse<T: FromStr<Err: Display>>(&mut self) -> Result<T> {
        self.get::<String>()?.parse().map_err(unreadable)
    }

    pub fn message<T: Message>(&mut self) -> Result<T> {
        Ok(T::from_msgpack(&self.get::<Vec<u8>>()?)?)
    }

    pub fn store(&mut self) -> Result<StoreRef> {
        self.get::<String>()?.try_into().map_err(unreadable)
    }

    /// Reads the first and last time, and whether any are floating or unknown.
    pub fn times(&mut self) -> Result<Times> {
        let range = self.get::<Option<i64>>()?.zip(self.get()?);
        Ok(Times { range, floating: self.flag()?, unknown: self.flag()?, inherits: false })
    }

    /// Reads a store's name and a key.
    pub fn location(&mut self) -> Result<Location> {
        Ok(Location { store: self.store()?, key: Key(self.get()?) })
    }

    /// Reads a key, a version, a size and a time.
    pub fn meta(&mut self) -> Result<ObjectMeta> {
        Ok(ObjectMeta { key: Key(self.get()?), version: self.get()?, size: self.count()?, modified_ns: self.get()? })
    }
}

pub fn read_rows<T>(rows: Vec<AnyRow>, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
    rows.into_iter().map(|row| read(&mut Row { row, next: 0 })).collect()
}

fn unreadable(error: impl Display) -> Error {
    Error::Unreadable(error.to_string())
}

/// A message as it is stored: of bounded length, and without the NUL that some databases refuse.
pub fn storable(message: &str) -> String {
    message.chars().take(2000).map(|character| if character == '\0' { ' ' } else { character }).collect()
}
