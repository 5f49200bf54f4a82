//! `logbale grep`.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::ColorChoice;
use logbale_query::search::{GrepOptions, Matcher, Pattern, Row};
use logbale_service::search::Question;

use super::search::{answer, finish, question};
use crate::app::App;
use crate::args;
use crate::problem::usage;

// The colours of GNU grep.
const OBJECT: &str = "\x1b[35m";
const NUMBER: &str = "\x1b[32m";
const MATCH: &str = "\x1b[1;31m";
const PLAIN: &str = "\x1b[0m";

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
    fn print(&mut self, out: &mut impl Write, line: &Row) -> io::Result<()> {
        if self.separates_groups && !line.adjoins && !self.object.is_empty() {
            writeln!(out, "--")?;
        }
        if line.opens_object {
            self.object = line.origin.to_string();
        }
        if !self.only_matching {
            return self.write(
                out,
                line,
                &line.text,
                if self.coloured { self.pattern.matches(&line.text) } else { Vec::new() },
            );
        }
        let whole = |part: &[u8]| Vec::from_iter(self.coloured.then_some(0..part.len()));
        self.pattern
            .matches(&line.text)
            .into_iter()
            .map(|found| &line.text[found])
            .try_for_each(|part| self.write(out, line, part, whole(part)))
    }

    fn write(
        &self,
        out: &mut impl Write,
        line: &Row,
        text: &[u8],
        coloured: Vec<std::ops::Range<usize>>,
    ) -> io::Result<()> {
        let (object, number, mark) = (&self.object, line.line, if line.is_selected { ':' } else { '-' });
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

pub async fn run(app: &App, args: args::Grep) -> Result<ExitCode> {
    if !args.files.is_empty() {
        return Err(usage(
            "grep takes one pattern and no files; quote a pattern that has spaces, and name a source with --prefix",
        ));
    }
    let (counts, lists, quiet) =
        ((args.count || args.asking.count_by_time.is_some()) && !args.quiet, args.files_with_matches, args.quiet);
    let context = |side: Option<usize>| {
        side.or(args.context).filter(|_| !counts && !lists && !quiet && !args.only_matching).unwrap_or(0)
    };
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
    let mut listed = HashSet::new();
    let print = |mut out: &mut dyn Write, line: &Row| match () {
        () if quiet => Ok(()),
        // Several versions of an object are one name.
        () if lists && !listed.insert(line.origin.to_string()) => Ok(()),
        () if lists => writeln!(out, "{}", line.origin),
        () => printer.print(&mut out, line),
    };
    let question = match question(&args.asking) {
        question if quiet => Question {
            now: question.now,
            since: question.since,
            until: question.until,
            limit: Some(1),
            ..Question::default()
        },
        question => Question { count: args.count, ..question },
    };
    let outcome = answer(app, &args.asking, Matcher::Lines(pattern.into()), question, print).await?;
    Ok(finish(&outcome, "line"))
}
