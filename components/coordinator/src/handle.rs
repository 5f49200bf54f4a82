//! Owns one job for its whole life.
//!
//! Each step is chosen from the job's row and recorded there, so a crash between any two steps
//! leaves a row that the next owner carries on from.

use std::sync::Arc;

use logbale_catalog::{Attempt, Catalog, Job, Persist, Position, Settlement, Wait};
use logbale_task_io::{
    AttemptKey, CompressionOptions, ConfigError, DatasetName, JobConfig, JobId, Location, RunnerJobId, TaskId,
    TaskInput,
};

use crate::partition::Partitioner;
use crate::submitter::task_pages;
use crate::watch::{Watcher, wait_until};
use crate::withdraw::withdraw;
use crate::{Error, JobSubmitter, Result, RunnerOptions, RunnerOutcome};

/// A runner that drops this many attempts in a row, with nothing done in any, will drop the next too.
const MAX_FRUITLESS_ATTEMPTS: u32 = 5;

pub struct JobHandle<S> {
    catalog: Catalog,
    submitter: Arc<S>,
    runner_options: Arc<RunnerOptions>,
    id: JobId,
    dataset: DatasetName,
    destination: Location,
    compression: CompressionOptions,
    fruitless_attempts: u32,
}

impl<S: JobSubmitter> JobHandle<S> {
    /// Validates `config`, without a word to the catalog or the runner.
    pub fn new(
        catalog: Catalog,
        submitter: Arc<S>,
        runner_options: Arc<RunnerOptions>,
        id: JobId,
        config: &JobConfig,
    ) -> std::result::Result<Self, ConfigError> {
        let (dataset, compression) = config.validate()?;
        let destination = config.output.destination.clone();
        Ok(Self { catalog, submitter, runner_options, id, dataset, destination, compression, fruitless_attempts: 0 })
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
            let job = self.catalog.job(self.id).await?;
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
            && let Err(error) = self.catalog.fail_if_unfinished(self.id, &cause.to_string()).await
        {
            tracing::error!(job = %self.id, "cannot record that the job failed: {error}");
        }
        outcome
    }

    async fn drive(&mut self) -> Result<Job> {
        let mut watcher = Watcher::new(&self.catalog, self.id, self.runner_options.poll);
        loop {
            let job = self.catalog.job(self.id).await?;
            if job.status.is_terminal() {
                withdraw(&self.catalog, &*self.submitter, &job).await?;
                return Ok(job);
            }
            match &job.attempt {
                Some(Attempt { key, runner_job: Some(runner_job), .. }) => self.wait(&job, *key, runner_job).await?,
                Some(Attempt { key, sealed: true, .. }) => self.submit(*key).await?,
                Some(_) => self.plan().await?,
                None if !job.listed => watcher.pause().await,
                None => match self.catalog.finish_if_settled(self.id).await? {
                    Settlement::Finished(job) if job.attempt.is_none() => return Ok(*job),
                    Settlement::Finished(_) | Settlement::Listing => {}
                    Settlement::Unclaimed => self.plan().await?,
                    Settlement::WaitingFor(other) => {
                        self.catalog.set_wait(self.id, Some(&Wait::Job(other))).await?;
                        self.wait_for_claims_of(other).await?;
                        self.catalog.set_wait(self.id, None).await?;
                    }
                },
            }
        }
    }

    /// Claims the job's free objects, and seals the plan of a new attempt over them.
    async fn plan(&self) -> Result<()> {
        let key = AttemptKey::random();
        self.catalog.begin_attempt_if_idle(self.id, key, &self.dataset).await?;
        let mut partitioner = Partitioner::new(self.first_task(key), self.runner_options.policy);
        let (mut next, mut source_bytes) = (Some(Position::default()), 0);
        while let Some(after) = next {
            let Some(claimed) = self.catalog.claim_objects(self.id, key, after).await? else {
                return Ok(());
            };
            next = claimed.next;
            source_bytes += claimed.objects.iter().map(|object| object.meta.size).sum::<u64>();
            claimed.objects.into_iter().for_each(|object| partitioner.add(object));
            if next.is_none() {
                partitioner.close_task();
                if partitioner.task_count() == 0 {
                    return Ok(self.catalog.end_attempt_if_current(self.id, key, None).await?);
                }
            }
            self.catalog
                .extend_plan_if_current(self.id, key, &partitioner.take_tasks(), next.is_none().then_some(source_bytes))
                .await?;
        }
        Ok(())
    }

    fn first_task(&self, attempt: AttemptKey) -> TaskInput {
        TaskInput {
            id: TaskId { job: self.id, attempt, index: 0 },
            dataset: self.dataset.clone(),
            destination: self.destination.clone(),
            options: self.compression.clone(),
            estimated_bytes: 0,
            stores: Vec::new(),
            objects: Vec::new(),
        }
    }

    /// Submits the sealed plan, and persists the runner's id. Nothing starts before that is durable.
    async fn submit(&self, key: AttemptKey) -> Result<()> {
        let runner_job =
            self.catalog.outages().outlast(|| self.submitter.submit(key, task_pages(&self.catalog, key))).await?;
        let persisted = self.catalog.persist_runner_job_if_current(self.id, key, &runner_job).await;
        if matches!(persisted, Ok(Persist::Held)) || self.catalog_holds(&runner_job).await {
            return Ok(());
        }
        let cancelled = self.submitter.cancel(&runner_job).await;
        if let Err(error) = &cancelled {
            tracing::error!(job = %self.id, %runner_job, "the runner job is neither recorded nor cancelled: {error}");
        }
        persisted?;
        if cancelled.is_ok() {
            self.catalog.end_attempt_if_current(self.id, key, None).await?;
        }
        Ok(())
    }

    async fn catalog_holds(&self, runner_job: &RunnerJobId) -> bool {
        let job = self.catalog.job(self.id).await;
        job.is_ok_and(|job| job.attempt.is_some_and(|attempt| attempt.runner_job.as_ref() == Some(runner_job)))
    }

    /// Waits until the runner job ends or its attempt does, and then ends the attempt.
    async fn wait(&mut self, before: &Job, key: AttemptKey, runner_job: &RunnerJobId) -> Result<()> {
        let over = wait_until(&self.catalog, self.id, self.runner_options.poll, |job| !job.is_in_attempt(key));
        let outcome = tokio::select! {
            outcome = self.catalog.outages().outlast(|| self.submitter.run_to_completion(runner_job)) => outcome?,
            job = over => return job.map(drop),
        };
        let failure = match &outcome {
            RunnerOutcome::Completed => Some("the runner ended without archiving it"),
            RunnerOutcome::Failed(cause) => Some(cause.as_str()),
            RunnerOutcome::Cancelled | RunnerOutcome::Lost => None,
        };
        self.catalog.end_attempt_if_current(self.id, key, failure).await?;
        if failure.is_none() {
            let after = self.catalog.job(self.id).await?;
            self.fruitless_attempts = if after.totals == before.totals { self.fruitless_attempts + 1 } else { 0 };
            if self.fruitless_attempts == MAX_FRUITLESS_ATTEMPTS {
                return Err(Error::KeepsLosingJob(MAX_FRUITLESS_ATTEMPTS));
            }
        }
        Ok(())
    }

    /// Waits for the attempt of `other` to end. If its owner is dead, this ends it.
    async fn wait_for_claims_of(&self, other: JobId) -> Result<()> {
        let mut watcher = Watcher::new(&self.catalog, other, self.runner_options.poll);
        let key_of = |job: &Job| job.attempt.as_ref().filter(|_| !job.status.is_terminal()).map(|attempt| attempt.key);
        let claimed_under = key_of(&self.catalog.job(other).await?);
        loop {
            let holder = self.catalog.job(other).await?;
            if key_of(&holder).is_none_or(|key| Some(key) != claimed_under)
                || self.catalog.job(self.id).await?.status.is_terminal()
            {
                return Ok(());
            }
            if self.catalog.is_abandoned(&holder).await? {
                withdraw(&self.catalog, &*self.submitter, &holder).await?;
            }
            watcher.pause().await;
        }
    }
}
