//! The catalog: all of logbale's SQL, each query written once for every dialect.
//!
//! Writers take turns, so a transaction sees no other's changes. Every method waits out an outage,
//! and is safe to repeat when its reply was lost. This crate never touches an object's bytes.

#[macro_use]
mod macros;

mod archives;
mod attempts;
mod census;
mod commit;
mod connection;
mod datasets;
mod dialect;
mod ending;
mod error;
mod history;
mod job_store;
mod jobs;
mod machines;
mod migrate;
mod objects;
mod owner;
mod ownership;
mod published;
mod repair;
mod reserve;
mod retention;
mod runner;
mod settings;
mod source_backlog;
mod source_cleanup;
mod sources;
mod sql;
mod tombstones;
mod transaction;
mod waiting;

pub use archives::UnsettledArchive;
pub use census::Census;
pub use commit::{ArchiveContents, Commit, Note, Placed, TaskResult, TaskState};
pub use connection::Catalog;
pub use datasets::{Dataset, Field, MAX_FIELDS};
pub use error::{Error, Result};
pub use jobs::NewJob;
pub use logbale_coordinator::{
    Attempt, Claimed, Job, JobKind, JobObject, JobStatus, OwnJob, Owner, Persist, Position, Settlement, Totals, Wait,
};
pub use objects::ListedObject;
pub use published::{Archive, ArchivedObject, Growth, KeySpan};
pub use repair::{Adoption, FoundArchive, UNKNOWN_CATALOG};
pub use reserve::Reserve;
pub use runner::{RunnerState, RunnerTask};
pub use settings::{Restored, UnsavedSettings};
pub use source_backlog::{Failure, Waiting};
pub use source_cleanup::CleanupGroup;
pub use sources::Source;
pub use tombstones::{Backlog, DeletionRecord, Queue, Tombstone, TombstoneKind};
