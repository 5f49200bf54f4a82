//! Turns one block's bytes into fewer, and back. `docs/log-codec.md` and `docs/column-codec.md` describe the bytes.
//!
//! This crate is synchronous, and knows nothing of archives, event times or queries.

mod block;
#[cfg(any(test, feature = "checks"))]
pub mod checks;
mod columns;
mod dictionaries;
mod entropy;
mod filter;
mod formats;
mod layout;
mod level;
mod model;
mod sections;
mod split;
#[cfg(test)]
mod tests;
mod token;
mod value;
mod window;
mod words;

pub use block::{Undecodable, decode, encode};
pub use filter::BlockFilter;
pub use formats::{COLUMNS, MIXED_LOG, Wanted};
pub use level::{LARGE_BLOCK_LEN, block_len, level_for};
