//! The task runner inside the process. It keeps its jobs in the catalog, so they outlive a restart.
//!
//! This crate knows nothing of the codec.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use logbale_catalog::{Catalog, RunnerState};
use logbale_coordinator::{JobSubmitter, RunnerError, RunnerOutcome, TaskPages};
use logbale_runner::Places;
use logbale_runtime::{Backoff, joined};
use logbale_task_io::{AttemptKey, RunnerJobId};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub use logbale_runner::{Execute, TaskError, TaskRun, registry};

pub struct EmbeddedRunner<E> {
    catalog: Catalog,
    executor: Arc<E>,
    backoff: Backoff,
    places: Arc<Places>,
    running: Mutex<HashMap<RunnerJobId, CancellationToken>>,
    tasks: TaskTracker,
}

impl<E: Execute> EmbeddedRunner<E> {
    /// A runner that waits by `backoff` before it runs a failed task again.
    pub fn new(catalog: Catalog, executor: E, backoff: Backoff) -> Self {
        let executor = Arc::new(executor);
        Self {
            places: Places::new(catalog.clone(), executor.clone()),
            catalog,
            executor,
            backoff,
            running: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// Waits until interrupted tasks have given up their uploads. Call it once no job is waited on.
    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Runs the job's unfinished tasks. Once one has failed for good, no more are started.
    async fn run_tasks(&self, id: &RunnerJobId, interrupt: &CancellationToken) -> Result<RunnerState, RunnerError> {
        let (stop_starting, mut started, mut first) = (interrupt.child_token(), Vec::new(), 0);
        while let Some(task) = self.catalog.next_runner_task(id, first).await?
            && let Some(place) =
                stop_starting.run_until_cancelled(self.places.take(id, &task, Default::default())).await
            && !stop_starting.is_cancelled()
        {
            first = task.task.index + 1;
            let run = TaskRun {
                catalog: self.catalog.clone(),
                executor: self.executor.clone(),
                backoff: self.backoff,
                job: id.clone(),
                interrupt: interrupt.clone(),
            };
            let stop_starting = stop_starting.clone();
            let span = tracing::error_span!("task", task = task.task.index);
            let run = async move {
                let (stops_job, mut place) = (!task.is_deadly(), place);
                let outcome = run.until_done_in(task, Some(&mut place)).await;
                if outcome.is_err() && stops_job {
                    stop_starting.cancel();
                }
                outcome
            };
            started.push(self.tasks.spawn(run.instrument(span)));
        }
        let mut failure = None;
        for task in started {
            failure = failure.or(joined(task).await.err());
        }
        Ok(if interrupt.is_cancelled() {
            RunnerState::Cancelled
        } else {
            failure.map_or(RunnerState::Completed, RunnerState::Failed)
        })
    }
}

#[async_trait]
impl<E: Execute> JobSubmitter for EmbeddedRunner<E> {
    async fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Result<RunnerJobId, RunnerError> {
        registry::register(&self.catalog, key, tasks).await
    }

    async fn run_to_completion(&self, id: &RunnerJobId) -> Result<RunnerOutcome, RunnerError> {
        let interrupt = CancellationToken::new();
        let _interrupt_if_dropped = interrupt.clone().drop_guard();
        {
            let mut running = self.running.lock();
            running.retain(|_, interrupt| !interrupt.is_cancelled());
            running.insert(id.clone(), interrupt.clone());
        }
        registry::run_if_open(&self.catalog, id, self.run_tasks(id, &interrupt)).await
    }

    async fn cancel(&self, id: &RunnerJobId) -> Result<(), RunnerError> {
        self.catalog.end_runner_job_if_open(id, &RunnerState::Cancelled).await?;
        self.running.lock().remove(id).inspect(CancellationToken::cancel);
        Ok(())
    }
}
