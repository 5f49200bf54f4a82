//! The `.bale` format and its codec. `docs/format.md` describes the bytes.
//!
//! This crate is synchronous, and never touches the network, files or SQL.

mod block;
#[cfg(any(test, feature = "checks"))]
pub mod checks;
mod codec;
mod container;
mod error;
pub mod events;
mod level;
mod manifest;
mod packer;
mod table;
#[cfg(test)]
mod tests;

pub use block::{Block, MAX_BLOCK_LEN, PackedBlock, Start};
pub use codec::Sieve;
pub use container::{Container, Recompressor, estimate_decoded_size};
pub use error::{Damage, Unknown};
pub use manifest::{Entry, Hash, Hasher, Header, Manifest, Source};
pub use packer::{Packer, PlainBlock};
