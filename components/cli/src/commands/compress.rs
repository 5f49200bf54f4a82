//! `logbale compress`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use logbale_ingest::Request;
use logbale_task_io::{Location, OutputConfig, Selection, StoreRef};

use super::host::Host;
use crate::app::App;
use crate::args::Compress;
use crate::output::tell;
use crate::problem::usage;

/// A service that is silent from the first request is more likely mistyped than down.
const PROBE_LIMIT: Duration = Duration::from_secs(10);

pub async fn run(app: &App, args: Compress) -> Result<ExitCode> {
    let request = app.unless_silent_for(PROBE_LIMIT, checked_request(app, &args)).await?;
    let host = Host::new(app, app.create_catalog().await?)?;
    let opened = request.open_job(&host.ingest.catalog).await?;
    if opened.resumed {
        tell(format_args!("resuming job {}", opened.id));
    }
    for job in &opened.abandoned {
        let id = job.id;
        tell(format_args!(
            "note: job {id} is unfinished; run its command again (see `logbale jobs show {id}`), or `logbale jobs cancel {id}`"
        ));
    }
    host.run(opened.id, host.ingest.list(opened.id), args.format).await
}

async fn checked_request(app: &App, args: &Compress) -> Result<Request> {
    let file = &app.settings.file;
    let mut sources = Vec::new();
    for source in &args.sources {
        sources.push(app.locate(source).await?);
    }
    let destination = match (&args.to, &file.to) {
        (Some(to), _) => app.locate(to).await?,
        (None, Some(to)) if to.contains("://") || to.starts_with('~') => app.locate(to.as_ref()).await?,
        (None, Some(to)) => app.locate(app.settings.home.join(to).as_os_str()).await?,
        (None, None) => Location { store: StoreRef::Home, key: "archives".into() },
    };
    let defaults = OutputConfig::new(destination);
    let output = OutputConfig {
        target_archive_size: args
            .target_archive_size
            .or(file.target_archive_size)
            .map_or(defaults.target_archive_size, |size| size.0),
        compression_level: args.level.or(file.level).unwrap_or(defaults.compression_level),
        timestamp_key: args.timestamp_key.clone().or_else(|| file.timestamp_key.clone()),
        unstructured: args.unstructured.or(file.unstructured).unwrap_or(defaults.unstructured),
        ..defaults
    };
    let selection = Selection { sources, include: args.include.clone(), exclude: args.exclude.clone() };
    let request = Request::new(selection, app.settings.dataset.to_string(), output).map_err(usage)?;
    request.probe(&app.stores).await?;
    Ok(request)
}
