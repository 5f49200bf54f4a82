//! `logbale compress`.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use logbale_ingest::{Ingest, JobFile, MAX_JOB_CONFIG, Named, Request};
use logbale_query::Scope;
use logbale_runtime::blocking;
use logbale_service::views::JobView;
use logbale_task_io::{JobId, Location};

use super::host::Host;
use super::request::{self, PROBE_LIMIT};
use crate::app::App;
use crate::args::{Compress, Format};
use crate::output::{FirstFew, stdout, tell, write_json};
use crate::problem::usage;

pub async fn run(app: &App, args: Compress) -> Result<ExitCode> {
    match (&args.sources[..], &args.name) {
        ([source], Some(name)) if source == "-" => return run_piped(app, name, &args).await,
        (sources, name) if name.is_some() || sources.iter().any(|source| source == "-") => {
            return Err(usage(
                "standard input is archived by itself and needs a name, as in `compress - --name app/today.log`",
            ));
        }
        _ => {}
    }
    let (request, named) = app.unless_silent_for(PROBE_LIMIT, checked_request(app, &args)).await?;
    let catalog = app.create_catalog().await?;
    let host = Host::new(app, catalog).await?;
    let new = host.ingest.new_job(&request, named.as_ref()).await.map_err(request::explain)?;
    if args.detach {
        return announce_queued(app, catalog.queue_job(&new).await?, args.format).await;
    }
    let opened = logbale_ingest::open_job(catalog, &new).await?;
    if opened.resumed {
        tell(format_args!("resuming job {}", opened.id));
    }
    if !opened.abandoned.is_empty() && !Ingest::is_served(catalog).await? {
        let notes = FirstFew::default();
        for id in opened.abandoned {
            notes.tell(format_args!(
                "note: job {id} is unfinished; run its command again (see `logbale jobs show {id}`), or `logbale jobs cancel {id}`"
            ));
        }
        notes.tell_rest("jobs are unfinished");
    }
    host.run(opened.id, args.format).await
}

/// Standard input waits on the home's disk, so that a task that fails can read it again.
async fn run_piped(app: &App, name: &OsString, args: &Compress) -> Result<ExitCode> {
    if app.settings.temporal.is_some() {
        return Err(usage("no worker can read this process's standard input; set LOGBALE_RUNNER=embedded"));
    }
    let request =
        request::of_flags(app, std::slice::from_ref(name), &args.options, args.cleanup).await?.of_named_objects();
    app.unless_silent_for(PROBE_LIMIT, async { Ok(request.probe(&app.stores).await?) }).await?;
    let (catalog, home) = (app.create_catalog().await?, app.settings.home.clone());
    let host = Host::new(app, catalog).await?;
    let spool = move || {
        std::fs::create_dir_all(&home)?;
        let mut file = tempfile::tempfile_in(home)?;
        std::io::copy(&mut std::io::stdin().lock(), &mut file).map(|_| file)
    };
    let file = blocking(spool).await.context("cannot copy standard input to the home's disk")?;
    let lent = app.stores.lend(request.sources()[0].key.clone(), file)?;
    let new =
        host.ingest.new_job(&request, Some(&Named::Piped(lent.object.clone()))).await.map_err(request::explain)?;
    host.run(catalog.create_job(&new).await?, args.format).await
}

pub async fn announce_queued(app: &App, id: JobId, format: Format) -> Result<ExitCode> {
    let (catalog, mut out) = (app.catalog().await?, stdout());
    match format.json {
        true => write_json(&mut out, &JobView::new(&catalog.job(id).await?, &app.stores))?,
        false => writeln!(out, "job {id} is queued; `logbale jobs wait {id}` waits for it")?,
    }
    out.flush()?;
    if !Ingest::is_served(catalog).await? {
        tell("note: no service is running; the job starts when `logbale serve` does");
    }
    Ok(ExitCode::SUCCESS)
}

fn read_job_config(path: &Path) -> std::io::Result<Vec<u8>> {
    let (file, mut bytes) =
        (std::fs::File::open(if path == "-" { Path::new("/dev/stdin") } else { path })?, Vec::new());
    file.take(MAX_JOB_CONFIG as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

async fn checked_request(app: &App, args: &Compress) -> Result<(Request, Option<Named>)> {
    let (request, named) = match &args.job_config {
        None => (request::of_flags(app, &args.sources, &args.options, args.cleanup).await?, None),
        Some(path) => {
            let bytes = read_job_config(path).with_context(|| format!("cannot read {}", path.display()))?;
            let file = JobFile::read(&bytes, &app.stores, request::output(app, &args.options.output).await?)
                .await
                .map_err(request::explain)?;
            let dataset = file.dataset.unwrap_or_else(|| app.settings.dataset.to_string());
            (request::checked(app, file.selection, dataset, file.output, args.cleanup)?, file.named)
        }
    };
    if named.is_none() {
        match request.find_sources(&app.stores).await {
            // A prefix in a bucket is gone once an earlier run has deleted all that was in it.
            Err(logbale_ingest::Error::NoSuchSource(source))
                if args.cleanup.delete_sources && was_archived(app, &source).await? => {}
            found => found?.into_iter().for_each(|warning| tell(format_args!("warning: {warning}"))),
        }
    }
    request.probe(&app.stores).await?;
    Ok((request, named))
}

async fn was_archived(app: &App, source: &Location) -> Result<bool> {
    let scope = Scope { dataset: app.settings.dataset.clone(), source: Some(source.clone()), ..Scope::default() };
    Ok(app.has_catalog() && app.query().await?.has_any(&scope).await?)
}
