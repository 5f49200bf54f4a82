//! The task runner on Temporal: a workflow for each attempt, and an activity for each task, on any number of machines.
//!
//! Temporal carries only references. Tasks and their counts of failures stay in the catalog, as the embedded
//! runner keeps them. Temporal's crates appear nowhere else, and this crate knows nothing of the codec.

mod connect;
mod worker;
mod workflow;

use std::time::Duration;

use async_trait::async_trait;
use logbale_catalog::{Catalog, RunnerState};
use logbale_coordinator::{JobSubmitter, RunnerError, RunnerOutcome, TaskPages};
use logbale_runner::registry;
use logbale_task_io::{AttemptKey, RunnerJobId};
use temporalio_client::errors::{WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{
    Client, WorkflowHandle, WorkflowIdConflictPolicy, WorkflowIdReusePolicy, WorkflowStartOptions,
};
use tokio::sync::OnceCell;

use connect::unavailable;
pub use connect::{Address, TemporalConfig};
use workflow::{Attempt, AttemptWorkflow};

/// A cancel that takes longer is left for the coordinator's next sweep. Its tasks are void by then anyway.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);
const WINDOW: u16 = 128;

pub struct TemporalRunner {
    catalog: Catalog,
    address: Address,
    config: TemporalConfig,
    /// A worker that is silent for this long is taken for dead, and its task is given to another.
    lease: Duration,
    /// It is the catalog's own, so that no worker gets a task of another catalog.
    task_queue: String,
    client: OnceCell<Client>,
}

impl TemporalRunner {
    /// Fails if the server refuses the settings. One that does not answer is waited for by each call.
    pub async fn new(
        catalog: Catalog,
        address: Address,
        config: TemporalConfig,
        lease: Duration,
    ) -> Result<Self, RunnerError> {
        let task_queue = format!("logbale-{}", catalog.identity().await?);
        let runner = Self { catalog, address, config, lease, task_queue, client: OnceCell::new() };
        match runner.connected().await {
            Err(refusal @ RunnerError::Refused(_)) => Err(refusal),
            _ => Ok(runner),
        }
    }

    async fn connected(&self) -> Result<&Client, RunnerError> {
        self.client.get_or_try_init(|| connect::connect(&self.address, &self.config)).await
    }

    /// Once a process has started, a refusal is a key that has expired, or the like. That fails no job.
    async fn client(&self) -> Result<&Client, RunnerError> {
        self.connected()
            .await
            .map_err(|(RunnerError::Refused(cause) | RunnerError::Unavailable(cause))| RunnerError::Unavailable(cause))
    }

    async fn workflow(&self, id: &RunnerJobId) -> Result<WorkflowHandle<Client, AttemptWorkflow>, RunnerError> {
        Ok(self.client().await?.get_workflow_handle(id.to_string()))
    }

    async fn run_workflow(&self, id: &RunnerJobId) -> Result<RunnerState, RunnerError> {
        let Some(tasks) = self.catalog.runner_task_range(id).await? else {
            return Ok(RunnerState::Completed);
        };
        let window = self.config.window.map_or(WINDOW, |window| window.get()).into();
        let attempt = Attempt { runner_job: id.clone(), tasks, window, lease: self.lease, lone_failure: None };
        // By default, starting a workflow that has ended would run it again.
        let options = WorkflowStartOptions::new(&self.task_queue, id.to_string())
            .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate);
        match self.client().await?.start_workflow(AttemptWorkflow::run, attempt, options.build()).await {
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => {}
            Err(error) => return Err(unavailable(&error)),
        }
        match self.workflow(id).await?.get_result(Default::default()).await {
            Ok(failure) => Ok(failure.map_or(RunnerState::Completed, RunnerState::Failed)),
            // The next call starts it again if the server has lost it.
            Err(
                error @ (WorkflowGetResultError::Rpc(_)
                | WorkflowGetResultError::NotFound(_)
                | WorkflowGetResultError::Other(_)),
            ) => Err(unavailable(&error)),
            // It was cancelled or terminated, or one of its tasks kept losing its workers.
            Err(_) => Ok(RunnerState::Cancelled),
        }
    }
}

#[async_trait]
impl JobSubmitter for TemporalRunner {
    async fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Result<RunnerJobId, RunnerError> {
        registry::register(&self.catalog, key, tasks).await
    }

    async fn run_to_completion(&self, id: &RunnerJobId) -> Result<RunnerOutcome, RunnerError> {
        registry::run_if_open(&self.catalog, id, self.run_workflow(id)).await
    }

    async fn cancel(&self, id: &RunnerJobId) -> Result<(), RunnerError> {
        self.catalog.end_runner_job_if_open(id, &RunnerState::Cancelled).await?;
        let cancel = async {
            match self.workflow(id).await?.cancel(Default::default()).await {
                Ok(()) | Err(WorkflowInteractionError::NotFound(_)) => Ok(()),
                Err(error) => Err(unavailable(&error)),
            }
        };
        tokio::time::timeout(CANCEL_TIMEOUT, cancel).await.unwrap_or_else(|elapsed| Err(unavailable(&elapsed)))
    }
}
