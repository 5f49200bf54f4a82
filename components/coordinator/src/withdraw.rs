//! Takes an attempt back from the runner.

use std::sync::Arc;

use crate::submitter::task_pages;
use crate::{Attempt, Job, JobStore, JobSubmitter, Result, RunnerError};

/// Cancels the runner job of `job`'s attempt, if it has one, and then ends the attempt.
///
/// A runner that does not answer leaves the attempt in the store, for a later call.
pub(crate) async fn withdraw(store: &Arc<dyn JobStore>, submitter: &impl JobSubmitter, job: &Job) -> Result<()> {
    let Some(attempt) = &job.attempt else {
        return Ok(());
    };
    match cancel(store, submitter, attempt).await {
        Ok(()) => {}
        Err(error @ RunnerError::Unavailable(_)) => {
            tracing::warn!(job = %job.id, "cannot cancel the runner's job yet: {error}");
            return Ok(());
        }
        // Its tasks can no longer commit, so the most that they waste is time.
        Err(error) => tracing::warn!(job = %job.id, "cannot cancel the runner's job: {error}"),
    }
    Ok(store.end_attempt_if_current(job.id, attempt.key, None).await?)
}

async fn cancel(
    store: &Arc<dyn JobStore>,
    submitter: &impl JobSubmitter,
    attempt: &Attempt,
) -> std::result::Result<(), RunnerError> {
    match &attempt.runner_job {
        Some(id) => submitter.cancel(id).await,
        // It may have been submitted just before a crash. Submitting again gives its id.
        None if attempt.sealed => {
            submitter.cancel(&submitter.submit(attempt.key, task_pages(store, attempt.key)).await?).await
        }
        None => Ok(()),
    }
}
