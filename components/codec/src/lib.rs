//! Turns one block's bytes into fewer, and back. `docs/codec.md` describes the bytes.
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
mod rows;
mod sections;
mod split;
#[cfg(test)]
mod tests;
mod token;
mod value;
mod window;
mod words;

pub use block::{Undecodable, decode, encode};
pub use columns::{Columns, Fetch, Head, Hole, Item, Kinds, Segments, Shape, Statistics, Unread, WordSource, head_len};
pub use filter::BlockFilter;
pub use formats::{COLUMNS, MIXED_COLUMNS, Wanted};
pub use layout::{ColumnId, SiteId};
pub use level::{LARGE_BLOCK_LEN, block_len, level_for};
pub use split::Cut;
