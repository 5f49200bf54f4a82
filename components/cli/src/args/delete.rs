//! The flags of the commands that delete.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::BoolishValueParser;

use super::{Format, duration};

#[derive(Clone, Copy, Default, clap::Args)]
#[command(next_help_heading = "Deleting sources")]
pub struct Cleanup {
    /// Delete each source once its archive has been read back, if it is still the version that was archived
    #[arg(long)]
    pub delete_sources: bool,
    /// Delete compressed sources too. Their content is kept exactly, and their containers' own bytes are not
    #[arg(long, requires = "delete_sources")]
    pub accept_recompression: bool,
    /// Declare that no key or file is ever written again, on a server or shared file system that gives no proof
    #[arg(long, requires = "delete_sources")]
    pub write_once: bool,
    /// How long a local file must have gone unmodified before it is deleted [default: 10m], or a source takes it [default: 1m]
    #[arg(long, value_name = "SPAN", value_parser = duration)]
    pub quiet_for: Option<Duration>,
}

#[derive(clap::Args)]
pub struct Clean {
    /// Print what would expire or be deleted, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Deletions {
    /// How many to list [default: all]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// List what would be deleted
    Test,
    /// Delete it
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OnError {
    /// Stop at the first key that cannot be deleted
    Halt,
    /// Go on, and retry such keys after the first full pass
    Continue,
}

#[derive(clap::Args)]
pub struct Purge {
    /// An object or a directory: `logs` covers `logs/x`, and never `logs2`
    pub location: OsString,
    #[arg(long, env = "LOGBALE_PURGE_MODE", default_value = "test", ignore_case = true)]
    pub mode: Mode,
    #[arg(skip)]
    pub mode_is_typed: bool,
    /// Confirm a delete mode that comes from the environment or .env
    #[arg(long)]
    pub yes: bool,
    /// Take only objects whose path below the location matches this regular expression
    #[arg(long, env = "LOGBALE_PURGE_REGEX", value_name = "RE")]
    pub regex: Option<String>,
    /// Take only objects that were last modified at least this long ago, such as 30d
    #[arg(long, env = "LOGBALE_PURGE_OLDER_THAN", value_name = "SPAN", value_parser = super::age)]
    pub older_than: Option<Duration>,
    /// Match the location as a plain string, so that `logs` covers `logs2` too
    #[arg(long)]
    pub raw_prefix: bool,
    /// Allow a location that is a whole bucket
    #[arg(long)]
    pub whole_bucket: bool,
    /// Take logbale's archives and their markers too
    #[arg(long)]
    pub include_archives: bool,
    /// How many batches of deletes may be in flight
    #[arg(long, env = "LOGBALE_PURGE_CONCURRENCY", default_value = "16", value_name = "N", value_parser = concurrency)]
    pub concurrency: NonZeroUsize,
    #[arg(long, env = "LOGBALE_PURGE_ON_ERROR", default_value = "halt", ignore_case = true)]
    pub on_error: OnError,
    /// How many more passes the keys that failed get, with --on-error continue
    #[arg(long, env = "LOGBALE_PURGE_RETRIES", default_value_t = 3, value_name = "N")]
    pub retries: u32,
    /// Whether to show the counts and the rate as it goes
    #[arg(long, env = "LOGBALE_PURGE_PROGRESS", default_value = "true", value_name = "BOOL", action = clap::ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub progress: bool,
    #[command(flatten)]
    pub format: Format,
}

fn concurrency(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= 256).ok_or("give a whole number from 1 to 256")
}
