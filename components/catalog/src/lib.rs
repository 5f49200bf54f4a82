//! The catalog: all of logbale's SQL, by subject, and each query written once for every dialect.
//!
//! Writers take turns, so a transaction sees no other's changes. Every method waits out an outage,
//! and is safe to repeat when its reply was lost. This crate never touches an object's bytes.

#[macro_use]
mod macros;

mod archives;
mod census;
mod database;
mod datasets;
mod deletion;
mod error;
mod jobs;
mod objects;
mod sources;

pub use archives::{Adoption, Archive, ArchiveContents, FoundArchive, KeySpan, UNKNOWN_CATALOG, UnsettledArchive};
pub use census::Census;
#[cfg(feature = "checks")]
pub use database::first_schema;
pub use database::{Catalog, Reserve};
pub use datasets::{Dataset, DatasetChange, Field, MAX_FIELDS, Restored, Retention, UnsavedSettings};
pub use deletion::{Backlog, CleanupGroup, DeletionRecord, Queue, Tombstone, TombstoneKind};
pub use error::{Error, Result};
pub use jobs::{
    Commit, ListedObject, NewJob, Note, RunnerState, RunnerTask, StepResult, TaskResult, TaskState, name_group,
};
pub use logbale_coordinator::{
    Attempt, Claimed, Job, JobKind, JobObject, JobStatus, OwnJob, Owner, Persist, Position, Settlement, Totals, Wait,
};
pub use objects::{ArchivedObject, Growth, ObjectPage, Placed};
pub use sources::{Failure, Source, Waiting};
