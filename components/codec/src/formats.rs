//! The codecs that a block can be stored in, by id.

use crate::columns::{self, Opened};
use crate::entropy::{Adaptive, Coder, Decoder, Mixing};
use crate::filter::BlockFilter;
use crate::render::Sink;

use crate::level::Effort;

pub const STORED: u8 = 0;
pub const ZSTD: u8 = 1;
pub const LOG: u8 = 2;
pub const MIXED_LOG: u8 = 3;

/// `None` means that the codec does not take this block.
pub fn encode(codec: u8, plain: &[u8], effort: &Effort) -> Option<Vec<u8>> {
    match codec {
        ZSTD => {
            let mut compressor = zstd::bulk::Compressor::new(effort.zstd_level).ok()?;
            compressor.long_distance_matching(true).ok()?;
            compressor.compress(plain).ok()
        }
        LOG => columns::encode::<Adaptive<_>>(plain, effort),
        MIXED_LOG => columns::encode::<Mixing<_>>(plain, effort),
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
        LOG => decode_log::<Adaptive<_>>(stored, len, wanted, sink),
        MIXED_LOG => decode_log::<Mixing<_>>(stored, len, wanted, sink),
        _ => None,
    }
}

fn decode_log<'a, C: Coder<Range = Decoder<'a>>>(
    stored: &'a [u8],
    len: usize,
    wanted: Wanted<'_>,
    sink: Sink<'_>,
) -> Option<()> {
    let opened = Opened::new::<C>(stored, len)?;
    if wanted.is_none_or(|wanted| wanted(&opened.filter())) { opened.decode::<C>(sink) } else { Some(()) }
}
