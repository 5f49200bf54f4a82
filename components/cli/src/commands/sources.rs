//! `logbale sources`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use logbale_catalog::{Catalog, Failure, Source};
use logbale_ingest::Ingest;
use logbale_service::sources::{ScheduleChoices, describe};
use logbale_service::views::BacklogView;
use logbale_task_io::{Key, Location, SourceId};
use tabwriter::TabWriter;

use super::request::{self, PROBE_LIMIT};
use crate::app::App;
use crate::args::{AddSource, Format, Sources};
use crate::output::{size, span, stdout, tell, time, write_json};

const PAGE: usize = 1000;

pub async fn run(app: &App, command: Sources) -> Result<ExitCode> {
    match command {
        Sources::Add(args) => add(app, *args).await?,
        Sources::List { .. } if !app.has_catalog() => {}
        Sources::List { format } => {
            let catalog = app.catalog().await?;
            print(app, catalog, &catalog.sources().await?, format).await?
        }
        Sources::Show { id, format } => show(app, id, format).await?,
        Sources::Remove { id } => app.catalog().await?.remove_source(id).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn add(app: &App, args: AddSource) -> Result<()> {
    let schedule = ScheduleChoices {
        scan_every: args.scan_every,
        rescan_every: args.rescan_every,
        batch_size: args.batch_size.map(|size| size.0),
        batch_age: args.batch_age,
        quiet_for: args.cleanup.quiet_for,
    };
    let check = async {
        let request = request::of_flags(app, std::slice::from_ref(&args.location), &args.options, args.cleanup).await?;
        request.probe(&app.stores).await?;
        request.into_source(&app.stores, args.queue, schedule.into()).await.map_err(request::explain)
    };
    let config = app.unless_silent_for(PROBE_LIMIT, check).await?;
    let catalog = app.create_catalog().await?;
    let id = catalog.add_source(&config).await?;
    print(app, catalog, &[catalog.source(id).await?], args.format).await
}

async fn show(app: &App, id: SourceId, format: Format) -> Result<()> {
    let (catalog, mut out, mut after) = (app.catalog().await?, stdout(), 0);
    print(app, catalog, &[catalog.source(id).await?], format).await?;
    while let page @ [.., (last, _)] = &catalog.source_objects(id, true, after, PAGE).await?[..] {
        for entry @ (object, failure) in page {
            if format.json {
                write_json(&mut out, &BacklogView::new(entry, &app.stores))?;
            } else if let Some(Failure { job, cause, retry_ms }) = failure {
                let (object, cause) =
                    (app.show(&Location::new(&object.store, &object.meta.key)), Key::from(cause.as_str()));
                writeln!(out, "{object}: {cause} (job {job}; a full scan takes it again from {})", time(*retry_ms))?;
            }
        }
        after = last.id.0;
    }
    Ok(out.flush()?)
}

async fn print(app: &App, catalog: &Catalog, sources: &[Source], format: Format) -> Result<()> {
    let mut out = TabWriter::new(stdout());
    if !format.json {
        writeln!(out, "ID\tLOCATION\tDATASET\tBACKLOG\tLAG\tLAST SCAN\tLAST ERROR")?;
    }
    for source in sources {
        let view = describe(catalog, &app.stores, source).await?;
        if format.json {
            write_json(&mut out, &view)?;
            continue;
        }
        let scanned = source.since_scan.map_or("not yet".to_owned(), |since| format!("{} ago", span(since)));
        write!(out, "{}\t{}\t{}\t", source.id, view.location, source.config.job.dataset)?;
        let error = Key::from(view.last_error.as_deref().unwrap_or("-"));
        writeln!(
            out,
            "{} ({})\t{}\t{scanned}\t{error}",
            view.backlog_objects,
            size(view.backlog_bytes),
            span(Duration::from_secs(view.lag_seconds))
        )?;
    }
    out.flush()?;
    if !sources.is_empty() && !Ingest::is_served(catalog).await? {
        tell("note: no service is running; sources are archived while `logbale serve` is");
    }
    Ok(())
}
