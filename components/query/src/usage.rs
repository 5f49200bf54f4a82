//! What a search has read and skipped so far.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(value_type = u64)]
pub struct Count(AtomicU64);

impl Count {
    pub(crate) fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Usage {
    /// All of the dataset's, and their size.
    pub archives: Count,
    pub archive_bytes: Count,
    pub archives_opened: Count,
    /// Those of the archives that were opened.
    pub blocks: Count,
    /// They lie outside the window or the prefix.
    pub blocks_out_of_scope: Count,
    pub blocks_ruled_out_by_index: Count,
    /// Only their dictionaries and some of their columns were decoded.
    pub blocks_read_in_part: Count,
    pub blocks_read_whole: Count,
    pub bytes_fetched: Count,
    pub requests: Count,
    /// The size of the logs that may have results, and how much of that has been searched or ruled out.
    pub log_bytes: Count,
    pub log_bytes_done: Count,
}
