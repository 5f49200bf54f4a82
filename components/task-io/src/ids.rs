//! Ids and validated names.

use std::str::FromStr;
use std::sync::LazyLock;

use derive_more::{Display, FromStr};
use regex::Regex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::ConfigError;

/// A job's number in the catalog.
#[derive(Clone, Copy, Debug, Display, FromStr, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub i64);

/// The number of an object's metadata row in the catalog.
#[derive(Clone, Copy, Debug, Display, FromStr, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub i64);

/// The number of a registered source in the catalog.
#[derive(Clone, Copy, Debug, Display, FromStr, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceId(pub i64);

/// Names one attempt at a job. Submission is idempotent on it, and commits are fenced by it.
#[derive(Clone, Copy, Debug, Display, FromStr, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptKey(pub Uuid);

/// Whatever a runner calls a job that it has been given.
#[derive(Clone, Debug, Display, FromStr, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunnerJobId(pub String);

/// An archive's name: the time that it was made, and then random bits.
#[derive(Clone, Copy, Debug, Display, FromStr, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ArchiveName(pub Uuid);

impl AttemptKey {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

impl ArchiveName {
    /// Two numbers that are not negative, and that sort as the names of logbale's archives do.
    pub fn rank(self) -> [i64; 2] {
        let (high, low) = self.0.as_u64_pair();
        [high, low].map(|half| half as i64 & i64::MAX)
    }

    /// Added to an archive's key, gives the key of the marker that says it was published.
    pub const MARKER_SUFFIX: &str = ".ok";
    const SUFFIX: &str = ".bale";

    pub fn random() -> Self {
        Self(Uuid::now_v7())
    }

    pub fn file_name(self) -> String {
        format!("{self}{}", Self::SUFFIX)
    }

    /// The archive whose file, or whose marker's file, is called `file_name`.
    pub fn of_file(file_name: &[u8]) -> Option<Self> {
        let archive = file_name.strip_suffix(Self::MARKER_SUFFIX.as_bytes()).unwrap_or(file_name);
        Uuid::try_parse_ascii(archive.strip_suffix(Self::SUFFIX.as_bytes())?).ok().map(Self)
    }
}

/// A dataset's name: 1 to 64 ASCII letters, digits and underscores.
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DatasetName(String);

impl DatasetName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for DatasetName {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

impl TryFrom<String> for DatasetName {
    type Error = ConfigError;

    fn try_from(name: String) -> Result<Self, ConfigError> {
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("^[A-Za-z0-9_]+$").expect("the pattern is valid"));
        if name.len() <= 64 && PATTERN.is_match(&name) {
            Ok(Self(name))
        } else {
            Err(ConfigError::InvalidDataset(name))
        }
    }
}

impl FromStr for DatasetName {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        name.to_owned().try_into()
    }
}
