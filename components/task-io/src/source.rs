//! A location that the service keeps archiving.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{JobConfig, Location, Message, Selection};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceConfig {
    pub location: Location,
    /// The config of each of its jobs. Its selection is the location with the filters.
    pub job: JobConfig,
    /// The URL of an SQS queue that gets the location's S3 events.
    pub queue: Option<String>,
    pub schedule: Schedule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    /// Between looks for new keys, unless there is a queue.
    pub scan_every: Duration,
    /// Between listings of every key.
    pub rescan_every: Duration,
    /// Objects become a job once they hold this many bytes, or the first has waited this long.
    pub batch_size: u64,
    pub batch_age: Duration,
    /// A local file is left alone until it has gone unmodified this long.
    pub quiet_for: Duration,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            scan_every: Duration::from_secs(30),
            rescan_every: Duration::from_secs(3600),
            batch_size: 256 << 20,
            batch_age: Duration::from_secs(300),
            quiet_for: Duration::from_secs(60),
        }
    }
}

impl SourceConfig {
    pub fn selection(&self) -> Selection {
        self.job.selection().cloned().unwrap_or_default()
    }
}

impl Message for SourceConfig {
    const VERSION: u32 = 1;
}
