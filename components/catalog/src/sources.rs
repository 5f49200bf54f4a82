//! Registered sources, and the objects that gather for them.

use std::time::Duration;

use logbale_task_io::{JobId, Key, Message, ObjectMeta, SourceConfig, SourceId};

use crate::objects::{read_job_object, sort_key};
use crate::sql::{BATCH, Row, Sql, sql, storable};
use crate::transaction::{Named, Tx};
use crate::{Catalog, Error, JobObject, NewJob, Result};

/// The most objects that one job takes from a source. A backfill becomes many jobs, which run side by side.
const MAX_JOB_OBJECTS: usize = 20_000;
/// A job takes up to this many times its source's batch size.
const MAX_JOB_BATCHES: u64 = 16;

#[derive(Clone, Debug)]
pub struct Source {
    pub id: SourceId,
    pub config: SourceConfig,
    /// The greatest key that a scan has seen.
    pub last_key: Key,
    /// How long ago the last scan ended, and the last full one.
    pub since_scan: Option<Duration>,
    pub since_rescan: Option<Duration>,
    /// What has gone wrong with it, and has not been put right since.
    pub errors: Vec<String>,
}

/// Some of a source's objects that are not archived yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Waiting {
    pub objects: u64,
    pub bytes: u64,
    /// How long ago the first of them was found.
    pub lag: Duration,
}

fn select_sources() -> Sql {
    sql!(
        "SELECT id, config, last_key, <now> - scanned_ms, <now> - rescanned_ms, scan_error, queue_error, job_error
        FROM sources WHERE removed = 0 ORDER BY id"
    )
}

fn read_source(row: &mut Row) -> Result<Source> {
    let (id, config, last_key) = (SourceId(row.get()?), row.message()?, Key(row.get()?));
    let (since_scan, since_rescan, errors) =
        (row.span()?, row.span()?, [row.get::<Option<String>>()?, row.get()?, row.get()?]);
    Ok(Source { id, config, last_key, since_scan, since_rescan, errors: errors.into_iter().flatten().collect() })
}

fn select_waiting() -> Sql {
    sql!("SELECT COUNT(*), CAST(COALESCE(SUM(size), 0) AS <integer>), <now> - MIN(added_ms) FROM")
}

fn read_waiting(row: &mut Row) -> Result<Waiting> {
    Ok(Waiting { objects: row.count()?, bytes: row.count()?, lag: row.span()?.unwrap_or_default() })
}

impl Catalog {
    /// Registers a source. One with the same config is the same source, and one that only differs in its options is refused.
    pub async fn add_source(&self, config: &SourceConfig) -> Result<SourceId> {
        self.transact(|mut tx| async {
            let is_alike = |source: &Source| {
                source.config.selection() == config.selection() && source.config.job.dataset == config.job.dataset
            };
            match tx.sources().await?.into_iter().find(is_alike) {
                Some(source) if source.config == *config => return Ok(source.id),
                Some(source) => return Err(Error::SourceExists(source.id)),
                None => {}
            }
            let id = SourceId(tx.next_id("SELECT MAX(id) FROM sources").await?);
            tx.id_of(Named::Dataset, config.job.dataset.as_str()).await?;
            tx.run(sql!(
                "INSERT INTO sources (id, config, last_key) VALUES (?, ?, ?)",
                id,
                config.to_msgpack(),
                Vec::new()
            ))
            .await?;
            tx.commit(id)
        })
        .await
    }

    /// Forgets a source and the objects that are gathering for it. Its jobs go on.
    pub async fn remove_source(&self, id: SourceId) -> Result<()> {
        self.source(id).await?;
        self.transact(|mut tx| async {
            tx.run(sql!("UPDATE sources SET removed = 1 WHERE id = ?", id)).await?;
            tx.run(sql!("DELETE FROM source_objects WHERE source_id = ?", id)).await?;
            tx.commit(())
        })
        .await
    }

    pub async fn sources(&self) -> Result<Vec<Source>> {
        self.read(select_sources, read_source).await
    }

    pub async fn source(&self, id: SourceId) -> Result<Source> {
        self.sources().await?.into_iter().find(|source| source.id == id).ok_or(Error::NoSuchSource(id))
    }

    /// What is gathering for the source, together with what its unfinished jobs have.
    pub async fn source_backlog(&self, id: SourceId) -> Result<Waiting> {
        Ok(self
            .read(|| select_waiting().and("source_objects WHERE source_id = ?", row![id]), read_waiting)
            .await?
            .pop()
            .unwrap_or_default())
    }

    /// Up to `limit` objects of the source's backlog, whose ids are above `after`.
    pub async fn source_objects(&self, id: SourceId, after: i64, limit: usize) -> Result<Vec<JobObject>> {
        let select = "SELECT o.id, o.id, s.name, o.object_key, o.version, o.size, o.modified_ns
            FROM source_objects w JOIN objects o ON o.id = w.object_id JOIN stores s ON s.id = o.store_id
            WHERE w.source_id = ? AND w.object_id > ? ORDER BY w.object_id LIMIT ?";
        self.read(|| sql!(select, id, after, limit), read_job_object).await
    }

    /// Adds to the source's backlog those of `objects` that neither it nor its dataset has had, and gives how many.
    pub async fn gather(&self, source: &Source, objects: &[ObjectMeta]) -> Result<u64> {
        if objects.is_empty() {
            return Ok(0);
        }
        let insert = "<insert unless present> INTO source_objects (source_id, object_id, size, added_ms)
            SELECT s.id, o.id, o.size, <now> FROM sources s CROSS JOIN objects o WHERE s.id = ? AND s.removed = 0
                AND NOT EXISTS (SELECT 1 FROM placements p WHERE p.dataset_id = ? AND p.object_id = o.id AND p.archive_id <> 0)
                AND o.id IN";
        self.transact(|mut tx| async {
            let store = tx.id_of(Named::Store, &source.config.location.store).await?;
            let (dataset, mut added) = (tx.id_of(Named::Dataset, source.config.job.dataset.as_str()).await?, 0);
            for batch in objects.chunks(BATCH) {
                let ids = tx.object_ids(store, &batch.iter().collect::<Vec<_>>()).await?;
                added += tx.run(sql!(insert, source.id, dataset).list(ids)).await?;
            }
            tx.commit(added)
        })
        .await
    }

    /// Makes a job of the objects that are gathering, if they have reached the source's size or age.
    pub async fn make_job_if_ripe(&self, source: &Source) -> Result<Option<JobId>> {
        let schedule = source.config.schedule;
        let (room, mut waiting) = (schedule.batch_size.saturating_mul(MAX_JOB_BATCHES), Waiting::default());
        // A backfill's backlog is vast, so no more of it is read than about a job's worth.
        for limit in [100, 2000, MAX_JOB_OBJECTS] {
            let first = "(SELECT size, added_ms FROM source_objects WHERE job_id = 0 AND source_id = ? ORDER BY object_id LIMIT ?) w";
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
            let read = |row: &mut Row| Ok((logbale_task_io::ObjectId(row.get()?), Key(row.get()?), row.count()?));
            let mut objects = tx.all(sql!(select, source.id, waiting.objects), read).await?;
            let mut taken = 0;
            let full = objects.iter().position(|(.., size)| {
                taken += size;
                taken >= room
            });
            objects.truncate(full.map_or(MAX_JOB_OBJECTS, |last| last + 1));
            let Some(&(last, ..)) = objects.last() else {
                return Ok(None);
            };
            let (job, is_new) = tx.add_job(&new, None).await?;
            if is_new {
                tx.add_job_objects(job, objects.iter().map(|(id, key, _)| (sort_key(key, *id), *id)).collect()).await?;
                let take = "UPDATE source_objects SET job_id = ? WHERE job_id = 0 AND source_id = ? AND object_id <= ?";
                tx.run(sql!(take, job, source.id, last)).await?;
            }
            tx.commit(Some(job))
        })
        .await
    }

    /// Records the end of a scan, and the greatest key so far.
    pub async fn note_scan(&self, id: SourceId, full: bool, last_key: &Key, error: Option<&str>) -> Result<()> {
        let update =
            "UPDATE sources SET scanned_ms = <now>, rescanned_ms = CASE WHEN ? = 1 THEN <now> ELSE rescanned_ms END,
            last_key = ?, scan_error = ? WHERE id = ?";
        self.write(|| sql!(update, full, last_key, error.map(storable), id)).await.map(drop)
    }

    /// Shows what holds up a scan that has not ended.
    pub async fn set_scan_error(&self, id: SourceId, error: &str) -> Result<()> {
        self.write(|| sql!("UPDATE sources SET scan_error = ? WHERE id = ?", storable(error), id)).await.map(drop)
    }

    pub async fn set_queue_error(&self, id: SourceId, error: Option<&str>) -> Result<()> {
        self.write(|| sql!("UPDATE sources SET queue_error = ? WHERE id = ?", error.map(storable), id)).await.map(drop)
    }
}

impl Tx {
    pub async fn sources(&mut self) -> Result<Vec<Source>> {
        self.all(select_sources(), read_source).await
    }
}
