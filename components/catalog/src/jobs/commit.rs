//! A task's commit.

use logbale_task_io::{Message, TaskId, TaskInput, TaskOutput};
use sqlx::FromRow;

use crate::database::{Named, Row, Sql};
use crate::{ArchiveContents, Catalog, Note, Result};

/// What became of each of a task's objects: it is in the archive, or has a note that says it failed.
#[derive(Clone, Debug)]
pub struct TaskResult {
    pub archive: Option<ArchiveContents>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskState {
    Open,
    Committed(TaskOutput),
    /// Its attempt was replaced or cancelled.
    Obsolete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commit {
    Won(TaskOutput),
    /// Nothing changed, and the caller's upload is a leftover. If the task is still open, the upload was collected.
    Lost(TaskState),
}

impl TaskResult {
    fn output(&self) -> TaskOutput {
        let objects = self.archive.iter().flat_map(|archive| &archive.objects);
        TaskOutput {
            archive: self.archive.as_ref().map(|archive| archive.name),
            objects_archived: objects.clone().count() as u64,
            objects_failed: self.notes.iter().filter(|note| note.failed).count() as u64,
            uncompressed_bytes: objects.map(|placed| placed.content_size).sum(),
            compressed_bytes: self.archive.as_ref().map_or(0, |archive| archive.size),
        }
    }
}

/// A task's row lasts only as long as its attempt is current.
pub(super) fn select_task(task: TaskId) -> Sql {
    sql!("SELECT output FROM tasks WHERE attempt_key = ? AND task_index = ?", task.attempt, task.index)
}

pub(super) fn read_task(row: &Row) -> Result<TaskState> {
    let output = row.get::<Option<Vec<u8>>>()?.map(|output| TaskOutput::from_msgpack(&output)).transpose()?;
    Ok(output.map_or(TaskState::Open, TaskState::Committed))
}

#[derive(FromRow)]
struct ArchiveRow {
    id: i64,
    state: String,
}

impl Catalog {
    pub async fn task_state(&self, task: TaskId) -> Result<TaskState> {
        Ok(self.read(|| select_task(task), read_task).await?.pop().unwrap_or(TaskState::Obsolete))
    }

    /// Publishes the task's archive and settles its objects, or does neither.
    pub async fn commit_if_open(&self, task: &TaskInput, result: &TaskResult) -> Result<Commit> {
        let (job, output) = (task.id.job, result.output());
        self.transact(|mut tx| async {
            let mut staged = None;
            if let Some(archive) = &result.archive {
                let select = sql!("SELECT id, state FROM archives WHERE name = ?", archive.name);
                match tx.all(select, Row::named).await?.pop() {
                    Some(ArchiveRow { id, state }) if state == "staged" => staged = Some((id, archive)),
                    Some(_) => return Ok(Commit::Won(output.clone())),
                    None => {}
                }
            }
            let state = tx.all(select_task(task.id), read_task).await?.pop().unwrap_or(TaskState::Obsolete);
            if state != TaskState::Open || staged.is_some() != result.archive.is_some() {
                return Ok(Commit::Lost(state));
            }
            let dataset = tx.id_of(Named::Dataset, &task.dataset).await?;
            let mut members =
                tx.members_among(job, &task.objects.iter().map(|object| object.id).collect::<Vec<_>>()).await?;
            if let Some((id, archive)) = staged {
                let (places, job) = (tx.publish(id, dataset, job, archive).await?, tx.job(job).await?);
                tx.settle(&job, &mut members, places).await?;
            }
            tx.add_notes(job, &mut members, &result.notes).await?;
            tx.save_members(members).await?;
            let done = "UPDATE tasks SET output = ? WHERE attempt_key = ? AND task_index = ?";
            tx.run(sql!(done, output.to_msgpack(), task.id.attempt, task.id.index)).await?;
            tx.run(sql!(
                "UPDATE jobs SET objects_archived = objects_archived + ?, objects_decoded = objects_decoded + ?,
                    source_bytes_settled = source_bytes_settled + ?, uncompressed_bytes = uncompressed_bytes + ?,
                    compressed_bytes = compressed_bytes + ?, source_bytes = source_bytes + ? WHERE id = ?",
                output.objects_archived,
                staged.map_or(0, |(_, archive)| archive
                    .objects
                    .iter()
                    .filter(|placed| placed.source_hash.is_some())
                    .count()),
                task.objects.iter().map(|object| object.meta.size).sum::<u64>(),
                output.uncompressed_bytes,
                output.compressed_bytes,
                staged.map_or(0, |(_, archive)| archive.source_size()),
                job
            ))
            .await?;
            let count = "UPDATE counters SET bytes_archived = bytes_archived + ?, bytes_stored = bytes_stored + ?";
            tx.run(sql!(count, output.uncompressed_bytes, output.compressed_bytes)).await?;
            tx.finish(Commit::Won(output.clone()))
        })
        .await
    }
}
