//! The catalog: all of logbale's SQL, each query written once for every dialect.
//!
//! Writers take turns, so a transaction sees no other's changes. Every method waits out an outage,
//! and is safe to repeat when its reply was lost. This crate never touches an object's bytes.

mod archives;
mod attempts;
mod commit;
mod connection;
mod datasets;
mod error;
mod jobs;
mod objects;
mod owner;
mod published;
mod repair;
mod runner;
mod sql;

pub use archives::{Tombstone, UnsettledArchive};
pub use attempts::{Claimed, Persist, Settlement};
pub use commit::{ArchiveContents, Commit, Note, Placed, TaskResult, TaskState};
pub use connection::Catalog;
pub use datasets::{Dataset, Field, MAX_FIELDS};
pub use error::{Error, Result};
pub use jobs::{Attempt, Job, JobStatus, Totals};
pub use objects::{JobObject, ListedObject, Position};
pub use owner::Owner;
pub use published::{Archive, ArchivedObject, Growth};
pub use repair::{Adoption, FoundArchive};
pub use runner::{RunnerState, RunnerTask};
