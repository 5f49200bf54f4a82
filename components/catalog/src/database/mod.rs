//! What every subject stands on: connections, dialects, statements, rows and transactions.

mod connection;
mod dialect;
mod migrate;
mod owner;
mod reserve;
mod rows;
mod sql;
mod transaction;

pub use connection::Catalog;
#[cfg(feature = "checks")]
pub use migrate::first_schema;
pub use reserve::Reserve;
pub(crate) use rows::{Bytes, LocationRow, Nullable, Number, Row, Text, TimesRow, unreadable};
pub(crate) use sql::{Arg, BATCH, Sql, storable};
pub(crate) use transaction::{Named, Reader, Tx};
