//! The flags of `serve` and `sources`.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Subcommand;
use logbale_task_io::SourceId;

use super::{Cleanup, Format, JobOptions, Output, duration};

#[derive(clap::Args)]
pub struct Serve {
    /// The address of the API and the web page [default: 127.0.0.1:7419]
    #[arg(long, env = "LOGBALE_LISTEN", value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// A location that callers of the API may archive from and to, beside those in logbale.toml
    #[arg(long, value_name = "LOCATION")]
    pub allow: Vec<OsString>,
    #[command(flatten, next_help_heading = "Options of jobs whose requests leave them out")]
    pub output: Output,
}

#[derive(Subcommand)]
pub enum Sources {
    /// Have `logbale serve` keep archiving a location, starting with what is there
    #[command(after_help = "Examples:\n  logbale sources add s3://logs/app --to s3://archives/logs --dataset app\n  \
        logbale sources add s3://logs/app --queue https://sqs.eu-west-1.amazonaws.com/123456789012/log-events")]
    Add(Box<AddSource>),
    /// List sources, with their backlog, lag and last error
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a source, and each object that a job has left, with why and when it is taken again
    Show {
        id: SourceId,
        #[command(flatten)]
        format: Format,
    },
    /// Stop archiving a location. Its jobs go on, and its archives stay
    Remove { id: SourceId },
}

#[derive(clap::Args)]
pub struct AddSource {
    /// A directory, or a prefix in a bucket
    pub location: OsString,
    /// The URL of an SQS queue that gets the location's S3 events
    #[arg(long, value_name = "URL")]
    pub queue: Option<String>,
    /// How often to look for new keys, unless there is a queue [default: 30s]
    #[arg(long, value_name = "SPAN", value_parser = duration)]
    pub scan_every: Option<Duration>,
    /// How often to list every key, for those that came late or were written again [default: 1h]
    #[arg(long, value_name = "SPAN", value_parser = duration)]
    pub rescan_every: Option<Duration>,
    /// Make a job once this much has gathered [default: 256MiB]
    #[arg(long, value_name = "SIZE")]
    pub batch_size: Option<ByteSize>,
    /// Make a job once the first object has waited this long [default: 5m]
    #[arg(long, value_name = "SPAN", value_parser = duration)]
    pub batch_age: Option<Duration>,
    #[command(flatten)]
    pub options: JobOptions,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub cleanup: Cleanup,
}
