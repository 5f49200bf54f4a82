//! The job coordinator: it turns a job's work, such as object metadata, into tasks, gives them to a
//! runner, and sees the job to its end through crashes and outages.
//!
//! Implement [`JobSubmitter`] to bring a runner of your own. This crate never touches an object's
//! bytes, has no SQL, and knows no concrete runner.

mod compression;
mod dispatch;
mod handle;
mod job;
mod partition;
mod planner;
mod steps;
mod store;
mod submitter;
#[cfg(test)]
mod tests;
mod watch;
mod withdraw;

pub use compression::{Claimed, CompressionPlanner, JobObject, ObjectClaims, Position};
pub use dispatch::Coordinator;
pub use handle::JobHandle;
pub use job::{Attempt, Job, JobKind, JobStatus, Owner, Totals};
pub use planner::{PlanPage, Planner};
pub use steps::{DueStep, StepPlanner, Steps};
pub use store::{JobQueue, JobStore, OwnJob, Persist, Settlement, StoreError, StoreResult, Wait};
pub use submitter::{JobSubmitter, RunnerError, RunnerOptions, RunnerOutcome, TaskPages};
pub use watch::{wait_for_end, wait_until};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] logbale_task_io::ConfigError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Runner(#[from] RunnerError),
    #[error("the runner dropped the job {0} times in a row before any task finished")]
    KeepsLosingJob(u32),
}

pub type Result<T> = std::result::Result<T, Error>;
