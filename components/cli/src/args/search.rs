//! The flags of `grep` and `search`.

use std::ffi::OsString;

use clap::{ArgAction, ColorChoice};
use jiff::SignedDuration;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Grep {
    /// A regular expression, in the syntax of ripgrep
    #[arg(required_unless_present = "patterns", conflicts_with = "patterns")]
    pub pattern: Option<String>,
    /// Where grep would take files. It is here to be refused with advice
    #[arg(hide = true)]
    pub files: Vec<OsString>,
    /// A pattern, of which there may be several; it may start with a dash
    #[arg(short = 'e', long = "regexp", value_name = "PATTERN", allow_hyphen_values = true)]
    pub patterns: Vec<String>,
    /// Take patterns as plain strings
    #[arg(short = 'F', long)]
    pub fixed_strings: bool,
    /// Ignore letter case
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Select the lines that do not match
    #[arg(short = 'v', long)]
    pub invert_match: bool,
    /// Match only whole words
    #[arg(short, long)]
    pub word_regexp: bool,
    /// Match only whole lines
    #[arg(short = 'x', long)]
    pub line_regexp: bool,
    /// Print only the objects that have a selected line
    #[arg(short = 'l', long, conflicts_with = "count")]
    pub files_with_matches: bool,
    /// Select at most this many lines of each object
    #[arg(short, long, value_name = "N")]
    pub max_count: Option<u64>,
    /// Print this many lines after each selected one
    #[arg(short = 'A', long, value_name = "N", value_parser = context)]
    pub after_context: Option<usize>,
    /// Print this many lines before each selected one
    #[arg(short = 'B', long, value_name = "N", value_parser = context)]
    pub before_context: Option<usize>,
    /// Print this many lines on both sides
    #[arg(short = 'C', long, value_name = "N", value_parser = context)]
    pub context: Option<usize>,
    /// Print only the total of selected lines
    #[arg(short, long)]
    pub count: bool,
    /// Print only the parts of lines that match
    #[arg(short, long)]
    pub only_matching: bool,
    /// Print nothing, and stop at the first selected line
    #[arg(short, long)]
    pub quiet: bool,
    /// Print lines without their object and number
    #[arg(long)]
    pub no_filename: bool,
    /// When to colour the output
    #[arg(long, alias = "colour", value_name = "WHEN", default_value = "auto", num_args = 0..=1, default_missing_value = "auto")]
    pub color: ColorChoice,
    /// Habits from grep, which ask for what happens anyway
    #[arg(short = 'n', short_aliases = ['E', 'r', 'a', 'H'], action = ArgAction::Count, hide = true)]
    _implied: u8,
    #[command(flatten)]
    pub range: Range,
}

#[derive(clap::Args)]
pub struct Search {
    /// A KQL query
    #[arg(value_name = "KQL")]
    pub query: String,
    /// Ignore the letter case of values
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Print each record's object before it
    #[arg(short = 'H', long, conflicts_with = "counting")]
    pub with_filename: bool,
    /// Print only the total of matching records
    #[arg(short, long, group = "counting")]
    pub count: bool,
    /// Count the matching records for each value of this key
    #[arg(long, value_name = "KEY", group = "counting")]
    pub count_by: Option<String>,
    /// Count the matching records in each span of this length, such as 1h or 1d
    #[arg(long, value_name = "SPAN", group = "counting", value_parser = super::span)]
    pub count_by_time: Option<SignedDuration>,
    #[command(flatten)]
    pub range: Range,
}

#[derive(clap::Args)]
pub struct Range {
    /// Search only what came from here
    #[arg(long, value_name = "SOURCE_PREFIX")]
    pub prefix: Option<OsString>,
    /// Only events from this time on: 2026-01-02, "2026-01-02 15:04", 2026-01-02T15:04:05Z, or a span ago such as 2h
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub since: Option<String>,
    /// Only events before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub until: Option<String>,
}

fn context(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&lines| lines <= 10_000).ok_or("give a whole number up to 10000")
}
