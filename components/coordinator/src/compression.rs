//! Plans a compression job, whose work is source objects.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use logbale_task_io::{
    AttemptKey, CompressionOptions, ConfigError, DatasetName, ExecutionPolicy, JobConfig, JobId, Location, ObjectId,
    ObjectMeta, StoreRef, TaskId, TaskInput,
};

use crate::partition::Partitioner;
use crate::{PlanPage, Planner, StoreResult};

/// A place in the order of a job's objects. The default is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position(pub i64);

#[derive(Clone, Debug)]
pub struct JobObject {
    pub position: Position,
    pub id: ObjectId,
    pub store: StoreRef,
    pub meta: ObjectMeta,
}

/// The objects that one page gave a job to archive.
pub struct Claimed {
    pub objects: Vec<JobObject>,
    /// Where the next page starts, if there is one.
    pub next: Option<Position>,
}

#[cfg_attr(test, mockall::automock)]
#[async_trait]
pub trait ObjectClaims: Send + Sync + 'static {
    /// Claims the free objects in a page of the job's. `None` means that the attempt is over.
    async fn claim_objects(&self, id: JobId, key: AttemptKey, after: Position) -> StoreResult<Option<Claimed>>;
}

pub struct CompressionPlanner {
    claims: Arc<dyn ObjectClaims>,
    dataset: DatasetName,
    destination: Location,
    options: CompressionOptions,
}

impl CompressionPlanner {
    /// Validates `config`, and claims nothing yet.
    pub fn new(claims: Arc<dyn ObjectClaims>, config: &JobConfig) -> Result<Self, ConfigError> {
        let (dataset, options) = config.validate()?;
        Ok(Self { claims, dataset, destination: config.output.destination.clone(), options })
    }
}

impl Planner for CompressionPlanner {
    fn dataset(&self) -> &DatasetName {
        &self.dataset
    }

    fn plan(&self, job: JobId, attempt: AttemptKey, policy: ExecutionPolicy) -> BoxStream<'_, StoreResult<PlanPage>> {
        let first = TaskInput {
            id: TaskId { job, attempt, index: 0 },
            dataset: self.dataset.clone(),
            destination: self.destination.clone(),
            options: self.options.clone(),
            estimated_bytes: 0,
            stores: Vec::new(),
            objects: Vec::new(),
        };
        let next_page = move |(after, mut partitioner, mut bytes): (Option<Position>, Partitioner, u64)| async move {
            let Some(after) = after else { return Ok(None) };
            let Some(Claimed { objects, next }) = self.claims.claim_objects(job, attempt, after).await? else {
                return Ok(None);
            };
            bytes += objects.iter().map(|object| object.meta.size).sum::<u64>();
            objects.into_iter().for_each(|object| partitioner.add(object));
            if next.is_none() {
                partitioner.close_task();
            }
            let page = PlanPage { tasks: partitioner.take_tasks(), total_bytes: next.is_none().then_some(bytes) };
            Ok(Some((page, (next, partitioner, bytes))))
        };
        stream::try_unfold((Some(Position::default()), Partitioner::new(first, policy), 0), next_page).boxed()
    }
}
