//! The flags of `grep`, `search` and `export`.

use std::ffi::OsString;

use clap::{ArgAction, ColorChoice};
use jiff::SignedDuration;
use logbale_query::search::Order;
use logbale_service::answers;
use logbale_task_io::ExportFormat;

use super::values::one_of;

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
    #[arg(short = 'l', long, conflicts_with_all = ["count", "count_by_time", "sort", "json"])]
    pub files_with_matches: bool,
    /// Select at most this many lines of each object
    #[arg(short, long, value_name = "N", conflicts_with_all = ["sort", "count_by_time"])]
    pub max_count: Option<u64>,
    /// Print this many lines after each selected one
    #[arg(short = 'A', long, value_name = "N", value_parser = context, conflicts_with = "sort")]
    pub after_context: Option<usize>,
    /// Print this many lines before each selected one
    #[arg(short = 'B', long, value_name = "N", value_parser = context, conflicts_with = "sort")]
    pub before_context: Option<usize>,
    /// Print this many lines on both sides
    #[arg(short = 'C', long, value_name = "N", value_parser = context, conflicts_with = "sort")]
    pub context: Option<usize>,
    /// Print only the total of selected lines
    #[arg(short, long)]
    pub count: bool,
    /// Print only the parts of lines that match
    #[arg(short, long, conflicts_with = "json")]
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
    pub asking: Asking,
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
    #[arg(short = 'H', long, conflicts_with_all = ["count", "count_by", "count_by_time", "count_distinct", "stats", "fields", "format"])]
    pub with_filename: bool,
    /// Print only the values of these keys
    #[arg(long, value_name = "A,B")]
    pub fields: Option<String>,
    /// Print results or counts in this form [default with --fields: jsonl]
    #[arg(long, conflicts_with = "json", value_parser = one_of::<answers::Format>())]
    pub format: Option<answers::Format>,
    /// Print only the total of matching records
    #[arg(short, long, conflicts_with_all = ["count_by", "count_by_time", "count_distinct", "stats"])]
    pub count: bool,
    /// Count the matching records for each combination of these keys' values
    #[arg(long, value_name = "A,B")]
    pub count_by: Option<String>,
    /// Count this key's distinct values
    #[arg(long, value_name = "KEY")]
    pub count_distinct: Option<String>,
    /// Give the count, sum, least, greatest, mean and percentiles of this key's numbers
    #[arg(long, value_name = "KEY")]
    pub stats: Option<String>,
    #[command(flatten)]
    pub asking: Asking,
}

/// What both `grep` and `search` take.
#[derive(clap::Args)]
pub struct Asking {
    /// Count the matches in each span of this length, such as 1h or 1d
    #[arg(long, value_name = "SPAN", value_parser = super::span)]
    pub count_by_time: Option<SignedDuration>,
    /// Merge all objects by event time
    #[arg(long, value_name = "ORDER", value_parser = one_of::<Order>())]
    pub sort: Option<Order>,
    /// Stop after this many results, or print this many counts
    #[arg(long, value_name = "N", conflicts_with = "count")]
    pub limit: Option<u64>,
    /// Print each result as JSON, with its object, line and time
    #[arg(long)]
    pub json: bool,
    /// Say which archives, blocks and bytes were read
    #[arg(long)]
    pub explain: bool,
    /// Search the archives in the location that `compress --to` was given, with no catalog
    #[arg(long, value_name = "LOCATION")]
    pub from: Option<OsString>,
    #[command(flatten)]
    pub range: Range,
}

#[derive(clap::Args)]
pub struct Export {
    /// A KQL query; * matches every record
    #[arg(value_name = "KQL")]
    pub query: String,
    /// A directory that has no other export in it
    #[arg(long, value_name = "LOCATION")]
    pub to: OsString,
    /// The kind of file
    #[arg(long, default_value = "parquet", value_parser = one_of::<ExportFormat>())]
    pub format: ExportFormat,
    /// Write only the values of these keys
    #[arg(long, value_name = "A,B")]
    pub fields: Option<String>,
    /// Ignore the letter case of values
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Only queue the job, for `logbale serve` to run
    #[arg(long)]
    pub detach: bool,
    /// The KMS key that S3 is to encrypt the files with
    #[arg(long, value_name = "KEY")]
    pub sse_kms_key_id: Option<String>,
    #[command(flatten)]
    pub range: Range,
    #[command(flatten)]
    pub summary: super::Format,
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
