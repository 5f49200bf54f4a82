//! Owns one job for its whole life.
//!
//! Each step is chosen from the job's row and recorded there, so a crash between any two steps
//! leaves a row that the next owner carries on from.

use std::sync::Arc;

use futures::TryStreamExt;
use logbale_task_io::{AttemptKey, ConfigError, JobConfig, JobId, RunnerJobId};

use crate::submitter::task_pages;
use crate::watch::{Watcher, wait_until};
use crate::withdraw::withdraw;
use crate::{
    Attempt, CompressionPlanner, Error, Job, JobStore, JobSubmitter, ObjectClaims, Persist, PlanPage, Planner, Result,
    RunnerOptions, RunnerOutcome, Settlement, Wait,
};

/// A runner that drops this many attempts in a row, with nothing done in any, will drop the next too.
const MAX_FRUITLESS_ATTEMPTS: u32 = 5;

pub struct JobHandle<S> {
    store: Arc<dyn JobStore>,
    submitter: Arc<S>,
    runner_options: Arc<RunnerOptions>,
    id: JobId,
    planner: Box<dyn Planner>,
    fruitless_attempts: u32,
}

impl<S: JobSubmitter> JobHandle<S> {
    /// For a compression job. It validates `config`, without a word to the store or the runner.
    pub fn new(
        store: impl JobStore + ObjectClaims,
        submitter: Arc<S>,
        runner_options: Arc<RunnerOptions>,
        id: JobId,
        config: &JobConfig,
    ) -> std::result::Result<Self, ConfigError> {
        let store = Arc::new(store);
        let planner = CompressionPlanner::new(store.clone(), config)?;
        Ok(Self::with_planner(store, submitter, runner_options, id, Box::new(planner)))
    }

    /// For a job of any kind.
    pub fn with_planner(
        store: Arc<dyn JobStore>,
        submitter: Arc<S>,
        runner_options: Arc<RunnerOptions>,
        id: JobId,
        planner: Box<dyn Planner>,
    ) -> Self {
        Self { store, submitter, runner_options, id, planner, fruitless_attempts: 0 }
    }

    /// Plans, submits and waits, and gives the ended job. A job that ends `failed` because some
    /// objects did is no error.
    pub async fn run(mut self) -> Result<Job> {
        let outcome = self.drive().await;
        self.record_failure(outcome).await
    }

    /// As [`run`](Self::run), but joins `runner_job`, which was submitted before a restart.
    pub async fn recover(mut self, runner_job: RunnerJobId) -> Result<Job> {
        let outcome = async {
            let job = self.store.job(self.id).await?;
            if let Some(attempt) = job.attempt.as_ref().filter(|_| !job.status.is_terminal()) {
                self.wait(&job, attempt.key, &runner_job).await?;
            }
            self.drive().await
        };
        let outcome = outcome.await;
        self.record_failure(outcome).await
    }

    async fn record_failure(&self, outcome: Result<Job>) -> Result<Job> {
        if let Err(cause) = &outcome
            && let Err(error) = self.store.fail_if_unfinished(self.id, &cause.to_string()).await
        {
            tracing::error!(job = %self.id, "cannot record that the job failed: {error}");
        }
        outcome
    }

    async fn drive(&mut self) -> Result<Job> {
        let mut watcher = Watcher::new(&*self.store, self.id, self.runner_options.poll);
        loop {
            let job = self.store.job(self.id).await?;
            if job.status.is_terminal() {
                withdraw(&self.store, &*self.submitter, &job).await?;
                return Ok(job);
            }
            match &job.attempt {
                Some(Attempt { key, runner_job: Some(runner_job), .. }) => self.wait(&job, *key, runner_job).await?,
                Some(Attempt { key, sealed: true, .. }) => self.submit(*key).await?,
                Some(_) => self.plan().await?,
                None if !job.listed => watcher.pause().await,
                None => match self.store.finish_if_settled(self.id).await? {
                    Settlement::Finished(job) if job.attempt.is_none() => return Ok(*job),
                    Settlement::Finished(_) | Settlement::Listing => {}
                    Settlement::Unclaimed => self.plan().await?,
                    Settlement::WaitingFor(other) => {
                        self.store.set_wait(self.id, Some(Wait::Job(other))).await?;
                        self.wait_for_claims_of(other).await?;
                        self.store.set_wait(self.id, None).await?;
                    }
                },
            }
        }
    }

    /// Seals the plan of a new attempt over the job's free work.
    async fn plan(&self) -> Result<()> {
        let (key, mut is_empty) = (AttemptKey::random(), true);
        self.store.begin_attempt_if_idle(self.id, key, self.planner.dataset()).await?;
        let mut pages = self.planner.plan(self.id, key, self.runner_options.policy);
        while let Some(PlanPage { tasks, total_bytes }) = pages.try_next().await? {
            is_empty &= tasks.is_empty();
            if is_empty && total_bytes.is_some() {
                return Ok(self.store.end_attempt_if_current(self.id, key, None).await?);
            }
            self.store.extend_plan_if_current(self.id, key, &tasks, total_bytes).await?;
        }
        Ok(())
    }

    /// Submits the sealed plan, and persists the runner's id. Nothing starts before that is durable.
    async fn submit(&self, key: AttemptKey) -> Result<()> {
        let runner_job =
            self.store.outages().until_answered(|| self.submitter.submit(key, task_pages(&self.store, key))).await?;
        let persisted = self.store.persist_runner_job_if_current(self.id, key, &runner_job).await;
        if matches!(persisted, Ok(Persist::Held)) || self.store_holds(&runner_job).await {
            return Ok(());
        }
        let cancelled = self.submitter.cancel(&runner_job).await;
        if let Err(error) = &cancelled {
            tracing::error!(job = %self.id, %runner_job, "the runner job is neither recorded nor cancelled: {error}");
        }
        persisted?;
        if cancelled.is_ok() {
            self.store.end_attempt_if_current(self.id, key, None).await?;
        }
        Ok(())
    }

    async fn store_holds(&self, runner_job: &RunnerJobId) -> bool {
        let job = self.store.job(self.id).await;
        job.is_ok_and(|job| job.attempt.is_some_and(|attempt| attempt.runner_job.as_ref() == Some(runner_job)))
    }

    /// Waits until the runner job ends or its attempt does, and then ends the attempt.
    async fn wait(&mut self, before: &Job, key: AttemptKey, runner_job: &RunnerJobId) -> Result<()> {
        let over = wait_until(&*self.store, self.id, self.runner_options.poll, |job| !job.is_in_attempt(key));
        let outcome = tokio::select! {
            outcome = self.store.outages().until_answered(|| self.submitter.run_to_completion(runner_job)) => outcome?,
            job = over => return job.map(drop),
        };
        let failure = match &outcome {
            RunnerOutcome::Completed => Some("the runner ended without archiving it"),
            RunnerOutcome::Failed(cause) => Some(cause.as_str()),
            RunnerOutcome::Cancelled | RunnerOutcome::Lost => None,
        };
        self.store.end_attempt_if_current(self.id, key, failure.map(str::to_owned)).await?;
        if failure.is_none() {
            let after = self.store.job(self.id).await?;
            self.fruitless_attempts = if after.totals == before.totals { self.fruitless_attempts + 1 } else { 0 };
            if self.fruitless_attempts == MAX_FRUITLESS_ATTEMPTS {
                return Err(Error::KeepsLosingJob(MAX_FRUITLESS_ATTEMPTS));
            }
        }
        Ok(())
    }

    /// Waits for the attempt of `other` to end. If its owner is dead, this ends it.
    async fn wait_for_claims_of(&self, other: JobId) -> Result<()> {
        let mut watcher = Watcher::new(&*self.store, other, self.runner_options.poll);
        let key_of = |job: &Job| job.attempt.as_ref().filter(|_| !job.status.is_terminal()).map(|attempt| attempt.key);
        let claimed_under = key_of(&self.store.job(other).await?);
        loop {
            let holder = self.store.job(other).await?;
            if key_of(&holder).is_none_or(|key| Some(key) != claimed_under)
                || self.store.job(self.id).await?.status.is_terminal()
            {
                return Ok(());
            }
            if self.store.is_abandoned(&holder).await? {
                withdraw(&self.store, &*self.submitter, &holder).await?;
            }
            watcher.pause().await;
        }
    }
}
