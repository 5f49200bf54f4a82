//! `logbale clean` and `logbale deletions`, and how any command says what it has deleted.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use logbale_catalog::Backlog;
use logbale_cleaner::{Chores, Planned, Report};
use logbale_service::views::DeletionView;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::exit_code;
use crate::app::App;
use crate::args::{Clean, Deletions};
use crate::output::{FirstFew, count, size, span, stdout, tell, write_counts, write_json};

const PAGE: usize = 1000;

/// Tells what went wrong in cleaning, and says whether nothing did.
pub fn tell_problems(app: &App, report: &Report) -> bool {
    report
        .problems
        .iter()
        .for_each(|(location, cause)| tell(format_args!("error: {} stays: {cause}", app.show(location))));
    report.unsound.iter().for_each(|fault| tell(format_args!("error: {fault}; its sources are kept")));
    report.unsaved.iter().for_each(|cause| tell(format_args!("warning: {cause}")));
    if report.failed + report.throttled > 0 {
        let left = count(report.failed + report.throttled, "delete");
        tell(format_args!("  hint: {left} failed or stayed throttled; `logbale clean` tries again"));
    }
    report.failed + report.throttled == 0 && report.unsound.is_empty()
}

/// Writes a line for each reason that something stays.
pub fn write_remainder(out: &mut impl Write, report: &Report, backlog: &Backlog) -> std::io::Result<()> {
    let next = span(backlog.next_due.unwrap_or_default());
    let waiting = format!("wait to be quiet or for a grace period; `logbale clean` takes the first in {next}");
    let counts = [
        (report.sources_changed, "kept, since they are no longer what was archived"),
        (report.sources_compressed, "kept, since they are compressed; --accept-recompression lets them go"),
        (
            report.sources_needed,
            "stay while another job, a source or a held dataset needs them; `logbale clean` takes them then",
        ),
        (report.sources_open, "stay while a program has them open; `logbale clean` takes them then"),
        (backlog.waiting, &waiting),
        (backlog.held, "stay under a legal hold"),
        (report.archives_foreign, Report::WHY_FOREIGN_STAY),
    ];
    write_counts(out, &counts)?;
    write_counts(out, &report.doubts_of_writers())?;
    report
        .other_machines
        .iter()
        .try_for_each(|name| writeln!(out, "  the sources on {name} wait for `logbale clean` there"))
}

pub fn report_json(report: &Report, backlog: &Backlog) -> Value {
    json!({
           "archives_expired": report.archives_expired, "archives_deleted": report.archives_deleted,
           "sources_deleted": report.sources_deleted, "leftovers_deleted": report.leftovers_deleted,
           "bytes_deleted": report.bytes_deleted, "sources_changed": report.sources_changed,
           "sources_compressed": report.sources_compressed, "sources_needed": report.sources_needed,
           "sources_open": report.sources_open,
           "sources_maybe_open": report.sources_not_owned + report.sources_unprovable,
    "waiting": backlog.waiting, "held": backlog.held,
        "archives_foreign": report.archives_foreign,
           "throttled": report.throttled, "failed": report.failed + report.unsound.len() as u64,
       })
}

pub async fn clean(app: &App, args: Clean) -> Result<ExitCode> {
    let (cleaner, mut out) = (app.cleaner().await?, stdout());
    if args.dry_run {
        let (mut written, mut any) = (Ok(()), false);
        let print = |Planned { action, location, size, reason }| {
            let object = app.show(&location);
            any = true;
            written = std::mem::replace(&mut written, Ok(())).and_then(|()| match args.format.json {
                true => {
                    write_json(&mut out, &json!({ "action": action, "object": object, "size": size, "reason": reason }))
                }
                false => writeln!(out, "would {action} {object}: {reason}"),
            });
        };
        cleaner.preview(print).await?;
        written?;
        if !args.format.json {
            write!(out, "{}", if any { "" } else { "nothing is due\n" })?;
            write_remainder(&mut out, &Report::default(), &app.catalog().await?.backlog(None).await?)?;
        }
        out.flush()?;
        return Ok(ExitCode::SUCCESS);
    }
    let report = Mutex::default();
    cleaner.run_until_drained(Chores::Everything, app.settings.give_up_after, &report).await?;
    let mut strays = cleaner.strays(&report).await?;
    let (report, backlog): (Report, _) = (report.into_inner(), app.catalog().await?.backlog(None).await?);
    strays.extend(report.spared.iter().cloned());
    let warnings = FirstFew::default();
    strays.iter().for_each(|stray| {
        warnings.tell(format_args!("warning: {} is not in the catalog, and is kept", app.show(stray)))
    });
    warnings.tell_rest("archives are not in the catalog");
    if !strays.is_empty() {
        tell(
            "  hint: they may be another catalog's; if this one was restored from a backup, `logbale rebuild` takes them in",
        );
    }
    let succeeded = tell_problems(app, &report);
    if args.format.json {
        let mut totals = report_json(&report, &backlog);
        totals["archives_unknown"] = strays.len().into();
        write_json(&mut out, &totals)?;
    } else {
        let (archives, sources) = (count(report.archives_deleted, "archive"), count(report.sources_deleted, "source"));
        let leftovers = count(report.leftovers_deleted, "leftover");
        writeln!(out, "deleted {archives}, {sources} and {leftovers}: {}", size(report.bytes_deleted))?;
        write_counts(&mut out, &[(report.archives_expired, "expired")])?;
        write_remainder(&mut out, &report, &backlog)?;
    }
    if succeeded {
        out.flush()?;
    }
    Ok(exit_code(succeeded))
}

pub async fn deletions(app: &App, args: Deletions) -> Result<ExitCode> {
    let (catalog, dataset) = (app.catalog().await?, app.settings.dataset_is_named.then_some(&app.settings.dataset));
    let (mut out, mut before, mut left) = (stdout(), None, args.limit.unwrap_or(usize::MAX));
    while let page @ [.., last] = &catalog.deletions(dataset, before, left.min(PAGE)).await?[..] {
        for record in page {
            let view = DeletionView::new(record, &app.stores);
            if args.format.json {
                write_json(&mut out, &view)?;
            } else {
                let DeletionView { deleted_at, dataset, kind, size, object, reason } = view;
                writeln!(out, "{deleted_at} {dataset} {kind:<7} {size:>12} {object}: {reason}")?;
            }
        }
        (before, left) = (Some(last.id), left - page.len());
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
