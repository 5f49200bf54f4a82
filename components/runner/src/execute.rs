//! What the runner calls to run a task once.

use std::sync::Arc;

use async_trait::async_trait;
use logbale_task_io::{AnyTask, Message, PlannedTask, StoreRef, TaskInput};
use logbale_worker::{Control, Error, Worker};

const SMALL_INPUT: usize = 4 << 10;
const SMALL_CONTENT: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskError {
    /// The task runs again, and no retry is used up.
    Outage(String),
    Failed(String),
}

#[async_trait]
pub trait Execute: Send + Sync + 'static {
    /// How many tasks to run at once.
    fn concurrency(&self) -> usize;

    /// Whether `task` is so small that it is mostly waiting, and many like it can share one task's place.
    fn is_small(&self, _task: &PlannedTask) -> bool {
        false
    }

    /// How many tasks may give up their places while they wait for a store.
    fn waiting_tasks(&self) -> usize {
        0
    }

    /// The stores that `task` reads and writes.
    fn stores(&self, _task: &PlannedTask) -> Vec<StoreRef> {
        Vec::new()
    }

    /// Runs `task`, which may have run before. It beats as it makes progress, and ends soon once interrupted.
    async fn execute(&self, task: &PlannedTask, control: &Control) -> Result<(), TaskError>;
}

#[async_trait]
impl Execute for Worker {
    fn concurrency(&self) -> usize {
        self.useful_concurrency()
    }

    fn is_small(&self, task: &PlannedTask) -> bool {
        task.input.len() < SMALL_INPUT
            && TaskInput::from_msgpack(&task.input).is_ok_and(|input| input.estimated_bytes < SMALL_CONTENT)
    }

    fn waiting_tasks(&self) -> usize {
        Worker::waiting_tasks(self)
    }

    fn stores(&self, task: &PlannedTask) -> Vec<StoreRef> {
        match AnyTask::from_msgpack(&task.input) {
            Ok(AnyTask::Compression(input)) => [input.stores, vec![input.destination.store]].concat(),
            Ok(AnyTask::Step(input)) => vec![input.store],
            Err(_) => Vec::new(),
        }
    }

    async fn execute(&self, task: &PlannedTask, control: &Control) -> Result<(), TaskError> {
        let input = AnyTask::from_msgpack(&task.input)
            .map_err(|error| TaskError::Failed(format!("cannot read the task: {error}")))?;
        let outcome = match input {
            AnyTask::Compression(input) => self.run(Arc::from(input), &task.policy, control).await.map(drop),
            AnyTask::Step(input) => self.run_step(&input, control).await,
        };
        match outcome {
            Ok(()) => Ok(()),
            // An archive is collected when its owner seems dead, as after an outage longer than a lease.
            Err(error @ (Error::CommitUnanswered | Error::Collected)) => Err(TaskError::Outage(error.to_string())),
            Err(error) => Err(TaskError::Failed(error.to_string())),
        }
    }
}
