//! The `.bale` format: blocks and their manifest. `docs/format.md` describes the bytes.
//!
//! This crate is synchronous, and never touches the network, files or SQL.

mod block;
#[cfg(any(test, feature = "checks"))]
pub mod checks;
mod error;
mod manifest;
mod packer;
mod table;
#[cfg(test)]
mod tests;

pub use block::{Block, MAX_BLOCK_LEN, PackedBlock, Start};
pub use error::{Damage, Unknown};
pub use manifest::{Entry, Hash, Hasher, Header, Manifest, Outline, SourceContainer};
pub use packer::{Packer, PlainBlock};
