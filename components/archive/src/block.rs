//! One block: what the manifest says of it, and its checksum.

use std::ops::Range;

use logbale_codec::{BlockFilter, Cut, Undecodable, Wanted, head_len};
use logbale_records::{Framing, Summary};
use serde::{Deserialize, Serialize};

use crate::{Coverage, Damage, Index, Term, Unknown};

/// No block decodes to more than this, which bounds a reader's memory.
pub const MAX_BLOCK_LEN: usize = 64 << 20;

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
    /// Its first bytes, if the rest can be read in parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<Checked>,
    #[serde(default)]
    pub framing: Framing,
    /// What the index does not cover of it. With none, it is not in the index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// The index that follows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<Index>,
    #[serde(flatten)]
    pub summary: Summary,
}

/// Some of an archive's bytes, which can be read alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    pub len: u32,
    crc32: u32,
}

impl Checked {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { len: bytes.len() as u32, crc32: crc32fast::hash(bytes) }
    }

    pub fn is(self, bytes: &[u8]) -> bool {
        self == Self::of(bytes)
    }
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
    /// They rise.
    #[serde(skip)]
    pub(crate) terms: Vec<Term>,
}

impl Start {
    /// Whether a block that starts so may start inside a record.
    pub fn is_joined(self) -> bool {
        self >= Self::MidRecord
    }
}

impl PackedBlock {
    /// Encodes `plain`. The result has been decoded and compared with it.
    pub(crate) fn new(plain: &[u8], cuts: &[Cut], level: u8, near_copies: bool) -> Self {
        let (codec, stored) = logbale_codec::encode(plain, cuts, level, near_copies);
        let (Checked { len: stored_len, crc32 }, len) = (Checked::of(&stored), plain.len() as u32);
        let head = head_len(codec, &stored).map(|len| Checked::of(&stored[..len]));
        Self { block: Block { codec, len, stored_len, crc32, head, ..Block::default() }, stored, terms: Vec::new() }
    }
}

impl Block {
    /// For each of an archive's `blocks`: where it lies in the archive, and where in the content.
    pub fn ranges(blocks: &[Self]) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        blocks.iter().scan((0, 0), |(stored, content), block| {
            let starts = (*stored, *content);
            *stored += block.size();
            *content += u64::from(block.len);
            Some((starts.0..starts.0 + u64::from(block.stored_len), starts.1..*content))
        })
    }

    /// Its stored length, with that of any index that follows it.
    pub(crate) fn size(&self) -> u64 {
        u64::from(self.stored_len) + self.index.as_ref().map_or(0, Index::stored_len)
    }

    /// Whether `stored` are its bytes.
    pub fn is(&self, stored: &[u8]) -> bool {
        crc32fast::hash(stored) == self.crc32
    }

    pub fn decode(&self, stored: &[u8]) -> Result<Vec<u8>, Damage> {
        self.decode_with(stored, None)
    }

    /// Gives `None` if `wanted` finds by the block's dictionaries that the rest is not needed.
    pub fn decode_if(&self, stored: &[u8], wanted: &dyn Fn(&BlockFilter) -> bool) -> Result<Option<Vec<u8>>, Damage> {
        Ok(Some(self.decode_with(stored, Some(wanted))?).filter(|plain| !plain.is_empty()))
    }

    fn decode_with(&self, stored: &[u8], wanted: Wanted<'_>) -> Result<Vec<u8>, Damage> {
        if self.len as usize > MAX_BLOCK_LEN || !self.is(stored) {
            return Err(Damage::Block);
        }
        logbale_codec::decode(self.codec, stored, self.len as usize, wanted).map_err(|error| match error {
            Undecodable::UnknownCodec => Damage::Newer(Unknown::Codec(self.codec)),
            Undecodable::Malformed => Damage::Newer(Unknown::Block),
        })
    }
}
