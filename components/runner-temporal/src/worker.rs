//! The process that takes workflows and tasks from Temporal, and runs them.

use std::sync::Arc;
use std::time::Duration;

use logbale_catalog::Catalog;
use logbale_coordinator::RunnerError;
use logbale_runner::{Execute, Places, TaskRun};
use logbale_runtime::Backoff;
use logbale_task_io::RunnerJobId;
use serde::{Deserialize, Serialize};
use temporalio_client::errors::AsyncActivityError;
use temporalio_client::{ActivityIdentifier, AsyncActivityHandle, Client};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{ApplicationFailure, Runtime, Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::TemporalRunner;
use crate::workflow::{AttemptWorkflow, Failure};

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
    places: Arc<Places>,
    backoff: Backoff,
    shutdown: CancellationToken,
    client: Client,
    /// The tasks that have outlived their activities.
    detached: TaskTracker,
}

#[activities]
impl TaskActivities {
    /// Gives the cause if the task has used up its retries. One that is no longer in the catalog is done, or void.
    #[activity]
    pub async fn run_task(
        self: Arc<Self>,
        context: ActivityContext,
        task: TaskRef,
    ) -> Result<Option<Failure>, ActivityError> {
        let (interrupt, has_waited) = (self.shutdown.child_token(), CancellationToken::new());
        let span = tracing::error_span!("task", attempt = %task.runner_job, task = task.index);
        let mut run = Box::pin(self.clone().run(task, interrupt.clone(), has_waited.clone()).instrument(span));
        // The beats say that the process lives, also through an outage. The task watches its own progress.
        let interval = context.info().heartbeat_timeout.unwrap_or(Duration::from_secs(30)) / BEATS_IN_A_LEASE;
        let beat = async {
            while tokio::time::timeout(interval, context.cancelled()).await.is_err() {
                let _ = context.record_heartbeat(()).await;
            }
            interrupt.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = &mut run => outcome,
            never = beat => never,
            // A worker has a fixed number of activities, and one that waits for a store must not keep another out.
            () = has_waited.cancelled() => {
                let token = ActivityIdentifier::from_task_token(context.info().task_token.clone().into());
                let activity = self.client.get_async_activity_handle(token);
                self.detached.spawn(self.clone().finish_detached(activity, run, interrupt.clone(), interval));
                return Err(ActivityError::WillCompleteAsync);
            }
        };
        match outcome {
            _ if self.shutdown.is_cancelled() => Err(stopping().into()),
            _ if interrupt.is_cancelled() => Err(ActivityError::cancelled()),
            outcome => Ok(outcome.err()),
        }
    }
}

fn stopping() -> std::io::Error {
    std::io::Error::other("its worker is stopping")
}

impl TaskActivities {
    async fn run(
        self: Arc<Self>,
        task: TaskRef,
        interrupt: CancellationToken,
        has_waited: CancellationToken,
    ) -> Result<(), Failure> {
        let TaskRef { runner_job: job, index } = task;
        let found =
            self.catalog.next_runner_task(&job, index).await.map_err(|error| Failure::OfJob(error.to_string()))?;
        let Some(task) = found.filter(|found| found.task.index == index) else { return Ok(()) };
        let Some(mut place) = interrupt.run_until_cancelled(self.places.take(&job, &task, has_waited)).await else {
            return Ok(());
        };
        let (catalog, executor) = (self.catalog.clone(), self.executor.clone());
        let (is_deadly, run) = (task.is_deadly(), TaskRun { catalog, executor, backoff: self.backoff, job, interrupt });
        let outcome = run.until_done_in(task, Some(&mut place)).await;
        outcome.map_err(|cause| if is_deadly { Failure::Alone { cause } } else { Failure::OfJob(cause) })
    }

    /// Does for a task what its activity would have done. If the last word is lost, the activity times out and runs again.
    async fn finish_detached(
        self: Arc<Self>,
        activity: AsyncActivityHandle<Client>,
        run: impl Future<Output = Result<(), Failure>>,
        interrupt: CancellationToken,
        interval: Duration,
    ) {
        let beat = async {
            loop {
                match activity.heartbeat(None::<()>, Default::default()).await {
                    Ok(reply) if reply.cancel_requested => interrupt.cancel(),
                    Err(AsyncActivityError::NotFound(_)) => interrupt.cancel(),
                    _ => {}
                }
                tokio::time::sleep(interval).await;
            }
        };
        let outcome = tokio::select! {
            outcome = run => outcome,
            never = beat => never,
        };
        let _ = match outcome {
            _ if self.shutdown.is_cancelled() => {
                activity.fail(ApplicationFailure::new(stopping()), None::<()>, Default::default()).await
            }
            _ if interrupt.is_cancelled() => activity.report_cancelation(None::<()>, Default::default()).await,
            outcome => activity.complete(Some(outcome.err()), Default::default()).await,
        };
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
        let Some(client) = shutdown.run_until_cancelled(self.catalog.outages().until_answered(|| self.client())).await
        else {
            return Ok(());
        };
        let slots = FixedSizeSlotSupplier::new;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(slots(executor.concurrency()))
            .workflow_task_slot_supplier(slots(WORKFLOW_SLOTS))
            .local_activity_task_slot_supplier(slots(1))
            .nexus_task_slot_supplier(slots(1));
        let (executor, client, detached) = (Arc::new(executor), client?, TaskTracker::new());
        let activities = TaskActivities {
            catalog: self.catalog.clone(),
            places: Places::new(self.catalog.clone(), executor.clone()),
            executor,
            client: client.clone(),
            detached: detached.clone(),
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
        let mut worker = Worker::new(&runtime, client.clone(), options.build()).map_err(|error| refused(&error))?;
        let stop = worker.shutdown_handle();
        let stopping = async {
            shutdown.cancelled().await;
            stop();
            std::future::pending().await
        };
        tracing::info!(task_queue = self.task_queue, "working");
        tokio::select! {
            ended = worker.run() => ended.map_err(|error| refused(&error))?,
            never = stopping => never,
        }
        detached.close();
        detached.wait().await;
        Ok(())
    }
}
