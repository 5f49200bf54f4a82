//! One block: chooses its codec, and checks that it decodes.

use std::panic::catch_unwind;

use serde::{Deserialize, Serialize};

use crate::codec::{self, LOG, MIXED_LOG, STORED, Sieve, Wanted, ZSTD};
use crate::events::Times;
use crate::level::Effort;
use crate::{Damage, Unknown};

/// No block decodes to more than this, which bounds a reader's memory.
pub const MAX_BLOCK_LEN: usize = 64 << 20;

/// Below this, the log codec has too little to learn from to be sure of winning.
const SMALL: usize = 64 << 10;

/// Near copies that shrink this many times have next to nothing to code.
const NEAR_COPIES: usize = 300;

/// What the manifest says of a block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub codec: u8,
    pub len: u32,
    pub stored_len: u32,
    pub crc32: u32,
    /// How many line feeds the block's first object has in earlier blocks.
    pub lines_before: u64,
    pub start: Start,
    pub times: Times,
}

/// What a block starts at. Each leans more on the block before it than the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Object,
    Record,
    /// The start of a line, which may be inside a JSON value.
    MidRecord,
    MidLine,
}

/// A block and its stored bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackedBlock {
    pub block: Block,
    #[serde(with = "serde_bytes")]
    pub stored: Vec<u8>,
}

impl PackedBlock {
    /// Encodes `plain`. The result has been decoded and compared with it.
    pub(crate) fn new(plain: &[u8], level: u8, near_copies: bool) -> Self {
        let effort = Effort::of(level);
        let texture = Texture::of(plain);
        let mut log = (texture == Texture::Text).then(|| encoded(effort.log_codec, plain, &effort)).flatten();
        // With so little to code, the slow coder costs little.
        if near_copies
            && effort.log_codec == LOG
            && log.as_ref().is_some_and(|(_, stored)| stored.len() < plain.len() / NEAR_COPIES)
        {
            log = encoded(MIXED_LOG, plain, &effort);
        }
        let log = log.filter(|candidate| gives_back(candidate, plain));
        let general = ((log.is_none() && texture != Texture::Noise) || plain.len() < SMALL)
            .then(|| encoded(ZSTD, plain, &effort))
            .flatten();
        let smallest = log
            .into_iter()
            .chain(general.filter(|candidate| gives_back(candidate, plain)))
            .min_by_key(|(_, stored)| stored.len());
        let (codec, mut stored) = smallest.unwrap_or_else(|| (STORED, plain.to_vec()));
        // zstd makes room for the worst case, and an upload holds on to many small blocks.
        stored.shrink_to_fit();
        let (len, stored_len) = (plain.len() as u32, stored.len() as u32);
        Self { block: Block { codec, len, stored_len, crc32: crc32fast::hash(&stored), ..Block::default() }, stored }
    }
}

impl Block {
    pub fn decode(&self, stored: &[u8]) -> Result<Vec<u8>, Damage> {
        self.decode_with(stored, None)
    }

    /// Gives `None` if `wanted` finds by the block's dictionaries that the rest is not needed.
    pub fn decode_if(&self, stored: &[u8], wanted: &dyn Fn(&Sieve) -> bool) -> Result<Option<Vec<u8>>, Damage> {
        Ok(Some(self.decode_with(stored, Some(wanted))?).filter(|plain| !plain.is_empty()))
    }

    fn decode_with(&self, stored: &[u8], wanted: Wanted<'_>) -> Result<Vec<u8>, Damage> {
        if self.len as usize > MAX_BLOCK_LEN || crc32fast::hash(stored) != self.crc32 {
            return Err(Damage::Block);
        }
        if ![STORED, ZSTD, LOG, MIXED_LOG].contains(&self.codec) {
            return Err(Damage::Newer(Unknown::Codec(self.codec)));
        }
        let mut plain = Vec::new();
        let mut keep = |part: &[u8]| {
            plain.reserve_exact(self.len as usize - plain.len());
            plain.extend_from_slice(part);
            Some(())
        };
        codec::decode(self.codec, stored, self.len as usize, wanted, &mut keep).ok_or(Damage::Newer(Unknown::Block))?;
        Ok(plain)
    }
}

/// `plain` in `codec`, if that is smaller. A fault in one codec must cost some size and not the job, so a panic is caught.
fn encoded(codec: u8, plain: &[u8], effort: &Effort) -> Option<(u8, Vec<u8>)> {
    catch_unwind(|| codec::encode(codec, plain, effort))
        .ok()?
        .filter(|stored| stored.len() < plain.len())
        .map(|stored| (codec, stored))
}

fn gives_back((codec, stored): &(u8, Vec<u8>), plain: &[u8]) -> bool {
    let compare = || {
        let mut unmatched = plain;
        codec::decode(*codec, stored, plain.len(), None, &mut |part| {
            unmatched.strip_prefix(part).map(|rest| unmatched = rest)
        })
        .is_some()
            && unmatched.is_empty()
    };
    catch_unwind(compare).unwrap_or(false)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Texture {
    Text,
    Binary,
    /// Not even the quickest search for repeats finds any.
    Noise,
}

impl Texture {
    fn of(plain: &[u8]) -> Self {
        // A tenth of random bytes are control bytes.
        let sample = plain.iter().step_by((plain.len() / 4096) | 1);
        if sample.len() >= 25 * sample.filter(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31)).count() {
            return Self::Text;
        }
        let shrinks = zstd::bulk::compress(plain, 1).is_ok_and(|stored| stored.len() < plain.len());
        if shrinks { Self::Binary } else { Self::Noise }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_codec_from_a_later_version_is_not_taken_for_damage() {
        let PackedBlock { block, stored } = PackedBlock::new(b"x", 3, false);
        assert_eq!(Block { codec: 200, ..block }.decode(&stored), Err(Damage::Newer(Unknown::Codec(200))));
    }

    #[test]
    fn a_block_that_does_not_give_back_its_bytes_is_refused() {
        let plain = "a line with 1 number\n".repeat(100).into_bytes();
        for codec in [ZSTD, LOG, MIXED_LOG] {
            let candidate = encoded(codec, &plain, &Effort::of(3)).expect("it shrinks");
            assert!(gives_back(&candidate, &plain));
            assert!(!gives_back(&candidate, &[&plain[..plain.len() - 1], b"x"].concat()));
            assert!(!gives_back(&candidate, &[&plain[..], b"\n"].concat()));
        }
    }
}
