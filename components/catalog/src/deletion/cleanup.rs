//! The sources that ended jobs are to delete, on their way to tombstones.

use std::collections::HashSet;
use std::time::Duration;

use logbale_task_io::{JobId, ObjectId};
use sqlx::FromRow;

use crate::database::{BATCH, Named, Reader, Row};
use crate::objects::Standing;
use crate::{ArchivedObject, Catalog, Job, Result, Tombstone};

/// One job's sources in one archive.
#[derive(Clone, Copy, Debug, Default, FromRow)]
pub struct CleanupGroup {
    #[sqlx(rename = "job_id")]
    pub job: i64,
    #[sqlx(rename = "archive_id")]
    pub archive: i64,
}

impl Catalog {
    /// Those of unfinished jobs are passed over.
    pub async fn next_cleanup_group(&self, mut after: CleanupGroup) -> Result<Option<CleanupGroup>> {
        let select = "SELECT job_id, archive_id FROM spent_sources WHERE job_id >= ? AND (job_id, archive_id) > (?, ?)
            ORDER BY job_id, archive_id LIMIT 1";
        loop {
            let group = self
                .read(|| sql!(select, after.job, after.job, after.archive), Row::named::<CleanupGroup>)
                .await?
                .pop();
            match group {
                Some(CleanupGroup { job, .. }) if !self.job(JobId(job)).await?.status.is_terminal() => {
                    after = CleanupGroup { job: job + 1, archive: 0 };
                }
                group => return Ok(group),
            }
        }
    }

    /// Those of the group's objects that its archive still holds, in the archive's order.
    pub async fn sources_to_clean_up(&self, group: CleanupGroup) -> Result<Vec<ArchivedObject>> {
        let select = || {
            sql!("SELECT object_id FROM spent_sources WHERE job_id = ? AND archive_id = ?", group.job, group.archive)
        };
        let entries = self.reader().entries(self.read(select, Row::number).await?).await?.into_values();
        let mut objects: Vec<_> = entries
            .filter_map(|entry| {
                entry.into_archived(|place| place.archive == group.archive && place.standing == Standing::Kept)
            })
            .collect();
        objects.sort_by_key(|object| object.ordinal);
        Ok(objects)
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

    /// The objects of source tombstones, if their archives hold or held them.
    pub async fn tombstoned_objects(&self, batch: &[Tombstone]) -> Result<Vec<ArchivedObject>> {
        let entries = self.reader().entries(batch.iter().map(|tombstone| tombstone.object).collect::<Vec<_>>()).await?;
        let object = |tombstone: &Tombstone| {
            entries.get(&tombstone.object)?.clone().into_archived(|place| place.archive == tombstone.archive)
        };
        Ok(batch.iter().filter_map(object).collect())
    }

    /// Those of `objects` that a dataset under a legal hold has.
    pub async fn held(&self, objects: &[ArchivedObject]) -> Result<HashSet<ObjectId>> {
        self.reader().held(objects.iter().map(|object| object.id).collect()).await
    }

    /// The datasets of unfinished jobs.
    pub async fn busy_datasets(&self) -> Result<Vec<String>> {
        self.read(|| sql!("SELECT DISTINCT dataset FROM jobs WHERE status IN ('pending', 'running')"), Row::get).await
    }

    /// Those of `objects` that have never been archived in `dataset`.
    pub async fn lacking<'a>(&self, dataset: &str, objects: &'a [ArchivedObject]) -> Result<Vec<&'a ArchivedObject>> {
        let id = self.dataset_id(dataset).await?;
        let entries = self.reader().entries(objects.iter().map(|object| object.id).collect::<Vec<_>>()).await?;
        Ok(objects
            .iter()
            .filter(|object| entries.get(&object.id).is_none_or(|entry| entry.place_in(id).is_none()))
            .collect())
    }

    /// Those of `objects` that an unfinished job for `dataset` has listed.
    pub async fn listed_for(&self, dataset: &str, objects: &[&ArchivedObject]) -> Result<Vec<ObjectId>> {
        let mut ids: Vec<_> = objects.iter().map(|object| object.id).collect();
        let listed = self.reader().members_of_unfinished_jobs(dataset, &ids).await?;
        ids.retain(|id| listed.contains(id));
        Ok(ids)
    }
}

impl Reader<'_> {
    pub(super) async fn held(&mut self, objects: Vec<ObjectId>) -> Result<HashSet<ObjectId>> {
        let held = self.all(sql!("SELECT id FROM datasets WHERE hold_reason IS NOT NULL"), Row::get::<i64>).await?;
        if held.is_empty() {
            return Ok(HashSet::new());
        }
        let entries = self.entries(objects).await?.into_values();
        Ok(entries
            .filter(|entry| held.iter().any(|&dataset| entry.place_in(dataset).is_some()))
            .map(|entry| entry.id)
            .collect())
    }
}
