//! Reads rows. Columns are integers, text or bytes, and `#[sqlx(try_from = "...")]` names the kind that a field comes from.

use std::fmt::Display;
use std::time::Duration;

use logbale_records::Times;
use logbale_task_io::{
    ArchiveName, AttemptKey, DatasetName, ExecutionPolicy, JobConfig, JobId, Key, Location, Message, ObjectId, Reading,
    RunnerJobId, SourceConfig, SourceId, StoreRef,
};
use sqlx::any::AnyRow;
use sqlx::{Any, FromRow, Row as _};

use crate::{Error, JobKind, JobStatus, Owner, Result, TombstoneKind};

#[derive(sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct Number(i64);

#[derive(sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct Text(String);

#[derive(sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct Bytes(Vec<u8>);

macro_rules! columns {
    ($($column:ident($value:ident) => $read:expr, for $($kind:ty),+;)*) => {
        $($(impl TryFrom<$column> for $kind {
            type Error = Error;

            fn try_from($column($value): $column) -> Result<Self> {
                $read
            }
        }

        impl TryFrom<Nullable<$column>> for Option<$kind> {
            type Error = Error;

            fn try_from(column: Nullable<$column>) -> Result<Self> {
                column.0.map(<$kind>::try_from).transpose()
            }
        })+)*
    };
}

columns! {
    Number(number) => number.try_into().map_err(unreadable), for u64, u32, usize;
    Number(number) => Ok(number != 0), for bool;
    Number(number) => Ok(Self(number)), for JobId, ObjectId, SourceId;
    // Fewer milliseconds than none, as after a step of the clock, are none.
    Number(millis) => Ok(Self::from_millis(millis.max(0) as u64)), for Duration;
    Text(text) => text.parse().map_err(unreadable),
        for ArchiveName, AttemptKey, DatasetName, JobKind, JobStatus, Owner, RunnerJobId, TombstoneKind;
    Text(text) => text.try_into().map_err(unreadable), for StoreRef;
    Bytes(bytes) => Ok(Self(bytes)), for Key;
    Bytes(bytes) => Ok(Self::from_msgpack(&bytes)?), for ExecutionPolicy, JobConfig, Reading, SourceConfig;
}

/// A column that may be null, for a field that is an `Option`.
#[derive(sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct Nullable<C>(Option<C>);

#[derive(FromRow)]
pub struct LocationRow {
    #[sqlx(try_from = "Text")]
    store: StoreRef,
    #[sqlx(try_from = "Bytes")]
    object_key: Key,
}

impl From<LocationRow> for Location {
    fn from(row: LocationRow) -> Self {
        Self { store: row.store, key: row.object_key }
    }
}

#[derive(FromRow)]
pub struct TimesRow {
    first_time: Option<i64>,
    last_time: Option<i64>,
    times_floating: i64,
    times_unknown: i64,
}

impl From<TimesRow> for Times {
    fn from(row: TimesRow) -> Self {
        let range = row.first_time.zip(row.last_time);
        Self { range, floating: row.times_floating != 0, unknown: row.times_unknown != 0, inherits: false }
    }
}

pub struct Row(pub(super) AnyRow);

impl Row {
    pub fn named<T: for<'r> FromRow<'r, AnyRow>>(&self) -> Result<T> {
        T::from_row(&self.0).map_err(unreadable)
    }

    /// As [`named`](Self::named), for a type that is made from the row type `R`.
    pub fn by_way_of<R: for<'r> FromRow<'r, AnyRow>, T: From<R>>(&self) -> Result<T> {
        self.named::<R>().map(T::from)
    }

    /// Its only column.
    pub fn get<T: for<'r> sqlx::Decode<'r, Any> + sqlx::Type<Any>>(&self) -> Result<T> {
        self.0.try_get(0).map_err(unreadable)
    }

    pub fn number<T: TryFrom<Number, Error = Error>>(&self) -> Result<T> {
        self.get::<Number>()?.try_into()
    }

    pub fn text<T: TryFrom<Text, Error = Error>>(&self) -> Result<T> {
        self.get::<Text>()?.try_into()
    }
}

pub(super) fn read_rows<T>(rows: Vec<AnyRow>, read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    rows.into_iter().map(|row| read(&Row(row))).collect()
}

pub fn unreadable(error: impl Display) -> Error {
    Error::Unreadable(error.to_string())
}
