//! Hosts a coordinator and the embedded runner for the length of one job.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use logbale_catalog::{Catalog, Job};
use logbale_cleaner::Cleaner;
use logbale_coordinator::Coordinator;
use logbale_ingest::{Ingest, Skipped};
use logbale_runner_embedded::EmbeddedRunner;
use logbale_runtime::Backoff;
use logbale_task_io::JobId;
use logbale_worker::Worker;
use tokio::signal::unix::{SignalKind, signal};

use super::summary;
use crate::app::App;
use crate::args::Format;
use crate::output::{FirstFew, progress_bar, tell};
use crate::problem::hinted;

const TASK_BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
/// What cannot be tidied in this time is left for the next run.
const TIDY_LIMIT: Duration = Duration::from_secs(10);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub struct Host<'a> {
    app: &'a App,
    catalog: &'a Catalog,
    worker: Worker,
    runner: Arc<EmbeddedRunner<Worker>>,
    skipped: Arc<FirstFew>,
    pub coordinator: Coordinator<EmbeddedRunner<Worker>>,
    pub ingest: Ingest,
}

impl<'a> Host<'a> {
    pub fn new(app: &'a App, catalog: &'a Catalog) -> Result<Self> {
        let worker = Worker::new(catalog.clone(), app.stores.clone(), app.settings.cores.clone());
        let runner = Arc::new(EmbeddedRunner::new(catalog.clone(), worker.clone(), TASK_BACKOFF));
        let coordinator = Coordinator::new(catalog.clone(), runner.clone(), Arc::default());
        let skipped = Arc::<FirstFew>::default();
        let on_skip = {
            let skipped = skipped.clone();
            Box::new(move |Skipped { location, what }| {
                skipped.tell(format_args!("warning: skipped {location}: it is {what}"))
            })
        };
        let ingest =
            Ingest { catalog: catalog.clone(), stores: app.stores.clone(), own_files: app.own_files()?, on_skip };
        Ok(Self { app, catalog, worker, runner, skipped, coordinator, ingest })
    }

    /// Runs the job while `listing` fills it, and prints its summary.
    pub async fn run(
        &self,
        id: JobId,
        listing: impl Future<Output = logbale_ingest::Result<()>>,
        format: Format,
    ) -> Result<ExitCode> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (started, before) = (Instant::now(), self.catalog.job(id).await?);
        let work = async {
            let run = async { anyhow::Ok(self.coordinator.run_job(id).await?) };
            // A listing that failed has failed the job too, which ends the run.
            let list = async {
                match listing.await {
                    Err(error) if !self.catalog.job(id).await?.status.is_terminal() => Err(error.into()),
                    _ => Ok(()),
                }
            };
            tokio::try_join!(run, list).map(|(job, ())| job)
        };
        let ended = tokio::select! {
            ended = work => Some(ended),
            failure = self.show_progress(&before) => Some(failure),
            _ = interrupt.recv() => None,
            _ = terminate.recv() => Some(Err(hinted(format!("job {id} was stopped"), "run the same command again to resume it"))),
        };
        let job = match ended {
            Some(job) => job,
            None => self.coordinator.cancel(id).await.map_err(Into::into),
        };
        tokio::select! {
            () = self.tidy() => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        self.skipped.tell_rest("entries were skipped");
        summary::print(self.app, &job?, Some((&before, started.elapsed())), format).await
    }

    /// Ends only if the catalog fails.
    async fn show_progress(&self, before: &Job) -> Result<Job> {
        let bar = progress_bar();
        if bar.is_hidden() {
            return std::future::pending().await;
        }
        loop {
            let job = self.catalog.job(before.id).await?;
            let (settled, planned) = (before.totals.source_bytes_settled, job.totals.source_bytes_planned);
            let step = match &job.attempt {
                Some(attempt) if attempt.sealed => "compressing",
                Some(_) => "planning",
                None if job.listed => "waiting for another job",
                None => "listing",
            };
            bar.set_message(format!("job {}: {step}", job.id));
            bar.set_length(planned.saturating_sub(settled));
            bar.set_position(self.worker.source_bytes_done().min(planned.saturating_sub(settled)));
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }

    /// Collects what this run and earlier ones have left over.
    pub async fn tidy(&self) {
        let tidy = async {
            self.runner.drain().await;
            self.coordinator.sweep().await?;
            anyhow::Ok(
                Cleaner { catalog: self.catalog.clone(), stores: self.app.stores.clone(), patience: TIDY_LIMIT / 3 }
                    .run_cycle()
                    .await?,
            )
        };
        match tokio::time::timeout(TIDY_LIMIT, tidy).await {
            Ok(Ok(report)) => {
                for archive in &report.spared {
                    let archive = self.app.show(archive);
                    tell(format_args!(
                        "warning: {archive} was published after this catalog's last record of it, and is kept"
                    ));
                }
            }
            Ok(Err(error)) => tell(format_args!("warning: leftovers stay until the next run: {error}")),
            Err(_) => tell("warning: leftovers stay until the next run: their store is slow to answer"),
        }
    }
}
