//! The runner that the settings choose.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use logbale_catalog::Catalog;
use logbale_coordinator::{JobSubmitter, RunnerError, RunnerOutcome, TaskPages};
use logbale_runner_embedded::EmbeddedRunner;
use logbale_runner_temporal::TemporalRunner;
use logbale_runtime::Backoff;
use logbale_task_io::{AttemptKey, RunnerJobId};
use logbale_worker::Worker;

use crate::app::App;

/// The waits before a failed task runs again.
pub const TASK_BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };

pub enum Runner {
    Embedded(Box<EmbeddedRunner<Worker>>, Worker),
    Temporal(Box<TemporalRunner>),
}

pub fn worker(app: &App, catalog: &Catalog) -> Worker {
    Worker::new(catalog.clone(), app.stores.clone(), app.settings.cores.clone())
}

impl Runner {
    pub async fn new(app: &App, catalog: &Catalog) -> Result<Self> {
        let Some(address) = app.settings.temporal.clone() else {
            let worker = worker(app, catalog);
            return Ok(Self::Embedded(
                EmbeddedRunner::new(catalog.clone(), worker.clone(), TASK_BACKOFF).into(),
                worker,
            ));
        };
        let config = app.settings.file.temporal.clone();
        Ok(Self::Temporal(TemporalRunner::new(catalog.clone(), address, config, app.settings.lease).await?.into()))
    }

    /// Waits until this process's interrupted tasks have given up their uploads.
    pub async fn drain(&self) {
        if let Self::Embedded(runner, _) = self {
            runner.drain().await;
        }
    }

    /// The source bytes that this process has packed, committed or not.
    pub fn source_bytes_done(&self) -> u64 {
        if let Self::Embedded(_, worker) = self { worker.source_bytes_done() } else { 0 }
    }

    fn submitter(&self) -> &dyn JobSubmitter {
        match self {
            Self::Embedded(runner, _) => &**runner,
            Self::Temporal(runner) => &**runner,
        }
    }
}

#[async_trait]
impl JobSubmitter for Runner {
    async fn submit(&self, key: AttemptKey, tasks: TaskPages) -> Result<RunnerJobId, RunnerError> {
        self.submitter().submit(key, tasks).await
    }

    async fn run_to_completion(&self, id: &RunnerJobId) -> Result<RunnerOutcome, RunnerError> {
        self.submitter().run_to_completion(id).await
    }

    async fn cancel(&self, id: &RunnerJobId) -> Result<(), RunnerError> {
        self.submitter().cancel(id).await
    }
}
