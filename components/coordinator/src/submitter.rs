//! What the coordinator needs of a task runner.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use logbale_runtime::{Backoff, MaybeOutage};
use logbale_task_io::{AttemptKey, ExecutionPolicy, PlannedTask, RunnerJobId};

use crate::{JobStore, StoreError};

/// An attempt's tasks in order of their indexes, a few at a time.
pub type TaskPages = BoxStream<'static, Result<Vec<PlannedTask>, RunnerError>>;

/// The sealed plan of the attempt `key`.
pub(crate) fn task_pages(store: &Arc<dyn JobStore>, key: AttemptKey) -> TaskPages {
    let next_page = move |(store, first): (Arc<dyn JobStore>, u32)| async move {
        let page = store.planned_tasks(key, first).await?;
        Ok(page.last().map(|last| last.index + 1).map(|next| (page, (store, next))))
    };
    stream::try_unfold((store.clone(), 0), next_page).boxed()
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RunnerError {
    /// The call is made again until it is answered.
    #[error("no answer from the runner: {0}")]
    Unavailable(String),
    /// The job fails with this cause.
    #[error("the runner failed: {0}")]
    Refused(String),
}

impl MaybeOutage for RunnerError {
    fn is_outage(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

impl From<StoreError> for RunnerError {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.to_string())
    }
}

/// How a runner job ended. What the job archived is read from the catalog, whatever this says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunnerOutcome {
    Completed,
    /// A task used up its retries, for this cause.
    Failed(String),
    Cancelled,
    /// The runner does not know the id.
    Lost,
}

#[async_trait]
pub trait JobSubmitter: Send + Sync + 'static {
    /// Registers the tasks without starting any. Another call with the same `key` gives the same
    /// id, and registers nothing more.
    async fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Result<RunnerJobId, RunnerError>;

    /// Starts the job if it has not started, and waits for its end. It is safe in any state, and may
    /// be dropped at any time.
    async fn run_to_completion(&self, id: &RunnerJobId) -> Result<RunnerOutcome, RunnerError>;

    /// Stops the job for good. One that is unknown or has ended is no error.
    async fn cancel(&self, id: &RunnerJobId) -> Result<(), RunnerError>;
}

/// The options that all of a process's jobs share.
#[derive(Clone, Debug)]
pub struct RunnerOptions {
    /// Every task's retry limit and deadline, and the retries and timeout of its commit.
    pub policy: ExecutionPolicy,
    /// The waits between looks at the catalog for other processes' changes.
    pub poll: Backoff,
}

impl Default for RunnerOptions {
    fn default() -> Self {
        let policy = ExecutionPolicy {
            retries: 3,
            stall_timeout: Duration::from_secs(600),
            commit_retries: 3,
            commit_timeout: Duration::from_secs(120),
        };
        Self { policy, poll: Backoff { first: Duration::from_millis(100), longest: Duration::from_millis(400) } }
    }
}
