//! The column codec. `docs/codec.md` describes its bytes.
//!
//! Items are cut into rows, and rows with the same sites share a template. Each column is then coded by itself, with
//! the help of two earlier ones at most. A block is a head, and then parts that can be read without each other.

mod choose;
mod dictionary;
mod entries;
mod guesses;
mod head;
mod misses;
mod plan;
mod reader;
mod render;
mod rows;
mod segments;
mod statistics;
mod streams;
mod table;
mod templates;
mod writer;

pub use dictionary::WordSource;
pub use head::{Fetch, Head, Unread, head_len};
pub use reader::Columns;
pub use segments::{Hole, Item, Segments, Shape};
pub use statistics::{Kinds, Statistics};
pub use writer::encode;

// The scopes of the three sequences that give the rows their shape.
const PIECES: u32 = 0;
const TEMPLATES: u32 = 1;
const FIXING: u32 = 2;
