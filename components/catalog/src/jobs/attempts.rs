//! An attempt at a job: its claims, its plan and its runner job.

use logbale_task_io::{AttemptKey, DatasetName, ExecutionPolicy, JobId, Message, PlannedTask, RunnerJobId};
use sqlx::FromRow;

use super::members::Set;
use crate::database::{BATCH, Bytes, Named, Number, Row, Tx};
use crate::{Catalog, Claimed, Error, Job, JobStatus, Note, Persist, Position, Result};

/// Task inputs run to megabytes.
const PLAN_PAGE: usize = 4;
/// MariaDB refuses a statement of over 16 MiB.
const STATEMENT_BYTES: usize = 4 << 20;

const IN_ATTEMPT: &str = "id = ? AND attempt_key = ? AND status IN ('pending', 'running')";

#[derive(FromRow)]
pub(super) struct TaskRow {
    #[sqlx(try_from = "Number")]
    task_index: u32,
    #[sqlx(try_from = "Bytes")]
    policy: ExecutionPolicy,
    input: Vec<u8>,
}

impl From<TaskRow> for PlannedTask {
    fn from(row: TaskRow) -> Self {
        Self { index: row.task_index, policy: row.policy, input: row.input }
    }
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
            let job = tx.job(id).await?;
            if !job.is_in_attempt(key) {
                return Ok(None);
            }
            let (mut members, next) = tx.reader().members_after(id, Set::Waiting, after).await?;
            let ids = members.ids(Set::Waiting);
            let (taken, mut entries) = (tx.claimed_by_others(&job, &ids).await?, tx.reader().entries(ids).await?);
            tx.settle_entries(&job, &mut members, entries.values().collect()).await?;
            let mut objects = Vec::new();
            for (position, id) in members.in_order(Set::Waiting).into_iter().filter(|(_, id)| !taken.contains(id)) {
                members.claim(id);
                objects.push(entries.remove(&id).ok_or_else(|| Error::no_object(id))?.into_job_object(position));
            }
            tx.save_members(members).await?;
            tx.finish(Some(Claimed { objects, next }))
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
        self.read(|| sql!(select, key, first, PLAN_PAGE), Row::by_way_of::<TaskRow, _>).await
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
            let mut next = Some(Position::default());
            while let Some((failure, first)) = failure.zip(next) {
                let mut members;
                (members, next) = tx.reader().members_after(id, Set::Claimed, first).await?;
                let fail = |object| Note::failure(object, failure.to_owned());
                let notes: Vec<_> = members.ids(Set::Claimed).into_iter().map(fail).collect();
                tx.add_notes(id, &mut members, &notes).await?;
                tx.save_members(members).await?;
            }
            let open = sql!("SELECT 1 FROM tasks WHERE attempt_key = ? AND output IS NULL LIMIT 1", key);
            let has_open_tasks = job.config.work().is_some() && tx.number(open).await?.is_some();
            tx.drop_plan(&job).await?;
            tx.touch(id);
            let end = "UPDATE jobs SET attempt_key = NULL, plan_sealed = 0, runner_job_id = NULL, waiting_for = NULL, is_stalled = 0
                WHERE id = ?";
            tx.run(sql!(end, id)).await?;
            // Steps have no notes, so the job fails whole, and a retry takes those that are left.
            if let Some(failure) = failure
                && !job.status.is_terminal()
                && has_open_tasks
            {
                tx.end_job(&job, JobStatus::Failed, Some(failure)).await?;
            }
            tx.finish(())
        })
        .await
    }
}

impl Tx {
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
            self.run(sql!("UPDATE job_members SET claimed = 0 WHERE job_id = ? AND claimed <> 0", job.id)).await?;
            self.run(sql!("DELETE FROM tasks WHERE attempt_key = ?", attempt.key)).await?;
            self.run(sql!("DELETE FROM task_inputs WHERE attempt_key = ?", attempt.key)).await?;
        }
        Ok(())
    }
}
