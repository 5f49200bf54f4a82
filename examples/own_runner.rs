//! Embeds the coordinator with a task runner of one's own.
//!
//! Run it with `cargo run -p logbale-examples --example own_runner`.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use logbale_catalog::{Catalog, Job, NewJob};
use logbale_coordinator::{Coordinator, JobSubmitter, RunnerError, RunnerOutcome, TaskPages};
use logbale_ingest::{Ingest, Request};
use logbale_runtime::{Cores, Outages};
use logbale_store::{Stores, local_location};
use logbale_task_io::{AttemptKey, Message, OutputConfig, PlannedTask, RunnerJobId, Selection, TaskInput};
use logbale_worker::{Control, Worker};
use parking_lot::Mutex;

/// Runs one task at a time, and keeps its jobs in memory. After a restart it has lost them, so the
/// coordinator plans what remains anew.
struct OneAtATime {
    worker: Worker,
    jobs: Mutex<HashMap<RunnerJobId, Vec<PlannedTask>>>,
}

#[async_trait]
impl JobSubmitter for OneAtATime {
    async fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Result<RunnerJobId, RunnerError> {
        let (id, tasks) = (RunnerJobId(format!("mine-{key}")), tasks.try_concat().await?);
        self.jobs.lock().entry(id.clone()).or_insert(tasks);
        Ok(id)
    }

    async fn run_to_completion(&self, id: &RunnerJobId) -> Result<RunnerOutcome, RunnerError> {
        let Some(tasks) = self.jobs.lock().get(id).cloned() else {
            return Ok(RunnerOutcome::Lost);
        };
        for task in tasks {
            let input =
                TaskInput::from_msgpack(&task.input).map_err(|error| RunnerError::Refused(error.to_string()))?;
            println!("task {}: {} objects", task.index, input.objects.len());
            // The worker skips a task that is committed or cancelled, so running one twice is safe.
            if let Err(error) = self.worker.run(Arc::new(input), &task.policy, &Control::default()).await {
                return Ok(RunnerOutcome::Failed(error.to_string()));
            }
        }
        Ok(RunnerOutcome::Completed)
    }

    async fn cancel(&self, id: &RunnerJobId) -> Result<(), RunnerError> {
        self.jobs.lock().remove(id);
        Ok(())
    }
}

async fn archive_samples() -> anyhow::Result<Job> {
    let scratch = tempfile::tempdir()?;
    let (logs, archives) = (scratch.path().join("logs"), scratch.path().join("archives"));
    logbale_examples::write_tree(&logs, 4, 100_000)?;

    let outages = Outages::default();
    let catalog = Catalog::open_sqlite(&scratch.path().join("catalog.db"), outages.clone()).await?;
    let stores = Arc::new(Stores::new(outages));
    let runner =
        OneAtATime { worker: Worker::new(catalog.clone(), stores.clone(), Cores::all()), jobs: Mutex::default() };
    let coordinator = Coordinator::new(catalog.clone(), Arc::new(runner), Arc::default());

    let selection = Selection { sources: vec![local_location(&logs)?], ..Selection::default() };
    let output = OutputConfig { target_archive_size: 500_000, ..OutputConfig::new(local_location(&archives)?) };
    let request = Request::new(selection, "samples".to_owned(), output)?;
    let id = catalog.create_job(&NewJob::new(request.config().clone())).await?;
    Ingest { catalog, stores, own_files: Vec::new(), on_skip: Arc::new(drop) }.list(id).await?;
    Ok(coordinator.run_job(id).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Job { id, status, totals, .. } = archive_samples().await?;
    println!("job {id} {status}: {} bytes of logs in {}", totals.uncompressed_bytes, totals.compressed_bytes);
    Ok(())
}

#[tokio::test]
async fn a_runner_of_ones_own_archives_every_object() {
    let job = archive_samples().await.unwrap();
    assert_eq!((job.status.as_str(), job.totals.objects_archived), ("succeeded", 12));
}
