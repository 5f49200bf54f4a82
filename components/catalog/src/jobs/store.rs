//! The catalog as the coordinator sees it.

use async_trait::async_trait;
use logbale_coordinator::{DueStep, JobQueue, JobStore, ObjectClaims, RunnerError, Steps, StoreError, StoreResult};
use logbale_runtime::Outages;
use logbale_task_io::{AttemptKey, DatasetName, JobId, PlannedTask, RunnerJobId};
use tokio::sync::watch;

use crate::{Catalog, Claimed, Error, Job, OwnJob, Owner, Persist, Position, Settlement, Wait};

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self(error.into())
    }
}

impl From<Error> for RunnerError {
    fn from(error: Error) -> Self {
        StoreError::from(error).into()
    }
}

#[async_trait]
impl JobStore for Catalog {
    fn changes(&self, job: Option<JobId>) -> watch::Receiver<()> {
        Self::changes(self, job)
    }

    fn outages(&self) -> &Outages {
        Self::outages(self)
    }

    async fn job(&self, id: JobId) -> StoreResult<Job> {
        Ok(Self::job(self, id).await?)
    }

    async fn is_abandoned(&self, job: &Job) -> StoreResult<bool> {
        Ok(Self::is_abandoned(self, job).await?)
    }

    async fn begin_attempt_if_idle(&self, id: JobId, key: AttemptKey, dataset: &DatasetName) -> StoreResult<()> {
        Ok(Self::begin_attempt_if_idle(self, id, key, dataset).await?)
    }

    async fn extend_plan_if_current(
        &self,
        id: JobId,
        key: AttemptKey,
        tasks: &[PlannedTask],
        sealed_bytes: Option<u64>,
    ) -> StoreResult<()> {
        Ok(Self::extend_plan_if_current(self, id, key, tasks, sealed_bytes).await?)
    }

    async fn planned_tasks(&self, key: AttemptKey, first: u32) -> StoreResult<Vec<PlannedTask>> {
        Ok(Self::planned_tasks(self, key, first).await?)
    }

    async fn persist_runner_job_if_current(
        &self,
        id: JobId,
        key: AttemptKey,
        runner_job: &RunnerJobId,
    ) -> StoreResult<Persist> {
        Ok(Self::persist_runner_job_if_current(self, id, key, runner_job).await?)
    }

    async fn end_attempt_if_current(&self, id: JobId, key: AttemptKey, failure: Option<String>) -> StoreResult<()> {
        Ok(Self::end_attempt_if_current(self, id, key, failure.as_deref()).await?)
    }

    async fn finish_if_settled(&self, id: JobId) -> StoreResult<Settlement> {
        Ok(Self::finish_if_settled(self, id).await?)
    }

    async fn fail_if_unfinished(&self, id: JobId, cause: &str) -> StoreResult<Job> {
        Ok(Self::fail_if_unfinished(self, id, cause).await?)
    }

    async fn set_wait(&self, id: JobId, wait: Option<Wait>) -> StoreResult<()> {
        Ok(Self::set_wait(self, id, wait.as_ref()).await?)
    }
}

#[async_trait]
impl JobQueue for Catalog {
    fn is_own(&self, owner: Owner) -> bool {
        Self::is_own(self, owner)
    }

    fn has_leases(&self) -> bool {
        self.is_on_server()
    }

    async fn adopt_if_abandoned(&self, id: JobId) -> StoreResult<bool> {
        Ok(Self::adopt_if_abandoned(self, id).await?)
    }

    async fn adopt_free_jobs(&self, limit: usize, machine: &[String]) -> StoreResult<Vec<JobId>> {
        Ok(Self::adopt_free_jobs(self, limit, machine).await?)
    }

    async fn recover_jobs(&self, machine: &[String]) -> StoreResult<Vec<OwnJob>> {
        Ok(Self::recover_jobs(self, machine).await?)
    }

    async fn disown_all(&self) -> StoreResult<()> {
        Ok(Self::disown_all(self).await?)
    }

    async fn kill_if_unfinished(&self, id: JobId) -> StoreResult<Job> {
        Ok(Self::kill_if_unfinished(self, id).await?)
    }

    async fn jobs_to_withdraw(&self) -> StoreResult<Vec<Job>> {
        Ok(Self::jobs_to_withdraw(self).await?)
    }
}

#[async_trait]
impl ObjectClaims for Catalog {
    async fn claim_objects(&self, id: JobId, key: AttemptKey, after: Position) -> StoreResult<Option<Claimed>> {
        Ok(Self::claim_objects(self, id, key, after).await?)
    }
}

#[async_trait]
impl Steps for Catalog {
    async fn due_steps(&self, id: JobId, first: u32) -> StoreResult<Vec<DueStep>> {
        Ok(Self::due_steps(self, id, first).await?)
    }
}
