//! The codecs that turn one block's bytes into fewer, and back.

mod columns;
mod entropy;
mod layout;
mod model;
mod render;
mod split;
mod token;
mod value;
mod words;

pub use columns::{decode, encode};
