//! Runs one task until it is done or has used up its retries.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use logbale_catalog::{Catalog, RunnerTask};
use logbale_runtime::Backoff;
use logbale_task_io::{PlannedTask, RunnerJobId};
use logbale_worker::Control;
use tokio_util::sync::CancellationToken;

use crate::{Execute, TaskError};

pub struct TaskRun {
    pub catalog: Catalog,
    pub executor: Arc<dyn Execute>,
    pub backoff: Backoff,
    pub job: RunnerJobId,
    pub interrupt: CancellationToken,
}

impl TaskRun {
    /// The error is the cause of the last failure. An interrupted task gives none, and stays unfinished.
    pub async fn until_done(self, RunnerTask { task, mut failures }: RunnerTask) -> Result<(), String> {
        let mut next_wait = self.backoff.waits();
        while !self.interrupt.is_cancelled() {
            match self.run_once(&task).await {
                Ok(()) => {
                    return self
                        .catalog
                        .finish_runner_task(&self.job, task.index)
                        .await
                        .map_err(|error| error.to_string());
                }
                Err(_) if self.interrupt.is_cancelled() => break,
                Err(TaskError::Failed(cause)) if failures >= task.policy.retries => return Err(cause),
                Err(TaskError::Failed(cause)) => {
                    failures += 1;
                    tracing::info!(failures, "{cause}; running the task again");
                    // If the count is not kept, a restart allows a retry more. That must not hide the cause.
                    let _ = self.catalog.set_runner_task_failures(&self.job, task.index, failures).await;
                }
                Err(TaskError::Outage(cause)) => tracing::warn!("{cause}; running the task again"),
            }
            self.interrupt.run_until_cancelled(tokio::time::sleep(next_wait())).await;
        }
        Ok(())
    }

    async fn run_once(&self, task: &PlannedTask) -> Result<(), TaskError> {
        let (control, limit) = (Control::new(self.interrupt.child_token()), task.policy.stall_timeout);
        let run = AssertUnwindSafe(self.executor.execute(task, &control)).catch_unwind();
        let mut run = std::pin::pin!(
            run.map(|outcome| outcome.unwrap_or(Err(TaskError::Failed("the task panicked".to_owned()))))
        );
        // After a pause of the whole process, the task gets its turn before it is judged.
        tokio::select! {
            biased;
            outcome = &mut run => outcome,
            () = self.stalled(&control, limit) => {
                control.interrupt.cancel();
                run.await.map_err(|_| TaskError::Failed(format!("the task made no progress for {limit:?}")))
            }
        }
    }

    /// Ends once a whole `limit` has passed with no progress, and no outage to explain that.
    async fn stalled(&self, control: &Control, limit: Duration) {
        loop {
            let beats = control.beats();
            tokio::time::sleep(limit).await;
            if control.beats() == beats && !self.catalog.outages().seen_within(limit) {
                return;
            }
        }
    }
}
