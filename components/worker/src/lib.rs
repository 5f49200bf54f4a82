//! Runs one task of any kind: read, write, check, commit.
//!
//! This crate never changes a job's state.

mod control;
mod export;
mod fetch;
mod pack;
mod task;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use logbale_catalog::Catalog;
use logbale_runtime::Cores;
use logbale_store::Stores;
use logbale_task_io::Location;
use tokio::sync::Semaphore;

pub use control::Control;
pub use task::mark;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the task was interrupted")]
    Interrupted,
    /// An outage, and so no failure: the task is to start over.
    #[error("the catalog did not answer the task's commit")]
    CommitUnanswered,
    #[error("the archive was collected as a leftover before it could be published")]
    Collected,
    #[error("cannot write {location}: {error}")]
    Write { location: Location, error: logbale_store::Error },
    #[error(transparent)]
    Store(#[from] logbale_store::Error),
    #[error(transparent)]
    Catalog(#[from] logbale_catalog::Error),
    #[error(transparent)]
    Query(#[from] logbale_query::Error),
    #[error(transparent)]
    Config(#[from] logbale_task_io::ConfigError),
    #[error("a new archive failed its check: {0}")]
    Check(#[from] logbale_archive::Damage),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Runs any number of tasks at once, within one budget of cores and memory.
#[derive(Clone)]
pub struct Worker {
    catalog: Catalog,
    stores: Arc<Stores>,
    cores: Cores,
    /// One for each block between its packer and its upload, unless that has stalled.
    block_slots: Arc<Semaphore>,
    source_bytes_done: Arc<AtomicU64>,
}

impl Worker {
    pub fn new(catalog: Catalog, stores: Arc<Stores>, cores: Cores) -> Self {
        let block_slots = Arc::new(Semaphore::new(cores.count() + cores.count() / 2));
        Self { catalog, stores, cores, block_slots, source_bytes_done: Arc::default() }
    }

    /// How many tasks keep the cores busy while some wait for their stores or commits.
    pub fn useful_concurrency(&self) -> usize {
        1 + self.cores.count().div_ceil(2)
    }

    /// How many tasks the memory allows to wait for their stores, beside those that run.
    pub fn waiting_tasks(&self) -> usize {
        self.cores.budget().waiting_tasks
    }

    /// The source bytes in the blocks that this worker has uploaded, less those of abandoned archives.
    pub fn source_bytes_done(&self) -> u64 {
        self.source_bytes_done.load(Ordering::Relaxed)
    }
}
