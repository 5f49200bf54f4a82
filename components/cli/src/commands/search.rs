//! `logbale search`, and what `logbale grep` shares with it.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use logbale_query::search::{Kql, Matcher, Row};
use logbale_query::{Usage, Versions};
use logbale_runtime::spawned;
use logbale_service::answers::{Format, MatchView};
use logbale_service::search::{Outcome, Question, Source};

use super::objects;
use crate::app::App;
use crate::args::{self, Asking};
use crate::output::{above_bars, count, progress_bar, size, stdout, tell, write_json};
use crate::problem::{hinted, usage};

/// A search shows its progress once it has taken this long, and then this often.
const PATIENCE: Duration = Duration::from_millis(500);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub fn question(asking: &Asking) -> Question {
    Question {
        now: jiff::Timestamp::now(),
        since: asking.range.since.clone(),
        until: asking.range.until.clone(),
        sort: asking.sort,
        limit: asking.limit,
        has_times: asking.json,
        count_by_time: asking.count_by_time,
        ..Question::default()
    }
}

async fn show_progress(usage: Arc<Usage>) {
    tokio::time::sleep(PATIENCE).await;
    let bar = progress_bar().with_message("searching");
    while !bar.is_hidden() {
        bar.set_length(usage.log_bytes.get());
        bar.set_position(usage.log_bytes_done.get());
        tokio::time::sleep(PROGRESS_INTERVAL).await;
    }
}

fn explain(usage: &Usage) {
    let (archives, opened) = (usage.archives.get(), usage.archives_opened.get());
    tell(format_args!(
        "archives: {archives} in the dataset, {} skipped, {opened} opened",
        archives.saturating_sub(opened)
    ));
    let counts = [
        &usage.blocks_out_of_scope,
        &usage.blocks_ruled_out_by_index,
        &usage.blocks_read_in_part,
        &usage.blocks_read_whole,
    ];
    let ([outside, ruled_out, in_part, whole], blocks) = (counts.map(|count| count.get()), usage.blocks.get());
    tell(format_args!(
        "blocks: {blocks} in those, {outside} skipped by time or prefix, {ruled_out} skipped by the index, {} not needed, \
        {in_part} read in part, {whole} read whole",
        blocks.saturating_sub(outside + ruled_out + in_part + whole)
    ));
    let (fetched, stored) = (usage.bytes_fetched.get(), usage.archive_bytes.get());
    let share = 100.0 * fetched as f64 / stored.max(1) as f64;
    tell(format_args!("bytes: {fetched} fetched of {stored} ({} of {}, {share:.2}%)", size(fetched), size(stored)));
    tell(format_args!("requests: {}", usage.requests.get()));
}

/// Runs a search, and prints its results or counts. `print` is for a result that is to be shown as it was logged.
pub async fn answer(
    app: &App,
    asking: &Asking,
    matcher: Matcher,
    mut question: Question,
    mut print: impl FnMut(&mut dyn Write, &Row) -> io::Result<()>,
) -> Result<Outcome> {
    let is_json = asking.json && question.has_times;
    question.format = question.format.or((is_json && question.counts()).then_some(Format::Jsonl));
    question.check(&matcher).map_err(usage)?;
    let scope = objects::scope(app, asking.range.prefix.as_deref(), Versions::All).await?;
    let source = match &asking.from {
        None => Source::of_catalog(&app.query().await?),
        Some(from) => {
            Source::of_store(app.stores.clone(), app.settings.cores.clone(), &app.locate(from).await?, &scope.dataset)
                .await?
        }
    };
    match &scope.source {
        _ if asking.from.is_none() => objects::require_some(app, &source.query, &scope).await?,
        Some(prefix) if !source.is_incomplete() && !source.query.has_any(&scope).await? => {
            return Err(hinted(
                format!("those archives have nothing from {prefix}"),
                "without --prefix, each result names its object",
            ));
        }
        _ => {}
    }
    let (usage, window, mut out) = (source.usage.clone(), source.window(&scope, &question).await?, stdout());
    let progress = spawned(show_progress(usage.clone()));
    let (mut running, mut cells) = (source.search(scope, matcher, window, question).await?, Vec::new());
    while let Some(rows) = running.next().await? {
        if rows.is_empty() {
            continue;
        }
        above_bars(|| {
            match () {
                () if is_json => rows.iter().try_for_each(|row| write_json(&mut out, &MatchView::new(row)))?,
                () if running.table.has_format() => running.table.write_results(&mut cells, &rows),
                () => rows.iter().try_for_each(|row| print(&mut out, row))?,
            }
            out.write_all(&std::mem::take(&mut cells)).and_then(|()| out.flush())
        })?;
    }
    let (outcome, table) = running.finish().await?;
    drop(progress);
    table.finish(&mut cells, &outcome);
    let written = above_bars(|| out.write_all(&cells).and_then(|()| out.flush()));
    if asking.explain {
        explain(&usage);
    }
    // A closed pipe must not turn a failure into a success.
    if outcome.errors.is_empty() {
        written?;
    }
    Ok(outcome)
}

/// Ends as grep does: 0 if any `noun` was found, 1 if not, and 2 if an archive could not be searched.
/// Text that could not be unpacked is enough for 2 if nothing was found, since then nothing is known.
pub fn finish(outcome: &Outcome, noun: &str) -> ExitCode {
    outcome.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    if outcome.of_unknown_time > 0 {
        tell(format_args!("note: {} of unknown time included", count(outcome.of_unknown_time, noun)));
    }
    let label = if outcome.of_unknown_time == 0 { "note" } else { "  hint" };
    outcome.hints.iter().for_each(|hint| tell(format_args!("{label}: {hint}")));
    outcome.errors.iter().for_each(|error| tell(format_args!("error: {error}")));
    if !outcome.errors.is_empty() {
        tell("  hint: the results are incomplete; `logbale verify` lists the objects that cannot be read");
    }
    let is_in_doubt = !outcome.errors.is_empty() || (outcome.matches == 0 && outcome.has_unread_text);
    if is_in_doubt { 2.into() } else { super::exit_code(outcome.matches > 0) }
}

pub async fn run(app: &App, args: args::Search) -> Result<ExitCode> {
    let matcher = Matcher::Records(Kql::new(&args.query, args.ignore_case).map_err(usage)?.into());
    let args::Search { fields, format, count, count_by, count_distinct, stats, asking, .. } = args;
    let question = Question {
        fields,
        has_fields: asking.json,
        format,
        count,
        count_by,
        count_distinct,
        stats,
        ..question(&asking)
    };
    let print = |out: &mut dyn Write, row: &Row| {
        if args.with_filename {
            write!(out, "{}:", row.origin)?;
        }
        out.write_all(&row.text).and_then(|()| out.write_all(b"\n"))
    };
    let outcome = answer(app, &asking, matcher, question, print).await?;
    if outcome.matches == 0 && !args.query.contains([':', '*', '<', '>']) {
        tell("note: a value must match whole; for a part of one, put * around it, or use `logbale grep`");
    }
    Ok(finish(&outcome, "record"))
}
