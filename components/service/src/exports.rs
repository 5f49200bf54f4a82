//! Makes the job that exports what a query matches.

use futures::TryStreamExt;
use logbale_catalog::{Catalog, NewJob};
use logbale_ingest::probe_destination;
use logbale_query::export::{FILE_PREFIX, search_of};
use logbale_query::search::{Pick, Window};
use logbale_query::{Query, Scope, Versions};
use logbale_store::{ErrorKind, Listed};
use logbale_task_io::{
    ArchiveWork, DatasetName, ExportConfig, Findings, InputConfig, JobConfig, JobId, Location, OutputConfig, Step,
};

use crate::{Error, Result};

/// A step, and so a file, has this much of the logs, or this many archives. One larger archive is a step too.
const STEP_BYTES: u64 = 256 << 20;
const STEP_ARCHIVES: usize = 256;

/// Checks the query and the fields, and asks no store.
pub fn config(query: &Query, dataset: &DatasetName, export: ExportConfig, to: Location) -> Result<JobConfig> {
    search_of(&export, Window::ALWAYS).map_err(|error| Error::Invalid(error.to_string()))?;
    let (work, host) = (ArchiveWork::Export(export), query.stores.host_of(std::slice::from_ref(&to)));
    Ok(JobConfig {
        input: InputConfig::Archives { work, host },
        dataset: dataset.to_string(),
        output: OutputConfig::new(to),
        cleanup: None,
    })
}

/// An unfinished job with this very config, if there is one.
pub async fn unfinished(catalog: &Catalog, config: &JobConfig) -> Result<Option<JobId>> {
    Ok(catalog.unfinished_jobs().await?.iter().find(|job| job.config == *config).map(|job| job.id))
}

/// It covers the archives that there are now.
pub async fn new_job(query: &Query, config: JobConfig) -> Result<NewJob> {
    let (Some(ArchiveWork::Export(export)), Ok(dataset)) = (config.work(), config.dataset.parse()) else {
        return Err(Error::Invalid("the job is no export".to_owned()));
    };
    let scope = Scope { dataset, source: export.prefix.clone(), versions: Versions::All };
    let window = query.window(&scope.dataset, export.since.as_deref(), export.until.as_deref()).await?;
    require_unused(query, &config.output.destination).await?;
    let mut steps = Vec::<Step>::new();
    for Pick { archive, ordinals } in query.picks(&scope, &window, &query.catalog.rules(&scope.dataset).await?).await? {
        let has_room = |step: &mut Step| {
            step.content_bytes + archive.content_size <= STEP_BYTES && step.archives.len() < STEP_ARCHIVES
        };
        let mut step = steps.pop_if(has_room).unwrap_or_default();
        step.archives.push((archive.id, ordinals));
        step.content_bytes += archive.content_size;
        steps.push(step);
    }
    let name = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
    let window = [window.since, window.until].map(|bound| bound.map(|time| time.as_microsecond()));
    Ok(NewJob { steps: Some((Findings { name, window, ..Findings::default() }, steps)), ..NewJob::new(config) })
}

/// Whoever reads a directory with two exports in it sees their records twice.
async fn require_unused(query: &Query, to: &Location) -> Result<()> {
    probe_destination(&query.stores, to).await?;
    let is_exported = |listed: &Listed| {
        let Listed::Object(file) = listed else { return false };
        [".parquet", ".jsonl", ".csv"].iter().any(|extension| file.key.ends_with(extension.as_bytes()))
    };
    let look = async {
        let store = query.stores.open(&to.store).await?;
        store
            .list_prefix(&to.key.join(FILE_PREFIX), None)
            .try_any(|page| std::future::ready(page.iter().any(is_exported)))
            .await
    };
    match look.await {
        Ok(true) => {
            Err(Error::Invalid(format!("{to} has the files of another export; remove them, or give another location")))
        }
        // A policy may allow writing where it denies listing.
        Err(error) if error.kind != ErrorKind::Denied => {
            Err(logbale_query::Error::List { location: to.clone(), error }.into())
        }
        _ => Ok(()),
    }
}
