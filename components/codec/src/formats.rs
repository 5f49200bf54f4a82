//! The codecs that a block can be stored in, by id.

use std::ops::Range;

use crate::columns::{self, Columns, Head, Unread, head_len};
use crate::entropy::{Adaptive, Mixing};
use crate::filter::BlockFilter;
use crate::level::Effort;
use crate::rows;
use crate::split::Cut;
use crate::window::{Sink, Window};

pub const STORED: u8 = 0;
pub const ZSTD: u8 = 1;
/// Only archives of format 1 have these two.
pub const ROWS: u8 = 2;
pub const MIXED_ROWS: u8 = 3;
pub const COLUMNS: u8 = 4;
pub const MIXED_COLUMNS: u8 = 5;

/// `None` means that the codec does not take this block.
pub fn encode(codec: u8, plain: &[u8], cuts: &[Cut], effort: &Effort) -> Option<Vec<u8>> {
    match codec {
        ZSTD => {
            let mut compressor = zstd::bulk::Compressor::new(effort.zstd_level).ok()?;
            compressor.long_distance_matching(true).ok()?;
            compressor.compress(plain).ok()
        }
        COLUMNS => columns::encode::<Adaptive<_>>(plain, cuts, effort),
        MIXED_COLUMNS => columns::encode::<Mixing<_>>(plain, cuts, effort),
        _ => None,
    }
}

/// Says, from a block's dictionaries, whether the rest of it is needed.
pub type Wanted<'a> = Option<&'a dyn Fn(&BlockFilter) -> bool>;

/// Gives a block's `len` bytes to `sink`, in parts, or none if they are not `wanted`.
/// `None` means damage, or that the sink refused.
pub fn decode(codec: u8, stored: &[u8], len: usize, wanted: Wanted<'_>, sink: Sink<'_>) -> Option<()> {
    let mut whole = |plain: &[u8]| (plain.len() == len).then(|| sink(plain)).flatten();
    match codec {
        STORED => whole(stored),
        ZSTD => whole(&zstd::bulk::decompress(stored, len).ok()?),
        ROWS => rows::decode::<Adaptive<_>>(stored, wanted, Window::new(len, sink)),
        MIXED_ROWS => rows::decode::<Mixing<_>>(stored, wanted, Window::new(len, sink)),
        _ => with_head(codec, stored, len, |mut head| match wanted {
            Some(wanted) if !wanted(&head.filter()?) => Ok(()),
            _ => Columns::new(head)?.render_all(sink),
        }),
    }
}

/// Has `read` read a block of the column codec, all of which is at hand.
pub fn with_head<T>(
    codec: u8,
    stored: &[u8],
    len: usize,
    read: impl FnOnce(Head<'_>) -> Result<T, Unread>,
) -> Option<T> {
    let mut fetch =
        |ranges: &[Range<usize>]| ranges.iter().map(|range| Some(stored.get(range.clone())?.to_vec())).collect();
    Head::open(codec, len, &stored[..head_len(codec, stored)?], &mut fetch).and_then(read).ok()
}
