//! Hosts a coordinator and its runner for the length of one job.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use logbale_catalog::{Catalog, Job, JobKind, JobStatus};
use logbale_cleaner::{Chores, Cleaner, Report};
use logbale_coordinator::Coordinator;
use logbale_ingest::{Ingest, Skipped};
use logbale_service::jobs;
use logbale_task_io::JobId;
use parking_lot::Mutex;

use super::{Signalled, Stop, summary};
use crate::app::App;
use crate::args::Format;
use crate::output::{FirstFew, count, progress_bar, spinner, tell};
use crate::problem::hinted;
use crate::runner::Runner;

/// What cannot be tidied in this time is left for the next run.
const TIDY_LIMIT: Duration = Duration::from_secs(10);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub struct Host<'a> {
    app: &'a App,
    catalog: &'a Catalog,
    runner: Arc<Runner>,
    skipped: Arc<FirstFew>,
    coordinator: Coordinator<Runner>,
    pub ingest: Ingest,
}

impl<'a> Host<'a> {
    pub async fn new(app: &'a App, catalog: &'a Catalog) -> Result<Self> {
        let (runner, skipped) = (Arc::new(Runner::new(app, catalog).await?), Arc::<FirstFew>::default());
        let (coordinator, skips) = (Coordinator::new(catalog.clone(), runner.clone(), Arc::default()), skipped.clone());
        let on_skip =
            move |Skipped { location, what }| skips.tell(format_args!("warning: skipped {location}: it is {what}"));
        Ok(Self { app, catalog, runner, skipped, coordinator, ingest: app.ingest(catalog, on_skip)? })
    }

    /// Lists the job and runs it, deletes its sources if it says to, and prints its summary.
    pub async fn run(&self, id: JobId, format: Format) -> Result<ExitCode> {
        let mut stop = Stop::listen()?;
        let (started, before) = (Instant::now(), self.catalog.job(id).await?);
        if self.app.settings.temporal.is_some() {
            tell(format_args!("note: the tasks of job {id} wait for a `logbale worker`"));
        }
        let work = async {
            let run = async { anyhow::Ok(self.coordinator.run_job(id).await?) };
            // A listing that failed has failed the job too, which ends the run.
            let list = async {
                match if before.listed { Ok(()) } else { self.ingest.list(id).await } {
                    Err(error) if !self.catalog.job(id).await?.status.is_terminal() => Err(error.into()),
                    _ => Ok(()),
                }
            };
            tokio::try_join!(run, list).map(|(job, ())| job)
        };
        let ended = tokio::select! {
            ended = work => Ok(ended),
            Err(failure) = self.show_progress(&before) => Ok(Err(failure)),
            signalled = stop.signalled() => Err(signalled),
        };
        let stopped = || hinted(format!("job {id} was stopped"), "run the same command again to resume it");
        let job = match ended {
            Ok(job) => job,
            Err(Signalled::Interrupt) => self.cancel(id).await,
            Err(Signalled::Terminate) => Err(stopped()),
        };
        let elapsed = started.elapsed();
        let signalled = tokio::select! {
            () = self.tidy() => None,
            signalled = stop.signalled() => Some(signalled),
        };
        self.skipped.tell_rest("entries were skipped");
        let job = job?;
        if job.config.cleanup.is_none() || job.status == JobStatus::Killed {
            return summary::print(self.app, &job, Some((&before, elapsed)), None, format).await;
        }
        let (cleaner, report) = (self.app.cleaner().await?, Mutex::default());
        let signalled = tokio::select! {
            biased;
            () = async {}, if signalled.is_some() => signalled,
            signalled = stop.signalled() => Some(signalled),
            drained = cleaner.run_until_drained(Chores::Sources, self.app.settings.give_up_after, &report) => drained.map(|()| None)?,
            never = show_deletes(&report) => never,
        };
        match signalled {
            None => {
                let job = self.catalog.job(id).await?;
                summary::print(self.app, &job, Some((&before, elapsed)), Some(&report.into_inner()), format).await
            }
            Some(Signalled::Terminate) => Err(stopped()),
            Some(Signalled::Interrupt) => {
                let deleted = count(self.cancel(id).await?.totals.sources_deleted, "source");
                bail!(
                    "job {id} archived its objects and deleted {deleted}; the deletes that were not yet sent are cancelled"
                )
            }
        }
    }

    /// Cancels the job, and any of its deletes that have not been sent. It may just have ended by itself.
    async fn cancel(&self, id: JobId) -> Result<Job> {
        match jobs::cancel(self.catalog, id).await {
            Err(logbale_service::Error::Ended(..)) => Ok(self.catalog.job(id).await?),
            cancelled => Ok(cancelled?.job),
        }
    }

    async fn show_progress(&self, before: &Job) -> Result<!> {
        let bar = progress_bar();
        if bar.is_hidden() {
            return std::future::pending().await;
        }
        loop {
            let job = self.catalog.job(before.id).await?;
            let (settled, planned) = (before.totals.source_bytes_settled, job.totals.source_bytes_planned);
            let step = match &job.attempt {
                Some(attempt) if attempt.sealed && job.kind == JobKind::Export => "exporting",
                Some(attempt) if attempt.sealed => "compressing",
                Some(_) => "planning",
                None if job.listed => "waiting for another job",
                None => "listing",
            };
            let step = job.waiting_for.as_ref().map_or(step.to_owned(), |cause| format!("waiting for {cause}"));
            bar.set_message(format!("job {}: {step}", job.id));
            bar.set_length(planned.saturating_sub(settled));
            bar.set_position(
                self.runner
                    .source_bytes_done()
                    .max(job.totals.source_bytes_settled - settled)
                    .min(planned.saturating_sub(settled)),
            );
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }

    /// Collects what this run and earlier ones have left over.
    pub async fn tidy(&self) {
        let tidy = async {
            self.runner.drain().await;
            self.coordinator.sweep().await?;
            let (cleaner, report) = (Cleaner::new(self.app.query().await?, TIDY_LIMIT / 3), Mutex::default());
            cleaner.run_cycle(Chores::Leftovers, &report).await?;
            anyhow::Ok::<Report>(report.into_inner())
        };
        match tokio::time::timeout(TIDY_LIMIT, tidy).await {
            Ok(Ok(report)) => {
                for (leftover, cause) in &report.problems {
                    tell(format_args!(
                        "warning: the leftover {} stays until the next run: {cause}",
                        self.app.show(leftover)
                    ));
                }
                report.unsaved.iter().for_each(|cause| tell(format_args!("warning: {cause}")));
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

async fn show_deletes(report: &Mutex<Report>) -> ! {
    let bar = spinner();
    loop {
        let deleted = report.lock().sources_deleted;
        bar.set_message(if deleted == 0 {
            "reading the archives back".to_owned()
        } else {
            format!("deleted {}", count(deleted, "source"))
        });
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
}
