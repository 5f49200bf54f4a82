//! Cancelling jobs.

use logbale_catalog::{Catalog, Job, JobStatus};
use logbale_task_io::JobId;

use crate::{Error, Result};

pub struct Cancelled {
    pub job: Job,
    /// How many sources will now stay.
    pub deletes: u64,
}

/// Kills the job, and drops those of its deletes that have not been sent. It is an error if there is neither to do.
///
/// From then on none of its tasks can commit. A coordinator tells the runner at its next sweep.
pub async fn cancel(catalog: &Catalog, id: JobId) -> Result<Cancelled> {
    let status = catalog.kill_if_unfinished(id).await?.status;
    match catalog.cancel_deletes(id).await? {
        0 if status != JobStatus::Killed => Err(Error::Ended(id, status)),
        deletes => Ok(Cancelled { job: catalog.job(id).await?, deletes }),
    }
}
