//! The compression job coordinator: it turns a job's object metadata into tasks, gives them to a
//! runner, and sees the job to its end through crashes and outages.
//!
//! Implement [`JobSubmitter`] to bring a runner of your own. This crate never touches an object's
//! bytes, and knows no concrete runner.

mod dispatch;
mod handle;
mod partition;
mod submitter;
mod watch;
mod withdraw;

pub use dispatch::Coordinator;
pub use handle::JobHandle;
pub use submitter::{JobSubmitter, RunnerError, RunnerOptions, RunnerOutcome, TaskPages};
pub use watch::{wait_for_end, wait_until};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] logbale_task_io::ConfigError),
    #[error(transparent)]
    Catalog(#[from] logbale_catalog::Error),
    #[error(transparent)]
    Runner(#[from] RunnerError),
    #[error("the runner dropped the job {0} times in a row before any task finished")]
    KeepsLosingJob(u32),
}

pub type Result<T> = std::result::Result<T, Error>;
