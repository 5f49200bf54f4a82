//! A source's backlog: the objects that it has found and its dataset lacks. Each is gathering, in a job, or deferred.
//!
//! What a job leaves is deferred, with its reason. A full scan takes it again once its wait has passed, and drops it if it is gone.

use std::time::Duration;

use logbale_task_io::{JobId, Key, Location, ObjectId, ObjectMeta, SourceId, StoreRef};

use crate::machines::Claim;
use crate::objects::{read_job_object, sort_key};
use crate::sql::{BATCH, Row, Sql, sql, storable};
use crate::transaction::{Named, Tx};
use crate::{Catalog, Job, JobObject, JobStatus, NewJob, Result, RunnerTask, Source};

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
#[derive(Clone, Debug, Default)]
pub struct Waiting {
    pub objects: u64,
    pub bytes: u64,
    /// How long ago the first of them was found.
    pub lag: Duration,
    /// How many of them a job has left, and the first of those.
    pub failing: u64,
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
    sql!("SELECT COUNT(*), CAST(COALESCE(SUM(size), 0) AS <integer>), <now> - MIN(added_ms), COUNT(error) FROM")
}

fn read_waiting(row: &mut Row) -> Result<Waiting> {
    let (objects, bytes, lag) = (row.count()?, row.count()?, row.span()?.unwrap_or_default());
    Ok(Waiting { objects, bytes, lag, failing: row.count()?, first_failing: None })
}

impl Catalog {
    pub async fn source_backlog(&self, id: SourceId) -> Result<Waiting> {
        let select = || select_waiting().and("source_objects WHERE source_id = ?", row![id]);
        let mut waiting = self.read(select, read_waiting).await?.pop().unwrap_or_default();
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
        let select = "SELECT o.id, o.id, s.name, o.object_key, o.version, o.size, o.modified_ns, w.failed_job, w.error, w.retry_ms
            FROM source_objects w JOIN objects o ON o.id = w.object_id JOIN stores s ON s.id = o.store_id
            WHERE w.source_id = ? AND w.object_id > ? AND (? = 0 OR w.error IS NOT NULL) ORDER BY w.object_id LIMIT ?";
        let read = |row: &mut Row| {
            let (object, job, cause) = (read_job_object(row)?, JobId(row.get()?), row.get::<Option<String>>()?);
            let retry_ms = row.get()?;
            Ok((object, cause.map(|cause| Failure { job, cause, retry_ms })))
        };
        self.read(|| sql!(select, id, after, only_failing, limit), read).await
    }

    /// Adds to the source's backlog those of `objects` in `store` that neither it nor its dataset has had, and gives how many.
    pub async fn gather(&self, source: &Source, store: &StoreRef, objects: &[ObjectMeta]) -> Result<u64> {
        if objects.is_empty() {
            return Ok(0);
        }
        let insert = "<insert unless present> INTO source_objects (source_id, object_id, size, added_ms)
            SELECT s.id, o.id, o.size, <now> FROM sources s CROSS JOIN objects o WHERE s.id = ? AND s.removed = 0
                AND NOT EXISTS (SELECT 1 FROM placements p WHERE p.dataset_id = ? AND p.object_id = o.id AND p.archive_id <> 0)
                AND o.id IN";
        self.transact(|mut tx| async {
            let (dataset, mut added) = (tx.id_of(Named::Dataset, source.config.job.dataset.as_str()).await?, 0);
            let deferred =
                sql!("SELECT 1 FROM source_objects WHERE job_id = ? AND source_id = ? LIMIT 1", DEFERRED, source.id);
            let has_deferred = tx.number(deferred).await?.is_some();
            for batch in objects.chunks(BATCH) {
                let ids = tx.object_ids(store, &batch.iter().collect::<Vec<_>>(), Claim::Move).await?;
                if has_deferred {
                    tx.note_seen(source.id, store, batch, &ids).await?;
                }
                added += tx.run(sql!(insert, source.id, dataset).list(ids)).await?;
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
                .read(|| select_waiting().and(first, row![source.id, limit]), read_waiting)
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
            let select = "SELECT o.id, o.object_key, w.size FROM source_objects w JOIN objects o ON o.id = w.object_id
                WHERE w.job_id = 0 AND w.source_id = ? ORDER BY w.object_id LIMIT ?";
            let read = |row: &mut Row| Ok((ObjectId(row.get()?), Key(row.get()?), row.count()?));
            let mut objects = tx.all(sql!(select, source.id, waiting.objects), read).await?;
            let mut taken = 0;
            let full = objects.iter().position(|(.., size)| {
                taken += size;
                taken >= room
            });
            objects.truncate(full.map_or(MAX_JOB_OBJECTS, |last| last + 1));
            if waiting.failing > 0
                && let Some((first, share)) = tx.share_of_suspects(source.id).await?
            {
                objects.truncate(objects.partition_point(|(id, ..)| *id < first) + share);
            }
            let Some(&(last, ..)) = objects.last() else {
                return Ok(None);
            };
            let (job, is_new) = tx.add_job(&new, None).await?;
            if is_new {
                tx.add_job_objects(job, objects.iter().map(|(id, key, _)| (sort_key(key, *id), *id)).collect()).await?;
                let take = "UPDATE source_objects SET job_id = ? WHERE job_id = 0 AND source_id = ? AND object_id <= ?";
                tx.run(sql!(take, job, source.id, last)).await?;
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
        let select = "SELECT MIN(CASE WHEN job_id = 0 THEN object_id END), COUNT(*) FROM source_objects
            WHERE source_id = ? AND error LIKE ?";
        let read = |row: &mut Row| Ok(row.get::<Option<i64>>()?.zip(Some(row.count()? as usize)));
        let found =
            self.all(sql!(select, source, format!("{}%", RunnerTask::DEADLY).as_str()), read).await?.pop().flatten();
        Ok(found.map(|(first, suspects)| (ObjectId(first), suspects.div_ceil(PARTS_OF_SUSPECTS))))
    }

    /// Notes that `objects` are there, and drops deferred versions that they have replaced.
    async fn note_seen(
        &mut self,
        source: SourceId,
        store: &StoreRef,
        objects: &[ObjectMeta],
        ids: &[ObjectId],
    ) -> Result<()> {
        let seen = "UPDATE source_objects SET seen_ms = <now> WHERE job_id = ? AND source_id = ? AND object_id IN";
        self.run(sql!(seen, DEFERRED, source).list(ids.iter().copied())).await?;
        let replaced = "DELETE FROM source_objects WHERE job_id = ? AND source_id = ? AND object_id IN (
            SELECT id FROM objects WHERE store_id = (SELECT id FROM stores WHERE name = ?) AND object_key IN";
        let replaced = sql!(replaced, DEFERRED, source, store).list(objects.iter().map(|meta| &meta.key));
        self.run(replaced.and(") AND object_id NOT IN", []).list(ids.iter().copied())).await.map(drop)
    }

    /// For a job that is ending: takes what it has archived out of every backlog, and defers what it leaves of its source's.
    pub async fn settle_backlogs(
        &mut self,
        job: &Job,
        dataset: i64,
        status: JobStatus,
        message: Option<&str>,
    ) -> Result<()> {
        const IS_ARCHIVED: &str = "EXISTS (SELECT 1 FROM placements p
            WHERE p.dataset_id = ? AND p.object_id = source_objects.object_id AND p.archive_id <> 0)";
        let deferred = "SELECT 1 FROM source_objects WHERE job_id = ? AND dataset_id = ? LIMIT 1";
        if self.number(sql!(deferred, DEFERRED, dataset)).await?.is_some() {
            let mended = "DELETE FROM source_objects WHERE job_id = ? AND source_id IN (SELECT id FROM sources) AND dataset_id = ?
                AND object_id IN (SELECT object_id FROM job_objects WHERE job_id = ?) AND";
            self.run(sql!(mended, DEFERRED, dataset, job.id).and(IS_ARCHIVED, row![dataset])).await?;
        }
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
                    SELECT 1 FROM job_notes n WHERE n.job_id = ? AND n.object_id = source_objects.object_id AND n.failed = 0) AND NOT";
            let id = job.id;
            let defer = sql!(defer, DEFERRED, id, dataset, step, LONGEST_WAIT, step, LONGEST_WAIT, id, cause, id, id);
            self.run(defer.and(IS_ARCHIVED, row![dataset])).await?;
        }
        self.run(sql!("DELETE FROM source_objects WHERE job_id = ?", job.id)).await.map(drop)
    }
}
