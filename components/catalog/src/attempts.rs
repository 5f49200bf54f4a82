//! An attempt at a job: its claims, its plan, its runner job, and what it leaves.

use logbale_task_io::{AttemptKey, DatasetName, JobId, Message, PlannedTask, RunnerJobId};

use crate::objects::read_job_object;
use crate::sql::{BATCH, Row, sql, storable};
use crate::transaction::{Named, Tx};
use crate::{Catalog, Claimed, Job, JobStatus, Persist, Position, Result, Settlement};

/// How many of a job's objects one transaction claims. Every other job's writes wait for it.
const CLAIM_PAGE: usize = 4000;
/// Task inputs run to megabytes.
const PLAN_PAGE: usize = 4;
/// MariaDB refuses a statement of over 16 MiB.
const STATEMENT_BYTES: usize = 4 << 20;

const IN_ATTEMPT: &str = "id = ? AND attempt_key = ? AND status IN ('pending', 'running')";

pub(crate) fn read_planned_task(row: &mut Row) -> Result<PlannedTask> {
    Ok(PlannedTask { index: row.count()? as u32, policy: row.message()?, input: row.get()? })
}

impl Catalog {
    /// Starts the attempt `key` in place of any unsealed one, and makes sure that the dataset exists.
    pub async fn begin_attempt_if_idle(&self, id: JobId, key: AttemptKey, dataset: &DatasetName) -> Result<()> {
        self.transact(|mut tx| async {
            let job = tx.job(id).await?;
            if job.status.is_terminal() || job.attempt.as_ref().is_some_and(|attempt| attempt.sealed) {
                return Ok(());
            }
            tx.drop_plan(&job).await?;
            tx.id_of(Named::Dataset, dataset).await?;
            tx.run(sql!("UPDATE jobs SET attempt_key = ? WHERE id = ?", key, id)).await?;
            tx.finish(())
        })
        .await
    }

    /// Claims the free objects in a page of the job's. `None` means that the attempt is over.
    pub async fn claim_objects(&self, id: JobId, key: AttemptKey, after: Position) -> Result<Option<Claimed>> {
        self.transact(|mut tx| async {
            let select = sql!("SELECT (SELECT d.id FROM datasets d WHERE d.name = jobs.dataset) FROM jobs WHERE");
            let Some(dataset) = tx.number(select.and(IN_ATTEMPT, row![id, key])).await? else {
                return Ok(None);
            };
            let page_end = "SELECT sort_key FROM job_objects WHERE job_id = ? AND sort_key > ? ORDER BY sort_key LIMIT 1 OFFSET ?";
            let next = tx.number(sql!(page_end, id, after.0, CLAIM_PAGE - 1)).await?;
            let last = next.unwrap_or(i64::MAX);
            tx.run(sql!(
                "INSERT INTO placements (dataset_id, object_id, job_id)
                SELECT ?, j.object_id, j.job_id FROM job_objects j WHERE j.job_id = ? AND j.sort_key > ? AND j.sort_key <= ?
                    AND NOT EXISTS (SELECT 1 FROM placements p WHERE p.dataset_id = ? AND p.object_id = j.object_id)
                    AND NOT EXISTS (SELECT 1 FROM job_notes n WHERE n.job_id = j.job_id AND n.object_id = j.object_id AND n.failed = 1)",
                dataset,
                id,
                after.0,
                last,
                dataset
            ))
            .await?;
            let select = sql!(
                "SELECT j.sort_key, o.id, s.name, o.object_key, o.version, o.size, o.modified_ns
                FROM job_objects j JOIN objects o ON o.id = j.object_id JOIN stores s ON s.id = o.store_id
                WHERE j.job_id = ? AND j.sort_key > ? AND j.sort_key <= ? AND EXISTS (SELECT 1 FROM placements p
                    WHERE p.dataset_id = ? AND p.object_id = j.object_id AND p.job_id = j.job_id AND p.archive_id = 0)
                ORDER BY j.sort_key",
                id,
                after.0,
                last,
                dataset
            );
            let objects = tx.all(select, read_job_object).await?;
            tx.finish(Some(Claimed { objects, next: next.map(Position) }))
        })
        .await
    }

    /// Adds tasks to an attempt's plan. With `sealed_bytes`, the size of all its objects, it seals the plan too.
    pub async fn extend_plan_if_current(
        &self,
        id: JobId,
        key: AttemptKey,
        tasks: &[PlannedTask],
        sealed_bytes: Option<u64>,
    ) -> Result<()> {
        self.transact(|mut tx| async {
            if tx.number(sql!("SELECT 1 FROM jobs WHERE").and(IN_ATTEMPT, row![id, key])).await?.is_none() {
                return Ok(());
            }
            tx.add_tasks(&key.to_string(), tasks).await?;
            if let Some(bytes) = sealed_bytes {
                let seal =
                    "UPDATE jobs SET plan_sealed = 1, source_bytes_planned = source_bytes_settled + ? WHERE id = ?";
                tx.run(sql!(seal, bytes, id)).await?;
            }
            tx.finish(())
        })
        .await
    }

    /// A page of an attempt's plan, starting with the task `first`.
    pub async fn planned_tasks(&self, key: AttemptKey, first: u32) -> Result<Vec<PlannedTask>> {
        let select = "SELECT task_index, policy, input FROM task_inputs WHERE attempt_key = ? AND task_index >= ? ORDER BY task_index LIMIT ?";
        self.read(|| sql!(select, key, first, PLAN_PAGE), read_planned_task).await
    }

    /// Records the runner's id for the attempt `key`, and marks the job running.
    pub async fn persist_runner_job_if_current(
        &self,
        id: JobId,
        key: AttemptKey,
        runner_job: &RunnerJobId,
    ) -> Result<Persist> {
        self.transact(|mut tx| async {
            let persist = sql!("UPDATE jobs SET status = 'running', runner_job_id = ? WHERE", runner_job);
            let persist = persist.and("COALESCE(runner_job_id, ?) = ? AND", row![runner_job, runner_job]);
            let held = tx.run(persist.and(IN_ATTEMPT, row![id, key])).await? == 1;
            tx.finish(if held { Persist::Held } else { Persist::Refused })
        })
        .await
    }

    /// Ends the attempt `key`. The objects that it still holds fail with `failure`, or are freed if there is none.
    pub async fn end_attempt_if_current(&self, id: JobId, key: AttemptKey, failure: Option<&str>) -> Result<()> {
        self.transact(|mut tx| async {
            let job = tx.job(id).await?;
            if job.attempt.as_ref().is_none_or(|attempt| attempt.key != key) {
                return Ok(());
            }
            let mut failed = 0;
            if let Some(failure) = failure {
                let note = "<insert unless present> INTO job_notes (job_id, object_id, failed, message)
                    SELECT job_id, object_id, 1, ? FROM placements WHERE archive_id = 0 AND job_id = ?";
                failed = tx.run(sql!(note, storable(failure), id)).await?;
            }
            tx.drop_plan(&job).await?;
            tx.touch(id);
            let end = "UPDATE jobs SET attempt_key = NULL, plan_sealed = 0, runner_job_id = NULL, waiting_for = NULL, is_stalled = 0,
                objects_failed = objects_failed + ? WHERE id = ?";
            tx.run(sql!(end, failed, id)).await?;
            tx.finish(())
        })
        .await
    }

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
            let dataset = tx.dataset_of(&job).await?;
            let open = || {
                sql!(
                    "SELECT COALESCE(p.job_id, 0) FROM job_objects j
                        LEFT JOIN placements p ON p.dataset_id = ? AND p.object_id = j.object_id
                    WHERE j.job_id = ? AND COALESCE(p.archive_id, 0) = 0
                        AND NOT EXISTS (SELECT 1 FROM job_notes n WHERE n.job_id = j.job_id AND n.object_id = j.object_id AND n.failed = 1)",
                    dataset,
                    id
                )
            };
            match tx.number(open().and("LIMIT 1", [])).await? {
                Some(0) => return Ok(Settlement::Unclaimed),
                Some(holder) => {
                    let free = tx.number(open().and("AND p.job_id IS NULL LIMIT 1", [])).await?;
                    return Ok(free.map_or(Settlement::WaitingFor(JobId(holder)), |_| Settlement::Unclaimed));
                }
                None => {}
            }
            let job = tx.excuse_superseded(job, dataset).await?;
            if job.totals.objects_failed == 0 {
                let job = tx.end_job(&job, JobStatus::Succeeded, None).await?;
                return tx.finish(Settlement::Finished(job.into()));
            }
            let first = sql!("SELECT message FROM job_notes WHERE job_id = ? AND failed = 1 ORDER BY object_id LIMIT 1", id);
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
}

impl Tx {
    /// Turns an object's failure into a warning if the dataset has a later version of it, as when a
    /// log changes between a crash and the run that resumes. One that could not be looked at has no time, and no excuse.
    async fn excuse_superseded(&mut self, job: Job, dataset: i64) -> Result<Job> {
        const WARNING: &str = "it changed before it was read, and its later version is archived";
        if job.totals.objects_failed == 0 {
            return Ok(job);
        }
        let excuse = "UPDATE job_notes SET failed = 0, message = ? WHERE job_id = ? AND failed = 1 AND EXISTS (
            SELECT 1 FROM objects o CROSS JOIN objects later CROSS JOIN placements p
            WHERE o.id = job_notes.object_id AND later.store_id = o.store_id AND later.object_key = o.object_key
                AND later.id > o.id AND o.modified_ns <> 0 AND later.modified_ns >= o.modified_ns
                AND p.dataset_id = ? AND p.object_id = later.id AND p.archive_id <> 0)";
        let excused = self.run(sql!(excuse, WARNING, job.id, dataset)).await?;
        let forget = "DELETE FROM job_objects WHERE job_id = ? AND object_id IN (SELECT object_id FROM job_notes WHERE job_id = ? AND message = ?)";
        self.run(sql!(forget, job.id, job.id, WARNING)).await?;
        self.run(sql!("UPDATE jobs SET objects_failed = objects_failed - ? WHERE id = ?", excused, job.id)).await?;
        self.job(job.id).await
    }

    /// Adds to the plan `key` those of `tasks` that it lacks.
    pub async fn add_tasks(&mut self, key: &str, tasks: &[PlannedTask]) -> Result<()> {
        let largest = tasks.iter().map(|task| task.input.len()).max().unwrap_or(0);
        for batch in tasks.chunks((STATEMENT_BYTES / largest.max(1)).clamp(1, BATCH)) {
            let rows = batch.iter().map(|task| row![key, task.index]);
            self.run(sql!("<insert unless present> INTO tasks (attempt_key, task_index)").values(rows)).await?;
            let rows = batch.iter().map(|task| row![key, task.index, task.policy.to_msgpack(), task.input.clone()]);
            self.run(
                sql!("<insert unless present> INTO task_inputs (attempt_key, task_index, policy, input)").values(rows),
            )
            .await?;
        }
        Ok(())
    }

    /// Frees the job's claims, and forgets its tasks.
    pub async fn drop_plan(&mut self, job: &Job) -> Result<()> {
        if let Some(attempt) = &job.attempt {
            self.run(sql!("DELETE FROM placements WHERE archive_id = 0 AND job_id = ?", job.id)).await?;
            self.run(sql!("DELETE FROM tasks WHERE attempt_key = ?", attempt.key)).await?;
            self.run(sql!("DELETE FROM task_inputs WHERE attempt_key = ?", attempt.key)).await?;
        }
        Ok(())
    }
}
