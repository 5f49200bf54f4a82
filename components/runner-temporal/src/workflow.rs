//! The workflow of one attempt. Workers replay it, so what it schedules, and in what order, is a stored format.

use std::ops::Range;
use std::time::Duration;

use futures::future::select_all;
use logbale_task_io::RunnerJobId;
use serde::{Deserialize, Serialize};
use temporalio_client::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{ActivityCancellationType, ActivityOptions, WorkflowContext, WorkflowResult, WorkflowTermination};

use crate::worker::{TaskActivities, TaskRef};

/// After this many tasks it continues as new, long before its history is too large.
const TASKS_IN_A_RUN: usize = 1000;
/// A task counts its own failures. Temporal tries again only for one whose worker has died or stopped.
const MAX_WORKERS_LOST: u32 = 20;
const LONGEST_TASK: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub runner_job: RunnerJobId,
    pub tasks: Range<u32>,
    /// How many tasks may be scheduled at once.
    pub window: usize,
    pub lease: Duration,
    /// The cause of a task that has failed alone in an earlier run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lone_failure: Option<String>,
}

/// Why a task has been given up.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Failure {
    /// No more tasks are started.
    OfJob(String),
    Alone {
        cause: String,
    },
}

fn options(lease: Duration) -> ActivityOptions {
    let retries = RetryPolicy::builder().maximum_interval(lease).maximum_attempts(MAX_WORKERS_LOST).build();
    ActivityOptions::with_start_to_close_timeout(LONGEST_TASK)
        .heartbeat_timeout(lease)
        .retry_policy(retries)
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .do_not_eagerly_execute(true)
        .build()
}

#[workflow]
#[derive(Default)]
pub struct AttemptWorkflow;

#[workflow_methods]
impl AttemptWorkflow {
    /// Gives the cause if a task has used up its retries. No more are started after that.
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, mut attempt: Attempt) -> WorkflowResult<Option<String>> {
        let (cancellation, mut left_in_run) = (context.cancellation_token(), TASKS_IN_A_RUN.max(8 * attempt.window));
        let (mut running, mut failure, mut lost) = (Vec::new(), None, None);
        loop {
            while running.len() < attempt.window
                && left_in_run > 0
                && failure.is_none()
                && lost.is_none()
                && !cancellation.is_cancelled()
                && let Some(index) = attempt.tasks.next()
            {
                let task = TaskRef { runner_job: attempt.runner_job.clone(), index };
                running.push(Box::pin(context.execute_activity(
                    TaskActivities::run_task,
                    task,
                    options(attempt.lease),
                )));
                left_in_run -= 1;
            }
            if running.is_empty() {
                break;
            }
            // This polls in order, as a replay needs. A set of futures that are woken one by one does not.
            let outcome;
            (outcome, _, running) = select_all(running).await;
            match outcome {
                Ok(None) => {}
                Ok(Some(Failure::OfJob(cause))) => failure = failure.or(Some(cause)),
                Ok(Some(Failure::Alone { cause })) => attempt.lone_failure = Some(cause),
                Err(error) => lost = Some(error),
            }
        }
        // Continuing as new would drop a cancel.
        if cancellation.is_cancelled() {
            return Err(WorkflowTermination::cancelled());
        }
        if failure.is_none() {
            lost.map_or(Ok(()), Err)?;
            if !attempt.tasks.is_empty() {
                context.continue_as_new(attempt.clone(), Default::default())?;
            }
        }
        Ok(failure.or(attempt.lone_failure))
    }
}
