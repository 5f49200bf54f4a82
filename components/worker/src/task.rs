//! A task's steps, in the order that keeps every leftover known: record, upload, publish, mark.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use logbale_archive::{Entry, Header, Writer};
use logbale_catalog::{ArchiveContents, Catalog, Commit, Note, TaskResult, TaskState};
use logbale_runtime::{blocking, on_own_thread};
use logbale_store::{Store, Upload};
use logbale_task_io::{ArchiveName, ExecutionPolicy, Location, TaskInput, TaskOutput};
use tokio::sync::mpsc;

use crate::fetch::Fetcher;
use crate::pack::{EncodingBlock, Flaw, Flaws, Pass};
use crate::{Control, Error, Result, Worker};

/// One try at a task's archive.
struct Draft<'a> {
    worker: &'a Worker,
    task: &'a Arc<TaskInput>,
    control: &'a Control,
    name: ArchiveName,
    location: Location,
    store: &'a dyn Store,
    source_bytes_done: u64,
}

impl Worker {
    /// Runs a task, unless it has been committed already. `None` means that its attempt is over.
    ///
    /// A task that is dropped leaves its upload until this process ends. Interrupt it instead.
    pub async fn run(
        &self,
        task: Arc<TaskInput>,
        policy: &ExecutionPolicy,
        control: &Control,
    ) -> Result<Option<TaskOutput>> {
        let store = self.stores.open_as(&task.destination.store, &task.options.storage).await?;
        let mut flaws = Flaws::new();
        let mut state = self.catalog.task_state(task.id).await?;
        while state == TaskState::Open {
            let name = ArchiveName::random();
            let location = task.destination.join(task.dataset.as_str()).join(name.file_name());
            let mut draft =
                Draft { worker: self, task: &task, control, name, location, store: &*store, source_bytes_done: 0 };
            let outcome = control.interrupt.run_until_cancelled(draft.publish(&mut flaws, policy)).await;
            let outcome = outcome.unwrap_or(Err(Error::Interrupted));
            draft.settle(matches!(&outcome, Ok(Some(Commit::Won(TaskOutput { archive: Some(_), .. }))))).await;
            state = match outcome? {
                Some(Commit::Won(output)) => {
                    let (job, objects, bytes) = (task.id.job.0, output.objects_archived, output.uncompressed_bytes);
                    tracing::info!(job, task = task.id.index, archive = %name, objects, bytes, "the task has committed");
                    TaskState::Committed(output)
                }
                Some(Commit::Lost(TaskState::Open)) => return Err(Error::Collected),
                Some(Commit::Lost(state)) => state,
                None => TaskState::Open,
            };
        }
        Ok(if let TaskState::Committed(output) = state { Some(output) } else { None })
    }
}

impl Draft<'_> {
    /// `None` means that `flaws` has grown, and the archive must be made again.
    async fn publish(&mut self, flaws: &mut Flaws, policy: &ExecutionPolicy) -> Result<Option<Commit>> {
        // Whichever way this ends, the packer's thread stops too.
        let control = self.control.child();
        let _stop_packer = control.interrupt.clone().drop_guard();
        let (sender, encoding) = mpsc::unbounded_channel();
        let (fetcher, header) = (self.fetcher(flaws, &control).await?, self.header().await?);
        let pass = Pass {
            worker: self.worker.clone(),
            task: self.task.clone(),
            control,
            blocks: sender,
            header: header.clone().into(),
            rules: self.worker.catalog.rules(&self.task.dataset).await?,
            flaws: flaws.clone(),
        };
        let packed = on_own_thread(move || pass.run(fetcher));

        self.worker
            .catalog
            .stage_archive(self.name, &self.task.dataset, &self.location, &self.task.options.storage)
            .await?;
        let mut upload = self.store.upload(&self.location.key, None);
        let (writer, written) = self.upload_blocks(encoding, &mut *upload).await?;
        let entries;
        (*flaws, entries) = packed.await?;
        let archive = match entries {
            None => return Ok(None),
            Some(entries) if entries.is_empty() => None,
            Some(entries) => Some(self.finish(upload, (writer, written), header, entries, flaws).await?),
        };
        let result = TaskResult { archive, notes: flaws.iter().map(|(&index, flaw)| self.note(index, flaw)).collect() };
        for _ in 0..=policy.commit_retries {
            self.control.beat();
            if let Ok(commit) =
                tokio::time::timeout(policy.commit_timeout, self.worker.catalog.commit_if_open(self.task, &result))
                    .await
            {
                return Ok(Some(commit?));
            }
        }
        Err(Error::CommitUnanswered)
    }

    async fn fetcher(&self, flaws: &Flaws, control: &Control) -> Result<Fetcher> {
        let mut stores = Vec::new();
        for store in &self.task.stores {
            stores.push(match &self.task.objects[..] {
                [object] if let Some(piped) = self.worker.stores.piped(&object.meta) => piped,
                _ => self.worker.stores.open(store).await?,
            });
        }
        Ok(Fetcher::new(self.task.clone(), stores, self.readable(flaws).collect(), control.clone()))
    }

    async fn header(&self) -> Result<Header> {
        Ok(Header {
            dataset: self.task.dataset.clone(),
            level: self.task.options.compression_level,
            timestamp_key: self.task.options.timestamp_key.clone(),
            unstructured: self.task.options.unstructured,
            stores: self.task.stores.clone(),
            catalog: Some(self.worker.catalog.identity().await?.to_owned()),
        })
    }

    fn readable(&self, flaws: &Flaws) -> impl Iterator<Item = usize> {
        (0..self.task.objects.len()).filter(|index| !matches!(flaws.get(index), Some(Flaw::Unreadable(_))))
    }

    /// Also gives how many bytes it wrote.
    async fn upload_blocks(
        &mut self,
        mut encoding: mpsc::UnboundedReceiver<EncodingBlock>,
        upload: &mut dyn Upload,
    ) -> Result<(Writer, u64)> {
        let (mut writer, mut written) = (Writer::default(), 0);
        while let Some(mut block) = encoding.recv().await {
            let (packed, source_bytes) = (block.packed().await, block.source_bytes);
            let bytes;
            (bytes, writer) = blocking(move || (writer.add(packed), writer)).await;
            let bytes = Bytes::from(bytes?);
            written += bytes.len() as u64;
            self.write(upload.write(bytes)).await?;
            self.worker.source_bytes_done.fetch_add(source_bytes - self.source_bytes_done, Ordering::Relaxed);
            self.source_bytes_done = source_bytes;
            self.control.beat();
        }
        Ok((writer, written))
    }

    /// Writes the manifest, and makes the archive durable.
    async fn finish(
        &self,
        mut upload: Box<dyn Upload>,
        (writer, written): (Writer, u64),
        header: Header,
        entries: Vec<Entry>,
        flaws: &Flaws,
    ) -> Result<ArchiveContents> {
        let (manifest, tail) = blocking(move || writer.finish(header, entries)).await?;
        let size = written + tail.len() as u64;
        let stored = async {
            upload.write(tail.into()).await?;
            upload.finish().await?;
            self.store.sync().await
        };
        self.write(stored).await?;
        Ok(ArchiveContents::new(
            self.name,
            size,
            &manifest,
            self.readable(flaws).map(|index| self.task.objects[index].id),
        ))
    }

    fn note(&self, index: usize, flaw: &Flaw) -> Note {
        let (Flaw::Unreadable(message) | Flaw::Undecodable(message)) = flaw;
        Note {
            object: self.task.objects[index].id,
            failed: matches!(flaw, Flaw::Unreadable(_)),
            message: message.clone(),
        }
    }

    async fn write(&self, request: impl Future<Output = logbale_store::Result<()>>) -> Result<()> {
        let written = self.control.wait_for(&self.location.store, request).await;
        written.map_err(|error| Error::Write { location: self.task.destination.clone(), error })
    }

    /// Marks the archive or abandons it. The cleaner does either later, if it fails here.
    async fn settle(self, published: bool) {
        let (catalog, name) = (&self.worker.catalog, self.name);
        if published {
            let mark = self.control.wait_for(&self.location.store, mark(catalog, self.store, name, &self.location));
            match self.control.interrupt.run_until_cancelled(mark).await {
                Some(Ok(())) => return,
                Some(Err(error)) => tracing::warn!(archive = %name, "{error}"),
                None => {}
            }
        } else {
            self.worker.source_bytes_done.fetch_sub(self.source_bytes_done, Ordering::Relaxed);
        }
        if let Err(error) = catalog.abandon_unless_published(name, &self.location).await {
            tracing::warn!(archive = %name, "{error}");
        }
    }
}

/// Puts a published archive's marker beside it, and records that.
pub async fn mark(catalog: &Catalog, store: &dyn Store, name: ArchiveName, archive: &Location) -> Result<()> {
    let location = Location::new(&archive.store, &archive.key.with_suffix(ArchiveName::MARKER_SUFFIX));
    let stored = async {
        store.put(&location.key, Bytes::new()).await?;
        store.sync().await
    };
    stored.await.map_err(|error| Error::Write { location: location.clone(), error })?;
    Ok(catalog.mark_if_published(name).await?)
}
