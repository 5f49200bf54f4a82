//! Finds the jobs that need an owner, and gives each a handle.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::future::BoxFuture;
use logbale_task_io::{ConfigError, JobId};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::watch::wait_until;
use crate::withdraw::withdraw;
use crate::{
    CompressionPlanner, Job, JobHandle, JobKind, JobQueue, JobStore, JobSubmitter, OwnJob, Planner, Result,
    RunnerOptions, StepPlanner, wait_for_end,
};

/// Adds the objects of a job that is not yet listed, and marks it listed or fails it.
pub type Lister = Arc<dyn Fn(JobId) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Coordinator<S> {
    store: Arc<dyn JobQueue>,
    submitter: Arc<S>,
    options: Arc<RunnerOptions>,
    lister: Option<Lister>,
    machine: Arc<[String]>,
}

impl<S> Clone for Coordinator<S> {
    fn clone(&self) -> Self {
        let Self { store, submitter, options, lister, machine } = self;
        Self {
            store: store.clone(),
            submitter: submitter.clone(),
            options: options.clone(),
            lister: lister.clone(),
            machine: machine.clone(),
        }
    }
}

/// The jobs that are being served.
#[derive(Default)]
struct Active {
    tasks: JoinSet<()>,
    jobs: HashMap<JobId, AbortHandle>,
    /// Those that waited for a store or another job at the last look. They take no place from others.
    stalled: HashSet<JobId>,
}

impl Active {
    fn room(&self, max_jobs: NonZeroUsize) -> usize {
        max_jobs.get().saturating_sub(self.jobs.keys().filter(|id| !self.stalled.contains(id)).count())
    }
}

impl<S: JobSubmitter> Coordinator<S> {
    pub fn new(store: impl JobQueue, submitter: Arc<S>, options: Arc<RunnerOptions>) -> Self {
        Self { store: Arc::new(store), submitter, options, lister: None, machine: Arc::default() }
    }

    /// Without a lister, a job that is not listed waits for whoever made it to list it.
    pub fn with_lister(self, lister: Lister) -> Self {
        Self { lister: Some(lister), ..self }
    }

    /// Has [`serve`](Self::serve) leave a job over local files alone, unless their machine has one of these `names`.
    pub fn on_machine(self, names: &[String]) -> Self {
        Self { machine: names.into(), ..self }
    }

    /// Sees one job to its end. While another living process owns it, this only waits.
    pub async fn run_job(&self, id: JobId) -> Result<Job> {
        let is_taken = |job: &Job| job.owner.is_some_and(|owner| !self.store.is_own(owner));
        loop {
            if self.store.adopt_if_abandoned(id).await? {
                // A process that misses its lease loses its jobs, and two planners would undo each other's work.
                tokio::select! {
                    ended = self.run_owned(id) => return ended,
                    taken = wait_until(&*self.store, id, self.options.poll, is_taken), if self.store.has_leases() => drop(taken?),
                }
            }
            let job = wait_for_end(&*self.store, id, self.options.poll).await?;
            if job.status.is_terminal() {
                return Ok(job);
            }
        }
    }

    fn job_store(&self) -> Arc<dyn JobStore> {
        self.store.clone()
    }

    fn planner(&self, job: &Job) -> std::result::Result<Box<dyn Planner>, ConfigError> {
        Ok(match job.kind {
            JobKind::Compression => Box::new(CompressionPlanner::new(self.store.clone(), &job.config)?),
            JobKind::Export => Box::new(StepPlanner::new(self.store.clone(), &job.config)?),
        })
    }

    async fn run_owned(&self, id: JobId) -> Result<Job> {
        let job = self.store.job(id).await?;
        let handle = match self.planner(&job) {
            Ok(planner) => {
                JobHandle::with_planner(self.job_store(), self.submitter.clone(), self.options.clone(), id, planner)
            }
            Err(invalid) => {
                self.store.fail_if_unfinished(id, &invalid.to_string()).await?;
                return Err(invalid.into());
            }
        };
        let list = async {
            let mut listed = job.listed;
            // A lister may fail to record that it failed, as when the catalog's disk is full.
            while let Some(lister) = self.lister.as_ref().filter(|_| !listed) {
                lister(id).await;
                tokio::time::sleep(self.options.poll.longest).await;
                listed = self.store.job(id).await.is_ok_and(|job| job.listed || job.status.is_terminal());
            }
            std::future::pending().await
        };
        let run = async {
            match job.attempt.clone().and_then(|attempt| attempt.runner_job) {
                Some(runner_job) => handle.recover(runner_job).await,
                None => handle.run().await,
            }
        };
        tokio::select! {
            ended = run => ended,
            never = list => never,
        }
    }

    /// Runs every job that has no other living owner, oldest first, until `shutdown`.
    ///
    /// A job that a runner already has is always recovered. It counts toward `max_jobs` unless it waits for a
    /// store or another job, and no new job starts while that many run. After a shutdown any coordinator can recover the jobs.
    pub async fn serve(&self, max_jobs: NonZeroUsize, shutdown: &CancellationToken) -> Result<()> {
        let mut active = Active::default();
        let outcome = shutdown.run_until_cancelled(self.dispatch(max_jobs, &mut active)).await;
        active.tasks.shutdown().await;
        self.store.disown_all().await?;
        outcome.unwrap_or(Ok(()))
    }

    async fn dispatch(&self, max_jobs: NonZeroUsize, active: &mut Active) -> Result<()> {
        let (mut changes, mut sweeps) = (self.store.changes(None), tokio::time::interval(self.options.poll.longest));
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let has_room = active.room(max_jobs) > 0;
            tokio::select! {
                biased;
                _ = sweeps.tick() => self.take_stock(max_jobs, active).await?,
                Some(_) = active.tasks.join_next() => {}
                _ = changes.changed(), if has_room => {}
            }
            while active.tasks.try_join_next().is_some() {}
            active.jobs.retain(|_, task| !task.is_finished());
            changes.mark_unchanged();
            for id in self.store.adopt_free_jobs(active.room(max_jobs), &self.machine).await? {
                self.start(id, active);
            }
        }
    }

    /// Recovers the jobs of the dead, and drops those that were taken from this process while it seemed to be.
    async fn take_stock(&self, max_jobs: NonZeroUsize, active: &mut Active) -> Result<()> {
        let own = self.store.recover_jobs(&self.machine).await?;
        let ids: HashSet<_> = own.iter().map(|job| job.id).collect();
        active.stalled = own.iter().filter(|job| job.is_stalled).map(|job| job.id).collect();
        for (&id, task) in active.jobs.iter().filter(|(id, _)| !ids.contains(id)) {
            if !self.store.job(id).await?.status.is_terminal() {
                task.abort();
            }
        }
        for OwnJob { id, has_attempt, .. } in own {
            if !active.jobs.contains_key(&id) && (has_attempt || active.room(max_jobs) > 0) {
                self.start(id, active);
            }
        }
        self.withdraw_ended(|id| !active.jobs.contains_key(&id)).await
    }

    fn start(&self, id: JobId, active: &mut Active) {
        let coordinator = self.clone();
        let run = async move {
            match coordinator.run_owned(id).await {
                Ok(Job { status, totals, message, .. }) => {
                    let (archived, failed) = (totals.objects_archived, totals.objects_failed);
                    tracing::info!(%status, archived, failed, cause = message, "the job has ended");
                }
                Err(error) => {
                    tracing::error!("the job failed: {error}");
                    // If the failure could not be recorded, the job is taken up again once this ends.
                    tokio::time::sleep(coordinator.options.poll.longest).await;
                }
            }
        };
        active.jobs.insert(id, active.tasks.spawn(run.instrument(tracing::error_span!("job", job = id.0))));
    }

    /// Kills a job, whoever owns it, and gives its row. The kill is durable before the runner hears of it.
    pub async fn cancel(&self, id: JobId) -> Result<Job> {
        let job = self.store.kill_if_unfinished(id).await?;
        withdraw(&self.job_store(), &*self.submitter, &job).await?;
        Ok(job)
    }

    /// Cancels the runner jobs that ended jobs have left behind.
    pub async fn sweep(&self) -> Result<()> {
        self.withdraw_ended(|_| true).await
    }

    async fn withdraw_ended(&self, wanted: impl Fn(JobId) -> bool) -> Result<()> {
        for job in self.store.jobs_to_withdraw().await? {
            if wanted(job.id) {
                withdraw(&self.job_store(), &*self.submitter, &job).await?;
            }
        }
        Ok(())
    }
}
