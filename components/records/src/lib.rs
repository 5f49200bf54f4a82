//! What a log's bytes mean: their container, where each record lies, and when it happened.
//!
//! This crate is synchronous, and nothing in it affects what is stored.

#[cfg(any(test, feature = "checks"))]
pub mod checks;
mod container;
mod framing;
pub mod json;
mod spelling;
#[cfg(test)]
mod tests;
mod time;

pub use container::{Container, Recompressor, estimate_decoded_size};
pub use framing::{Record, Scanner, continues};
pub use time::{EventTime, TimeReader, Times};
