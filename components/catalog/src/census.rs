//! The catalog's figures for the metrics.

use std::time::Duration;

use crate::sql::{Row, sql};
use crate::{Catalog, JobStatus, Result};

#[derive(Clone, Debug, Default)]
pub struct Census {
    /// A status that no job has is left out.
    pub jobs: Vec<(JobStatus, u64)>,
    /// How long the oldest pending job has waited.
    pub queue_age: Duration,
    /// These three count from the making of the catalog.
    pub bytes_archived: u64,
    pub bytes_stored: u64,
    pub task_retries: u64,
}

impl Catalog {
    pub async fn census(&self) -> Result<Census> {
        let by_status = || sql!("SELECT status, COUNT(*) FROM jobs GROUP BY status");
        let oldest = || sql!("SELECT <now> - created_ms FROM jobs WHERE status = 'pending' ORDER BY id LIMIT 1");
        let counters = || sql!("SELECT bytes_archived, bytes_stored, task_retries FROM counters");
        let counters = self.read(counters, |row| Ok([row.count()?, row.count()?, row.count()?])).await?;
        let [bytes_archived, bytes_stored, task_retries] = counters.first().copied().unwrap_or_default();
        Ok(Census {
            jobs: self.read(by_status, |row| Ok((row.parse()?, row.count()?))).await?,
            queue_age: self.read(oldest, Row::span).await?.pop().flatten().unwrap_or_default(),
            bytes_archived,
            bytes_stored,
            task_retries,
        })
    }
}
