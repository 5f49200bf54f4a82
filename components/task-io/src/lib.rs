//! The values that pass between logbale's components: ids, names, locations, job configs, and task
//! inputs and outputs in their versioned msgpack form.
//!
//! This crate does no I/O, and none of its types can hold a secret.

mod filter;
mod ids;
mod job;
mod location;
mod message;
mod reading;
mod settings;
mod source;
mod steps;
mod storage;
mod task;
#[cfg(test)]
mod tests;

pub use filter::Filter;
pub use ids::{ArchiveName, AttemptKey, DatasetName, JobId, ObjectId, RunnerJobId, SourceId};
pub use job::{CompressionOptions, ConfigError, InputConfig, JobConfig, OutputConfig, Reach, Selection, SourceCleanup};
pub use location::{Key, Location, ObjectMeta, Service, StoreRef};
pub use message::{DecodeError, Message};
pub use reading::{DateOrder, Reading};
pub use settings::{RetainBy, SavedSettings};
pub use source::{Schedule, SourceConfig};
pub use steps::{AnyTask, ArchiveWork, ExportConfig, ExportFormat, Findings, Step, StepInput};
pub use storage::Storage;
pub use task::{ExecutionPolicy, PlannedTask, TaskId, TaskInput, TaskObject, TaskOutput};
