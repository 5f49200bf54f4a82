//! The steps of a job whose work is archives.

use logbale_coordinator::DueStep;
use logbale_task_io::{Findings, JobId, Message, Step, StepInput, TaskOutput};
use sqlx::FromRow;

use super::commit::{read_task, select_task};
use crate::database::{BATCH, Number, Row, Sql, Tx};
use crate::{Catalog, Error, Job, NewJob, Result, TaskState};

/// What one round of a step has done.
#[derive(Clone, Debug, Default)]
pub struct StepResult {
    pub found: Findings,
    pub records: u64,
    /// The size of the file that it wrote, if it wrote one.
    pub file_bytes: Option<u64>,
}

#[derive(FromRow)]
struct DueRow {
    #[sqlx(try_from = "Number")]
    step: u32,
    #[sqlx(try_from = "Number")]
    rounds: u32,
    #[sqlx(try_from = "Number")]
    content_bytes: u64,
}

impl From<DueRow> for DueStep {
    fn from(row: DueRow) -> Self {
        Self { step: row.step, round: row.rounds, content_bytes: row.content_bytes }
    }
}

fn select_findings(job: JobId) -> Sql {
    sql!("SELECT findings FROM jobs WHERE id = ? AND findings IS NOT NULL", job)
}

fn read_message<M: Message>(row: &Row) -> Result<M> {
    Ok(M::from_msgpack(&row.get::<Vec<u8>>()?)?)
}

impl Catalog {
    /// A page of the job's steps from `first` on, of those that have done the fewest rounds.
    pub async fn due_steps(&self, job: JobId, first: u32) -> Result<Vec<DueStep>> {
        let select = "SELECT step, rounds, content_bytes FROM job_steps WHERE job_id = ? AND step >= ?
            AND rounds = (SELECT MIN(rounds) FROM job_steps WHERE job_id = ?) ORDER BY step LIMIT ?";
        self.read(|| sql!(select, job, first, job, BATCH), Row::by_way_of::<DueRow, _>).await
    }

    /// `None` means that it has done its last round.
    pub async fn step(&self, job: JobId, step: u32) -> Result<Option<Step>> {
        Ok(self
            .read(|| sql!("SELECT input FROM job_steps WHERE job_id = ? AND step = ?", job, step), read_message)
            .await?
            .pop())
    }

    pub async fn findings(&self, job: JobId) -> Result<Findings> {
        self.read(|| select_findings(job), read_message).await?.pop().ok_or(Error::NoSuchJob(job))
    }

    /// Counts a round of a step as done, unless its task is not open.
    pub async fn commit_step_if_open(&self, task: &StepInput, result: &StepResult) -> Result<()> {
        self.transact(|mut tx| async {
            if tx.all(select_task(task.id), read_task).await?.pop() != Some(TaskState::Open) {
                return Ok(());
            }
            let (job, this) = (tx.job(task.id.job).await?, |statement| sql!(statement).and("WHERE job_id = ? AND step = ?", row![task.id.job, task.step]));
            let bytes = tx.number(this("SELECT content_bytes FROM job_steps")).await?.unwrap_or(0);
            let is_last = job.config.work().is_none_or(|work| task.round + 1 >= work.rounds());
            tx.run(this(if is_last { "DELETE FROM job_steps" } else { "UPDATE job_steps SET rounds = rounds + 1" })).await?;
            let done = "UPDATE tasks SET output = ? WHERE attempt_key = ? AND task_index = ?";
            tx.run(sql!(done, TaskOutput::default().to_msgpack(), task.id.attempt, task.id.index)).await?;
            let mut findings: Findings = tx.all(select_findings(job.id), read_message).await?.pop().unwrap_or_default();
            findings.add(&result.found);
            tx.run(sql!(
                "UPDATE jobs SET findings = ?, source_bytes_settled = source_bytes_settled + ?, uncompressed_bytes = uncompressed_bytes + ?,
                    compressed_bytes = compressed_bytes + ?, records = records + ?, files = files + ? WHERE id = ?",
                findings.to_msgpack(),
                bytes,
                if is_last { bytes } else { 0 },
                result.file_bytes.unwrap_or(0),
                result.records,
                result.file_bytes.is_some(),
                job.id
            ))
            .await?;
            tx.finish(())
        })
        .await
    }
}

impl Tx {
    /// Gives the new job `id` its steps. Those of a retry are what the job before it left.
    pub(super) async fn add_steps(&mut self, id: JobId, new: &NewJob) -> Result<()> {
        let (mut findings, steps) = new.steps.clone().unwrap_or_default();
        if let Some(old) = new.retry_of {
            findings = self.all(select_findings(old), read_message).await?.pop().ok_or(Error::NoSuchJob(old))?;
            let copy = "INSERT INTO job_steps (job_id, step, rounds, content_bytes, input)
                SELECT ?, step, rounds, content_bytes, input FROM job_steps WHERE job_id = ?";
            self.run(sql!(copy, id, old)).await?;
        }
        let rows = steps
            .iter()
            .zip(0u32..)
            .map(|(step, index)| row![id, index, 0u32, step.content_bytes, step.to_msgpack()])
            .collect();
        self.insert("INSERT INTO job_steps (job_id, step, rounds, content_bytes, input)", rows, 32).await?;
        self.run(sql!("UPDATE jobs SET findings = ?, listed = 1 WHERE id = ?", findings.to_msgpack(), id))
            .await
            .map(drop)
    }

    pub(super) async fn has_steps(&mut self, job: &Job) -> Result<bool> {
        Ok(job.config.work().is_some()
            && self.number(sql!("SELECT 1 FROM job_steps WHERE job_id = ? LIMIT 1", job.id)).await?.is_some())
    }

    /// What a job that has done all its steps has to say.
    pub(super) async fn warning(&mut self, job: &Job) -> Result<Option<String>> {
        let findings: Option<Findings> = if job.config.work().is_some() {
            self.all(select_findings(job.id), read_message).await?.pop()
        } else {
            None
        };
        let Findings { flaws: (count, first), deleted, .. } = findings.unwrap_or_default();
        let more = (count > 1).then(|| format!("so it is with {} more, which a search names", count - 1));
        let deleted =
            (deleted > 0).then(|| format!("{deleted} of its archives were deleted before they could be read"));
        Ok([first, more, deleted].into_iter().flatten().reduce(|all, next| format!("{all}; {next}")))
    }
}
