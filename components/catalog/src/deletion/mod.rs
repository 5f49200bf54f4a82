//! What is to be deleted, and the record of what has been.

mod cleanup;
mod record;
mod tombstones;

pub use cleanup::CleanupGroup;
pub use record::DeletionRecord;
pub use tombstones::{Backlog, Queue, Tombstone, TombstoneKind};
