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
mod jobs;
mod migrate;
mod objects;
mod owner;
mod ownership;
mod published;
mod repair;
mod retention;
mod runner;
mod sources;
mod spent;
mod sql;
mod tombstones;
mod transaction;

pub use archives::UnsettledArchive;
pub use attempts::{Claimed, Persist, Settlement};
pub use census::Census;
pub use commit::{ArchiveContents, Commit, Note, Placed, TaskResult, TaskState};
pub use connection::Catalog;
pub use datasets::{Dataset, Field, MAX_FIELDS};
pub use error::{Error, Result};
pub use jobs::{Attempt, Job, JobStatus, NewJob, Totals};
pub use objects::{JobObject, ListedObject, Position};
pub use owner::Owner;
pub use published::{Archive, ArchivedObject, Growth};
pub use repair::{Adoption, FoundArchive};
pub use runner::{RunnerState, RunnerTask};
pub use sources::{Source, Waiting};
pub use spent::SpentGroup;
pub use tombstones::{Backlog, DeletionRecord, Queue, Tombstone, TombstoneKind};
