//! Jobs: making them, reading them, owning them and ending them.

use std::fmt;
use std::str::FromStr;

use logbale_task_io::{AttemptKey, JobConfig, JobId, Message, RunnerJobId};
use serde::Serialize;

use crate::connection::Tx;
use crate::sql::{Row, Sql, sql, storable};
use crate::{Catalog, Error, Owner, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    Killed,
}

impl JobStatus {
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Killed => "killed",
        }
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for JobStatus {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let all = [Self::Pending, Self::Running, Self::Succeeded, Self::Failed, Self::Killed];
        all.into_iter().find(|status| status.as_str() == text).ok_or_else(|| format!("unknown job status {text:?}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub key: AttemptKey,
    /// Whether its plan is complete. Only then may a runner have seen it.
    pub sealed: bool,
    pub runner_job: Option<RunnerJobId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub objects_archived: u64,
    /// Those that the dataset already had. It is counted when the job ends.
    pub objects_skipped: u64,
    pub objects_failed: u64,
    /// Archived objects that were compressed, and are held by their content.
    pub objects_decoded: u64,
    pub source_bytes_planned: u64,
    pub source_bytes_settled: u64,
    pub uncompressed_bytes: u64,
    pub compressed_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub config: JobConfig,
    pub status: JobStatus,
    /// Why it failed.
    pub message: Option<String>,
    pub owner: Option<Owner>,
    /// Whether all of its objects are in the catalog.
    pub listed: bool,
    pub attempt: Option<Attempt>,
    pub totals: Totals,
    pub created_ms: i64,
    pub finished_ms: Option<i64>,
}

fn select_jobs() -> Sql {
    sql!(
        "SELECT id, config, status, message, owner, listed, attempt_key, plan_sealed, runner_job_id, objects_archived,
            objects_skipped, objects_failed, objects_decoded, source_bytes_planned, source_bytes_settled,
            uncompressed_bytes, compressed_bytes, created_ms, finished_ms FROM jobs"
    )
}

fn read_job(row: &mut Row) -> Result<Job> {
    Ok(Job {
        id: JobId(row.get()?),
        config: row.message()?,
        status: row.parse()?,
        message: row.get()?,
        owner: row.optional()?,
        listed: row.flag()?,
        attempt: {
            let (key, sealed, runner_job) = (row.optional()?, row.flag()?, row.optional()?);
            key.map(|key| Attempt { key, sealed, runner_job })
        },
        totals: Totals {
            objects_archived: row.count()?,
            objects_skipped: row.count()?,
            objects_failed: row.count()?,
            objects_decoded: row.count()?,
            source_bytes_planned: row.count()?,
            source_bytes_settled: row.count()?,
            uncompressed_bytes: row.count()?,
            compressed_bytes: row.count()?,
        },
        created_ms: row.get()?,
        finished_ms: row.get()?,
    })
}

impl Catalog {
    /// Adds a pending job that this process owns. It has no objects, and is not yet listed.
    pub async fn create_job(&self, config: &JobConfig) -> Result<JobId> {
        let (request, owner) = (&uuid::Uuid::new_v4().to_string(), self.owners().enlist()?);
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            if let Some(id) = tx.number(sql!("SELECT id FROM jobs WHERE request_key = ?", request.as_str())).await? {
                return Ok(JobId(id));
            }
            let id = JobId(tx.next_id("SELECT MAX(id) FROM jobs").await?);
            tx.run(sql!(
                "INSERT INTO jobs (id, request_key, config, status, owner, created_ms) VALUES (?, ?, ?, 'pending', ?, <now>)",
                id,
                request.as_str(),
                config.to_msgpack(),
                owner
            ))
            .await?;
            tx.commit(id).await
        })
        .await
    }

    pub async fn job(&self, id: JobId) -> Result<Job> {
        self.read(|| select_jobs().and("WHERE id = ?", [id.into()]), read_job).await?.pop().ok_or(Error::NoSuchJob(id))
    }

    /// Up to `limit` jobs, newest first.
    pub async fn jobs(&self, before: Option<JobId>, limit: usize) -> Result<Vec<Job>> {
        let before = before.unwrap_or(JobId(i64::MAX));
        self.read(
            || select_jobs().and("WHERE id < ? ORDER BY id DESC LIMIT ?", [before.into(), limit.into()]),
            read_job,
        )
        .await
    }

    /// Oldest first.
    pub async fn unfinished_jobs(&self) -> Result<Vec<Job>> {
        self.read(|| select_jobs().and("WHERE status IN ('pending', 'running') ORDER BY id", []), read_job).await
    }

    /// Finished jobs that a runner may still hold.
    pub async fn jobs_to_withdraw(&self) -> Result<Vec<Job>> {
        self.read(|| select_jobs().and("WHERE attempt_key > '' AND status NOT IN ('pending', 'running')", []), read_job)
            .await
    }

    /// Whether `job` has no living owner.
    pub fn is_abandoned(&self, job: &Job) -> Result<bool> {
        job.owner.map_or(Ok(true), |owner| Ok(!self.is_alive(owner)?))
    }

    /// Takes an unfinished job unless another living process has it, and says whether this one has it now.
    pub async fn adopt_if_abandoned(&self, id: JobId) -> Result<bool> {
        let owner = self.owners().enlist()?;
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            let job = tx.job(id).await?;
            if job.status.is_terminal() || !(job.owner == Some(owner) || self.is_abandoned(&job)?) {
                return Ok(false);
            }
            tx.run(sql!("UPDATE jobs SET owner = ? WHERE id = ?", owner, id)).await?;
            tx.commit(true).await
        })
        .await
    }

    /// Leaves a job of this process for any coordinator to take.
    pub async fn disown(&self, id: JobId) -> Result<()> {
        let owner = self.owners().enlist()?;
        self.write(|| sql!("UPDATE jobs SET owner = NULL WHERE id = ? AND owner = ?", id, owner)).await.map(drop)
    }

    /// Says whether all of a job's objects have been added. It cannot finish until they have.
    pub async fn set_listed_if_unfinished(&self, id: JobId, listed: bool) -> Result<()> {
        self.write(|| sql!("UPDATE jobs SET listed = ? WHERE id = ? AND status IN ('pending', 'running')", listed, id))
            .await
            .map(drop)
    }

    /// Kills a job. From this commit on, none of its tasks can publish.
    pub async fn kill_if_unfinished(&self, id: JobId) -> Result<Job> {
        self.end_if_unfinished(id, JobStatus::Killed, None).await
    }

    pub async fn fail_if_unfinished(&self, id: JobId, cause: &str) -> Result<Job> {
        self.end_if_unfinished(id, JobStatus::Failed, Some(cause)).await
    }

    async fn end_if_unfinished(&self, id: JobId, status: JobStatus, message: Option<&str>) -> Result<Job> {
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            let job = tx.job(id).await?;
            if job.status.is_terminal() {
                return Ok(job);
            }
            let job = tx.end_job(&job, status, message).await?;
            tx.commit(job).await
        })
        .await
    }
}

impl Tx<'_> {
    pub async fn job(&mut self, id: JobId) -> Result<Job> {
        self.all(select_jobs().and("WHERE id = ?", [id.into()]), read_job).await?.pop().ok_or(Error::NoSuchJob(id))
    }

    /// The id of the job's dataset, or one that matches no row if it does not exist.
    pub async fn dataset_of(&mut self, job: &Job) -> Result<i64> {
        Ok(self.number(sql!("SELECT id FROM datasets WHERE name = ?", job.config.dataset.as_str())).await?.unwrap_or(0))
    }

    /// Gives an unfinished job its terminal status. Of its objects it keeps those that a retry needs.
    pub async fn end_job(&mut self, job: &Job, status: JobStatus, message: Option<&str>) -> Result<Job> {
        self.drop_plan(job).await?;
        let dataset = self.dataset_of(job).await?;
        let archived = self
            .run(sql!(
                "DELETE FROM job_objects WHERE job_id = ?
                    AND EXISTS (SELECT 1 FROM placements p
                        WHERE p.dataset_id = ? AND p.object_id = job_objects.object_id AND p.archive_id <> 0)
                    AND NOT EXISTS (SELECT 1 FROM job_notes n
                        WHERE n.job_id = job_objects.job_id AND n.object_id = job_objects.object_id AND n.failed = 1)",
                job.id,
                dataset
            ))
            .await?;
        self.run(sql!(
            "UPDATE jobs SET status = ?, message = ?, objects_skipped = ?, finished_ms = <now> WHERE id = ? AND status = ?",
            status.as_str(),
            message.map(storable),
            archived.saturating_sub(job.totals.objects_archived),
            job.id,
            job.status.as_str()
        ))
        .await?;
        self.job(job.id).await
    }
}
