//! `logbale grep` and `logbale search`.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::ColorChoice;
use jiff::{SignedDuration, Timestamp};
use logbale_query::search::{FieldPath, Grep, GrepOptions, Hit, Kql, Line, Pattern, RecordSearch, Window};
use logbale_query::{Error, Query, Scope, Versions};
use logbale_service::search::{self, Outcome};
use logbale_task_io::Key;
use parking_lot::Mutex;

use super::objects;
use crate::app::App;
use crate::args::{self, Range};
use crate::output::{count, tell};
use crate::problem::usage;

/// What the table of `--count-by` takes for a value, beside its bytes.
const GROUP_BYTES: usize = 64;

// The colours of GNU grep.
const OBJECT: &str = "\x1b[35m";
const NUMBER: &str = "\x1b[32m";
const MATCH: &str = "\x1b[1;31m";
const PLAIN: &str = "\x1b[0m";

/// A search that is ready to run.
struct Prepared {
    query: Query,
    scope: Scope,
    window: Window,
    out: Output,
}

/// Shared with the reader, which writes from another thread.
type Output = Arc<Mutex<BufWriter<Stdout>>>;

impl Prepared {
    async fn new(app: &App, range: &Range) -> Result<Self> {
        let (query, scope) = (app.query().await?, objects::scope(app, range.prefix.as_deref(), Versions::All).await?);
        objects::require_some(app, &query, &scope).await?;
        let window = query.window(&scope.dataset, range.since.as_deref(), range.until.as_deref()).await?;
        Ok(Self { query, scope, window, out: Arc::new(Mutex::new(BufWriter::with_capacity(64 << 10, io::stdout()))) })
    }

    /// Runs `search`. Its output is flushed as it goes, so that a rare hit shows when it is found.
    async fn run(&self, search: impl Future<Output = logbale_query::Result<Outcome>>) -> Result<Outcome> {
        let flush = async {
            loop {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                let out = self.out.clone();
                if let Err(error) = logbale_runtime::blocking(move || out.lock().flush()).await {
                    return error;
                }
            }
        };
        tokio::select! {
            outcome = search => match outcome {
                Err(Error::Output(error)) => Err(io::Error::new(error.kind(), error).into()),
                outcome => Ok(outcome?),
            },
            error = flush => Err(error.into()),
        }
    }

    /// Ends as grep does: 0 if any `noun` was found, 1 if not, and 2 if an archive could not be searched.
    /// Text that could not be unpacked is enough for 2 if nothing was found, since then nothing is known.
    fn finish(&self, outcome: &Outcome, noun: &str) -> Result<ExitCode> {
        let flushed = self.out.lock().flush();
        outcome.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
        if outcome.of_unknown_time > 0 {
            tell(format_args!("note: {} of unknown time included", count(outcome.of_unknown_time, noun)));
        }
        let label = if outcome.matches == 0 { "note" } else { "  hint" };
        outcome.hints.iter().for_each(|hint| tell(format_args!("{label}: {hint}")));
        outcome.errors.iter().for_each(|error| tell(format_args!("error: {error}")));
        if !outcome.errors.is_empty() {
            tell("  hint: the results are incomplete; `logbale verify` lists the objects that cannot be read");
            return Ok(2.into());
        }
        flushed?;
        Ok(if outcome.matches == 0 && outcome.has_unread_text {
            2.into()
        } else {
            super::exit_code(outcome.matches > 0)
        })
    }
}

struct LinePrinter {
    pattern: Pattern,
    coloured: bool,
    only_matching: bool,
    names: bool,
    separates_groups: bool,
    /// The current object, as it is printed. It is empty before the first.
    object: String,
}

impl LinePrinter {
    fn print(&mut self, out: &mut impl Write, line: &Line<'_>) -> io::Result<()> {
        if self.separates_groups && !line.adjoins && !self.object.is_empty() {
            writeln!(out, "--")?;
        }
        if line.opens_object {
            self.object = line.object.to_string();
        }
        if !self.only_matching {
            return self.write(
                out,
                line,
                line.text,
                if self.coloured { self.pattern.matches(line.text) } else { Vec::new() },
            );
        }
        let whole = |part: &[u8]| Vec::from_iter(self.coloured.then_some(0..part.len()));
        self.pattern
            .matches(line.text)
            .into_iter()
            .map(|found| &line.text[found])
            .try_for_each(|part| self.write(out, line, part, whole(part)))
    }

    fn write(
        &self,
        out: &mut impl Write,
        line: &Line<'_>,
        text: &[u8],
        coloured: Vec<std::ops::Range<usize>>,
    ) -> io::Result<()> {
        let (object, number, mark) = (&self.object, line.number, if line.selected { ':' } else { '-' });
        match (self.names, self.coloured) {
            (false, _) => {}
            (true, true) => write!(out, "{OBJECT}{object}{PLAIN}{mark}{NUMBER}{number}{PLAIN}{mark}")?,
            (true, false) => write!(out, "{object}{mark}{number}{mark}")?,
        }
        let mut done = 0;
        for found in coloured {
            [&text[done..found.start], MATCH.as_bytes(), &text[found.clone()], PLAIN.as_bytes()]
                .iter()
                .try_for_each(|part| out.write_all(part))?;
            done = found.end;
        }
        out.write_all(&text[done..])?;
        out.write_all(b"\n")
    }
}

pub async fn grep(app: &App, args: args::Grep) -> Result<ExitCode> {
    if !args.files.is_empty() {
        return Err(usage(
            "grep takes one pattern and no files; quote a pattern that has spaces, and name a source with --prefix",
        ));
    }
    let (counts, lists, quiet) = (args.count && !args.quiet, args.files_with_matches, args.quiet);
    let context =
        |side: Option<usize>| side.or(args.context).filter(|_| !counts && !lists && !args.only_matching).unwrap_or(0);
    let options = GrepOptions {
        fixed_strings: args.fixed_strings,
        ignore_case: args.ignore_case,
        whole_words: args.word_regexp,
        whole_lines: args.line_regexp,
        invert: args.invert_match,
        max_count: if lists { Some(args.max_count.unwrap_or(1).min(1)) } else { args.max_count },
        before: context(args.before_context),
        after: context(args.after_context),
    };
    let pattern =
        Pattern::new(&args.pattern.into_iter().chain(args.patterns).collect::<Vec<_>>(), options).map_err(usage)?;
    let coloured = match args.color {
        ColorChoice::Auto => {
            io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
        }
        choice => choice == ColorChoice::Always,
    };
    let mut printer = LinePrinter {
        pattern: pattern.clone(),
        coloured,
        only_matching: args.only_matching,
        names: !args.no_filename,
        separates_groups: options.before + options.after > 0,
        object: String::new(),
    };
    let prepared = Prepared::new(app, &args.range).await?;
    let (out, mut listed) = (prepared.out.clone(), std::collections::HashSet::new());
    let emit = move |line: Line<'_>| match () {
        // As if the reader had left, which ends a search quietly and with success.
        () if quiet => Err(io::ErrorKind::BrokenPipe.into()),
        () if counts => Ok(()),
        // Several versions of an object are one name.
        () if lists && !listed.insert(line.object.to_string()) => Ok(()),
        () if lists => writeln!(out.lock(), "{}", line.object),
        () => printer.print(&mut *out.lock(), &line),
    };
    let reader = Grep::new(pattern, prepared.window.clone(), false, emit);
    let outcome = prepared.run(search::lines(&prepared.query, &prepared.scope, &prepared.window, reader)).await?;
    if counts {
        writeln!(prepared.out.lock(), "{}", outcome.matches)?;
    }
    prepared.finish(&outcome, "line")
}

enum Tally {
    /// With their objects, or not.
    Records(Output, bool),
    Total,
    /// With the memory that is left for more values. Counting by a key that is an id would fill it.
    ByKey(FieldPath, HashMap<Vec<u8>, u64>, usize),
    /// By the start of a span, in microseconds.
    ByTime(i64, BTreeMap<Option<i64>, u64>),
}

impl Tally {
    fn add(&mut self, hit: &Hit<'_>) -> io::Result<()> {
        match self {
            Self::Records(out, names) => {
                let mut out = out.lock();
                if *names {
                    write!(out, "{}:", hit.object)?;
                }
                return hit.on_one_line().chain([&b"\n"[..]]).try_for_each(|part| out.write_all(part));
            }
            Self::Total => {}
            Self::ByKey(path, groups, room) => {
                for value in hit.values(path) {
                    let needed = if groups.contains_key(&value) { 0 } else { GROUP_BYTES + value.len() };
                    let full =
                        || format!("the key has more values than a search may hold in memory, over {}", groups.len());
                    *room = room.checked_sub(needed).ok_or_else(|| io::Error::other(full()))?;
                    *groups.entry(value).or_default() += 1;
                }
            }
            Self::ByTime(span, groups) => {
                *groups.entry(hit.time.map(|time| time.as_microsecond().div_euclid(*span) * *span)).or_default() += 1
            }
        }
        Ok(())
    }

    fn print(&self, out: &mut impl Write, total: u64) -> io::Result<()> {
        match self {
            Self::Records(..) => Ok(()),
            Self::Total => writeln!(out, "{total}"),
            Self::ByKey(_, groups, _) => {
                let mut groups: Vec<_> = groups.iter().collect();
                groups.sort_by_key(|&(value, count)| (std::cmp::Reverse(count), value));
                groups.into_iter().try_for_each(|(value, count)| writeln!(out, "{count}\t{}", Key(value.clone())))
            }
            Self::ByTime(_, groups) => groups.iter().try_for_each(|(start, count)| {
                match start.and_then(|start| Timestamp::from_microsecond(start).ok()) {
                    Some(start) => writeln!(out, "{count}\t{start}"),
                    None => writeln!(out, "{count}\tunknown"),
                }
            }),
        }
    }
}

pub async fn search(app: &App, args: args::Search) -> Result<ExitCode> {
    let kql = Kql::new(&args.query, args.ignore_case).map_err(usage)?;
    let prepared = Prepared::new(app, &args.range).await?;
    let tally = match (&args.count_by, args.count_by_time) {
        (Some(key), _) => {
            Tally::ByKey(key.parse().map_err(usage)?, HashMap::new(), app.settings.cores.budget().held_bytes)
        }
        (_, Some(span)) if span < SignedDuration::from_millis(1) => bail!("--count-by-time must be at least 1ms"),
        (_, Some(span)) => Tally::ByTime(span.as_micros().try_into()?, BTreeMap::new()),
        _ if args.count => Tally::Total,
        _ => Tally::Records(prepared.out.clone(), args.with_filename),
    };
    let tally = Arc::new(Mutex::new(tally));
    let shared = tally.clone();
    let reader = RecordSearch::new(kql, prepared.window.clone(), args.count_by_time.is_some(), move |hit: Hit<'_>| {
        shared.lock().add(&hit)
    });
    let outcome = prepared.run(search::records(&prepared.query, &prepared.scope, &prepared.window, reader)).await?;
    tally.lock().print(&mut *prepared.out.lock(), outcome.matches)?;
    if let (Some(key), Tally::ByKey(_, groups, _)) = (&args.count_by, &*tally.lock())
        && groups.is_empty()
        && outcome.matches > 0
    {
        tell(format_args!("note: no record that matched has the key {key}; `logbale datasets show` lists the keys"));
    }
    if outcome.matches == 0 && !args.query.contains([':', '*', '<', '>']) {
        tell("note: a value must match whole; for a part of one, put * around it, or use `logbale grep`");
    }
    prepared.finish(&outcome, "record")
}
