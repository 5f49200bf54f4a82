//! Turns flags and settings into a request for a job.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use anyhow::Result;
use logbale_ingest::{Error, Request};
use logbale_task_io::{OutputConfig, Selection, SourceCleanup};

use crate::app::App;
use crate::args::{Cleanup, JobOptions};
use crate::problem::usage;

/// A service that is silent from the first request is more likely mistyped than down.
pub const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// A request that is wrong in itself is a wrong usage.
pub fn explain(error: Error) -> anyhow::Error {
    if matches!(error, Error::Config(_) | Error::Invalid(_)) { usage(error) } else { error.into() }
}

/// The options of a job that says only where its archives go, or not even that.
pub async fn default_output(app: &App, to: Option<&OsStr>) -> Result<OutputConfig> {
    let file = &app.settings.file;
    let defaults = OutputConfig::new(match (to, &file.to) {
        (Some(to), _) => app.locate(to).await?,
        (None, Some(to)) => app.locate_from_home(to).await?,
        (None, None) => app.in_home("archives".into()),
    });
    Ok(OutputConfig {
        target_archive_size: file
            .target_archive_size
            .as_ref()
            .map_or(defaults.target_archive_size, |size| size.get_ref().0),
        compression_level: file.level.as_ref().map_or(defaults.compression_level, |level| *level.get_ref()),
        timestamp_key: file.timestamp_key.clone(),
        unstructured: file.unstructured.unwrap_or(defaults.unstructured),
        ..defaults
    })
}

pub async fn output(app: &App, options: &JobOptions) -> Result<OutputConfig> {
    let defaults = default_output(app, options.to.as_deref()).await?;
    Ok(OutputConfig {
        target_archive_size: options.target_archive_size.map_or(defaults.target_archive_size, |size| size.0),
        compression_level: options.level.unwrap_or(defaults.compression_level),
        timestamp_key: options.timestamp_key.clone().or(defaults.timestamp_key),
        unstructured: options.unstructured.unwrap_or(defaults.unstructured),
        ..defaults
    })
}

pub async fn of_flags(app: &App, sources: &[OsString], options: &JobOptions, cleanup: Cleanup) -> Result<Request> {
    let mut selection =
        Selection { include: options.include.clone(), exclude: options.exclude.clone(), ..Selection::default() };
    for source in sources {
        selection.sources.push(app.locate(source).await?);
    }
    checked(app, selection, app.settings.dataset.to_string(), output(app, options).await?, cleanup)
}

pub fn checked(
    app: &App,
    selection: Selection,
    dataset: String,
    output: OutputConfig,
    cleanup: Cleanup,
) -> Result<Request> {
    selection.sources.iter().chain([&output.destination]).try_for_each(|location| app.require_shared(location))?;
    let request = Request::new(selection, dataset, output).map_err(usage)?;
    let Cleanup { delete_sources, accept_recompression, write_once, quiet_for } = cleanup;
    let terms = SourceCleanup {
        write_once,
        accept_recompression,
        quiet_for: quiet_for.unwrap_or(SourceCleanup::default().quiet_for),
    };
    if delete_sources { request.deleting_sources(terms).map_err(usage) } else { Ok(request) }
}
