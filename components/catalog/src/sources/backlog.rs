//! A source's backlog: the objects that it has found and its dataset lacks. Each is gathering, in a job, or deferred.
//!
//! What a job leaves is deferred, with its reason. A full scan takes it again once its wait has passed, and drops it if it is gone.

use std::collections::HashSet;
use std::time::Duration;

use logbale_task_io::{JobId, Location, ObjectId, ObjectMeta, SourceId, StoreRef};
use sqlx::FromRow;

use crate::database::{BATCH, Named, Number, Row, Sql, Tx, storable};
use crate::objects::{Claim, Entry, Place};
use crate::{Catalog, Job, JobObject, JobStatus, NewJob, Position, Result, RunnerTask, Source};

/// The most objects that one job takes from a source. A backfill becomes many jobs, which run side by side.
const MAX_JOB_OBJECTS: usize = 20_000;
/// A job takes up to this many times its source's batch size.
const MAX_JOB_BATCHES: u64 = 16;
/// The waits of an object that keeps failing double up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
const PARTS_OF_SUSPECTS: usize = 16;
/// Stands for the job of an object that is deferred.
const DEFERRED: JobId = JobId(-1);

/// Some of a source's objects that are not archived yet.
#[derive(Clone, Debug, Default, FromRow)]
pub struct Waiting {
    #[sqlx(try_from = "Number")]
    pub objects: u64,
    #[sqlx(try_from = "Number")]
    pub bytes: u64,
    /// How long ago the first of them was found.
    #[sqlx(rename = "lag_ms", try_from = "Number")]
    pub lag: Duration,
    /// How many of them a job has left, and the first of those.
    #[sqlx(try_from = "Number")]
    pub failing: u64,
    #[sqlx(skip)]
    pub first_failing: Option<(Location, Failure)>,
}

/// Why the last job left an object.
#[derive(Clone, Debug)]
pub struct Failure {
    pub job: JobId,
    pub cause: String,
    /// The first full scan from this time on takes it again.
    pub retry_ms: i64,
}

fn select_waiting() -> Sql {
    sql!(
        "SELECT COUNT(*) AS objects, CAST(COALESCE(SUM(size), 0) AS <integer>) AS bytes,
            COALESCE(<now> - MIN(added_ms), 0) AS lag_ms, COUNT(error) AS failing FROM"
    )
}

#[derive(FromRow)]
struct BacklogRow {
    #[sqlx(try_from = "Number")]
    object_id: ObjectId,
    #[sqlx(try_from = "Number")]
    size: u64,
    #[sqlx(try_from = "Number")]
    failed_job: JobId,
    error: Option<String>,
    retry_ms: i64,
}

fn select_backlog(source: SourceId) -> Sql {
    sql!("SELECT object_id, size, failed_job, error, retry_ms FROM source_objects WHERE source_id = ?", source)
}

#[derive(FromRow)]
struct SuspectsRow {
    first_gathering: Option<i64>,
    #[sqlx(try_from = "Number")]
    suspects: usize,
}

impl Catalog {
    pub async fn source_backlog(&self, id: SourceId) -> Result<Waiting> {
        let select = || select_waiting().and("source_objects WHERE source_id = ?", row![id]);
        let mut waiting = self.read(select, Row::named::<Waiting>).await?.pop().unwrap_or_default();
        if waiting.failing > 0 {
            let first = self.source_objects(id, true, 0, 1).await?.pop();
            waiting.first_failing =
                first.and_then(|(object, failure)| Some((Location::new(&object.store, &object.meta.key), failure?)));
        }
        Ok(waiting)
    }

    /// Up to `limit` objects of the source's backlog whose ids are above `after`, or `only_failing` ones.
    pub async fn source_objects(
        &self,
        id: SourceId,
        only_failing: bool,
        after: i64,
        limit: usize,
    ) -> Result<Vec<(JobObject, Option<Failure>)>> {
        let rest = "AND object_id > ? AND (? = 0 OR error IS NOT NULL) ORDER BY object_id LIMIT ?";
        let select = || select_backlog(id).and(rest, row![after, only_failing, limit]);
        let rows = self.read(select, Row::named::<BacklogRow>).await?;
        let mut entries = self.reader().entries(rows.iter().map(|row| row.object_id).collect::<Vec<_>>()).await?;
        let object = |BacklogRow { object_id, failed_job: job, error, retry_ms, .. }| {
            let object = entries.remove(&object_id)?.into_job_object(Position(object_id.0));
            Some((object, error.map(|cause| Failure { job, cause, retry_ms })))
        };
        Ok(rows.into_iter().filter_map(object).collect())
    }

    /// Adds to the source's backlog those of `objects` in `store` that neither it nor its dataset has had, and gives how many.
    pub async fn gather(&self, source: &Source, store: &StoreRef, objects: &[ObjectMeta]) -> Result<u64> {
        if objects.is_empty() {
            return Ok(0);
        }
        self.transact(|mut tx| async {
            let Some(now) =
                tx.number(sql!("SELECT <now> FROM sources WHERE id = ? AND removed = 0", source.id)).await?
            else {
                return Ok(0);
            };
            let (dataset, mut added) = (tx.id_of(Named::Dataset, source.config.job.dataset.as_str()).await?, 0);
            let deferred =
                sql!("SELECT 1 FROM source_objects WHERE job_id = ? AND source_id = ? LIMIT 1", DEFERRED, source.id);
            let has_deferred = tx.number(deferred).await?.is_some();
            for batch in objects.chunks(BATCH) {
                let entries = tx.register(store, &batch.iter().collect::<Vec<_>>(), Claim::Move).await?;
                if has_deferred {
                    tx.note_seen(source.id, store, &entries).await?;
                }
                let lacking = entries.iter().filter(|entry| entry.place_in(dataset).is_none());
                let rows = lacking.map(|entry| row![source.id, entry.id, entry.meta.size, now]).collect();
                let insert = "<insert unless present> INTO source_objects (source_id, object_id, size, added_ms)";
                added += tx.insert(insert, rows, BATCH).await?;
            }
            tx.finish(added)
        })
        .await
    }

    /// After a full scan that began at `started_ms`: drops the deferred objects that it did not see, and has those
    /// whose waits have passed gather again.
    pub async fn review_deferred(&self, id: SourceId, started_ms: i64) -> Result<()> {
        self.transact(|mut tx| async {
            let unseen = "DELETE FROM source_objects WHERE job_id = ? AND source_id = ? AND seen_ms < ?";
            tx.run(sql!(unseen, DEFERRED, id, started_ms)).await?;
            let due = "UPDATE source_objects SET job_id = 0 WHERE job_id = ? AND source_id = ? AND retry_ms <= <now>";
            tx.run(sql!(due, DEFERRED, id)).await?;
            tx.finish(())
        })
        .await
    }

    /// Makes a job of the objects that are gathering, if they have reached the source's size or age.
    pub async fn make_job_if_ripe(&self, source: &Source) -> Result<Option<JobId>> {
        let schedule = source.config.schedule;
        let (room, mut waiting) = (schedule.batch_size.saturating_mul(MAX_JOB_BATCHES), Waiting::default());
        // A backfill's backlog is vast, so no more of it is read than about a job's worth.
        for limit in [100, 2000, MAX_JOB_OBJECTS] {
            let first = "(SELECT size, added_ms, error FROM source_objects WHERE job_id = 0 AND source_id = ? ORDER BY object_id LIMIT ?) w";
            waiting = self
                .read(|| select_waiting().and(first, row![source.id, limit]), Row::named::<Waiting>)
                .await?
                .pop()
                .unwrap_or_default();
            if waiting.objects < limit as u64 || waiting.bytes >= room {
                break;
            }
        }
        let is_full = waiting.objects >= MAX_JOB_OBJECTS as u64 || waiting.bytes >= schedule.batch_size;
        if waiting.objects == 0 || !(is_full || waiting.lag >= schedule.batch_age) {
            return Ok(None);
        }
        let new = NewJob { source: Some(source.id), listed: true, ..NewJob::new(source.config.job.clone()) };
        self.transact(|mut tx| async {
            let select =
                select_backlog(source.id).and("AND job_id = 0 ORDER BY object_id LIMIT ?", row![waiting.objects]);
            let mut objects = tx.all(select, Row::named::<BacklogRow>).await?;
            let mut taken = 0;
            let full = objects.iter().position(|row| {
                taken += row.size;
                taken >= room
            });
            objects.truncate(full.map_or(MAX_JOB_OBJECTS, |last| last + 1));
            if waiting.failing > 0
                && let Some((first, share)) = tx.share_of_suspects(source.id).await?
            {
                objects.truncate(objects.partition_point(|row| row.object_id < first) + share);
            }
            let Some(last) = objects.last().map(|row| row.object_id) else {
                return Ok(None);
            };
            let (job, is_new) = tx.add_job(&new, None).await?;
            if is_new {
                let take = "UPDATE source_objects SET job_id = ? WHERE job_id = 0 AND source_id = ? AND object_id <= ?";
                tx.run(sql!(take, job, source.id, last)).await?;
                let entries = tx.reader().entries(objects.iter().map(|row| row.object_id).collect::<Vec<_>>()).await?;
                let job = tx.job(job).await?;
                tx.add_members(&job, &Vec::from_iter(entries.into_values()), &[]).await?;
            }
            tx.finish(Some(job))
        })
        .await
    }
}

impl Tx {
    /// The first of the gathering objects whose task has killed its process, and how many of them one job may take.
    /// Each try parts them further, until the one to blame is alone.
    async fn share_of_suspects(&mut self, source: SourceId) -> Result<Option<(ObjectId, usize)>> {
        let select = "SELECT MIN(CASE WHEN job_id = 0 THEN object_id END) AS first_gathering, COUNT(*) AS suspects FROM source_objects
            WHERE source_id = ? AND error LIKE ?";
        let select = sql!(select, source, format!("{}%", RunnerTask::DEADLY).as_str());
        let found = self.all(select, Row::named::<SuspectsRow>).await?.pop();
        Ok(found.and_then(|row| Some((ObjectId(row.first_gathering?), row.suspects.div_ceil(PARTS_OF_SUSPECTS)))))
    }

    /// Notes that the objects of `entries` are there, and drops deferred versions that they have replaced.
    async fn note_seen(&mut self, source: SourceId, store: &StoreRef, entries: &[Entry]) -> Result<()> {
        let ids: HashSet<_> = entries.iter().map(|entry| entry.id).collect();
        let seen = "UPDATE source_objects SET seen_ms = <now> WHERE job_id = ? AND source_id = ? AND object_id IN";
        self.run(sql!(seen, DEFERRED, source).list(ids.iter().copied())).await?;
        let keys: Vec<_> = entries.iter().map(|entry| &entry.meta.key).collect();
        let versions = self.reader().versions(store, &keys).await?;
        let replaced: Vec<_> = versions.iter().map(|entry| entry.id).filter(|id| !ids.contains(id)).collect();
        for batch in replaced.chunks(BATCH) {
            let forget = sql!(
                "DELETE FROM source_objects WHERE job_id = ? AND source_id = ? AND object_id IN",
                DEFERRED,
                source
            );
            self.run(forget.list(batch.iter().copied())).await?;
        }
        Ok(())
    }

    /// Takes archived objects out of the backlog of the job's source, and out of any that has deferred them.
    pub async fn remove_from_backlogs(&mut self, job: &Job, places: &[Place]) -> Result<()> {
        let Some(&Place { dataset, .. }) = places.first() else { return Ok(()) };
        let deferring = "SELECT id FROM sources WHERE EXISTS (
            SELECT 1 FROM source_objects WHERE job_id = ? AND source_id = sources.id AND dataset_id = ?)";
        let deferring = self.all(sql!(deferring, DEFERRED, dataset), Row::number::<SourceId>).await?;
        let mut holders: Vec<_> = deferring.into_iter().map(|source| (source, DEFERRED)).collect();
        holders.extend(job.source.map(|source| (source, job.id)));
        for (source, job) in holders {
            for batch in places.chunks(BATCH) {
                let remove =
                    sql!("DELETE FROM source_objects WHERE job_id = ? AND source_id = ? AND object_id IN", job, source);
                self.run(remove.list(batch.iter().map(|place| place.placed.object))).await?;
            }
        }
        Ok(())
    }

    /// For a job that is ending: defers what it leaves of its source's backlog.
    pub async fn defer_what_is_left(&mut self, job: &Job, status: JobStatus, message: Option<&str>) -> Result<()> {
        let Some(source) = job.source else { return Ok(()) };
        if status != JobStatus::Succeeded
            && let Some(source) = self.sources().await?.into_iter().find(|known| known.id == source)
        {
            let (cause, step) =
                (storable(message.unwrap_or("its job was cancelled")), source.config.schedule.rescan_every);
            // MySQL assigns from left to right, so `retry_ms` comes before `wait_ms`. An object with a warning was superseded.
            let defer = "UPDATE source_objects SET job_id = ?, failed_job = ?, dataset_id = ?, seen_ms = <now>, retry_ms = <now> + wait_ms,
                wait_ms = CASE WHEN 2 * wait_ms + ? < ? THEN 2 * wait_ms + ? ELSE ? END,
                error = COALESCE((SELECT n.message FROM job_notes n WHERE n.job_id = ? AND n.object_id = source_objects.object_id), ?)
                WHERE job_id = ? AND NOT EXISTS (
                    SELECT 1 FROM job_notes n WHERE n.job_id = ? AND n.object_id = source_objects.object_id AND n.failed = 0)";
            let (id, dataset) = (job.id, self.dataset_of(job).await?);
            let defer = sql!(defer, DEFERRED, id, dataset, step, LONGEST_WAIT, step, LONGEST_WAIT, id, cause, id, id);
            self.run(defer).await?;
        }
        self.run(sql!("DELETE FROM source_objects WHERE job_id = ?", job.id)).await.map(drop)
    }
}
