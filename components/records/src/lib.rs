//! What a log's bytes mean: the text inside its containers, its records, their fields, and when each happened.
//!
//! This crate is synchronous, and nothing in it affects the content that is stored.

#[cfg(any(test, feature = "checks"))]
pub mod checks;
mod container;
mod division;
mod envelopes;
mod fields;
mod framing;
pub mod json;
pub mod names;
mod opening;
mod record;
mod rules;
mod streams;
mod style;
mod summary;
#[cfg(test)]
mod tests;
mod time;
mod wrapping;

pub use container::{Container, Recompressor, estimate_decoded_size, has_compressed_name};
pub use division::{Division, Framing};
pub use fields::{Field, SEVERITIES, TEXT_KEY};
pub use framing::continues;
pub use opening::{Flaw, Limits, Member, Sink, open};
pub use record::{Record, Records};
pub use rules::{BadSetting, Context, Rules};
pub use style::Style;
pub use summary::{Holds, Part, Summary};
pub use time::{Doubt, EventTime, Stamp, Times};
pub use wrapping::{is_wrapped, without_bom};
