//! Says how a job went.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use logbale_catalog::{Job, JobKind, JobStatus, Note, Totals};
use logbale_cleaner::Report;
use logbale_service::views::{JobView, times_smaller};
use logbale_task_io::Location;

use super::{clean, exit_code};
use crate::app::App;
use crate::args::Format;
use crate::output::{SHOWN, count, size, speed, stdout, tell, write_json};

pub fn objects(totals: &Totals) -> String {
    let others = [
        (totals.objects_skipped, "already archived"),
        (totals.objects_expired, "left out as expired"),
        (totals.objects_failed, "failed"),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{} archived{}", count(totals.objects_archived, "object"), others.collect::<String>())
}

/// The saving is against what the source stored, since a bill goes by that.
pub fn saving(source: u64, content: u64, archives: u64) -> String {
    let unpacked = if content == source { String::new() } else { format!(" ({} of logs, unpacked)", size(content)) };
    format!("{} to {}, ratio {:.1}{unpacked}", size(source), size(archives), times_smaller(source, archives))
}

pub fn sizes(totals: &Totals) -> String {
    saving(totals.source_bytes, totals.uncompressed_bytes, totals.compressed_bytes)
}

pub fn note_line(app: &App, location: &Location, note: &Note) -> String {
    let location = app.show(location);
    if note.failed {
        format!("error: cannot archive {location}: {}", note.message)
    } else {
        format!("warning: {location}: {}", note.message)
    }
}

/// By event time, what has just been archived can be past its retention already.
async fn warn_of_expiry(app: &App, job: &Job) -> Result<()> {
    let catalog = app.catalog().await?;
    for (dataset, retention) in catalog.retentions().await? {
        if dataset.as_str() == job.config.dataset
            && retention.rules.is_some()
            && let (archives @ 1.., _) = catalog.count_expiring(&dataset, retention).await?
        {
            let archives = count(archives, "archive");
            tell(format_args!(
                "warning: by its retention of events, the next `logbale clean` expires {archives} of {dataset}"
            ));
        }
    }
    Ok(())
}

/// Prints an ended job's summary. If this process ran it, `run` is its row at the start and the time since.
/// If it deleted sources too, `cleaned` says how that went.
pub async fn print(
    app: &App,
    job: &Job,
    run: Option<(&Job, Duration)>,
    cleaned: Option<&Report>,
    format: Format,
) -> Result<ExitCode> {
    if job.kind == JobKind::Export {
        return super::export::print_summary(app, job, format);
    }
    let (id, totals, view) = (job.id, &job.totals, JobView::new(job, &app.stores));
    let notes = app.catalog().await?.notes(id, None, SHOWN as usize + 1).await?;
    notes.iter().take(SHOWN as usize).for_each(|(location, note)| tell(note_line(app, location, note)));
    if notes.len() as u64 > SHOWN {
        tell(format_args!("note: there are more; `logbale jobs show {id}` lists them all"));
    }
    if let Some(cause) = job.message.as_ref().filter(|_| totals.objects_failed == 0) {
        tell(format_args!("error: {cause}"));
    }
    match job.status {
        JobStatus::Failed => tell(format_args!("  hint: mend the cause, then run `logbale jobs retry {id}`")),
        JobStatus::Killed => {
            tell(format_args!("note: job {id} was cancelled; `logbale jobs retry {id}` archives the rest"))
        }
        _ if totals.objects_archived + totals.objects_skipped + totals.objects_expired == 0 => {
            tell("note: the sources hold no file that passes the filters")
        }
        _ if totals.objects_archived == 0 && cleaned.is_none() => {
            tell("note: a dataset holds each object once; for a second copy, give another --dataset")
        }
        _ => {}
    }
    if totals.objects_archived > 0 {
        warn_of_expiry(app, job).await?;
    }
    let succeeded =
        cleaned.is_none_or(|report| clean::tell_problems(app, report)) && job.status == JobStatus::Succeeded;
    let cleaned = match cleaned {
        Some(report) => Some((report, app.catalog().await?.backlog(Some(job.id)).await?)),
        None => None,
    };
    let mut out = stdout();
    let printed = (|| {
        if format.json {
            let mut fields = serde_json::to_value(&view)?;
            cleaned.inspect(|(report, backlog)| fields["cleanup"] = clean::report_json(report, backlog));
            return write_json(&mut out, &fields).and_then(|()| out.flush());
        }
        writeln!(out, "job {id} {}: {}", job.status, objects(totals))?;
        if totals.objects_archived > 0 {
            let speed = run
                .map(|(before, elapsed)| speed(totals.uncompressed_bytes - before.totals.uncompressed_bytes, elapsed));
            writeln!(out, "  {}{}", sizes(totals), speed.map(|speed| format!(", {speed}")).unwrap_or_default())?;
            writeln!(out, "  archives are in {}", view.destination)?;
        }
        if totals.objects_decoded > 0 {
            let objects = count(totals.objects_decoded, "compressed object");
            writeln!(out, "  {objects}: the content is kept exactly, the container's own bytes are not")?;
        }
        if let Some((report, backlog)) = &cleaned {
            writeln!(out, "deleted {}: {}", count(report.sources_deleted, "source"), size(report.bytes_deleted))?;
            clean::write_remainder(&mut out, report, backlog)?;
        }
        out.flush()
    })();
    // A closed pipe must not turn a failure into a success.
    if succeeded {
        printed?;
    }
    Ok(exit_code(succeeded))
}
