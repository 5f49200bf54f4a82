//! Ends a job, and hands on what it leaves: sources to delete, objects to retry, and its source's backlog.

use std::collections::HashMap;

use logbale_task_io::JobId;

use super::members::Set;
use crate::database::{BATCH, Row, Tx, storable};
use crate::objects::Entry;
use crate::{Catalog, Job, JobStatus, Position, Result, Settlement};

impl Catalog {
    /// Finishes a job that has no attempt, if each of its objects is archived or has failed.
    pub async fn finish_if_settled(&self, id: JobId) -> Result<Settlement> {
        self.transact(|mut tx| async {
            let job = tx.job(id).await?;
            if job.status.is_terminal() {
                return Ok(Settlement::Finished(job.into()));
            }
            if !job.listed {
                return Ok(Settlement::Listing);
            }
            if tx.has_steps(&job).await? {
                return Ok(Settlement::Unclaimed);
            }
            if let Some(hindrance) = tx.hindrance(&job).await? {
                return tx.finish(hindrance);
            }
            let job = tx.excuse_superseded(job).await?;
            if job.totals.objects_failed == 0 {
                let warning = tx.warning(&job).await?;
                let job = tx.end_job(&job, JobStatus::Succeeded, warning.as_deref()).await?;
                return tx.finish(Settlement::Finished(job.into()));
            }
            let first =
                sql!("SELECT message FROM job_notes WHERE job_id = ? AND failed = 1 ORDER BY object_id LIMIT 1", id);
            let cause = tx.all(first, Row::get::<String>).await?.pop().unwrap_or_default();
            let message = match job.totals.objects_failed {
                1 => format!("1 object failed: {cause}"),
                count => format!("{count} objects failed; the first: {cause}"),
            };
            let job = tx.end_job(&job, JobStatus::Failed, Some(&message)).await?;
            tx.finish(Settlement::Finished(job.into()))
        })
        .await
    }

    /// Kills a job. From this commit on, none of its tasks can publish.
    pub async fn kill_if_unfinished(&self, id: JobId) -> Result<Job> {
        self.end_if_unfinished(id, JobStatus::Killed, None).await
    }

    pub async fn fail_if_unfinished(&self, id: JobId, cause: &str) -> Result<Job> {
        self.end_if_unfinished(id, JobStatus::Failed, Some(cause)).await
    }

    async fn end_if_unfinished(&self, id: JobId, status: JobStatus, message: Option<&str>) -> Result<Job> {
        self.transact(|mut tx| async {
            let job = tx.job(id).await?;
            if job.status.is_terminal() {
                return Ok(job);
            }
            let job = tx.end_job(&job, status, message).await?;
            tx.finish(job)
        })
        .await
    }
}

impl Tx {
    /// Settles what others have archived, and says what keeps the job from ending, if anything does.
    async fn hindrance(&mut self, job: &Job) -> Result<Option<Settlement>> {
        let (mut next, mut first_taken) = (Some(Position::default()), None);
        while let Some(first) = next {
            let mut members;
            (members, next) = self.reader().members_after(job.id, Set::Waiting, first).await?;
            let mut ids = members.ids(Set::Waiting);
            let taken = self.claimed_by_others(job, &ids).await?;
            first_taken = first_taken.or(ids.iter().copied().find(|id| taken.contains(id)));
            ids.retain(|id| !taken.contains(id));
            let entries = self.reader().entries(ids).await?;
            self.settle_entries(job, &mut members, entries.values().collect()).await?;
            let has_free = members.ids(Set::Waiting).iter().any(|id| !taken.contains(id));
            self.save_members(members).await?;
            if has_free {
                return Ok(Some(Settlement::Unclaimed));
            }
        }
        let Some(taken) = first_taken else { return Ok(None) };
        Ok(Some(self.claimant(job, taken).await?.map_or(Settlement::Unclaimed, Settlement::WaitingFor)))
    }

    /// Turns an object's failure into a warning if the dataset has a later version of it, as when a
    /// log changes between a crash and the run that resumes. One that could not be looked at has no time, and no excuse.
    async fn excuse_superseded(&mut self, job: Job) -> Result<Job> {
        const WARNING: &str = "it changed before it was read, and its later version is archived";
        if job.totals.objects_failed == 0 {
            return Ok(job);
        }
        let (dataset, mut next) = (self.dataset_of(&job).await?, Some(Position::default()));
        while let Some(first) = next {
            let mut members;
            (members, next) = self.reader().members_after(job.id, Set::Unarchived, first).await?;
            let mut failed = HashMap::<_, Vec<_>>::new();
            for entry in self.reader().entries(members.ids(Set::Unarchived)).await?.into_values() {
                if entry.has_siblings && entry.meta.modified_ns != 0 {
                    failed.entry(entry.store.clone()).or_default().push(entry);
                }
            }
            let mut excused = Vec::new();
            for (store, failed) in failed {
                let keys: Vec<_> = failed.iter().map(|entry| &entry.meta.key).collect();
                let versions = self.reader().versions(&store, &keys).await?;
                let is_superseded = |entry: &&Entry| {
                    let later = &versions[versions.partition_point(|other| other.order() <= entry.order())..];
                    let mut later = later.iter().take_while(|later| later.meta.key == entry.meta.key);
                    later.any(|later| {
                        later.meta.modified_ns >= entry.meta.modified_ns && later.place_in(dataset).is_some()
                    })
                };
                excused.extend(failed.iter().filter(is_superseded).map(|entry| entry.id));
            }
            for batch in excused.chunks(BATCH) {
                batch.iter().for_each(|&id| members.finish(id));
                let warn = sql!(
                    "UPDATE job_notes SET failed = 0, message = ? WHERE job_id = ? AND object_id IN",
                    WARNING,
                    job.id
                );
                self.run(warn.list(batch.iter().copied())).await?;
                self.run(sql!("UPDATE jobs SET objects_failed = objects_failed - ? WHERE id = ?", batch.len(), job.id))
                    .await?;
            }
            self.save_members(members).await?;
        }
        self.job(job.id).await
    }

    /// Gives an unfinished job its terminal status. Of its objects it keeps those that a retry needs.
    pub(super) async fn end_job(&mut self, job: &Job, status: JobStatus, message: Option<&str>) -> Result<Job> {
        self.drop_plan(job).await?;
        let mut next = (status != JobStatus::Succeeded).then(Position::default);
        while let Some(first) = next {
            let mut members;
            (members, next) = self.reader().members_after(job.id, Set::Unarchived, first).await?;
            let entries = self.reader().entries(members.ids(Set::Unarchived)).await?;
            self.settle_entries(job, &mut members, entries.values().collect()).await?;
            self.save_members(members).await?;
        }
        if status == JobStatus::Killed {
            self.run(sql!("DELETE FROM spent_sources WHERE job_id = ?", job.id)).await?;
        }
        self.defer_what_is_left(job, status, message).await?;
        self.touch(job.id);
        self.run(sql!("DELETE FROM job_members WHERE job_id = ? AND unarchived = 0", job.id)).await?;
        let end = "UPDATE jobs SET status = ?, message = ?, owner = NULL, waiting_for = NULL, is_stalled = 0, finished_ms = <now>
            WHERE id = ? AND status = ?";
        self.run(sql!(end, status.as_str(), message.map(storable), job.id, job.status.as_str())).await?;
        self.job(job.id).await
    }
}
