//! A task's commit, and its notes about objects.

use logbale_archive::{Entry, Hash, Manifest};
use logbale_records::Times;
use logbale_task_io::{ArchiveName, JobId, Location, Message, ObjectId, TaskId, TaskInput, TaskOutput};

use crate::sql::{BATCH, Row, Sql, sql, storable};
use crate::transaction::{Named, Tx};
use crate::{Catalog, KeySpan, Result};

/// Why an object failed, or a warning about one that was archived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub object: ObjectId,
    pub failed: bool,
    pub message: String,
}

impl Note {
    pub fn failure(object: ObjectId, message: String) -> Self {
        Self { object, failed: true, message }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub object: ObjectId,
    /// Its place in the manifest.
    pub ordinal: usize,
    pub content_size: u64,
    pub hash: Hash,
    /// That of its container, if it came in one.
    pub source_hash: Option<Hash>,
}

/// An archive that is durable in its store.
#[derive(Clone, Debug)]
pub struct ArchiveContents {
    pub name: ArchiveName,
    pub size: u64,
    pub object_count: usize,
    pub times: Times,
    pub keys: Option<KeySpan>,
    /// The objects that are to have their place in it.
    pub objects: Vec<Placed>,
}

impl ArchiveContents {
    /// `ids` are those of the manifest's objects, in order.
    pub fn new(name: ArchiveName, size: u64, manifest: &Manifest, ids: impl IntoIterator<Item = ObjectId>) -> Self {
        let place = |(ordinal, (entry, object)): (usize, (&Entry, ObjectId))| Placed {
            object,
            ordinal,
            content_size: entry.content_len(),
            hash: entry.hash,
            source_hash: entry.source.map(|source| source.hash),
        };
        let mut times = Times::default();
        manifest.blocks.iter().for_each(|block| times.include(block.times));
        Self {
            name,
            size,
            object_count: manifest.entries.len(),
            times,
            keys: KeySpan::of(manifest),
            objects: manifest.entries.iter().zip(ids).enumerate().map(place).collect(),
        }
    }

    fn content_size(&self) -> u64 {
        self.objects.iter().map(|placed| placed.content_size).sum()
    }
}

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
fn select_task(task: TaskId) -> Sql {
    sql!("SELECT output FROM tasks WHERE attempt_key = ? AND task_index = ?", task.attempt, task.index)
}

fn read_task(row: &mut Row) -> Result<TaskState> {
    let output = row.get::<Option<Vec<u8>>>()?.map(|output| TaskOutput::from_msgpack(&output)).transpose()?;
    Ok(output.map_or(TaskState::Open, TaskState::Committed))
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
                match tx.all(select, |row| Ok((row.get::<i64>()?, row.get::<String>()?))).await?.pop() {
                    Some((id, state)) if state == "staged" => staged = Some((id, archive)),
                    Some(_) => return Ok(Commit::Won(output.clone())),
                    None => {}
                }
            }
            let state = tx.all(select_task(task.id), read_task).await?.pop().unwrap_or(TaskState::Obsolete);
            if state != TaskState::Open || staged.is_some() != result.archive.is_some() {
                return Ok(Commit::Lost(state));
            }
            let dataset = tx.id_of(Named::Dataset, &task.dataset).await?;
            for batch in task.objects.chunks(BATCH) {
                // An open task's claims are all there: they go only with its attempt.
                let release = sql!("DELETE FROM placements WHERE dataset_id = ? AND object_id IN", dataset);
                tx.run(release.list(batch.iter().map(|object| object.id))).await?;
            }
            if let Some((id, archive)) = staged {
                tx.publish(id, dataset, job, archive).await?;
            }
            tx.add_notes(job, &result.notes).await?;
            let done = "UPDATE tasks SET output = ? WHERE attempt_key = ? AND task_index = ?";
            tx.run(sql!(done, output.to_msgpack(), task.id.attempt, task.id.index)).await?;
            tx.run(sql!(
                "UPDATE jobs SET objects_archived = objects_archived + ?, objects_decoded = objects_decoded + ?,
                    source_bytes_settled = source_bytes_settled + ?, uncompressed_bytes = uncompressed_bytes + ?,
                    compressed_bytes = compressed_bytes + ? WHERE id = ?",
                output.objects_archived,
                staged.map_or(0, |(_, archive)| archive
                    .objects
                    .iter()
                    .filter(|placed| placed.source_hash.is_some())
                    .count()),
                task.objects.iter().map(|object| object.meta.size).sum::<u64>(),
                output.uncompressed_bytes,
                output.compressed_bytes,
                job
            ))
            .await?;
            let count = "UPDATE counters SET bytes_archived = bytes_archived + ?, bytes_stored = bytes_stored + ?";
            tx.run(sql!(count, output.uncompressed_bytes, output.compressed_bytes)).await?;
            tx.finish(Commit::Won(output.clone()))
        })
        .await
    }

    /// Up to `limit` of a job's notes, each with its object's location.
    pub async fn notes(&self, job: JobId, after: Option<ObjectId>, limit: usize) -> Result<Vec<(Location, Note)>> {
        let select = "SELECT s.name, o.object_key, o.id, n.failed, n.message
            FROM job_notes n JOIN objects o ON o.id = n.object_id JOIN stores s ON s.id = o.store_id
            WHERE n.job_id = ? AND n.object_id > ? ORDER BY n.object_id LIMIT ?";
        let read = |row: &mut Row| {
            Ok((row.location()?, Note { object: ObjectId(row.get()?), failed: row.flag()?, message: row.get()? }))
        };
        self.read(|| sql!(select, job, after.unwrap_or(ObjectId(0)), limit), read).await
    }
}

impl Tx {
    /// Publishes the staged archive `id`.
    pub async fn publish(&mut self, id: i64, dataset: i64, job: JobId, archive: &ArchiveContents) -> Result<()> {
        self.run(sql!(
            "UPDATE archives SET state = 'published', object_count = ?, placed_count = ?, content_size = ?, size = ?,
                first_time = ?, last_time = ?, times_floating = ?, times_unknown = ?, published_ms = <now>
            WHERE id = ? AND state = 'staged'",
            archive.object_count,
            archive.objects.len(),
            archive.content_size(),
            archive.size,
            archive.times.range.map(|(first, _)| first),
            archive.times.range.map(|(_, last)| last),
            archive.times.floating,
            archive.times.unknown,
            id
        ))
        .await?;
        if let Some(KeySpan { store, first, last }) = &archive.keys {
            self.run(sql!(
                "UPDATE archives SET source_store = ?, first_key = ?, last_key = ? WHERE id = ?",
                store,
                first,
                last,
                id
            ))
            .await?;
        }
        self.place(id, dataset, job, &archive.objects).await
    }

    pub async fn place(&mut self, id: i64, dataset: i64, job: JobId, objects: &[Placed]) -> Result<()> {
        for batch in objects.chunks(BATCH) {
            let rows = batch.iter().map(|placed| {
                let hashes: Vec<_> = [placed.hash].iter().chain(&placed.source_hash).flat_map(|hash| hash.0).collect();
                [
                    dataset.into(),
                    placed.object.into(),
                    job.into(),
                    id.into(),
                    placed.ordinal.into(),
                    placed.content_size.into(),
                    hashes.into(),
                ]
            });
            let insert =
                "INSERT INTO placements (dataset_id, object_id, job_id, archive_id, ordinal, content_size, hashes)";
            self.run(sql!(insert).values(rows)).await?;
        }
        Ok(())
    }

    /// Adds notes, and counts the new failures among them.
    pub async fn add_notes(&mut self, job: JobId, notes: &[Note]) -> Result<()> {
        for batch in notes
            .chunk_by(|left, right| left.failed == right.failed)
            .flat_map(|run| run.chunks(BATCH))
            .collect::<Vec<_>>()
        {
            let rows = batch
                .iter()
                .map(|note| [job.into(), note.object.into(), note.failed.into(), storable(&note.message).into()]);
            let insert =
                sql!("<insert unless present> INTO job_notes (job_id, object_id, failed, message)").values(rows);
            let added = self.run(insert).await?;
            if batch[0].failed {
                self.run(sql!("UPDATE jobs SET objects_failed = objects_failed + ? WHERE id = ?", added, job)).await?;
            }
        }
        Ok(())
    }
}
