//! Lists locations into the catalog as a job's object metadata.
//!
//! This crate never touches archives.

mod filter;
mod listing;
mod request;

pub use listing::{Ingest, Skipped};
pub use request::{Opened, Request};

use logbale_task_io::{JobId, Location};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] logbale_task_io::ConfigError),
    #[error("a filter is not a valid regular expression: {0}")]
    Filter(#[from] regex::Error),
    #[error("there is nothing at {0}")]
    NoSuchSource(Location),
    #[error("cannot list {location}: {error}")]
    List { location: Location, error: logbale_store::Error },
    #[error("cannot put archives in {location}: {reason}")]
    Destination { location: Location, reason: String },
    #[error("job {0} has not ended, so it cannot be retried")]
    Unfinished(JobId),
    #[error("job {0} succeeded, so there is nothing to retry")]
    NothingToRetry(JobId),
    #[error(transparent)]
    Catalog(#[from] logbale_catalog::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
