//! Waits for a job's row to change.

use std::time::Duration;

use logbale_runtime::Backoff;
use logbale_task_io::JobId;
use tokio::sync::watch;

use crate::{Job, JobStore, Result};

pub(crate) struct Watcher {
    changes: watch::Receiver<()>,
    next_wait: Box<dyn FnMut() -> Duration + Send>,
}

impl Watcher {
    pub fn new(store: &dyn JobStore, job: JobId, poll: Backoff) -> Self {
        Self { changes: store.changes(Some(job)), next_wait: Box::new(poll.waits()) }
    }

    /// Ends when this process has changed the job, or another may have.
    pub async fn pause(&mut self) {
        let _ = tokio::time::timeout((self.next_wait)(), self.changes.changed()).await;
    }
}

/// The job, once it has `reached` some state.
pub async fn wait_until(store: &dyn JobStore, id: JobId, poll: Backoff, reached: impl Fn(&Job) -> bool) -> Result<Job> {
    let mut watcher = Watcher::new(store, id, poll);
    loop {
        let job = store.job(id).await?;
        if reached(&job) {
            return Ok(job);
        }
        watcher.pause().await;
    }
}

/// The job, once it has ended or its owner has died.
pub async fn wait_for_end(store: &dyn JobStore, id: JobId, poll: Backoff) -> Result<Job> {
    let mut watcher = Watcher::new(store, id, poll);
    loop {
        let job = store.job(id).await?;
        if job.status.is_terminal() || store.is_abandoned(&job).await? {
            // It may have ended, and its owner left, between the two looks.
            return Ok(if job.status.is_terminal() { job } else { store.job(id).await? });
        }
        watcher.pause().await;
    }
}
