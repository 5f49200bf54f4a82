//! What each compression level spends.

use crate::formats::{COLUMNS, MIXED_LOG};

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
    pub log_codec: u8,
    /// For the column codec: how many columns are tried as a column's partners, on stretches of up to how many values.
    pub partners: usize,
    pub stretch: usize,
    /// For the mixing codec: the trust at which a predictor is taken for granted. Higher is slower, and smaller.
    pub trusted: u8,
    /// For the dictionaries, and for blocks that are not logs.
    pub zstd_level: i32,
}

impl Effort {
    pub fn of(level: u8) -> Self {
        let (block_mib, partners, stretch) = match level {
            ..=1 => (8, 0, 64),
            2 => (16, 4, 64),
            3..=5 => (16, 16, 256),
            _ => (32, 40, 4096),
        };
        Self {
            block_len: block_mib << 20,
            log_codec: if level < 10 { COLUMNS } else { MIXED_LOG },
            partners,
            stretch,
            trusted: if level < 16 { 24 } else { 100 },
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
