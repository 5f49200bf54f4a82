//! How logbale waits: out an outage, and for a free core within its memory.
//!
//! This crate knows nothing of jobs, stores or archives.

mod cores;
mod memory;
mod outage;

pub use cores::{Cores, Turn, blocking, joined, on_own_thread, spawned};
pub use memory::{Budget, available_memory};
pub use outage::{Backoff, MaybeOutage, Outages};
