//! Plans a job whose work is archives. An attempt is one round of its steps, or what is left of one.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use logbale_task_io::{
    AttemptKey, ConfigError, DatasetName, ExecutionPolicy, JobConfig, JobId, Message, PlannedTask, StepInput, StoreRef,
    TaskId,
};

use crate::{PlanPage, Planner, StoreResult};

#[derive(Clone, Copy, Debug)]
pub struct DueStep {
    pub step: u32,
    pub round: u32,
    pub content_bytes: u64,
}

#[async_trait]
pub trait Steps: Send + Sync + 'static {
    /// A page of the job's steps from `first` on, of those that have done the fewest rounds.
    async fn due_steps(&self, id: JobId, first: u32) -> StoreResult<Vec<DueStep>>;
}

pub struct StepPlanner {
    steps: Arc<dyn Steps>,
    dataset: DatasetName,
    store: StoreRef,
}

impl StepPlanner {
    pub fn new(steps: Arc<dyn Steps>, config: &JobConfig) -> Result<Self, ConfigError> {
        Ok(Self { steps, dataset: config.dataset.parse()?, store: config.output.destination.store.clone() })
    }
}

impl Planner for StepPlanner {
    fn dataset(&self) -> &DatasetName {
        &self.dataset
    }

    fn plan(&self, job: JobId, attempt: AttemptKey, policy: ExecutionPolicy) -> BoxStream<'_, StoreResult<PlanPage>> {
        let next_page = move |state: Option<(u32, u32, u64)>| async move {
            let Some((first, first_index, bytes)) = state else { return Ok(None) };
            let steps = self.steps.due_steps(job, first).await?;
            let task = |(&DueStep { step, round, .. }, index): (&DueStep, u32)| {
                let input = StepInput { id: TaskId { job, attempt, index }, step, round, store: self.store.clone() };
                PlannedTask { index, input: input.to_msgpack(), policy }
            };
            let bytes = bytes + steps.iter().map(|step| step.content_bytes).sum::<u64>();
            let next = steps.last().map(|last| (last.step + 1, first_index + steps.len() as u32, bytes));
            let page = PlanPage {
                tasks: steps.iter().zip(first_index..).map(task).collect(),
                total_bytes: next.is_none().then_some(bytes),
            };
            Ok(Some((page, next)))
        };
        stream::try_unfold(Some((0, 0, 0)), next_page).boxed()
    }
}
