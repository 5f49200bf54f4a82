//! Makes the job that exports what a query matches.

use jiff::Timestamp;
use logbale_catalog::{Catalog, Job, NewJob};
use logbale_ingest::probe_destination;
use logbale_query::export::search_of;
use logbale_query::search::{Pick, Window};
use logbale_query::{Query, Scope, Versions};

use logbale_task_io::{
    ArchiveWork, DatasetName, ExportConfig, Findings, InputConfig, JobConfig, JobId, Location, OutputConfig, Step,
    Storage,
};

use crate::{Error, Result};

/// A step, and so a file, has this much of the logs, or this many archives. One larger archive is a step too.
const STEP_BYTES: u64 = 256 << 20;
const STEP_ARCHIVES: usize = 256;

/// Checks the query and the fields, and asks no store.
pub fn config(
    query: &Query,
    dataset: &DatasetName,
    export: ExportConfig,
    to: Location,
    kms_key_id: Option<String>,
) -> Result<JobConfig> {
    search_of(&export, Window::ALWAYS, Timestamp::now()).map_err(|error| Error::Invalid(error.to_string()))?;
    let (work, host) = (ArchiveWork::Export(export), query.stores.host_of(std::slice::from_ref(&to)));
    let storage = Storage { kms_key_id, ..Storage::default() };
    storage.check(&to.store).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(JobConfig {
        input: InputConfig::Archives { work, host },
        dataset: dataset.to_string(),
        output: OutputConfig { storage, ..OutputConfig::new(to) },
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
    let (name, now) = (uuid::Uuid::new_v4().simple().to_string()[..12].to_owned(), Timestamp::now());
    let window = query.window(&scope.dataset, [export.since.as_deref(), export.until.as_deref()], now).await?;
    require_unused(query, &config.output.destination, &name).await?;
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

    let window = [window.since, window.until].map(|bound| bound.map(|time| time.as_microsecond()));
    Ok(NewJob {
        steps: Some((Findings { name, now: now.as_microsecond(), window, ..Findings::default() }, steps)),
        ..NewJob::new(config)
    })
}

async fn require_unused(query: &Query, to: &Location, name: &str) -> Result<()> {
    probe_destination(&query.stores, to).await?;
    let is_rival = |job: &&Job| job.config.work().is_some() && job.config.output.destination == *to;
    if let Some(rival) = query.catalog.unfinished_jobs().await?.iter().find(is_rival) {
        return Err(Error::Invalid(format!(
            "job {} is exporting to {to}; cancel it, or give another location",
            rival.id
        )));
    }
    query.require_no_other_export(to, name).await.map_err(|error| match error {
        logbale_query::Error::Export(cause) => Error::Invalid(cause),
        other => other.into(),
    })
}
