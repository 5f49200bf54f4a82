//! A task: one job's share of objects, which yields one archive.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    ArchiveName, AttemptKey, CompressionOptions, DatasetName, JobId, Location, Message, ObjectId, ObjectMeta, StoreRef,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskId {
    pub job: JobId,
    pub attempt: AttemptKey,
    pub index: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskInput {
    pub id: TaskId,
    pub dataset: DatasetName,
    /// The directory under which the dataset has its directory of archives.
    pub destination: Location,
    pub options: CompressionOptions,
    /// The sum of the objects' decoded sizes, estimated where they are compressed.
    pub estimated_bytes: u64,
    pub stores: Vec<StoreRef>,
    /// In the order that they take in the archive.
    pub objects: Vec<TaskObject>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskObject {
    pub id: ObjectId,
    /// An index into [`TaskInput::stores`].
    pub store: usize,
    pub meta: ObjectMeta,
}

/// What a task committed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskOutput {
    /// `None` if every object failed.
    pub archive: Option<ArchiveName>,
    pub objects_archived: u64,
    pub objects_failed: u64,
    pub uncompressed_bytes: u64,
    pub compressed_bytes: u64,
}

/// How a runner is to treat one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExecutionPolicy {
    /// How often the task runs again after failing. An outage is no failure.
    pub retries: u32,
    /// The task has failed once it makes no progress for this long.
    pub stall_timeout: Duration,
    /// How often a commit that times out is sent again before the task starts over.
    pub commit_retries: u32,
    pub commit_timeout: Duration,
}

/// What a runner is handed for each task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedTask {
    pub index: u32,
    /// A [`TaskInput`] as msgpack.
    pub input: Vec<u8>,
    pub policy: ExecutionPolicy,
}

impl Message for TaskInput {
    const VERSION: u32 = 1;
}

impl Message for TaskOutput {
    const VERSION: u32 = 1;
}

impl Message for ExecutionPolicy {
    const VERSION: u32 = 1;
}
