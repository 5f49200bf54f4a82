//! The values that pass between logbale's components: ids, names, locations, job configs, and task
//! inputs and outputs in their versioned msgpack form.
//!
//! This crate does no I/O, and none of its types can hold a secret.

mod ids;
mod job;
mod location;
mod message;
mod task;

pub use ids::{ArchiveName, AttemptKey, DatasetName, JobId, ObjectId, RunnerJobId};
pub use job::{CompressionOptions, ConfigError, InputConfig, JobConfig, OutputConfig, Selection};
pub use location::{Key, Location, ObjectMeta, StoreRef};
pub use message::{DecodeError, Message};
pub use task::{ExecutionPolicy, PlannedTask, TaskId, TaskInput, TaskObject, TaskOutput};
