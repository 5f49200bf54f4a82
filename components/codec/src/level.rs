//! What each compression level spends.

use crate::formats::{COLUMNS, MIXED_COLUMNS};

/// The most that memory allows, with a block in the making for each task and one for each core.
pub const LARGE_BLOCK_LEN: usize = 32 << 20;

/// The level for a block of `len` bytes. A small one has little to learn from, so it gets all the
/// effort that does not slow its decoding.
pub fn level_for(level: u8, len: usize) -> u8 {
    if level >= 3 && len < 1 << 20 { level.max(9) } else { level }
}

pub fn block_len(level: u8) -> usize {
    Effort::of(level).block_len
}

pub struct Effort {
    /// Larger blocks compress better. Smaller ones stay in the cache, and spread over more cores.
    pub block_len: usize,
    /// Whether the mixing coder is used, which is many times slower.
    pub mixes: bool,
    /// For the column codec: how many columns are tried as a column's partners, on stretches of up to how many values.
    pub partners: usize,
    pub stretch: usize,
    /// Columns go into about so many batches, unless that leaves each with less than this work to decode, since fresh
    /// statistics cost bytes. One batch may lean on others for up to one in so many parts of the block's work.
    pub batches: usize,
    pub least_batch_work: usize,
    pub leaning: usize,
    /// A group of so many words is a part of the dictionary by itself.
    pub lone_words: u32,
    /// For the dictionaries, and for blocks that are not logs.
    pub zstd_level: i32,
}

impl Effort {
    pub fn codec(&self) -> u8 {
        if self.mixes { MIXED_COLUMNS } else { COLUMNS }
    }

    pub fn of(level: u8) -> Self {
        let (block_mib, partners, stretch) = match level {
            ..=1 => (8, 0, 64),
            2 => (16, 4, 64),
            3..=5 => (16, 16, 256),
            _ => (32, 40, 4096),
        };
        let mixes = level >= 10;
        Self {
            block_len: block_mib << 20,
            mixes,
            partners,
            stretch,
            batches: 128,
            least_batch_work: if mixes { 1 << 40 } else { 1 << 14 },
            leaning: 2,
            lone_words: if mixes { u32::MAX } else { 2048 },
            zstd_level: level.into(),
        }
    }

    /// The zstd level for a dictionary. One that is a small part of its block can afford a slow level.
    pub fn dictionary_level(&self, len: usize, block_len: usize) -> i32 {
        let affordable = match block_len.max(4 << 20) / len.max(1) {
            _ if self.zstd_level < 3 => 1,
            400.. => 15,
            100.. => 8,
            40.. => 5,
            _ => 3,
        };
        affordable.max(self.zstd_level)
    }
}
