//! How logbale waits: out an outage, and for a free core.
//!
//! This crate knows nothing of jobs, stores or archives.

mod cores;
mod outage;

pub use cores::{Cores, blocking, joined, on_own_thread};
pub use outage::{Backoff, MaybeOutage, Outages};
