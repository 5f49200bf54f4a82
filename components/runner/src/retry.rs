//! Runs one task until it is done or has used up its retries.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use logbale_catalog::{Catalog, RunnerTask};
use logbale_runtime::Backoff;
use logbale_task_io::{PlannedTask, RunnerJobId};
use logbale_worker::Control;
use tokio_util::sync::CancellationToken;

use crate::{Execute, Place, TaskError};

pub struct TaskRun {
    pub catalog: Catalog,
    pub executor: Arc<dyn Execute>,
    pub backoff: Backoff,
    pub job: RunnerJobId,
    pub interrupt: CancellationToken,
}

impl TaskRun {
    /// The error is the cause of the last failure. An interrupted task gives none, and stays unfinished.
    pub async fn until_done(self, task: RunnerTask) -> Result<(), String> {
        self.until_done_in(task, None).await
    }

    /// As [`until_done`](Self::until_done), in a place that others get while the task waits for a store.
    pub async fn until_done_in(self, task: RunnerTask, place: Option<&mut Place>) -> Result<(), String> {
        let (index, deaths) = (task.task.index, task.deaths);
        if task.is_deadly() {
            return Err(format!(
                "{} {deaths} times while running its task, as happens when memory runs out; \
                give logbale more memory, or a lower --memory",
                RunnerTask::DEADLY
            ));
        }
        // If a count is not kept, a death goes uncounted or counts too much. That must not hide the task's outcome.
        let (_, is_done) =
            tokio::join!(self.catalog.take_up_runner_task(&self.job, index, deaths), self.retry(task, place));
        if is_done == Ok(true) {
            return self.catalog.finish_runner_task(&self.job, index).await.map_err(|error| error.to_string());
        }
        let _ = self.catalog.put_down_runner_task(&self.job, index).await;
        is_done.map(drop)
    }

    /// Gives false if the task is interrupted.
    async fn retry(&self, task: RunnerTask, mut place: Option<&mut Place>) -> Result<bool, String> {
        let (RunnerTask { task, mut failures, .. }, mut next_wait) = (task, self.backoff.waits());
        while !self.interrupt.is_cancelled() {
            let (control, ended) = (Control::new(self.interrupt.child_token()), CancellationToken::new());
            let run = self.run_once(&task, &control).inspect(|_| ended.cancel());
            let follow = OptionFuture::from(place.as_mut().map(|place| place.follow(&control, &ended)));
            match tokio::join!(run, follow).0 {
                Ok(()) => return Ok(true),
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
        Ok(false)
    }

    async fn run_once(&self, task: &PlannedTask, control: &Control) -> Result<(), TaskError> {
        let limit = task.policy.stall_timeout;
        let run = AssertUnwindSafe(self.executor.execute(task, control)).catch_unwind();
        let mut run = std::pin::pin!(
            run.map(|outcome| outcome.unwrap_or(Err(TaskError::Failed("the task panicked".to_owned()))))
        );
        // After a pause of the whole process, the task gets its turn before it is judged.
        tokio::select! {
            biased;
            outcome = &mut run => outcome,
            () = self.stalled(control, limit) => {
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
