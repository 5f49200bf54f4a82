//! What sets one kind of job apart from the others.

use futures::stream::BoxStream;
use logbale_task_io::{AttemptKey, DatasetName, ExecutionPolicy, JobId, PlannedTask};

use crate::StoreResult;

/// A part of an attempt's plan.
#[derive(Clone, Debug, Default)]
pub struct PlanPage {
    /// Their indexes go on from those of the page before.
    pub tasks: Vec<PlannedTask>,
    /// Only the last page has this: the size of the whole plan's work.
    pub total_bytes: Option<u64>,
}

pub trait Planner: Send + Sync + 'static {
    fn dataset(&self) -> &DatasetName;

    /// Claims what is free of the job's work for `attempt`, and groups it into tasks.
    /// The pages stop short of the last if the attempt is over.
    fn plan(&self, job: JobId, attempt: AttemptKey, policy: ExecutionPolicy) -> BoxStream<'_, StoreResult<PlanPage>>;
}
