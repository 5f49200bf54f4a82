//! The command line.

mod delete;
mod search;
mod service;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use logbale_task_io::{DatasetName, JobId, ObjectId};

pub use delete::{Clean, Cleanup, Deletions, Mode, OnError, Purge};
pub use search::{Grep, Range, Search};
pub use service::{AddSource, Serve, Sources};

/// Packs logs into small archives that can be searched, and restored byte for byte.
///
/// A location is a local path, s3://bucket/prefix, az://container/prefix or gs://bucket/prefix.
#[derive(Parser)]
#[command(name = "logbale", version)]
pub struct Args {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

impl Args {
    pub fn read() -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches()?;
        let mut args = Self::from_arg_matches(&matches)?;
        if let (Command::Purge(purge), Some((_, flags))) = (&mut args.command, matches.subcommand()) {
            purge.mode_is_typed = flags.value_source("mode") == Some(ValueSource::CommandLine);
        }
        Ok(args)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Where the catalog, the archives and logbale.toml live [default: the platform's data directory]
    #[arg(long, global = true, env = "LOGBALE_HOME", value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The set of archives to work on [default: default]
    #[arg(long, global = true, env = "LOGBALE_DATASET", value_name = "NAME")]
    pub dataset: Option<DatasetName>,
    /// How many cores to use [default: all]
    #[arg(long, global = true, env = "LOGBALE_THREADS", value_name = "N", value_parser = threads)]
    pub threads: Option<NonZeroU16>,
    /// How long to wait for a service that does not answer [default: 5m]
    #[arg(long, global = true, env = "LOGBALE_GIVE_UP_AFTER", value_name = "SPAN", value_parser = span)]
    pub give_up_after: Option<SignedDuration>,
    /// The least that is logged: error, warn, info or debug [default: warn, and info for a service]
    #[arg(long, global = true, env = "LOGBALE_LOG_LEVEL", value_name = "LEVEL", value_parser = log_level)]
    pub log_level: Option<tracing::Level>,
}

fn threads(text: &str) -> Result<NonZeroU16, &'static str> {
    text.parse().map_err(|_| "give a whole number from 1 up")
}

pub fn span(text: &str) -> Result<SignedDuration, &'static str> {
    let in_hours = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours());
    text.parse()
        .and_then(in_hours)
        .map_err(|_| "give a number with a unit, such as 30s, 5m, 2h, 90d or 4w; months and years have no fixed length")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    span(text)?.try_into().map_err(|_| "give a span that is not negative")
}

fn log_level(text: &str) -> Result<tracing::Level, &'static str> {
    text.to_ascii_lowercase().replace("warning", "warn").parse().map_err(|_| "give error, warn, info or debug")
}

#[derive(Subcommand)]
pub enum Command {
    /// Archive the objects that a dataset does not have yet
    #[command(
        after_help = "Examples:\n  logbale compress /var/log/app\n  logbale compress s3://logs/2026 --to s3://archives/logs"
    )]
    Compress(Compress),
    /// Restore archived objects
    #[command(after_help = "Example:\n  logbale extract s3://logs/2026/01 --to january")]
    Extract(Extract),
    /// List archived objects
    #[command(after_help = "Example:\n  logbale ls s3://logs/2026/01 --all-versions")]
    Ls(Ls),
    /// Print an archived object's content, decoded if it was compressed
    #[command(after_help = "Example:\n  logbale cat s3://logs/2026/01/02/app.log.gz | less")]
    Cat(Cat),
    /// Print the lines that match a pattern
    #[command(after_help = "Example:\n  logbale grep -F 7f3c9a --since 2026-01-02 --until 2026-01-03 -C 2")]
    Grep(Grep),
    /// Print the records that match a KQL query
    #[command(after_help = "Examples:\n  logbale search 'level: ERROR AND http.status >= 500' --since 2h\n  \
        logbale search 'message: \"*timed out*\"' --count-by host")]
    Search(Search),
    /// Read archives to their last byte, and check every checksum
    #[command(
        after_help = "Examples:\n  logbale verify --against s3://logs/2026\n  logbale verify --sha256 --prefix /var/log/app > SHA256SUMS"
    )]
    Verify(Verify),
    /// Restore a lost catalog from the archives
    #[command(after_help = "Example:\n  logbale rebuild s3://archives/logs")]
    Rebuild(Rebuild),
    /// Expire archives that are past their retention, and delete whatever is due
    #[command(after_help = "Example:\n  logbale clean --dry-run")]
    Clean(Clean),
    /// List the archives and sources that have been deleted, newest first, with when and why
    #[command(after_help = "Example:\n  logbale deletions --json > deleted.jsonl")]
    Deletions(Deletions),
    /// Delete the objects under a prefix, archived or not. By default it only lists them
    #[command(after_help = "Examples:\n  logbale purge s3://logs/tmp --older-than 30d\n  \
        logbale purge s3://logs/tmp --older-than 30d --mode delete")]
    Purge(Purge),
    /// Look at datasets, set their retention and time zone, hold them and delete them
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  logbale datasets list\n  \
        logbale datasets set web --retain 90d\n  \
        logbale datasets hold web --reason 'case 2026-17'")]
    Datasets(Datasets),
    /// Look at jobs, and cancel or retry them
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  logbale jobs show 14\n  \
        logbale jobs retry 14")]
    Jobs(Jobs),
    /// Say which locations the service keeps archiving
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  logbale sources add s3://logs/web --dataset web --to s3://archives/logs\n  \
        logbale sources list")]
    Sources(Sources),
    /// Run jobs, sources and the cleaner, with an HTTP API and a web page
    #[command(after_help = "Example:\n  logbale serve --allow s3://logs --to s3://archives/logs")]
    Serve(Serve),
    /// Run tasks that coordinators have given to Temporal
    #[command(
        after_help = "Example:\n  LOGBALE_DATABASE_URL=postgres://logbale@db/logbale LOGBALE_RUNNER=temporal://temporal:7233 logbale worker"
    )]
    Worker,
    /// Print a shell's script for completing logbale's commands and flags
    #[command(after_help = "Example:\n  logbale completions bash > ~/.local/share/bash-completion/completions/logbale")]
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
pub struct Compress {
    /// Files, directories, or objects or prefixes in buckets
    #[arg(required_unless_present = "job_config", value_name = "SOURCE")]
    pub sources: Vec<OsString>,
    /// Take the job from a file in CLP's shape, as JSON or as msgpack inside zstd; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["sources", "include", "exclude"])]
    pub job_config: Option<PathBuf>,
    /// Queue the job for `logbale serve`, and do not wait for it
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub options: JobOptions,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub cleanup: Cleanup,
}

#[derive(clap::Args)]
pub struct JobOptions {
    #[command(flatten)]
    pub output: Output,
    /// Take only objects whose path below the source matches one of these regular expressions
    #[arg(long, value_name = "RE")]
    pub include: Vec<String>,
    /// Leave out objects whose path below the source matches any of these regular expressions
    #[arg(long, value_name = "RE")]
    pub exclude: Vec<String>,
}

#[derive(clap::Args)]
pub struct Output {
    /// Where the archives go [default: archives/ in the home]
    #[arg(long, env = "LOGBALE_TO", value_name = "LOCATION")]
    pub to: Option<OsString>,
    /// From 1, the fastest, to 19, the smallest [default: 3]
    #[arg(long, env = "LOGBALE_LEVEL", allow_negative_numbers = true)]
    pub level: Option<i64>,
    /// The JSON key of each record's time, with a point between nested keys
    #[arg(long, env = "LOGBALE_TIMESTAMP_KEY", value_name = "KEY")]
    pub timestamp_key: Option<String>,
    /// Treat every line as text, even if it is JSON
    #[arg(long, env = "LOGBALE_UNSTRUCTURED", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub unstructured: Option<bool>,
    /// How many bytes of logs go into one archive [default: 256MiB]
    #[arg(long, env = "LOGBALE_TARGET_ARCHIVE_SIZE", value_name = "SIZE")]
    pub target_archive_size: Option<ByteSize>,
}

#[derive(clap::Args)]
pub struct Extract {
    /// Restore only what came from here, with paths relative to it
    #[arg(value_name = "SOURCE_PREFIX")]
    pub prefix: Option<OsString>,
    /// Where the objects go
    #[arg(long, value_name = "LOCATION")]
    pub to: OsString,
    /// Give the plain content of objects that were compressed
    #[arg(long)]
    pub decoded: bool,
    /// Replace files that exist and differ
    #[arg(long)]
    pub overwrite: bool,
    /// Leave writing the files to disk to the operating system, as cp and tar do
    #[arg(long)]
    pub no_sync: bool,
    /// Restore only this version, by its id in `ls --all-versions`
    #[arg(long, value_name = "ID")]
    pub version: Option<ObjectId>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Ls {
    /// List only what came from here
    #[arg(value_name = "SOURCE_PREFIX")]
    pub prefix: Option<OsString>,
    /// List older versions too
    #[arg(long)]
    pub all_versions: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Cat {
    /// Where the object came from, as `ls` shows it
    pub object: OsString,
    /// A version's id in `ls --all-versions` [default: the newest]
    #[arg(long, value_name = "ID")]
    pub version: Option<ObjectId>,
}

#[derive(clap::Args)]
pub struct Verify {
    /// Check what came from this source, then read it, and list its objects that are not archived or differ
    #[arg(long, value_name = "SOURCE", conflicts_with = "prefix")]
    pub against: Option<OsString>,
    /// Check only what came from here
    #[arg(long, value_name = "SOURCE_PREFIX")]
    pub prefix: Option<OsString>,
    /// Print the SHA-256 of each object's newest version, as sha256sum does
    #[arg(long, conflicts_with_all = ["json", "against"])]
    pub sha256: bool,
    /// Take objects that are damaged or missing out of the catalog, so that `compress` archives them again
    #[arg(long)]
    pub forget_lost: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Rebuild {
    /// Where the archives are: what `compress --to` was given, or archives/ in the home
    pub location: OsString,
    /// Record the archives here without a look at where the catalog has them, as when that store is gone
    #[arg(long)]
    pub moved: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum Datasets {
    /// List datasets, with their sizes and the times of their events
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a dataset, its archives, and the fields of its JSON records
    Show {
        /// [default: that of --dataset]
        name: Option<DatasetName>,
        /// Read every archive whose fields are not yet known, however long that takes
        #[arg(long)]
        all_fields: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Change a dataset's settings
    Set {
        /// [default: that of --dataset]
        name: Option<DatasetName>,
        #[command(flatten)]
        settings: DatasetSettings,
    },
    /// Put a dataset under a legal hold, so that nothing of it expires or is deleted
    Hold {
        /// [default: that of --dataset]
        name: Option<DatasetName>,
        /// Why, for whoever comes across the hold
        #[arg(long, default_value = "no reason was given", hide_default_value = true)]
        reason: String,
    },
    /// End a dataset's legal hold
    Release { name: DatasetName },
    /// Delete a dataset and its archives
    Delete {
        name: DatasetName,
        /// Go ahead, and do not just say what it holds
        #[arg(long)]
        yes: bool,
    },
}

/// `None` is for ever.
#[derive(Clone, Copy)]
pub struct Retain(pub Option<Duration>);

/// An age past which things are deleted. To jiff `6m` is minutes, and whoever types it here may mean months.
fn age(text: &str) -> Result<Duration, &'static str> {
    if text.trim().trim_start_matches(|digit: char| digit.is_ascii_digit()).trim().eq_ignore_ascii_case("m") {
        return Err("m could be minutes or months; give days, such as 180d, or minutes as 6min");
    }
    duration(text)
}

fn retain(text: &str) -> Result<Retain, &'static str> {
    if ["off", "forever"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(Retain(None));
    }
    let span = age(text)?;
    if span.is_zero() { Err("give a span that is longer than zero, or `off`") } else { Ok(Retain(Some(span))) }
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("settings").required(true).multiple(true)))]
pub struct DatasetSettings {
    /// The zone of event times that have no offset, such as Europe/Paris, +02:00 or UTC
    #[arg(long, allow_hyphen_values = true, group = "settings")]
    pub zone: Option<String>,
    /// How long an archive is kept after its publication, such as 90d, or `off`
    #[arg(long, value_name = "SPAN", value_parser = retain, group = "settings")]
    pub retain: Option<Retain>,
    /// How long an expired archive stays in its store, for searches that are reading it [at first: 1h]
    #[arg(long, value_name = "SPAN", value_parser = duration, group = "settings")]
    pub grace: Option<Duration>,
    /// Go ahead with a shorter retention
    #[arg(long)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum Jobs {
    /// List jobs, newest first
    List {
        /// How many to list
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Show a job, with each object that failed and why
    Show(OneJob),
    /// Wait for a job that another process is running
    Wait(OneJob),
    /// Stop a job. What it has archived stays archived
    Cancel(OneJob),
    /// Run a new job over what an ended one left unarchived
    Retry(OneJob),
}

#[derive(clap::Args)]
pub struct OneJob {
    pub id: JobId,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, one object on a line
    #[arg(long)]
    pub json: bool,
}
