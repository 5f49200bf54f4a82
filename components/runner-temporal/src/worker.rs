//! The process that takes workflows and tasks from Temporal, and runs them.

use std::sync::Arc;
use std::time::Duration;

use logbale_catalog::Catalog;
use logbale_coordinator::RunnerError;
use logbale_runner_embedded::{Execute, TaskRun};
use logbale_runtime::Backoff;
use logbale_task_io::RunnerJobId;
use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::TemporalRunner;
use crate::workflow::AttemptWorkflow;

const BEATS_IN_A_LEASE: u32 = 6;
const WORKFLOW_SLOTS: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct TaskRef {
    pub runner_job: RunnerJobId,
    pub index: u32,
}

pub struct TaskActivities {
    catalog: Catalog,
    executor: Arc<dyn Execute>,
    backoff: Backoff,
    shutdown: CancellationToken,
}

#[activities]
impl TaskActivities {
    /// Gives the cause if the task has used up its retries. One that is no longer in the catalog is done, or void.
    #[activity]
    pub async fn run_task(
        self: Arc<Self>,
        context: ActivityContext,
        task: TaskRef,
    ) -> Result<Option<String>, ActivityError> {
        let (interrupt, span) =
            (self.shutdown.child_token(), tracing::error_span!("task", attempt = %task.runner_job, task = task.index));
        let run = async {
            let found =
                self.catalog.next_runner_task(&task.runner_job, task.index).await.map_err(|error| error.to_string())?;
            let (catalog, executor, job) = (self.catalog.clone(), self.executor.clone(), task.runner_job.clone());
            match found.filter(|found| found.task.index == task.index) {
                Some(found) => {
                    TaskRun { catalog, executor, backoff: self.backoff, job, interrupt: interrupt.clone() }
                        .until_done(found)
                        .await
                }
                None => Ok(()),
            }
        };
        // The beats say that the process lives, also through an outage. The task watches its own progress.
        let beat = async {
            let interval = context.info().heartbeat_timeout.unwrap_or(Duration::from_secs(30)) / BEATS_IN_A_LEASE;
            while tokio::time::timeout(interval, context.cancelled()).await.is_err() {
                let _ = context.record_heartbeat(()).await;
            }
            interrupt.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = run.instrument(span) => outcome,
            never = beat => never,
        };
        match outcome {
            _ if self.shutdown.is_cancelled() => Err(std::io::Error::other("its worker is stopping").into()),
            _ if interrupt.is_cancelled() => Err(ActivityError::cancelled()),
            outcome => Ok(outcome.err()),
        }
    }
}

impl TemporalRunner {
    /// Runs tasks with `executor` until `shutdown`, which hands those under way to other workers.
    /// It waits by `backoff` before it runs a failed task again.
    pub async fn work(
        &self,
        executor: impl Execute,
        backoff: Backoff,
        shutdown: &CancellationToken,
    ) -> Result<(), RunnerError> {
        let refused = |error: &dyn std::fmt::Display| RunnerError::Refused(format!("Temporal's worker: {error}"));
        let Some(client) = shutdown.run_until_cancelled(self.catalog.outages().outlast(|| self.client())).await else {
            return Ok(());
        };
        let slots = FixedSizeSlotSupplier::new;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots(executor.concurrency()))
            .workflow_task_slot_supplier(slots(WORKFLOW_SLOTS))
            .local_activity_task_slot_supplier(slots(1))
            .nexus_task_slot_supplier(slots(1));
        let activities = TaskActivities {
            catalog: self.catalog.clone(),
            executor: Arc::new(executor),
            backoff,
            shutdown: shutdown.clone(),
        };
        let options = WorkerOptions::new(&self.task_queue)
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(self.lease / 3)
            .sticky_queue_schedule_to_start_timeout(self.lease / 3)
            .register_activities(activities)
            .register_workflow::<AttemptWorkflow>()
            .map_err(|error| refused(&error))?;
        let runtime = Runtime::from_current_tokio(Default::default()).map_err(|error| refused(&error))?;
        let mut worker = Worker::new(&runtime, client?.clone(), options.build()).map_err(|error| refused(&error))?;
        let stop = worker.shutdown_handle();
        let stopping = async {
            shutdown.cancelled().await;
            stop();
            std::future::pending().await
        };
        tracing::info!(task_queue = self.task_queue, "working");
        tokio::select! {
            ended = worker.run() => ended.map_err(|error| refused(&error)),
            never = stopping => never,
        }
    }
}
