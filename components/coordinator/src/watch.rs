//! Waits for a job's row to change.

use std::time::Duration;

use logbale_catalog::{Catalog, Job};
use logbale_runtime::Backoff;
use logbale_task_io::JobId;
use tokio::sync::watch;

use crate::Result;

pub(crate) struct Watcher {
    changes: watch::Receiver<()>,
    next_wait: Box<dyn FnMut() -> Duration + Send>,
}

impl Watcher {
    pub fn new(catalog: &Catalog, poll: Backoff) -> Self {
        Self { changes: catalog.changes(), next_wait: Box::new(poll.waits()) }
    }

    /// Ends when this process has changed the catalog, or another may have.
    pub async fn pause(&mut self) {
        let _ = tokio::time::timeout((self.next_wait)(), self.changes.changed()).await;
    }
}

pub(crate) async fn wait_until(
    catalog: &Catalog,
    id: JobId,
    poll: Backoff,
    reached: impl Fn(&Job) -> bool,
) -> Result<Job> {
    let mut watcher = Watcher::new(catalog, poll);
    loop {
        let job = catalog.job(id).await?;
        if reached(&job) {
            return Ok(job);
        }
        watcher.pause().await;
    }
}

/// The job, once it has ended or its owner has died.
pub async fn wait_for_end(catalog: &Catalog, id: JobId, poll: Backoff) -> Result<Job> {
    wait_until(catalog, id, poll, |job| job.status.is_terminal() || catalog.is_abandoned(job).unwrap_or(true)).await
}
