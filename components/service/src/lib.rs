//! What a user can ask for, each thing once, and the forms in which the answers are shown.
//!
//! The command line and the HTTP API both call this crate. It knows nothing of terminals or of HTTP.

pub mod answers;
pub mod bookmark;
pub mod datasets;
pub mod estimate;
pub mod exports;
pub mod jobs;
pub mod requests;
pub mod search;
pub mod sources;
pub mod views;

use logbale_catalog::JobStatus;
use logbale_task_io::{DatasetName, JobId};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Catalog(#[from] logbale_catalog::Error),
    #[error(transparent)]
    Query(#[from] logbale_query::Error),
    #[error(transparent)]
    Setting(#[from] logbale_records::BadSetting),
    #[error(transparent)]
    Ingest(#[from] logbale_ingest::Error),
    /// A request that can never be met as it is.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("job {0} has already {1}")]
    Ended(JobId, JobStatus),
    /// With what would expire now.
    #[error("this shortens the retention of {dataset}, so nothing is changed")]
    Unconfirmed { dataset: DatasetName, archives: u64, objects: u64 },
}

pub type Result<T> = std::result::Result<T, Error>;
