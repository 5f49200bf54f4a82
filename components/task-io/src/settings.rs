//! A dataset's settings, as they are kept beside its archives so that they outlive the catalog.

use serde::{Deserialize, Serialize};

use crate::{DatasetName, Reading};

const PREFIX: &str = "logbale-settings.";
const SUFFIX: &str = ".json";

/// What an archive's retention counts from.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RetainBy {
    #[default]
    Publication,
    /// Its last event, and its publication too if some of its times are unknown.
    EventTime,
}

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
    #[serde(default)]
    pub retain_by: RetainBy,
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
