//! `logbale jobs`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use logbale_catalog::{Catalog, Job};
use logbale_coordinator::{RunnerOptions, wait_for_end};
use logbale_ingest::Ingest;
use logbale_service::jobs::{Cancelled, cancel};
use logbale_service::views::{JobView, NoteView};
use logbale_task_io::Key;
use tabwriter::TabWriter;

use super::host::Host;
use super::{export, summary};
use crate::app::App;
use crate::args::{Format, Jobs, OneJob};
use crate::output::{count, size, stdout, tell, time, write_json};
use crate::problem::hinted;

const PAGE: usize = 1000;

pub async fn run(app: &App, command: Jobs) -> Result<ExitCode> {
    if matches!(command, Jobs::List { .. }) && !app.has_catalog() {
        return Ok(ExitCode::SUCCESS);
    }
    let catalog = app.catalog().await?;
    match command {
        Jobs::List { limit, format } => list(app, catalog, limit, format).await?,
        Jobs::Show(OneJob { id, format }) => show(app, catalog, &catalog.job(id).await?, format).await?,
        Jobs::Wait(OneJob { id, format }) => {
            let poll = RunnerOptions::default().poll;
            let mut job = wait_for_end(catalog, id, poll).await?;
            // A service will take up a job that has no owner.
            while !job.status.is_terminal() && Ingest::is_served(catalog).await? {
                tokio::time::sleep(poll.first).await;
                job = wait_for_end(catalog, id, poll).await?;
            }
            if !job.status.is_terminal() {
                let hint = format!("start `logbale serve`, run its command again, or `logbale jobs cancel {id}`");
                return Err(hinted(format!("job {id} is unfinished, and no process is running it"), hint));
            }
            return summary::print(app, &job, None, None, format).await;
        }
        Jobs::Cancel(OneJob { id, format }) => {
            let host = Host::new(app, catalog).await?;
            let Cancelled { job, deletes } = cancel(catalog, id).await?;
            if deletes > 0 {
                tell(format_args!("note: the deletes of {} are cancelled", count(deletes, "source")));
            }
            host.tidy().await;
            // The summary's exit code is the job's, and a cancel that took hold has succeeded.
            let _ = summary::print(app, &job, None, None, format).await?;
        }
        Jobs::Retry(OneJob { id: old, format }) => {
            let host = Host::new(app, catalog).await?;
            return host.run(catalog.create_job(&host.ingest.retry_of(old).await?).await?, format).await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn status(catalog: &Catalog, job: &Job) -> Result<String> {
    let standing = match job.owner {
        _ if job.status.is_terminal() => "",
        _ if !catalog.is_abandoned(job).await? => {
            if job.waiting_for.is_some() {
                " (waiting)"
            } else {
                ""
            }
        }
        None => " (queued)",
        Some(_) => " (interrupted)",
    };
    Ok(format!("{}{standing}", job.status))
}

async fn list(app: &App, catalog: &Catalog, mut limit: usize, format: Format) -> Result<()> {
    let (mut out, mut before) = (TabWriter::new(stdout()), None);
    if !format.json {
        writeln!(out, "ID\tSTATUS\tCREATED\tDATASET\tARCHIVED\tFAILED\tSOURCE\tSTORED\tLOGS\tSOURCES")?;
    }
    while let jobs @ [.., last] = &catalog.jobs(None, before, limit.min(PAGE)).await?[..] {
        for job in jobs {
            let view = JobView::new(job, &app.stores);
            if format.json {
                write_json(&mut out, &view)?;
                continue;
            }
            let totals = &job.totals;
            write!(
                out,
                "{}\t{}\t{}\t{}\t",
                job.id,
                status(catalog, job).await?,
                time(job.created_ms),
                job.config.dataset
            )?;
            write!(out, "{}\t{}\t", totals.objects_archived, totals.objects_failed)?;
            writeln!(
                out,
                "{}\t{}\t{}\t{}",
                size(totals.source_bytes),
                size(totals.compressed_bytes),
                size(totals.uncompressed_bytes),
                view.query.map_or(view.sources.join(" "), |query| format!("export of {}", Key::from(query.as_str())))
            )?;
        }
        (before, limit) = (Some(last.id), limit - jobs.len());
    }
    Ok(out.flush()?)
}

async fn show(app: &App, catalog: &Catalog, job: &Job, format: Format) -> Result<()> {
    let mut out = stdout();
    if format.json {
        // The notes are written as they are read, so the object is left open for them.
        let fields = serde_json::to_string(&JobView::new(job, &app.stores))?;
        write!(out, "{},\"notes\":[", &fields[..fields.len() - 1])?;
    } else {
        describe(app, catalog, job, &mut out).await?;
    }
    let (mut after, mut separator) = (None, "");
    while let notes @ [.., (_, last)] = &catalog.notes(job.id, after, PAGE).await?[..] {
        for (location, note) in notes {
            if format.json {
                write!(out, "{separator}{}", serde_json::to_string(&NoteView::new(location, note, &app.stores))?)?;
                separator = ",";
            } else {
                writeln!(out, "{}", summary::note_line(app, location, note))?;
            }
        }
        after = Some(last.object);
    }
    if format.json {
        writeln!(out, "]}}")?;
    }
    Ok(out.flush()?)
}

async fn describe(app: &App, catalog: &Catalog, job: &Job, out: &mut impl Write) -> Result<()> {
    let (output, selection) = (&job.config.output, job.config.selection().cloned().unwrap_or_default());
    let view = JobView::new(job, &app.stores);
    let mut rows = vec![("job", job.id.to_string()), ("status", status(catalog, job).await?)];
    rows.extend(job.message.clone().map(|message| ("cause", message)));
    rows.extend(view.waiting_for.map(|cause| ("waits for", cause)));
    rows.push(("created", time(job.created_ms)));
    rows.extend(job.finished_ms.map(|finished| ("finished", time(finished))));
    rows.extend(view.sources.into_iter().map(|source| ("source", source)));
    rows.extend(selection.include.into_iter().map(|pattern| ("include", pattern)));
    rows.extend(selection.exclude.into_iter().map(|pattern| ("exclude", pattern)));
    rows.push(("dataset", job.config.dataset.clone()));
    if let Some(query) = view.query {
        rows.extend([
            ("exports", Key::from(query.as_str()).to_string()),
            ("to", view.destination),
            ("written", export::written(job)),
        ]);
    } else {
        rows.extend([("archives", view.destination), ("level", output.compression_level.to_string())]);
        rows.push(("archive size", bytesize::ByteSize(output.target_archive_size).to_string()));
        rows.extend(output.timestamp_key.clone().map(|key| ("timestamp key", key)));
        rows.extend(output.unstructured.then(|| ("unstructured", "yes".to_owned())));
        rows.extend(job.config.cleanup.map(|_| ("deleted", count(job.totals.sources_deleted, "source"))));
        rows.extend([("objects", summary::objects(&job.totals)), ("size", summary::sizes(&job.totals))]);
    }
    Ok(rows.iter().try_for_each(|(name, value)| writeln!(out, "{name:<15}{value}"))?)
}
