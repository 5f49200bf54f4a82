//! Turns flags and settings into a request for a job.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use logbale_ingest::{Error, Request};
use logbale_service::requests::{self, CleanupChoices, OutputChoices};
use logbale_task_io::{OutputConfig, Selection, Storage};

use crate::app::App;
use crate::args::{Cleanup, JobOptions, Output};
use crate::problem::usage;

/// A service that is silent from the first request is more likely mistyped than down.
pub const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// A request that is wrong in itself is a wrong usage.
pub fn explain(error: Error) -> anyhow::Error {
    if matches!(error, Error::Config(_) | Error::Invalid(_)) { usage(error) } else { error.into() }
}

pub async fn output(app: &App, flags: &Output) -> Result<OutputConfig> {
    let file = &app.settings.file;
    let defaults = OutputConfig::new(match (&flags.to, &file.to) {
        (Some(to), _) => app.locate(to).await?,
        (None, Some(to)) => app.locate_from_home(to).await?,
        (None, None) => app.in_home("archives".into()),
    });
    let saved = OutputChoices {
        to: None,
        target_archive_size: file.target_archive_size.as_ref().map(|size| size.get_ref().0),
        level: file.level.as_ref().map(|level| *level.get_ref()),
        timestamp_key: file.timestamp_key.clone(),
        unstructured: file.unstructured,
        storage: Storage {
            class: file.storage_class.clone(),
            kms_key_id: file.sse_kms_key_id.clone(),
            tags: file.tags.clone(),
        },
    };
    let given = OutputChoices {
        to: flags.to.is_some().then(|| defaults.destination.clone()),
        target_archive_size: flags.target_archive_size.map(|size| size.0),
        level: flags.level,
        timestamp_key: flags.timestamp_key.clone(),
        unstructured: flags.unstructured,
        storage: Storage {
            class: flags.storage_class.clone(),
            kms_key_id: flags.sse_kms_key_id.clone(),
            tags: flags.tags.iter().cloned().collect(),
        },
    };
    Ok(given.over(saved.over(defaults)))
}

pub async fn of_flags(app: &App, sources: &[OsString], options: &JobOptions, cleanup: Cleanup) -> Result<Request> {
    let mut selection =
        Selection { include: options.include.clone(), exclude: options.exclude.clone(), ..Selection::default() };
    for source in sources {
        selection.sources.push(app.locate(source).await?);
    }
    checked(app, selection, app.settings.dataset.to_string(), output(app, &options.output).await?, cleanup)
}

pub fn checked(
    app: &App,
    selection: Selection,
    dataset: String,
    output: OutputConfig,
    cleanup: Cleanup,
) -> Result<Request> {
    selection.sources.iter().chain([&output.destination]).try_for_each(|location| app.require_shared(location))?;
    let Cleanup { delete_sources, accept_recompression, write_once, quiet_for } = cleanup;
    let cleanup = CleanupChoices { delete_sources, accept_recompression, write_once, quiet_for };
    requests::checked(&app.stores, selection, dataset, output, cleanup).map_err(usage)
}
