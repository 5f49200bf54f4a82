//! A dataset's settings, as they are kept beside its archives so that they outlive the catalog.

use serde::{Deserialize, Serialize};

use crate::{DatasetName, Reading};

const PREFIX: &str = "logbale-settings.";
const SUFFIX: &str = ".json";

/// Each catalog has a file of its own in a directory, so none overwrites another's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedSettings {
    pub catalog: String,
    /// The catalogs that are gone, and whose archives this one has taken over.
    pub replaces: Vec<String>,
    pub dataset: DatasetName,
    /// It rises with each change.
    pub version: i64,
    pub hold: Option<String>,
    pub zone: Option<String>,
    pub retain_seconds: Option<u64>,
    pub grace_seconds: u64,
    #[serde(default)]
    pub reading: Reading,
}

impl SavedSettings {
    /// What the name of each such file starts with.
    pub const PREFIX: &str = PREFIX;

    pub fn file_name(catalog: &str) -> String {
        format!("{PREFIX}{catalog}{SUFFIX}")
    }

    pub fn is_file_name(name: &[u8]) -> bool {
        let catalog = name.strip_circumfix(PREFIX.as_bytes(), SUFFIX.as_bytes());
        catalog.is_some_and(|catalog| uuid::Uuid::try_parse_ascii(catalog).is_ok())
    }

    /// Whether a copy of the same dataset's settings, among `all`, says that this one's catalog is gone.
    pub fn is_replaced_among<'a>(&self, all: impl IntoIterator<Item = &'a Self>) -> bool {
        // Two that replace each other are both alive.
        let replaces = |other: &Self| other.replaces.contains(&self.catalog) && !self.replaces.contains(&other.catalog);
        all.into_iter().any(|other| other.dataset == self.dataset && replaces(other))
    }
}
