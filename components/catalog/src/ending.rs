//! Ends a job, and hands on what it leaves: sources to delete, objects to retry, and its source's backlog.

use logbale_task_io::JobId;

use crate::sql::{sql, storable};
use crate::transaction::Tx;
use crate::{Catalog, Job, JobStatus, Result};

impl Catalog {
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
    async fn count_expired(&mut self, job: &Job, dataset: i64) -> Result<u64> {
        let any = "SELECT id FROM archives WHERE state IN ('expired', 'deleted') AND dataset_id = ? LIMIT 1";
        if self.number(sql!(any, dataset)).await?.is_none() {
            return Ok(0);
        }
        let count = "SELECT COUNT(*) FROM job_objects j CROSS JOIN placements p
            WHERE j.job_id = ? AND p.dataset_id = ? AND p.object_id = j.object_id AND p.expired = 1 AND p.job_id <> j.job_id";
        Ok(self.number(sql!(count, job.id, dataset)).await?.unwrap_or(0) as u64)
    }

    /// Gives an unfinished job its terminal status. Of its objects it keeps those that a retry needs.
    pub async fn end_job(&mut self, job: &Job, status: JobStatus, message: Option<&str>) -> Result<Job> {
        self.drop_plan(job).await?;
        let dataset = self.dataset_of(job).await?;
        if job.config.cleanup.is_some() && status != JobStatus::Killed {
            let spend = "INSERT INTO spent_sources (job_id, archive_id, object_id)
                SELECT j.job_id, p.archive_id, p.object_id FROM job_objects j CROSS JOIN placements p
                WHERE j.job_id = ? AND p.dataset_id = ? AND p.object_id = j.object_id AND p.archive_id <> 0 AND p.expired = 0";
            self.run(sql!(spend, job.id, dataset)).await?;
        }
        self.settle_backlogs(job, dataset, status, message).await?;
        let expired = self.count_expired(job, dataset).await?;
        self.touch(job.id);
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
            "UPDATE jobs SET status = ?, message = ?, objects_skipped = ?, objects_expired = ?,
                owner = NULL, waiting_for = NULL, is_stalled = 0, finished_ms = <now> WHERE id = ? AND status = ?",
            status.as_str(),
            message.map(storable),
            archived.saturating_sub(job.totals.objects_archived + expired),
            expired,
            job.id,
            job.status.as_str()
        ))
        .await?;
        self.job(job.id).await
    }
}
