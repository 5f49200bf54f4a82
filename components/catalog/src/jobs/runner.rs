//! What a runner keeps across a restart. Its job has the name of an attempt, and that attempt's plan as its tasks.

use std::ops::Range;
use std::sync::atomic::Ordering;

use logbale_task_io::{AttemptKey, PlannedTask, RunnerJobId};
use sqlx::FromRow;

use super::attempts::TaskRow;
use crate::database::{Nullable, Number, Row, Text, storable};
use crate::{Catalog, Error, Owner, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunnerState {
    /// It has tasks to run.
    Open,
    Completed,
    Failed(String),
    Cancelled,
}

/// A task that has yet to finish.
pub struct RunnerTask {
    pub task: PlannedTask,
    pub failures: u32,
    /// How many processes have died while they were running it.
    pub deaths: u32,
}

impl RunnerTask {
    /// How the cause of a deadly task's failure starts.
    pub const DEADLY: &str = "its process has died";
    /// A process can die for reasons of its own, and seldom so often during one task.
    const MAX_DEATHS: u32 = 5;

    /// Whether the task keeps killing its process. That says nothing of the job's other tasks.
    pub fn is_deadly(&self) -> bool {
        self.deaths >= Self::MAX_DEATHS
    }
}

#[derive(FromRow)]
struct StateRow {
    state: String,
    message: Option<String>,
}

#[derive(FromRow)]
struct RunnerTaskRow {
    #[sqlx(flatten)]
    task: TaskRow,
    #[sqlx(try_from = "Number")]
    failures: u32,
    #[sqlx(try_from = "Number")]
    deaths: u32,
    #[sqlx(try_from = "Nullable<Text>")]
    runner: Option<Owner>,
}

#[derive(FromRow)]
struct BoundsRow {
    first_index: Option<i64>,
    last_index: Option<i64>,
}

impl Catalog {
    /// `None` means that the job was never registered to its end.
    pub async fn runner_state(&self, id: &RunnerJobId) -> Result<Option<RunnerState>> {
        let read = |StateRow { state, message }| match state.as_str() {
            "open" => Ok(RunnerState::Open),
            "completed" => Ok(RunnerState::Completed),
            "failed" => Ok(RunnerState::Failed(message.unwrap_or_default())),
            "cancelled" => Ok(RunnerState::Cancelled),
            other => Err(Error::Unreadable(format!("unknown runner state {other:?}"))),
        };
        Ok(self
            .read(|| sql!("SELECT state, message FROM runner_jobs WHERE id = ?", id), |row| read(row.named()?))
            .await?
            .pop())
    }

    /// Whether some job's attempt `key` has its whole plan here.
    pub async fn has_sealed_plan(&self, key: AttemptKey) -> Result<bool> {
        Ok(self.number(|| sql!("SELECT 1 FROM jobs WHERE attempt_key = ? AND plan_sealed = 1", key)).await?.is_some())
    }

    /// Adds tasks to a job that is not yet registered. The `last` ones register it.
    pub async fn add_runner_tasks(&self, id: &RunnerJobId, tasks: &[PlannedTask], last: bool) -> Result<()> {
        self.transact(|mut tx| async {
            if tx.number(sql!("SELECT 1 FROM runner_jobs WHERE id = ?", id)).await?.is_some() {
                return Ok(());
            }
            tx.add_tasks(&id.0, tasks).await?;
            if last {
                tx.run(sql!("INSERT INTO runner_jobs (id, state) VALUES (?, 'open')", id)).await?;
            }
            tx.finish(())
        })
        .await
    }

    /// The first unfinished task from the index `first` on.
    pub async fn next_runner_task(&self, id: &RunnerJobId, first: u32) -> Result<Option<RunnerTask>> {
        let select = "SELECT i.task_index, i.policy, i.input, t.failures, t.deaths, t.runner
            FROM task_inputs i JOIN tasks t ON t.attempt_key = i.attempt_key AND t.task_index = i.task_index
            WHERE i.attempt_key = ? AND i.task_index >= ? ORDER BY i.task_index LIMIT 1";
        let read = |row: &Row| {
            let RunnerTaskRow { task, failures, deaths, runner } = row.named()?;
            let has_died = runner.is_some_and(|runner| !self.is_own(runner));
            Ok(RunnerTask { task: task.into(), failures, deaths: deaths + u32::from(has_died) })
        };
        Ok(self.read(|| sql!(select, id, first), read).await?.pop())
    }

    /// The indexes from the first unfinished task to the last, if there is any.
    pub async fn runner_task_range(&self, id: &RunnerJobId) -> Result<Option<Range<u32>>> {
        let select = || {
            sql!(
                "SELECT MIN(task_index) AS first_index, MAX(task_index) AS last_index FROM task_inputs WHERE attempt_key = ?",
                id
            )
        };
        let bounds = self.read(select, Row::named::<BoundsRow>).await?.pop();
        Ok(bounds.and_then(|row| Some(row.first_index? as u32..row.last_index? as u32 + 1)))
    }

    /// Says that this process is running the task. If it neither finishes it nor puts it down, it has died.
    pub async fn take_up_runner_task(&self, id: &RunnerJobId, index: u32, deaths: u32) -> Result<()> {
        let own = self.register_owner().await?;
        self.shared.has_run_tasks.store(true, Ordering::Relaxed);
        let take_up = "UPDATE tasks SET runner = ?, deaths = ? WHERE attempt_key = ? AND task_index = ?";
        self.write(|| sql!(take_up, own, deaths, id, index)).await.map(drop)
    }

    pub async fn put_down_runner_task(&self, id: &RunnerJobId, index: u32) -> Result<()> {
        let put_down = "UPDATE tasks SET runner = NULL WHERE attempt_key = ? AND task_index = ? AND runner = ?";
        let own = self.register_owner().await?;
        self.write(|| sql!(put_down, id, index, own)).await.map(drop)
    }

    /// For a process that ends in good order. If this fails, each of its tasks counts one death too many.
    pub(crate) async fn put_down_tasks(&self) {
        if self.shared.has_run_tasks.load(Ordering::Relaxed)
            && let Ok(own) = self.register_owner().await
        {
            let _ = self.write(|| sql!("UPDATE tasks SET runner = NULL WHERE runner = ?", own)).await;
        }
    }

    pub async fn set_runner_task_failures(&self, id: &RunnerJobId, index: u32, failures: u32) -> Result<()> {
        self.transact(|mut tx| async {
            let set = "UPDATE tasks SET failures = ? WHERE attempt_key = ? AND task_index = ? AND failures < ?";
            let retries = tx.run(sql!(set, failures, id, index, failures)).await?;
            tx.run(sql!("UPDATE counters SET task_retries = task_retries + ?", retries)).await?;
            tx.finish(())
        })
        .await
    }

    pub async fn finish_runner_task(&self, id: &RunnerJobId, index: u32) -> Result<()> {
        self.write(|| sql!("DELETE FROM task_inputs WHERE attempt_key = ? AND task_index = ?", id, index))
            .await
            .map(drop)
    }

    /// Gives an open job its final state, drops its tasks, and says whether it was open.
    pub async fn end_runner_job_if_open(&self, id: &RunnerJobId, state: &RunnerState) -> Result<bool> {
        let (state, message) = match state {
            RunnerState::Open => return Ok(false),
            RunnerState::Completed => ("completed", None),
            RunnerState::Failed(cause) => ("failed", Some(storable(cause))),
            RunnerState::Cancelled => ("cancelled", None),
        };
        self.transact(|mut tx| async {
            let ended = tx
                .run(sql!(
                    "UPDATE runner_jobs SET state = ?, message = ? WHERE id = ? AND state = 'open'",
                    state,
                    message.clone(),
                    id
                ))
                .await?;
            tx.run(sql!("DELETE FROM task_inputs WHERE attempt_key = ?", id)).await?;
            // An attempt's own rows go when it ends.
            let forget = "DELETE FROM tasks WHERE attempt_key = ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.attempt_key = ?)";
            tx.run(sql!(forget, id, id)).await?;
            tx.finish(ended == 1)
        })
        .await
    }
}
