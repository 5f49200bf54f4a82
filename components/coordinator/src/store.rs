//! What the coordinator needs of the place where jobs are kept.

use async_trait::async_trait;
use logbale_runtime::Outages;
use logbale_task_io::{AttemptKey, DatasetName, JobId, PlannedTask, RunnerJobId, StoreRef};
use tokio::sync::watch;

use crate::{Job, ObjectClaims, Owner, Steps};

/// A store waits out its own outages, so its errors are final.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(pub Box<dyn std::error::Error + Send + Sync>);

pub type StoreResult<T> = Result<T, StoreError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persist {
    /// The catalog holds the id, by this call or an earlier one.
    Held,
    /// The job has ended, or has another attempt.
    Refused,
}

/// Where a job stands between attempts.
#[derive(Debug)]
pub enum Settlement {
    Finished(Box<Job>),
    /// Some objects are free to claim.
    Unclaimed,
    /// What remains is claimed by this other job.
    WaitingFor(JobId),
    /// More objects may be added.
    Listing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Store(StoreRef),
    /// For the objects that another job has claimed.
    Job(JobId),
}

/// One of this process's jobs.
#[derive(Clone, Copy, Debug)]
pub struct OwnJob {
    pub id: JobId,
    pub has_attempt: bool,
    /// Whether it waits for a store or another job.
    pub is_stalled: bool,
}

/// All that a [`JobHandle`](crate::JobHandle) reads and changes. Each change is durable when it returns, and safe to repeat.
#[cfg_attr(test, mockall::automock)]
#[async_trait]
pub trait JobStore: Send + Sync + 'static {
    /// Ticks when this process has changed `job`, or any job. Other processes' changes must be polled for.
    fn changes(&self, job: Option<JobId>) -> watch::Receiver<()>;

    /// Where a runner's outages are reported.
    fn outages(&self) -> &Outages;

    async fn job(&self, id: JobId) -> StoreResult<Job>;

    /// Whether `job` has no living owner.
    async fn is_abandoned(&self, job: &Job) -> StoreResult<bool>;

    /// Starts the attempt `key` in place of any unsealed one, and makes sure that the dataset exists.
    async fn begin_attempt_if_idle(&self, id: JobId, key: AttemptKey, dataset: &DatasetName) -> StoreResult<()>;

    /// Adds tasks to an attempt's plan. With `sealed_bytes`, the size of all its work, it seals the plan too.
    async fn extend_plan_if_current(
        &self,
        id: JobId,
        key: AttemptKey,
        tasks: &[PlannedTask],
        sealed_bytes: Option<u64>,
    ) -> StoreResult<()>;

    /// A page of an attempt's plan, starting with the task `first`.
    async fn planned_tasks(&self, key: AttemptKey, first: u32) -> StoreResult<Vec<PlannedTask>>;

    /// Records the runner's id for the attempt `key`, and marks the job running.
    async fn persist_runner_job_if_current(
        &self,
        id: JobId,
        key: AttemptKey,
        runner_job: &RunnerJobId,
    ) -> StoreResult<Persist>;

    /// Ends the attempt `key`. The work that it still holds fails with `failure`, or is freed if there is none.
    async fn end_attempt_if_current(&self, id: JobId, key: AttemptKey, failure: Option<String>) -> StoreResult<()>;

    /// Finishes a job that has no attempt, if all of its work is done or has failed.
    async fn finish_if_settled(&self, id: JobId) -> StoreResult<Settlement>;

    async fn fail_if_unfinished(&self, id: JobId, cause: &str) -> StoreResult<Job>;

    /// Says what an unfinished job waits for, or that it does not.
    async fn set_wait(&self, id: JobId, wait: Option<Wait>) -> StoreResult<()>;
}

/// What a [`Coordinator`](crate::Coordinator) needs beyond that, to share jobs out among processes.
#[async_trait]
pub trait JobQueue: JobStore + ObjectClaims + Steps {
    fn is_own(&self, owner: Owner) -> bool;

    /// Whether a living process can lose its jobs by falling silent.
    fn has_leases(&self) -> bool;

    /// Takes an unfinished job unless another living process has it, and says whether this one has it now.
    async fn adopt_if_abandoned(&self, id: JobId) -> StoreResult<bool>;

    /// Takes up to `limit` of the oldest jobs that have no owner, and that can get on. `machine` has the names that this one goes by.
    async fn adopt_free_jobs(&self, limit: usize, machine: &[String]) -> StoreResult<Vec<JobId>>;

    /// Takes the dead's jobs that have an attempt, and frees their others. Gives all of this process's jobs, those with an attempt first.
    async fn recover_jobs(&self, machine: &[String]) -> StoreResult<Vec<OwnJob>>;

    /// Leaves this process's jobs for any coordinator to take.
    async fn disown_all(&self) -> StoreResult<()>;

    /// From this commit on, none of its tasks can commit.
    async fn kill_if_unfinished(&self, id: JobId) -> StoreResult<Job>;

    /// Ended jobs that a runner may still hold.
    async fn jobs_to_withdraw(&self) -> StoreResult<Vec<Job>>;
}
