//! The `.bale` format: blocks, their index and their manifest. `docs/format.md` describes the bytes.
//!
//! This crate is synchronous, and never touches the network, files or SQL.

mod block;
#[cfg(any(test, feature = "checks"))]
pub mod checks;
mod error;
mod gather;
mod index;
mod manifest;
mod packer;
mod table;
mod terms;
#[cfg(test)]
mod tests;
mod writer;

pub use block::{Block, Checked, MAX_BLOCK_LEN, PackedBlock, Start};
pub use error::{Damage, Unknown};
pub use index::Index;
pub use manifest::{Entry, Hash, Hasher, Header, Manifest, Outline, SourceContainer};
pub use packer::{Packer, PlainBlock, usual_block_len};
pub use terms::{Coverage, Needle, Term};
pub use writer::Writer;
