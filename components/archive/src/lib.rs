//! The `.bale` format and its codec. `docs/format.md` describes the bytes.
//!
//! This crate is synchronous, and never touches the network, files or SQL.

mod block;
mod codec;
mod container;
mod error;
mod manifest;
mod packer;
mod table;

pub use block::{Block, MAX_BLOCK_LEN, PackedBlock};
pub use container::{Container, Recompressor, estimate_decoded_size};
pub use error::Damage;
pub use manifest::{Entry, Hash, Hasher, Header, Manifest, Source};
pub use packer::{Packer, PlainBlock};
