//! The sources that ended jobs are to delete, on their way to tombstones.

use std::collections::HashSet;
use std::time::Duration;

use logbale_task_io::{JobId, ObjectId};

use crate::objects::sort_key;
use crate::published::{read_object, select_objects};
use crate::retention::IS_KEPT;
use crate::sql::{BATCH, Row, sql};
use crate::transaction::Named;
use crate::{ArchivedObject, Catalog, Job, Result, Tombstone};

/// One job's sources in one archive.
#[derive(Clone, Copy, Debug, Default)]
pub struct CleanupGroup {
    pub job: i64,
    pub archive: i64,
}

impl Catalog {
    pub async fn next_cleanup_group(&self, after: CleanupGroup) -> Result<Option<CleanupGroup>> {
        let select = "SELECT job_id, archive_id FROM spent_sources WHERE job_id >= ? AND (job_id, archive_id) > (?, ?)
            ORDER BY job_id, archive_id LIMIT 1";
        let read = |row: &mut Row| Ok(CleanupGroup { job: row.get()?, archive: row.get()? });
        Ok(self.read(|| sql!(select, after.job, after.job, after.archive), read).await?.pop())
    }

    /// Those of the group's objects that its archive still holds, in the archive's order.
    pub async fn sources_to_clean_up(&self, group: CleanupGroup, dataset: &str) -> Result<Vec<ArchivedObject>> {
        let rest = "AND u.job_id = ? AND u.archive_id = ? AND o.id = u.object_id AND p.archive_id = u.archive_id
            AND p.dataset_id = (SELECT id FROM datasets WHERE name = ?) ORDER BY p.ordinal";
        let select = || {
            select_objects("spent_sources u CROSS JOIN objects o CROSS JOIN placements p")
                .and(IS_KEPT, [])
                .and(rest, [group.job.into(), group.archive.into(), dataset.into()])
        };
        self.read(select, read_object).await
    }

    /// Gives each of `sources` a tombstone that is due after its wait, and forgets the rest of the group,
    /// of which so many are kept because they are `compressed`.
    /// It does nothing if the job's deletes have been cancelled.
    pub async fn tombstone_sources(
        &self,
        group: CleanupGroup,
        job: &Job,
        sources: &[(&ArchivedObject, Duration)],
        compressed: usize,
    ) -> Result<()> {
        let (reason, write_once) =
            (format!("job {} archived it", job.id), job.config.cleanup.is_some_and(|terms| terms.write_once));
        self.transact(|mut tx| async {
            if tx.run(sql!("DELETE FROM spent_sources WHERE job_id = ? AND archive_id = ?", group.job, group.archive)).await? == 0 {
                return Ok(());
            }
            let (dataset, now) = (tx.dataset_of(job).await?, tx.number(sql!("SELECT <now>")).await?.unwrap_or(0));
            tx.run(sql!("UPDATE jobs SET sources_compressed = sources_compressed + ? WHERE id = ?", compressed, job.id)).await?;
            let runs = sources.chunk_by(|left, right| left.0.store == right.0.store);
            for batch in runs.flat_map(|run| run.chunks(BATCH)).collect::<Vec<_>>() {
                let (store, first) = (tx.id_of(Named::Store, &batch[0].0.store).await?, tx.tombstone_ids(batch.len()).await?);
                // The latest job's terms stand.
                let earlier = sql!("DELETE FROM tombstones WHERE archive_id = ? AND object_id IN", group.archive);
                tx.run(earlier.list(batch.iter().map(|(object, _)| object.id))).await?;
                let rows = batch.iter().zip(first..).map(|((object, wait), id)| {
                    let due = now.saturating_add_unsigned(wait.as_millis() as u64);
                    row![id, "source", store, &object.meta.key, reason.as_str(), object.meta.size, dataset, group.archive, object.id, job.id, write_once, due]
                });
                let insert = "INSERT INTO tombstones
                    (id, kind, store_id, object_key, reason, size, dataset_id, archive_id, object_id, job_id, write_once, due_ms)";
                tx.run(sql!(insert).values(rows)).await?;
            }
            tx.finish(())
        })
        .await
    }

    /// Drops those of a job's deletes that have not been sent.
    pub async fn cancel_deletes(&self, job: JobId) -> Result<u64> {
        self.transact(|mut tx| async {
            let unread = tx.run(sql!("DELETE FROM spent_sources WHERE job_id = ?", job)).await?;
            let unsent = tx.run(sql!("DELETE FROM tombstones WHERE job_id = ? AND sent = 0", job)).await?;
            tx.finish(unread + unsent)
        })
        .await
    }

    /// The objects of source tombstones, as their datasets hold or held them.
    pub async fn tombstoned_objects(&self, batch: &[Tombstone]) -> Result<Vec<ArchivedObject>> {
        let select = || {
            select_objects("tombstones t CROSS JOIN objects o CROSS JOIN placements p")
                .and("AND o.id = t.object_id AND p.dataset_id = t.dataset_id AND t.id IN", [])
                .list(batch.iter().map(|tombstone| tombstone.id))
        };
        self.read(select, read_object).await
    }

    /// Those of `objects`, at most a batch, that a dataset under a legal hold has.
    pub async fn held(&self, objects: &[ArchivedObject]) -> Result<Vec<ObjectId>> {
        let select = "SELECT p.object_id FROM datasets d CROSS JOIN placements p
            WHERE d.hold_reason IS NOT NULL AND p.dataset_id = d.id AND p.object_id IN";
        self.read(|| sql!(select).list(objects.iter().map(|object| object.id)), |row| row.get().map(ObjectId)).await
    }

    /// The datasets of unfinished jobs.
    pub async fn busy_datasets(&self) -> Result<Vec<String>> {
        self.read(|| sql!("SELECT DISTINCT dataset FROM jobs WHERE status IN ('pending', 'running')"), Row::get).await
    }

    /// Those of `objects`, at most a batch, that have never been archived in `dataset`.
    pub async fn lacking<'a>(&self, dataset: &str, objects: &'a [ArchivedObject]) -> Result<Vec<&'a ArchivedObject>> {
        let select = "SELECT object_id FROM placements
            WHERE dataset_id = (SELECT id FROM datasets WHERE name = ?) AND archive_id <> 0 AND object_id IN";
        let held =
            self.read(|| sql!(select, dataset).list(objects.iter().map(|object| object.id)), Row::get::<i64>).await?;
        let held: HashSet<_> = held.into_iter().collect();
        Ok(objects.iter().filter(|object| !held.contains(&object.id.0)).collect())
    }

    /// Those of `objects`, at most a batch, that an unfinished job for `dataset` has listed.
    pub async fn listed_for(&self, dataset: &str, objects: &[&ArchivedObject]) -> Result<Vec<ObjectId>> {
        let select = "SELECT j.object_id FROM jobs b CROSS JOIN job_objects j
            WHERE b.status IN ('pending', 'running') AND b.dataset = ? AND j.job_id = b.id AND j.sort_key IN";
        let keys = || objects.iter().map(|object| sort_key(&object.meta.key, object.id));
        self.read(|| sql!(select, dataset).list(keys()), |row| row.get().map(ObjectId)).await
    }
}
