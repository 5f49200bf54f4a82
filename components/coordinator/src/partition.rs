//! Cuts a job's objects into tasks. The catalog gives them with like names together.

use logbale_records::estimate_decoded_size;
use logbale_task_io::{ExecutionPolicy, Message, PlannedTask, TaskInput, TaskObject};

use crate::JobObject;

/// Bounds the memory of a task's input, its manifest and its commit.
const MAX_OBJECTS: usize = 20_000;
const MAX_KEY_BYTES: usize = 4 << 20;

pub(crate) struct Partitioner {
    /// The task that is being filled.
    task: TaskInput,
    key_bytes: usize,
    policy: ExecutionPolicy,
    full: Vec<PlannedTask>,
}

impl Partitioner {
    /// `first` is the attempt's first task, with no objects yet.
    pub fn new(first: TaskInput, policy: ExecutionPolicy) -> Self {
        Self { task: first, key_bytes: 0, policy, full: Vec::new() }
    }

    pub fn add(&mut self, JobObject { id, store, meta, .. }: JobObject) {
        let size = estimate_decoded_size(&meta.key, meta.size);
        if self.task.objects.len() == MAX_OBJECTS
            || self.key_bytes + meta.key.len() > MAX_KEY_BYTES
            || self.task.estimated_bytes.saturating_add(size) > self.task.options.target_archive_size
        {
            self.close_task();
        }
        let stores = &mut self.task.stores;
        let store = stores.iter().position(|known| *known == store).unwrap_or_else(|| {
            stores.push(store);
            stores.len() - 1
        });
        self.key_bytes += meta.key.len();
        self.task.estimated_bytes = self.task.estimated_bytes.saturating_add(size);
        self.task.objects.push(TaskObject { id, store, meta });
    }

    /// Ends the task that is being filled, unless it is empty.
    pub fn close_task(&mut self) {
        if !self.task.objects.is_empty() {
            self.full.push(PlannedTask {
                index: self.task.id.index,
                input: self.task.to_msgpack(),
                policy: self.policy,
            });
            self.task.id.index += 1;
            self.task.objects.clear();
            self.task.stores.clear();
            (self.task.estimated_bytes, self.key_bytes) = (0, 0);
        }
    }

    /// The tasks that have been closed since the last call.
    pub fn take_tasks(&mut self) -> Vec<PlannedTask> {
        std::mem::take(&mut self.full)
    }
}
