//! The catalog's figures for the metrics.

use std::time::Duration;

use sqlx::FromRow;

use crate::database::{Number, Row, Text};
use crate::{Catalog, JobStatus, Result};

#[derive(Clone, Debug, Default, FromRow)]
pub struct Census {
    /// A status that no job has is left out.
    #[sqlx(skip)]
    pub jobs: Vec<(JobStatus, u64)>,
    /// How long the oldest pending job has waited.
    #[sqlx(skip)]
    pub queue_age: Duration,
    /// These three count from the making of the catalog.
    #[sqlx(try_from = "Number")]
    pub bytes_archived: u64,
    #[sqlx(try_from = "Number")]
    pub bytes_stored: u64,
    #[sqlx(try_from = "Number")]
    pub task_retries: u64,
}

#[derive(FromRow)]
struct StatusRow {
    #[sqlx(try_from = "Text")]
    status: JobStatus,
    #[sqlx(try_from = "Number")]
    jobs: u64,
}

impl Catalog {
    pub async fn census(&self) -> Result<Census> {
        let by_status = || sql!("SELECT status, COUNT(*) AS jobs FROM jobs GROUP BY status");
        let oldest = || sql!("SELECT <now> - created_ms FROM jobs WHERE status = 'pending' ORDER BY id LIMIT 1");
        let counters = || sql!("SELECT bytes_archived, bytes_stored, task_retries FROM counters");
        Ok(Census {
            jobs: self.read(by_status, |row| row.named().map(|StatusRow { status, jobs }| (status, jobs))).await?,
            queue_age: self.read(oldest, Row::number).await?.pop().unwrap_or_default(),
            ..self.read(counters, Row::named).await?.pop().unwrap_or_default()
        })
    }
}
