//! `logbale export`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use logbale_catalog::{Job, JobStatus};
use logbale_query::Versions;
use logbale_service::exports;
use logbale_service::views::JobView;
use logbale_task_io::ExportConfig;

use super::compress::announce_queued;
use super::host::Host;
use super::{exit_code, objects};
use crate::app::App;
use crate::args::{Export, Format, Range};
use crate::output::{count, size, stdout, tell, write_json};
use crate::problem::usage;

fn explain(error: logbale_service::Error) -> anyhow::Error {
    use logbale_service::Error::{Invalid, Query};
    if matches!(error, Invalid(_) | Query(logbale_query::Error::Window(_))) { usage(error) } else { error.into() }
}

pub async fn run(app: &App, args: Export) -> Result<ExitCode> {
    let Export {
        query: text,
        to,
        format,
        fields,
        ignore_case,
        sse_kms_key_id,
        detach,
        range: Range { prefix, since, until },
        summary,
    } = args;
    let (query, scope, to) =
        (app.query().await?, objects::scope(app, prefix.as_deref(), Versions::All).await?, app.locate(&to).await?);
    app.require_shared(&to)?;
    let export = ExportConfig { query: text, ignore_case, format, fields, prefix: scope.source.clone(), since, until };
    let (config, catalog) =
        (exports::config(&query, &scope.dataset, export, to, sse_kms_key_id).map_err(explain)?, &query.catalog);
    objects::require_some(app, &query, &scope).await?;
    let id = match exports::unfinished(catalog, &config).await? {
        Some(id) => {
            tell(format_args!("resuming job {id}"));
            id
        }
        None if detach => catalog.queue_job(&exports::new_job(&query, config).await.map_err(explain)?).await?,
        None => catalog.create_job(&exports::new_job(&query, config).await.map_err(explain)?).await?,
    };
    if detach { announce_queued(app, id, summary).await } else { Host::new(app, catalog).await?.run(id, summary).await }
}

pub fn written(job: &Job) -> String {
    format!(
        "{} in {}, {}",
        count(job.totals.records, "record"),
        count(job.totals.files, "file"),
        size(job.totals.compressed_bytes)
    )
}

pub fn print_summary(app: &App, job: &Job, format: Format) -> Result<ExitCode> {
    let (id, view, mut out) = (job.id, JobView::new(job, &app.stores), stdout());
    let label = if job.status == JobStatus::Succeeded { "warning" } else { "error" };
    job.message.iter().for_each(|message| tell(format_args!("{label}: {message}")));
    match job.status {
        JobStatus::Succeeded if job.totals.records == 0 && job.retry_of.is_none() => {
            tell("note: nothing matched, so no file was written; `logbale search` with the same query may say why")
        }
        JobStatus::Succeeded => {}
        _ => tell(format_args!("  hint: the export is incomplete; `logbale jobs retry {id}` writes the rest")),
    }
    let printed = match format.json {
        true => write_json(&mut out, &view),
        false if job.totals.files == 0 => writeln!(out, "job {id} {}: {}", job.status, written(job)),
        false => writeln!(out, "job {id} {}: {}\n  the files are in {}", job.status, written(job), view.destination),
    };
    if job.status == JobStatus::Succeeded {
        printed.and_then(|()| out.flush())?;
    }
    Ok(exit_code(job.status == JobStatus::Succeeded))
}
