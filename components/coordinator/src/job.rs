//! A job as its store gives it.

use derive_more::{Display, FromStr};
use logbale_task_io::{ArchiveWork, AttemptKey, JobConfig, JobId, RunnerJobId, SourceId};
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray, VariantNames};
use uuid::Uuid;

/// What a job does. Each kind has a [`Planner`](crate::Planner), and the handle does the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString, IntoStaticStr, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobKind {
    #[default]
    Compression,
    Export,
}

impl JobKind {
    pub fn of(config: &JobConfig) -> Self {
        match config.work() {
            None => Self::Compression,
            Some(ArchiveWork::Export(_)) => Self::Export,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = String, parse_err_fn = unknown_status)]
pub enum JobStatus {
    Pending,
    Running,
    Succeeded,
    Failed,
    Killed,
}

fn unknown_status(text: &str) -> String {
    format!("{text:?} is not one of {}", <JobStatus as VariantNames>::VARIANTS.join(", "))
}

impl JobStatus {
    pub const ALL: &[Self] = <Self as VariantArray>::VARIANTS;

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

/// A process that runs jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, FromStr)]
pub struct Owner(pub Uuid);

impl Owner {
    /// It is never alive.
    pub const NOBODY: Self = Self(Uuid::nil());
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub key: AttemptKey,
    /// Whether its plan is complete. Only then may a runner have seen it.
    pub sealed: bool,
    pub runner_job: Option<RunnerJobId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Totals {
    pub objects_archived: u64,
    /// Those that the dataset already had.
    pub objects_skipped: u64,
    /// Those that were left out because their archives have expired. The dataset has no copy of them.
    pub objects_expired: u64,
    pub objects_failed: u64,
    /// Archived objects that were compressed, and are held by their content.
    pub objects_decoded: u64,
    pub source_bytes_planned: u64,
    pub source_bytes_settled: u64,
    /// What the archived objects took in their source.
    pub source_bytes: u64,
    pub uncompressed_bytes: u64,
    pub compressed_bytes: u64,
    pub sources_deleted: u64,
    /// Sources that were to be deleted, and are kept because they are compressed.
    pub sources_compressed: u64,
    /// What an export has written. Their size is `compressed_bytes`.
    pub records: u64,
    pub files: u64,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub kind: JobKind,
    pub config: JobConfig,
    pub source: Option<SourceId>,
    pub retry_of: Option<JobId>,
    pub status: JobStatus,
    /// Why it failed.
    pub message: Option<String>,
    pub owner: Option<Owner>,
    /// Whether all of its objects are in the catalog.
    pub listed: bool,
    pub attempt: Option<Attempt>,
    pub totals: Totals,
    pub created_ms: i64,
    pub finished_ms: Option<i64>,
    /// What holds it up, if it is known that something does.
    pub waiting_for: Option<String>,
}

impl Job {
    /// Whether the job is unfinished and `key` is its attempt.
    pub fn is_in_attempt(&self, key: AttemptKey) -> bool {
        !self.status.is_terminal() && self.attempt.as_ref().is_some_and(|attempt| attempt.key == key)
    }
}
