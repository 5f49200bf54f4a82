//! Logs as events: where each record lies, and when it happened. Nothing here affects content.

pub mod json;
mod records;
mod spelling;
mod time;

pub(crate) use records::continues;
pub use records::{Record, Scanner};
pub use time::{EventTime, TimeReader, Times};
