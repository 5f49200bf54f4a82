//! A runner job's life in the catalog, which is the same whatever runs its tasks.

use futures::TryStreamExt;
use logbale_catalog::{Catalog, RunnerState};
use logbale_coordinator::{RunnerError, RunnerOutcome, TaskPages};
use logbale_task_io::{AttemptKey, RunnerJobId};

/// One transaction adds about this many tasks, or this many bytes of them.
const TASKS_AT_ONCE: usize = 500;
const BYTES_AT_ONCE: usize = 8 << 20;

/// Does what [`JobSubmitter::submit`](logbale_coordinator::JobSubmitter::submit) must. A plan that the catalog has already is not stored again.
pub async fn register(catalog: &Catalog, key: AttemptKey, mut tasks: TaskPages) -> Result<RunnerJobId, RunnerError> {
    let (id, mut held, mut bytes) = (RunnerJobId(key.to_string()), Vec::new(), 0);
    let is_stored = catalog.has_sealed_plan(key).await?;
    while !is_stored && let Some(page) = tasks.try_next().await? {
        bytes += page.iter().map(|task| task.input.len()).sum::<usize>();
        held.extend(page);
        if held.len() >= TASKS_AT_ONCE || bytes >= BYTES_AT_ONCE {
            catalog.add_runner_tasks(&id, &std::mem::take(&mut held), false).await?;
            bytes = 0;
        }
    }
    catalog.add_runner_tasks(&id, &held, true).await?;
    Ok(id)
}

/// Gives how the job ended. If it has not, `run` runs its tasks and says how it does.
pub async fn run_if_open(
    catalog: &Catalog,
    id: &RunnerJobId,
    run: impl Future<Output = Result<RunnerState, RunnerError>>,
) -> Result<RunnerOutcome, RunnerError> {
    let mut state = catalog.runner_state(id).await?;
    if state == Some(RunnerState::Open) {
        let ended = run.await?;
        state = if catalog.end_runner_job_if_open(id, &ended).await? {
            Some(ended)
        } else {
            catalog.runner_state(id).await?
        };
    }
    Ok(match state {
        Some(RunnerState::Completed) => RunnerOutcome::Completed,
        Some(RunnerState::Failed(cause)) => RunnerOutcome::Failed(cause),
        Some(RunnerState::Cancelled) => RunnerOutcome::Cancelled,
        Some(RunnerState::Open) | None => RunnerOutcome::Lost,
    })
}
