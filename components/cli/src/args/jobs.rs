//! The flags of `compress` and `jobs`.

use std::ffi::OsString;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Subcommand;
use clap::builder::BoolishValueParser;
use logbale_task_io::JobId;

use super::{Cleanup, Format};

#[derive(clap::Args)]
pub struct Compress {
    /// Files, directories, or objects or prefixes in buckets; - is standard input
    #[arg(required_unless_present = "job_config", value_name = "SOURCE")]
    pub sources: Vec<OsString>,
    /// The path or location that standard input is to be archived as
    #[arg(long, value_name = "NAME", conflicts_with_all = ["job_config", "detach", "delete_sources", "include", "exclude"])]
    pub name: Option<OsString>,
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
pub struct Estimate {
    /// Files, directories, or objects or prefixes in buckets
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<OsString>,
    #[command(flatten)]
    pub options: JobOptions,
    #[command(flatten)]
    pub format: Format,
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
    /// The archives' storage class, such as STANDARD_IA or GLACIER_IR, or on Azure their tier, such as Cool
    #[arg(long, env = "LOGBALE_STORAGE_CLASS", value_name = "CLASS")]
    pub storage_class: Option<String>,
    /// The KMS key that S3 is to encrypt the archives and the files beside them with
    #[arg(long, env = "LOGBALE_SSE_KMS_KEY_ID", value_name = "KEY")]
    pub sse_kms_key_id: Option<String>,
    /// A tag for each archive. It may repeat
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tag)]
    pub tags: Vec<(String, String)>,
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("give it as in team=payments")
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
