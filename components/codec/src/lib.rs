//! Turns one block's bytes into fewer, and back. `docs/log-codec.md` describes the bytes.
//!
//! This crate is synchronous, and knows nothing of archives, event times or queries.

mod block;
#[cfg(any(test, feature = "checks"))]
pub mod checks;
mod columns;
mod entropy;
mod filter;
mod formats;
mod layout;
mod level;
mod model;
mod render;
mod split;
#[cfg(test)]
mod tests;
mod token;
mod value;
mod words;

pub use block::{Undecodable, decode, encode};
pub use filter::BlockFilter;
pub use formats::{LOG, MIXED_LOG, Wanted};
pub use level::{LARGE_BLOCK_LEN, block_len, level_for};
