//! Everything that deletes: leftovers, archived sources, expired archives and purges, through one drain.
//!
//! This crate knows nothing of the codec.

mod cycle;
mod drain;
mod leftovers;
mod pace;
mod purge;
mod queue;
mod settings;
mod sources;

use std::collections::{BTreeSet, HashMap, HashSet};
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
    /// Sources that stay since they cannot be shown to have no writer: another user's, or on a shared file system.
    pub sources_not_owned: u64,
    pub sources_unprovable: u64,
    /// Staged archives that have a marker: the catalog is older than their publication.
    pub spared: Vec<Location>,
    /// Why some copies of datasets' settings are out of date.
    pub unsaved: Vec<String>,
    /// Archives that are past their retention, and stay since they belong to another catalog.
    pub archives_foreign: u64,
    /// The machines that have sources to delete, which only they can do.
    pub other_machines: BTreeSet<String>,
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
    pub const WHY_FOREIGN_STAY: &str = "stay past their retention, since they belong to another catalog; \
        if that is gone, run `logbale rebuild LOCATION --take-over`";

    /// How many sources stay because they may have a writer, each count with why and what to do.
    pub fn doubts_of_writers(&self) -> [(u64, &'static str); 2] {
        [
            (
                self.sources_not_owned,
                "stay, since they are another user's, and only a file's owner can prove that no program has it open; \
                run `logbale clean` as that user or root, or give logbale CAP_LEASE",
            ),
            (
                self.sources_unprovable,
                "stay, since their file system cannot prove that no program has them open; \
                if none ever does, compress again with --delete-sources --write-once",
            ),
        ]
    }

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
