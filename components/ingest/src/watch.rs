//! Keeps every registered source scanned and its queue read, and turns what gathers into jobs.
//! Of several processes, one does this for all, and one on each machine does it for the files there.

use std::collections::HashMap;
use std::time::Duration;

use logbale_catalog::{Catalog, Source};
use logbale_task_io::SourceId;
use tokio_util::task::AbortOnDropHandle;

use crate::{Ingest, Result};

const DUTY: &str = "ingest";
const TICK: Duration = Duration::from_millis(500);
/// So that one source's backfill does not hold up the others.
const JOBS_IN_A_TICK: usize = 100;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Chore {
    Scan(SourceId),
    Receive(String),
}

/// `Some(true)` if a full scan is due, and `Some(false)` if a quick one is.
fn scan_due(source: &Source) -> Option<bool> {
    let (schedule, has_passed) =
        (source.config.schedule, |since: Option<Duration>, span| since.is_none_or(|since| since >= span));
    let (quick, full) =
        (has_passed(source.since_scan, schedule.scan_every), has_passed(source.since_rescan, schedule.rescan_every));
    // A full scan that failed is tried again at the pace of the quick ones.
    let is_rested = quick || source.since_scan == source.since_rescan;
    (full && is_rested || quick && source.config.queue.is_none()).then_some(full)
}

impl Ingest {
    /// Whether any process is serving this catalog.
    pub async fn is_served(catalog: &Catalog) -> logbale_catalog::Result<bool> {
        catalog.is_duty_taken(DUTY).await
    }

    /// A machine's sources fall to the process that does the rest if none runs there, so that their scans say so.
    async fn sources_to_watch(&self) -> Result<Vec<Source>> {
        let (has_duty, mut sources) = (self.catalog.take_duty_if_free(DUTY).await?, Vec::new());
        for source in self.catalog.sources().await? {
            let is_mine = match source.config.selection().host {
                Some(host) if self.stores.reaches(Some(&host)) => {
                    self.catalog.take_duty_if_free(&format!("{DUTY} {host}")).await?
                }
                Some(host) => has_duty && !self.catalog.is_duty_taken(&format!("{DUTY} {host}")).await?,
                None => has_duty,
            };
            sources.extend(is_mine.then_some(source));
        }
        Ok(sources)
    }

    /// Ends only if the catalog refuses something.
    pub async fn watch_sources(&self) -> Result<!> {
        let mut running = HashMap::<Chore, AbortOnDropHandle<()>>::new();
        loop {
            // Before the sources are read, so that a scan that ends meanwhile is not taken to be due still.
            running.retain(|_, task| !task.is_finished());
            let sources = self.sources_to_watch().await?;
            running.retain(|chore, _| {
                sources.iter().any(|source| match chore {
                    Chore::Scan(id) => *id == source.id,
                    Chore::Receive(url) => Some(url) == source.config.queue.as_ref(),
                })
            });
            for source in sources {
                for _ in 0..JOBS_IN_A_TICK {
                    let Some(job) = self.catalog.make_job_if_ripe(&source).await? else { break };
                    tracing::info!(source = source.id.0, job = job.0, "the source has made a job");
                }
                if let Some(url) = source.config.queue.clone() {
                    let ingest = self.clone();
                    running
                        .entry(Chore::Receive(url.clone()))
                        .or_insert_with(|| spawn(async move { ingest.receive_from(&url).await }));
                }
                if let Some(full) = scan_due(&source) {
                    let ingest = self.clone();
                    running
                        .entry(Chore::Scan(source.id))
                        .or_insert_with(|| spawn(async move { ingest.scan(&source, full).await }));
                }
            }
            tokio::time::sleep(TICK).await;
        }
    }
}

fn spawn(chore: impl Future<Output = Result<()>> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(error) = chore.await {
            tracing::error!("ingestion will start again: {error}");
            tokio::time::sleep(10 * TICK).await;
        }
    }))
}
