//! What a job asks for.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ArchiveWork, DatasetName, Location, Message, Storage};

const LEVELS: RangeInclusive<u8> = 1..=19;
/// Below this, an archive is mostly manifest. Above it, one retry repeats hours of work.
const TARGET_SIZES: RangeInclusive<u64> = 1 << 10..=1 << 36;
const TIMESTAMP_KEY_LENS: RangeInclusive<usize> = 1..=1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("a job's input must be object metadata; list its locations into the catalog first")]
    UnsupportedInputConfig,
    #[error("{0:?} cannot name a dataset: use 1 to 64 ASCII letters, digits and underscores")]
    InvalidDataset(String),
    #[error("a filter is not a valid regular expression: {0}")]
    Filter(String),
    #[error("{0}")]
    Storage(&'static str),
    #[error("{option} must be {allowed}")]
    OutOfRange { option: &'static str, allowed: &'static str },
}

/// A request to archive some objects into a dataset, as it was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobConfig {
    pub input: InputConfig,
    pub dataset: String,
    pub output: OutputConfig,
    /// Set if each source is to be deleted once it is archived.
    pub cleanup: Option<SourceCleanup>,
}

/// On what terms a job's sources are deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceCleanup {
    /// The user's word that no key or file is ever written again, where that cannot be checked.
    pub write_once: bool,
    /// Whether compressed sources go too, though their containers' own bytes are not kept.
    pub accept_recompression: bool,
    /// How long a local file must have gone unmodified.
    pub quiet_for: Duration,
}

impl Default for SourceCleanup {
    fn default() -> Self {
        Self { write_once: false, accept_recompression: false, quiet_for: Duration::from_secs(600) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputConfig {
    /// Locations that have yet to be listed.
    Locations(Selection),
    /// The object metadata rows that the catalog holds for the job.
    ObjectMetadata { listed_from: Option<Selection> },
    /// The steps that the catalog holds for the job. `host` is the machine that a local destination is on.
    Archives { work: ArchiveWork, host: Option<String> },
}

/// Which objects a job's sources stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Those that they [cover](Location::covers).
    #[default]
    Covered,
    /// Those whose keys start with theirs.
    Prefixed,
    /// Some that the request named, which the job has from its start.
    Named,
}

/// The objects under some locations whose keys pass the filters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub sources: Vec<Location>,
    /// The machine that the local sources are on, if others share the catalog and not the files.
    pub host: Option<String>,
    pub reach: Reach,
    /// Regular expressions. If there are any, an object must match one.
    pub include: Vec<String>,
    /// Regular expressions, of which an object must match none.
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputConfig {
    /// The directory under which each dataset has a directory of archives.
    pub destination: Location,
    /// How many decoded bytes of logs go into one archive.
    pub target_archive_size: u64,
    pub compression_level: i64,
    pub timestamp_key: Option<String>,
    pub unstructured: bool,
    #[serde(default)]
    pub storage: Storage,
}

/// The validated options that all of a job's tasks share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompressionOptions {
    pub target_archive_size: u64,
    pub compression_level: u8,
    pub timestamp_key: Option<String>,
    pub unstructured: bool,
    #[serde(default)]
    pub storage: Storage,
}

impl Message for JobConfig {
    const VERSION: u32 = 1;
}

impl OutputConfig {
    /// The default options, with archives going to `destination`.
    pub fn new(destination: Location) -> Self {
        Self {
            destination,
            target_archive_size: 256 << 20,
            compression_level: 3,
            timestamp_key: None,
            unstructured: false,
            storage: Storage::default(),
        }
    }

    pub fn options(&self) -> Result<CompressionOptions, ConfigError> {
        let out_of_range = |option, allowed| ConfigError::OutOfRange { option, allowed };
        let compression_level = u8::try_from(self.compression_level)
            .ok()
            .filter(|level| LEVELS.contains(level))
            .ok_or(out_of_range("the compression level", "from 1 to 19"))?;
        if !TARGET_SIZES.contains(&self.target_archive_size) {
            return Err(out_of_range("the target archive size", "from 1 KiB to 64 GiB"));
        }
        if self.timestamp_key.as_ref().is_some_and(|key| !TIMESTAMP_KEY_LENS.contains(&key.len())) {
            return Err(out_of_range("the timestamp key", "1 to 1,024 bytes long"));
        }
        self.storage.check(&self.destination.store)?;
        Ok(CompressionOptions {
            target_archive_size: self.target_archive_size,
            compression_level,
            timestamp_key: self.timestamp_key.clone(),
            unstructured: self.unstructured,
            storage: self.storage.clone(),
        })
    }
}

impl JobConfig {
    /// The dataset and options of a job that is ready to run.
    pub fn validate(&self) -> Result<(DatasetName, CompressionOptions), ConfigError> {
        match self.input {
            InputConfig::ObjectMetadata { .. } => Ok((self.dataset.parse()?, self.output.options()?)),
            InputConfig::Locations(_) | InputConfig::Archives { .. } => Err(ConfigError::UnsupportedInputConfig),
        }
    }

    /// The locations that the job's objects come from, if it names any.
    pub fn selection(&self) -> Option<&Selection> {
        match &self.input {
            InputConfig::Locations(selection) => Some(selection),
            InputConfig::ObjectMetadata { listed_from } => listed_from.as_ref(),
            InputConfig::Archives { .. } => None,
        }
    }

    /// What it does with archives, unless it makes them from sources.
    pub fn work(&self) -> Option<&ArchiveWork> {
        if let InputConfig::Archives { work, .. } = &self.input { Some(work) } else { None }
    }

    /// Lets only `host` archive its objects.
    pub fn pin_to(&mut self, host: Option<String>) {
        if let InputConfig::ObjectMetadata { listed_from: Some(selection) } = &mut self.input {
            selection.host = host;
        }
    }

    /// The only machine that can run it, if others share the catalog and not the files.
    pub fn host(&self) -> Option<&str> {
        match &self.input {
            InputConfig::Archives { host, .. } => host.as_deref(),
            _ => self.selection()?.host.as_deref(),
        }
    }
}
