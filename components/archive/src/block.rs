//! One block: chooses its codec, and checks that it decodes.

use serde::{Deserialize, Serialize};

use crate::{Damage, codec};

/// No block decodes to more than this, which bounds a reader's memory.
pub const MAX_BLOCK_LEN: usize = 64 << 20;

// Codec ids.
const STORED: u8 = 0;
const ZSTD: u8 = 1;
const LOG: u8 = 2;

/// Below this, the log codec has too little to learn from to be sure of winning.
const SMALL: usize = 64 << 10;

/// What the manifest says of a block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub codec: u8,
    pub len: u32,
    pub stored_len: u32,
    pub crc32: u32,
    /// How many line feeds the block's first object has in earlier blocks.
    pub lines_before: u64,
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
    pub(crate) fn new(plain: &[u8], level: u8) -> Self {
        let checked = |codec, stored: Option<Vec<u8>>| {
            let stored = stored.filter(|stored| stored.len() < plain.len())?;
            (decode(codec, &stored, plain.len())? == plain).then_some((codec, stored))
        };
        let log = looks_like_text(plain).then(|| checked(LOG, codec::encode(plain, level.into()))).flatten();
        let general = (log.is_none() || plain.len() < SMALL)
            .then(|| checked(ZSTD, zstd::bulk::compress(plain, level.into()).ok()))
            .flatten();
        let smallest = log.into_iter().chain(general).min_by_key(|(_, stored)| stored.len());
        let (codec, stored) = smallest.unwrap_or_else(|| (STORED, plain.to_vec()));
        let (len, stored_len) = (plain.len() as u32, stored.len() as u32);
        Self { block: Block { codec, len, stored_len, crc32: crc32fast::hash(&stored), lines_before: 0 }, stored }
    }
}

impl Block {
    pub fn decode(&self, stored: &[u8]) -> Result<Vec<u8>, Damage> {
        let len = self.len as usize;
        let whole = len <= MAX_BLOCK_LEN && crc32fast::hash(stored) == self.crc32;
        whole.then(|| decode(self.codec, stored, len)).flatten().ok_or(Damage::Block)
    }
}

fn decode(codec: u8, stored: &[u8], len: usize) -> Option<Vec<u8>> {
    let plain = match codec {
        STORED => stored.to_vec(),
        ZSTD => zstd::bulk::decompress(stored, len).ok()?,
        LOG => codec::decode(stored, len)?,
        _ => return None,
    };
    (plain.len() == len).then_some(plain)
}

/// Whether control bytes are rare in a sample of `plain`. A tenth of random bytes are such.
fn looks_like_text(plain: &[u8]) -> bool {
    let sample = plain.iter().step_by((plain.len() / 4096) | 1);
    let (len, controls) = (sample.len(), sample.filter(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31)).count());
    controls * 25 <= len
}
