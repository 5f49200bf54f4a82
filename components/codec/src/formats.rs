//! The codecs that a block can be stored in, by id.

use crate::dictionaries::Dictionaries;
use crate::entropy::{Adaptive, Coder, Decoder, Mixing};
use crate::filter::BlockFilter;
use crate::level::Effort;
use crate::window::{Sink, Window};
use crate::{columns, model};

pub const STORED: u8 = 0;
pub const ZSTD: u8 = 1;
/// Only version 0.1 wrote this.
pub const LOG: u8 = 2;
pub const MIXED_LOG: u8 = 3;
pub const COLUMNS: u8 = 4;

/// `None` means that the codec does not take this block.
pub fn encode(codec: u8, plain: &[u8], effort: &Effort) -> Option<Vec<u8>> {
    match codec {
        ZSTD => {
            let mut compressor = zstd::bulk::Compressor::new(effort.zstd_level).ok()?;
            compressor.long_distance_matching(true).ok()?;
            compressor.compress(plain).ok()
        }
        MIXED_LOG => model::encode::<Mixing<_>>(plain, effort),
        COLUMNS => columns::encode(plain, effort),
        _ => None,
    }
}

/// Says, from a block's dictionaries, whether the rest of it is needed.
pub type Wanted<'a> = Option<&'a dyn Fn(&BlockFilter) -> bool>;

/// Gives a block's `len` bytes to `sink`, in parts, or none if they are not `wanted`.
/// `None` means damage, or that the sink refused.
pub fn decode(codec: u8, mut stored: &[u8], len: usize, wanted: Wanted<'_>, sink: Sink<'_>) -> Option<()> {
    let mut whole = |plain: &[u8]| (plain.len() == len).then(|| sink(plain)).flatten();
    match codec {
        STORED => whole(stored),
        ZSTD => whole(&zstd::bulk::decompress(stored, len).ok()?),
        LOG => decode_log::<Adaptive<_>>(stored, len, wanted, sink),
        MIXED_LOG => decode_log::<Mixing<_>>(stored, len, wanted, sink),
        COLUMNS => match read_dictionaries::<Adaptive<_>>(&mut stored, len, wanted)? {
            Some(dictionaries) => columns::decode(dictionaries, stored, Window::new(len, sink)),
            None => Some(()),
        },
        _ => None,
    }
}

fn decode_log<'a, C: Coder<Range = Decoder<'a>>>(
    mut stored: &'a [u8],
    len: usize,
    wanted: Wanted<'_>,
    sink: Sink<'_>,
) -> Option<()> {
    let trusted = *stored.split_off_first()?;
    match read_dictionaries::<C>(&mut stored, len, wanted)? {
        Some(dictionaries) => model::decode::<C>(dictionaries, trusted, stored, Window::new(len, sink)),
        None => Some(()),
    }
}

/// The inner `None` means that the rest of the block is not `wanted`.
fn read_dictionaries<'a, C: Coder<Range = Decoder<'a>>>(
    stored: &mut &'a [u8],
    len: usize,
    wanted: Wanted<'_>,
) -> Option<Option<Dictionaries>> {
    let dictionaries = Dictionaries::read::<C>(stored, len)?;
    Some(wanted.is_none_or(|wanted| wanted(&dictionaries.filter())).then_some(dictionaries))
}
