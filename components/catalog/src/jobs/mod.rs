//! Jobs, from their making to their end.

mod attempts;
mod commit;
mod ending;
mod history;
mod members;
mod objects;
mod ownership;
mod runner;
mod steps;
mod store;
mod waiting;

use logbale_task_io::{AttemptKey, Findings, JobConfig, JobId, Message, RunnerJobId, SourceId, Step, StoreRef};
use sqlx::FromRow;

pub use self::commit::{Commit, TaskResult, TaskState};
pub use self::members::name_group;
pub use self::objects::{ListedObject, Note};
pub use self::runner::{RunnerState, RunnerTask};
pub use self::steps::StepResult;
use self::waiting::{BLOCKED_LANES, lane_of};
use crate::database::{Arg, Bytes, Named, Nullable, Number, Row, Sql, Text, Tx};
use crate::{Attempt, Catalog, Error, Job, JobKind, JobStatus, Owner, Result, Totals};

/// A job that is about to be made.
#[derive(Clone, Debug)]
pub struct NewJob {
    pub kind: JobKind,
    pub config: JobConfig,
    /// A second job with this key is the first. It is refused unless its digest is the same too.
    pub request_key: String,
    pub request_digest: String,
    pub source: Option<SourceId>,
    pub retry_of: Option<JobId>,
    /// Objects that it has from the start.
    pub objects: Vec<(StoreRef, ListedObject)>,
    /// Whether those are all.
    pub listed: bool,
    /// If its work is archives, and it is no retry.
    pub steps: Option<(Findings, Vec<Step>)>,
}

impl NewJob {
    pub fn new(config: JobConfig) -> Self {
        let (request_key, request_digest) = (uuid::Uuid::new_v4().to_string(), String::new());
        Self {
            kind: JobKind::of(&config),
            config,
            request_key,
            request_digest,
            source: None,
            retry_of: None,
            objects: Vec::new(),
            listed: false,
            steps: None,
        }
    }
}

fn select_jobs() -> Sql {
    sql!(
        "SELECT id, kind, config, source_id, retry_of, status, message, NULLIF(owner, '') AS owner, listed,
            attempt_key, plan_sealed, runner_job_id, objects_archived,
            objects_skipped, objects_expired, objects_failed, objects_decoded, source_bytes_planned, source_bytes_settled,
            source_bytes, uncompressed_bytes, compressed_bytes, sources_deleted, sources_compressed, records, files, created_ms, finished_ms,
            CASE WHEN owner = '' THEN (SELECT blocked.waiting_for FROM"
    )
    .and(BLOCKED_LANES, [])
    .and("WHERE blocked.lane = jobs.lane) ELSE waiting_for END AS waiting_for FROM jobs", [])
}

#[derive(FromRow)]
struct JobRow {
    #[sqlx(try_from = "Number")]
    id: JobId,
    #[sqlx(try_from = "Text")]
    kind: JobKind,
    #[sqlx(try_from = "Bytes")]
    config: JobConfig,
    source_id: Option<i64>,
    retry_of: Option<i64>,
    #[sqlx(try_from = "Text")]
    status: JobStatus,
    message: Option<String>,
    #[sqlx(try_from = "Nullable<Text>")]
    owner: Option<Owner>,
    listed: i64,
    #[sqlx(try_from = "Nullable<Text>")]
    attempt_key: Option<AttemptKey>,
    plan_sealed: i64,
    #[sqlx(try_from = "Nullable<Text>")]
    runner_job_id: Option<RunnerJobId>,
    objects_archived: i64,
    objects_skipped: i64,
    objects_expired: i64,
    objects_failed: i64,
    objects_decoded: i64,
    source_bytes_planned: i64,
    source_bytes_settled: i64,
    source_bytes: i64,
    uncompressed_bytes: i64,
    compressed_bytes: i64,
    sources_deleted: i64,
    sources_compressed: i64,
    records: i64,
    files: i64,
    created_ms: i64,
    finished_ms: Option<i64>,
    waiting_for: Option<String>,
}

fn read_job(row: &Row) -> Result<Job> {
    let row: JobRow = row.named()?;
    Ok(Job {
        id: row.id,
        kind: row.kind,
        config: row.config,
        source: row.source_id.map(SourceId),
        retry_of: row.retry_of.map(JobId),
        status: row.status,
        message: row.message,
        owner: row.owner,
        listed: row.listed != 0,
        attempt: row.attempt_key.map(|key| Attempt {
            key,
            sealed: row.plan_sealed != 0,
            runner_job: row.runner_job_id,
        }),
        totals: Totals {
            objects_archived: row.objects_archived as u64,
            objects_skipped: row.objects_skipped as u64,
            objects_expired: row.objects_expired as u64,
            objects_failed: row.objects_failed as u64,
            objects_decoded: row.objects_decoded as u64,
            source_bytes_planned: row.source_bytes_planned as u64,
            source_bytes_settled: row.source_bytes_settled as u64,
            source_bytes: row.source_bytes as u64,
            uncompressed_bytes: row.uncompressed_bytes as u64,
            compressed_bytes: row.compressed_bytes as u64,
            sources_deleted: row.sources_deleted as u64,
            sources_compressed: row.sources_compressed as u64,
            records: row.records as u64,
            files: row.files as u64,
        },
        created_ms: row.created_ms,
        finished_ms: row.finished_ms,
        waiting_for: row.waiting_for,
    })
}

fn select_request(key: &str) -> Sql {
    sql!("SELECT id, request_digest FROM jobs WHERE request_key = ?", key)
}

#[derive(FromRow)]
struct RequestRow {
    #[sqlx(try_from = "Number")]
    id: JobId,
    request_digest: String,
}

fn same_request(earlier: Option<RequestRow>, digest: &str) -> Result<Option<JobId>> {
    earlier.map(|row| if row.request_digest == digest { Ok(row.id) } else { Err(Error::KeyReused(row.id)) }).transpose()
}

impl Catalog {
    /// Adds a pending job that this process owns.
    pub async fn create_job(&self, new: &NewJob) -> Result<JobId> {
        self.add_job(new, Some(self.register_owner().await?)).await
    }

    /// Adds a pending job for any coordinator to take.
    pub async fn queue_job(&self, new: &NewJob) -> Result<JobId> {
        self.add_job(new, None).await
    }

    async fn add_job(&self, new: &NewJob, owner: Option<Owner>) -> Result<JobId> {
        self.transact(|mut tx| async {
            let (id, _) = tx.add_job(new, owner).await?;
            tx.finish(id)
        })
        .await
    }

    /// The job that was made with this key and digest, if there is one.
    pub async fn requested_job(&self, key: &str, digest: &str) -> Result<Option<JobId>> {
        same_request(self.read(|| select_request(key), Row::named).await?.pop(), digest)
    }

    pub async fn job(&self, id: JobId) -> Result<Job> {
        self.read(|| select_jobs().and("WHERE id = ?", [id.into()]), read_job).await?.pop().ok_or(Error::NoSuchJob(id))
    }

    /// Up to `limit` jobs, newest first.
    pub async fn jobs(&self, status: Option<JobStatus>, before: Option<JobId>, limit: usize) -> Result<Vec<Job>> {
        let select = || {
            let select = select_jobs().and("WHERE id < ?", row![before.unwrap_or(JobId(i64::MAX))]);
            let select =
                status.into_iter().fold(select, |select, status| select.and("AND status = ?", row![status.as_str()]));
            select.and("ORDER BY id DESC LIMIT ?", row![limit])
        };
        self.read(select, read_job).await
    }

    /// Oldest first.
    pub async fn unfinished_jobs(&self) -> Result<Vec<Job>> {
        self.read(|| select_jobs().and("WHERE status IN ('pending', 'running') ORDER BY id", []), read_job).await
    }

    /// Pending jobs that may have more objects to come.
    pub async fn unlisted_jobs(&self) -> Result<Vec<Job>> {
        self.read(|| select_jobs().and("WHERE status IN ('pending', 'running') AND listed = 0", []), read_job).await
    }

    /// Finished jobs that a runner may still hold.
    pub async fn jobs_to_withdraw(&self) -> Result<Vec<Job>> {
        self.read(|| select_jobs().and("WHERE attempt_key > '' AND status NOT IN ('pending', 'running')", []), read_job)
            .await
    }

    /// Says whether all of a job's objects have been added. It cannot finish until they have.
    pub async fn set_listed_if_unfinished(&self, id: JobId, listed: bool) -> Result<()> {
        self.transact(|mut tx| async {
            tx.run(sql!("UPDATE jobs SET listed = ? WHERE id = ? AND status IN ('pending', 'running')", listed, id))
                .await?;
            tx.touch(id);
            tx.finish(())
        })
        .await
    }
}

impl Tx {
    /// Gives the job's id, and whether it is new.
    pub async fn add_job(&mut self, new: &NewJob, owner: Option<Owner>) -> Result<(JobId, bool)> {
        let earlier = self.all(select_request(&new.request_key), Row::named).await?.pop();
        if let Some(id) = same_request(earlier, &new.request_digest)? {
            return Ok((id, false));
        }
        let id = JobId(self.next_id("SELECT MAX(id) FROM jobs").await?);
        self.run(sql!(
            "INSERT INTO jobs (id, kind, request_key, request_digest, config, dataset, source_id, retry_of, status, owner, listed, machine, lane, created_ms)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?, <now>)",
            id,
            <&str>::from(new.kind),
            new.request_key.as_str(),
            new.request_digest.as_str(),
            new.config.to_msgpack(),
            new.config.dataset.as_str(),
            new.source.map(|source| source.0),
            new.retry_of.map(|job| job.0),
            owner.map_or("".into(), Arg::from),
            new.listed,
            new.config.host().map(str::to_owned),
            lane_of(&new.config)
        ))
        .await?;
        if new.config.work().is_some() {
            self.add_steps(id, new).await?;
        }
        for run in new.objects.chunk_by(|left, right| left.0 == right.0).collect::<Vec<_>>() {
            let job = self.job(id).await?;
            self.add_objects(&job, &run[0].0, &run.iter().map(|(_, object)| object).collect::<Vec<_>>()).await?;
        }
        self.touch(id);
        Ok((id, true))
    }

    pub async fn job(&mut self, id: JobId) -> Result<Job> {
        self.all(select_jobs().and("WHERE id = ?", [id.into()]), read_job).await?.pop().ok_or(Error::NoSuchJob(id))
    }

    /// The id of the job's dataset, or one that matches no row if it does not exist.
    pub async fn dataset_of(&mut self, job: &Job) -> Result<i64> {
        Ok(self.find_id(Named::Dataset, job.config.dataset.as_str()).await?.unwrap_or(0))
    }
}
