//! What each compression level spends.

use crate::formats::{LOG, MIXED_LOG};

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
    /// The trust at which a predictor is taken for granted. Higher is slower, and smaller.
    pub trusted: u8,
    /// How often the encoder weighs all the ways to code a number. It is a power of two.
    pub review_every: u32,
    /// For the dictionaries, and for blocks that are not logs.
    pub zstd_level: i32,
}

impl Effort {
    pub fn of(level: u8) -> Self {
        let (block_mib, log_codec, trusted, review_every) = match level {
            ..=1 => (8, LOG, 2, 32),
            2 => (16, LOG, 4, 16),
            3..=5 => (16, LOG, 8, 8),
            6..=9 => (32, LOG, 24, 1),
            10..=15 => (32, MIXED_LOG, 24, 1),
            _ => (32, MIXED_LOG, 100, 1),
        };
        Self { block_len: block_mib << 20, log_codec, trusted, review_every, zstd_level: level.into() }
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
