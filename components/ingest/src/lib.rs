//! Brings objects into the catalog, and then into jobs: by requests, listings, scans and SQS events.
//!
//! This crate never touches archives.

mod events;
mod job_config;
mod listing;
mod named;
mod queue;
mod request;
mod scan;
mod watch;

pub use events::{Created, created_objects};
pub use job_config::{JobFile, MAX_JOB_CONFIG};
pub use listing::{Ingest, Skipped};
pub use named::Named;
pub use request::{Opened, Request, open_job, probe_destination};

use logbale_task_io::{JobId, Location};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] logbale_task_io::ConfigError),
    #[error("cannot delete the sources in {location}: {reason}")]
    Cleanup { location: Location, reason: String },
    #[error("there is nothing at {0}")]
    NoSuchSource(Location),
    #[error("cannot archive {location}: it is {what}; save its content to a file, and give that")]
    NotAFile { location: Location, what: &'static str },
    #[error("cannot list {location}: {error}")]
    List { location: Location, error: logbale_store::Error },
    #[error("cannot write to {location}: {reason}")]
    Destination { location: Location, reason: String },
    /// A job config, or the objects that a request names.
    #[error("{0}")]
    Invalid(String),
    #[error("job {0} has not ended, so it cannot be retried")]
    Unfinished(JobId),
    #[error("job {0} succeeded, so there is nothing to retry")]
    NothingToRetry(JobId),
    #[error(transparent)]
    Catalog(#[from] logbale_catalog::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
