//! Everything that deletes: leftovers, archived sources, expired archives and purges, through one drain.
//!
//! This crate knows nothing of the codec.

mod cycle;
mod drain;
mod leftovers;
mod open_files;
mod pace;
mod purge;
mod queue;
mod sources;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use logbale_catalog::Catalog;
use logbale_query::Query;
use logbale_task_io::{Location, StoreRef};
use parking_lot::Mutex;

pub use cycle::{Chores, Planned};
pub use drain::{Counts, Tally};
pub use purge::{Purge, PurgeEvent, PurgeProgress};

/// Of a cycle's problems, this many are kept to be shown.
const PROBLEMS_KEPT: usize = 10;

/// What a cycle did. Whatever it left is tried again by the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub archives_expired: u64,
    pub archives_deleted: u64,
    pub sources_deleted: u64,
    pub leftovers_deleted: u64,
    pub bytes_deleted: u64,
    pub markers_written: u64,
    /// Sources that are spared for good: newer than what was archived, or compressed.
    pub sources_changed: u64,
    pub sources_compressed: u64,
    /// What is wrong with each archive that did not read back. Its sources are spared for good.
    pub unsound: Vec<String>,
    /// Sources that stay for now: another job, a source or a hold needs them, or a program has them open.
    pub sources_needed: u64,
    pub sources_open: u64,
    /// Staged archives that have a marker: the catalog is older than their publication.
    pub spared: Vec<Location>,
    pub throttled: u64,
    pub failed: u64,
    /// The first few failures.
    pub problems: Vec<(Location, String)>,
    /// The stores that were left alone for the rest of the cycle.
    pub silent: HashSet<StoreRef>,
    /// How many tombstones were retired or moved on.
    pub drained: u64,
}

impl Report {
    fn fail(&mut self, location: Location, cause: impl ToString) {
        self.failed += 1;
        if self.problems.len() < PROBLEMS_KEPT {
            self.problems.push((location, cause.to_string()));
        }
    }
}

pub struct Cleaner {
    catalog: Catalog,
    query: Query,
    /// A store that takes longer than this over a request waits for the next cycle, and holds up no other.
    patience: Duration,
    /// Kept between cycles, with the rate that each has learned.
    drains: Mutex<HashMap<StoreRef, Arc<drain::Drain>>>,
    counts: Arc<Counts>,
}

impl Cleaner {
    pub fn new(query: Query, patience: Duration) -> Self {
        Self { catalog: query.catalog.clone(), query, patience, drains: Mutex::default(), counts: Arc::default() }
    }

    /// What has become of every key that this cleaner has sent.
    pub fn counts(&self) -> &Arc<Counts> {
        &self.counts
    }
}
