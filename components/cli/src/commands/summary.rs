//! Says how a job went.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use logbale_catalog::{Job, JobStatus, Note, Totals};
use logbale_task_io::{JobId, Location};
use serde::Serialize;

use super::exit_code;
use crate::app::App;
use crate::args::Format;
use crate::output::{SHOWN, count, size, speed, stdout, tell, time, write_json};

#[derive(Serialize)]
pub struct JobJson<'a> {
    job_id: JobId,
    status: JobStatus,
    message: Option<&'a str>,
    dataset: &'a str,
    sources: Vec<String>,
    destination: String,
    #[serde(flatten)]
    totals: Totals,
    created_at: String,
    finished_at: Option<String>,
}

impl<'a> JobJson<'a> {
    pub fn new(app: &App, job: &'a Job) -> Self {
        Self {
            job_id: job.id,
            status: job.status,
            message: job.message.as_deref(),
            dataset: &job.config.dataset,
            sources: sources(job),
            destination: destination(app, job),
            totals: job.totals,
            created_at: time(job.created_ms),
            finished_at: job.finished_ms.map(time),
        }
    }
}

pub fn sources(job: &Job) -> Vec<String> {
    job.config.selection().iter().flat_map(|selection| &selection.sources).map(Location::to_string).collect()
}

pub fn destination(app: &App, job: &Job) -> String {
    app.show(&job.config.output.destination.join(&job.config.dataset))
}

pub fn objects(totals: &Totals) -> String {
    let others = [(totals.objects_skipped, "already archived"), (totals.objects_failed, "failed")];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{} archived{}", count(totals.objects_archived, "object"), others.collect::<String>())
}

pub fn sizes(totals: &Totals) -> String {
    let ratio = totals.uncompressed_bytes as f64 / totals.compressed_bytes.max(1) as f64;
    format!("{} to {}, ratio {ratio:.1}", size(totals.uncompressed_bytes), size(totals.compressed_bytes))
}

pub fn note_line(location: &Location, note: &Note) -> String {
    if note.failed {
        format!("error: cannot archive {location}: {}", note.message)
    } else {
        format!("warning: {location}: {}", note.message)
    }
}

/// Prints an ended job's summary. If this process ran it, `run` is its row at the start and the time since.
pub async fn print(app: &App, job: &Job, run: Option<(&Job, Duration)>, format: Format) -> Result<ExitCode> {
    let (id, totals) = (job.id, &job.totals);
    let notes = app.catalog().await?.notes(id, None, SHOWN as usize + 1).await?;
    notes.iter().take(SHOWN as usize).for_each(|(location, note)| tell(note_line(location, note)));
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
        _ if totals.objects_archived + totals.objects_skipped == 0 => {
            tell("note: the sources hold no file that passes the filters")
        }
        _ if totals.objects_archived == 0 => {
            tell("note: a dataset holds each object once; for a second copy, give another --dataset")
        }
        _ => {}
    }
    let mut out = stdout();
    let printed = (|| {
        if format.json {
            return write_json(&mut out, &JobJson::new(app, job)).and_then(|()| out.flush());
        }
        writeln!(out, "job {id} {}: {}", job.status, objects(totals))?;
        if totals.objects_archived > 0 {
            let speed = run
                .map(|(before, elapsed)| speed(totals.uncompressed_bytes - before.totals.uncompressed_bytes, elapsed));
            writeln!(out, "  {}{}", sizes(totals), speed.map(|speed| format!(", {speed}")).unwrap_or_default())?;
            writeln!(out, "  archives are in {}", destination(app, job))?;
        }
        if totals.objects_decoded > 0 {
            let objects = count(totals.objects_decoded, "compressed object");
            writeln!(out, "  {objects}: the content is kept exactly, the container's own bytes are not")?;
        }
        out.flush()
    })();
    // A closed pipe must not turn a failure into a success.
    if job.status == JobStatus::Succeeded {
        printed?;
    }
    Ok(exit_code(job.status == JobStatus::Succeeded))
}
