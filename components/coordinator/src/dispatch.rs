//! Finds the jobs that need an owner, and gives each a handle.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use logbale_catalog::{Catalog, Job};
use logbale_task_io::JobId;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::watch::Watcher;
use crate::withdraw::withdraw;
use crate::{JobHandle, JobSubmitter, Result, RunnerOptions, wait_for_end};

pub struct Coordinator<S> {
    catalog: Catalog,
    submitter: Arc<S>,
    options: Arc<RunnerOptions>,
}

impl<S> Clone for Coordinator<S> {
    fn clone(&self) -> Self {
        Self { catalog: self.catalog.clone(), submitter: self.submitter.clone(), options: self.options.clone() }
    }
}

impl<S: JobSubmitter> Coordinator<S> {
    pub fn new(catalog: Catalog, submitter: Arc<S>, options: Arc<RunnerOptions>) -> Self {
        Self { catalog, submitter, options }
    }

    /// Sees one job to its end. While another living process owns it, this only waits.
    pub async fn run_job(&self, id: JobId) -> Result<Job> {
        while !self.catalog.adopt_if_abandoned(id).await? {
            let job = wait_for_end(&self.catalog, id, self.options.poll).await?;
            if job.status.is_terminal() {
                return Ok(job);
            }
        }
        self.run_owned(id).await
    }

    async fn run_owned(&self, id: JobId) -> Result<Job> {
        let job = self.catalog.job(id).await?;
        let handle =
            match JobHandle::new(self.catalog.clone(), self.submitter.clone(), self.options.clone(), id, &job.config) {
                Ok(handle) => handle,
                Err(invalid) => {
                    self.catalog.fail_if_unfinished(id, &invalid.to_string()).await?;
                    return Err(invalid.into());
                }
            };
        match job.attempt.and_then(|attempt| attempt.runner_job) {
            Some(runner_job) => handle.recover(runner_job).await,
            None => handle.run().await,
        }
    }

    /// Runs every listed job that has no other living owner, oldest first, until `shutdown`.
    ///
    /// A job that a runner already has is always recovered. It counts toward `max_jobs`, and no
    /// new job starts while that many run. After a shutdown any coordinator can recover the jobs.
    pub async fn serve(&self, max_jobs: NonZeroUsize, shutdown: &CancellationToken) -> Result<()> {
        let mut active = HashMap::new();
        let outcome = shutdown.run_until_cancelled(self.dispatch(max_jobs, &mut active)).await;
        for (id, task) in active {
            task.abort();
            let _ = task.await;
            self.catalog.disown(id).await?;
        }
        outcome.unwrap_or(Ok(()))
    }

    async fn dispatch(&self, max_jobs: NonZeroUsize, active: &mut HashMap<JobId, AbortOnDropHandle<()>>) -> Result<()> {
        let mut watcher = Watcher::new(&self.catalog, self.options.poll);
        loop {
            active.retain(|_, task| !task.is_finished());
            let mut jobs = self.catalog.unfinished_jobs().await?;
            jobs.retain(|job| job.listed && !active.contains_key(&job.id));
            jobs.sort_by_key(|job| job.attempt.is_none());
            for job in jobs {
                let has_room = job.attempt.is_some() || active.len() < max_jobs.get();
                let is_free = || {
                    Ok::<_, crate::Error>(
                        job.owner.is_some_and(|owner| self.catalog.is_own(owner)) || self.catalog.is_abandoned(&job)?,
                    )
                };
                if has_room && is_free()? && self.catalog.adopt_if_abandoned(job.id).await? {
                    active.insert(job.id, self.spawn(job.id));
                }
            }
            self.withdraw_ended(|id| !active.contains_key(&id)).await?;
            watcher.pause().await;
        }
    }

    fn spawn(&self, id: JobId) -> AbortOnDropHandle<()> {
        let coordinator = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            if let Err(error) = coordinator.run_owned(id).await {
                tracing::error!(job = %id, "the job failed: {error}");
                // If the failure could not be recorded, the job is taken up again once this ends.
                tokio::time::sleep(coordinator.options.poll.longest).await;
            }
        }))
    }

    /// Kills a job, whoever owns it, and gives its row. The kill is durable before the runner hears of it.
    pub async fn cancel(&self, id: JobId) -> Result<Job> {
        let job = self.catalog.kill_if_unfinished(id).await?;
        withdraw(&self.catalog, &*self.submitter, &job).await?;
        Ok(job)
    }

    /// Cancels the runner jobs that ended jobs have left behind.
    pub async fn sweep(&self) -> Result<()> {
        self.withdraw_ended(|_| true).await
    }

    async fn withdraw_ended(&self, wanted: impl Fn(JobId) -> bool) -> Result<()> {
        for job in self.catalog.jobs_to_withdraw().await? {
            if wanted(job.id) {
                withdraw(&self.catalog, &*self.submitter, &job).await?;
            }
        }
        Ok(())
    }
}
