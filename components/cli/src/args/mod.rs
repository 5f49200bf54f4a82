//! The command line.

mod datasets;
mod delete;
mod jobs;
mod objects;
mod search;
mod service;
mod values;

use std::num::NonZeroU16;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use jiff::SignedDuration;
use logbale_task_io::DatasetName;

pub use datasets::{DatasetSettings, Datasets};
pub use delete::{Clean, Cleanup, Deletions, Mode, OnError, Purge};
pub use jobs::{Compress, Estimate, JobOptions, Jobs, OneJob, Output};
pub use objects::{Cat, Extract, Ls, Rebuild, Verify};
pub use search::{Asking, Export, Grep, Range, Search};
pub use service::{AddSource, Serve, Sources};
pub use values::{Retain, memory, span};
use values::{age, duration, log_level, threads};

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
    /// How much memory to plan for, such as 2GB [default: nine tenths of the machine's or container's]
    #[arg(long, global = true, env = "LOGBALE_MEMORY", value_name = "SIZE", value_parser = memory)]
    pub memory: Option<ByteSize>,
    /// How long to wait for a service that does not answer [default: 5m]
    #[arg(long, global = true, env = "LOGBALE_GIVE_UP_AFTER", value_name = "SPAN", value_parser = span)]
    pub give_up_after: Option<SignedDuration>,
    /// The least that is logged: error, warn, info or debug [default: warn, and info for a service]
    #[arg(long, global = true, env = "LOGBALE_LOG_LEVEL", value_name = "LEVEL", value_parser = log_level)]
    pub log_level: Option<tracing::Level>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Archive the objects that a dataset does not have yet
    #[command(
        after_help = "Examples:\n  logbale compress /var/log/app\n  logbale compress s3://logs/2026 --to s3://archives/logs"
    )]
    Compress(Compress),
    /// Say what archiving some sources would save and take, from a sample. It writes nothing
    #[command(after_help = "Example:\n  logbale estimate s3://logs/2026 --level 9")]
    Estimate(Estimate),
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
    /// Write the records that match a KQL query to files: Parquet, JSON lines or CSV
    #[command(
        after_help = "Example:\n  logbale export 'status >= 500' --since 7d --to s3://reports/errors --format parquet"
    )]
    Export(Export),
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

impl Command {
    /// Whether it deletes archives, or clears the way for that.
    pub fn may_free_space(&self) -> bool {
        matches!(
            self,
            Self::Clean(Clean { dry_run: false, .. })
                | Self::Serve(_)
                | Self::Datasets(
                    Datasets::Set { .. } | Datasets::Hold { .. } | Datasets::Release { .. } | Datasets::Delete { .. }
                )
                | Self::Jobs(Jobs::Cancel(_))
                | Self::Sources(Sources::Remove { .. })
        )
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, one object on a line
    #[arg(long)]
    pub json: bool,
}
