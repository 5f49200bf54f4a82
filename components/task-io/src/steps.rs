//! Jobs whose work is archives. Each is a list of steps, and takes every step through its rounds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DecodeError, Location, Message, StoreRef, TaskId, TaskInput};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArchiveWork {
    Export(ExportConfig),
}

impl ArchiveWork {
    /// No step starts a round before all have ended the one before.
    pub fn rounds(&self) -> u32 {
        match self {
            Self::Export(export) => 1 + u32::from(export.has_columns()),
        }
    }
}

/// As it was asked for. The files go to the job's destination.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExportConfig {
    pub query: String,
    pub ignore_case: bool,
    pub format: ExportFormat,
    pub fields: Option<String>,
    pub prefix: Option<Location>,
    pub since: Option<String>,
    pub until: Option<String>,
}

impl ExportConfig {
    /// Whether a first round must find the columns that all files are to have.
    pub fn has_columns(&self) -> bool {
        self.format == ExportFormat::Parquet || (self.format == ExportFormat::Csv && self.fields.is_none())
    }
}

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
    strum::IntoStaticStr,
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ExportFormat {
    #[default]
    Parquet,
    Jsonl,
    Csv,
}

/// Some archives, which one task of each round reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Each one's id, with the ordinals of the objects that are read, unless that is all.
    pub archives: Vec<(i64, Option<Vec<usize>>)>,
    pub content_bytes: u64,
}

/// What all of a job's steps share. Each commit may add to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// The name of its files is this and a step's number, so a step that is repeated writes the same file.
    pub name: String,
    /// When the job was made, and its window then, in microseconds since 1970.
    pub now: i64,
    pub window: [Option<i64>; 2],
    /// Each key with a bit for each type that it has held, in order of first sight.
    pub columns: Vec<(String, u8)>,
    /// Whether some value has no column.
    pub has_others: bool,
    /// How many objects could not be read as text or not in full, and what was wrong with the first.
    pub flaws: (u64, Option<String>),
    /// How many archives were deleted before they were read.
    pub deleted: u64,
}

impl Findings {
    /// A table has no more columns than this, beside those of its own.
    pub const MAX_COLUMNS: usize = 1000;

    pub fn add(&mut self, found: &Self) {
        let mut places: BTreeMap<_, _> = self.columns.iter().map(|(key, _)| key.clone()).zip(0..).collect();
        for (key, types) in &found.columns {
            let place = *places.entry(key.clone()).or_insert(self.columns.len());
            self.columns.extend((place == self.columns.len()).then(|| (key.clone(), 0)));
            self.columns[place].1 |= types;
        }
        self.has_others |= found.has_others || self.columns.len() > Self::MAX_COLUMNS;
        self.columns.truncate(Self::MAX_COLUMNS);
        self.deleted += found.deleted;
        self.flaws = (self.flaws.0 + found.flaws.0, self.flaws.1.take().or_else(|| found.flaws.1.clone()));
    }
}

/// One round of one step. The rest is in the catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepInput {
    pub id: TaskId,
    pub step: u32,
    pub round: u32,
    /// The store that it writes to.
    pub store: StoreRef,
}

impl Message for Step {
    const VERSION: u32 = 1;
}

impl Message for Findings {
    const VERSION: u32 = 1;
}

/// A worker of release 0.1 says that this is too new for it.
impl Message for StepInput {
    const VERSION: u32 = 2;
}

/// The input of a task of any kind.
pub enum AnyTask {
    Compression(Box<TaskInput>),
    Step(StepInput),
}

impl AnyTask {
    pub fn from_msgpack(bytes: &[u8]) -> Result<Self, DecodeError> {
        match TaskInput::from_msgpack(bytes) {
            Err(DecodeError::TooNew { .. }) => StepInput::from_msgpack(bytes).map(Self::Step),
            input => input.map(|input| Self::Compression(input.into())),
        }
    }
}
