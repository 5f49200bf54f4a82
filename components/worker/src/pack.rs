//! One pass over a task's objects: decodes them, gathers them into blocks, and sets the blocks encoding.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use logbale_archive::{Entry, Hasher, Header, PackedBlock, Packer, PlainBlock, SourceContainer};
use logbale_records::{Container, Rules};
use logbale_runtime::joined;
use logbale_task_io::TaskInput;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::fetch::{Fetcher, Stop};
use crate::{Control, Error, Result, Worker};

/// What a pass found wrong with an object.
#[derive(Clone, Debug)]
pub enum Flaw {
    /// It is left out, for this reason.
    Unreadable(String),
    /// It is stored as the raw bytes that it is, with this warning.
    Undecodable(String),
}

/// By index into the task's objects.
pub type Flaws = BTreeMap<usize, Flaw>;

pub struct EncodingBlock {
    packed: oneshot::Receiver<PackedBlock>,
    /// It encodes the block, and then holds its slot until this is dropped or the task stalls.
    encoder: AbortOnDropHandle<()>,
    /// How many bytes had been read from the sources when it was cut.
    pub source_bytes: u64,
}

impl EncodingBlock {
    pub async fn packed(&mut self) -> PackedBlock {
        match (&mut self.packed).await {
            Ok(packed) => packed,
            Err(_) => {
                joined(&mut self.encoder).await;
                unreachable!("an encoder ends without its block only by a panic")
            }
        }
    }
}

pub struct Pass {
    pub worker: Worker,
    pub task: Arc<TaskInput>,
    pub control: Control,
    pub blocks: mpsc::UnboundedSender<EncodingBlock>,
    pub header: Arc<Header>,
    pub rules: Arc<Rules>,
    pub flaws: Flaws,
}

struct Output<'a> {
    pass: &'a Pass,
    packer: Packer,
    /// Set once a flawed object could not be taken back. The rest of the pass then only looks for
    /// more flaws, so that one further pass is enough.
    spoiled: bool,
    source_bytes: u64,
    /// The current object's own time.
    modified_ns: i64,
}

impl Pass {
    /// Blocks its thread. Gives every flaw so far, and the archive's entries unless the pass must be repeated.
    pub fn run(mut self, mut fetcher: Fetcher) -> Result<(Flaws, Option<Vec<Entry>>)> {
        let mut flaws = std::mem::take(&mut self.flaws);
        let mut output = Output {
            pass: &self,
            packer: Packer::new(
                self.task.estimated_bytes,
                self.task.options.compression_level,
                self.worker.cores.budget().block_len,
                self.header.context(self.rules.clone()),
            ),
            spoiled: false,
            source_bytes: 0,
            modified_ns: 0,
        };
        for (index, object) in self.task.objects.iter().enumerate() {
            let raw = match flaws.get(&index) {
                Some(Flaw::Unreadable(_)) => continue,
                flaw => flaw.is_some(),
            };
            fetcher.start_object(index);
            output.modified_ns = object.meta.modified_ns;
            match output.add(&mut fetcher, object.meta.size, raw) {
                Ok((source, warning)) => {
                    flaws.extend(warning.map(|warning| (index, warning)));
                    output.packer.end_object(object.store, object.meta.clone(), source);
                    output.flush().map_err(|_| Error::Interrupted)?;
                }
                Err(_) if self.is_over() => return Err(Error::Interrupted),
                Err(error) => {
                    let flaw = match fetcher.stop.take() {
                        Some(Stop::Interrupted) => return Err(Error::Interrupted),
                        Some(Stop::Unreadable(error)) => Flaw::Unreadable(error.message),
                        None => Flaw::Undecodable(error.to_string()),
                    };
                    output.spoiled |= !output.packer.discard_object() || matches!(flaw, Flaw::Undecodable(_));
                    flaws.insert(index, flaw);
                }
            }
        }
        if output.spoiled {
            return Ok((flaws, None));
        }
        let (last, entries) = output.packer.finish();
        self.encode(|| last, fetcher.bytes_read).map_err(|_| Error::Interrupted)?;
        Ok((flaws, Some(entries)))
    }

    fn is_over(&self) -> bool {
        self.control.interrupt.is_cancelled() || self.blocks.is_closed()
    }

    /// Waits for a slot, and starts encoding the block that `take` then gives. It fails only if the pass is over.
    fn encode(&self, take: impl FnOnce() -> Option<PlainBlock>, source_bytes: u64) -> io::Result<()> {
        let over = || io::Error::other("the pass is over");
        let slot = self.control.interrupt.run_until_cancelled(async {
            self.control.unstalled().await;
            self.worker.block_slots.clone().acquire_owned().await
        });
        let slot = Handle::current().block_on(slot).ok_or_else(over)?.map_err(|_| over())?;
        let Some(block) = take() else {
            return Ok(());
        };
        let (cores, header, control) = (self.worker.cores.clone(), self.header.clone(), self.control.clone());
        let (sender, packed) = oneshot::channel();
        let encoder = AbortOnDropHandle::new(tokio::spawn(async move {
            let (packed, _slot) = cores.run(move || (block.pack(&header), slot)).await;
            let _ = sender.send(packed);
            control.stalled().await;
        }));
        self.blocks.send(EncodingBlock { packed, encoder, source_bytes }).map_err(|_| over())
    }
}

impl Output<'_> {
    /// Adds the fetcher's current object. Gives its container, or a warning if it has one that does not decode.
    fn add(
        &mut self,
        fetcher: &mut Fetcher,
        size: u64,
        raw: bool,
    ) -> io::Result<(Option<SourceContainer>, Option<Flaw>)> {
        let start = fetcher.peek()?.clone();
        self.source_bytes = fetcher.bytes_read;
        let Some(container) = Container::detect(&start).filter(|_| !raw) else {
            loop {
                let chunk = fetcher.peek()?.clone();
                if chunk.is_empty() {
                    return Ok((None, None));
                }
                fetcher.consume(chunk.len());
                self.source_bytes = fetcher.bytes_read;
                self.append(&chunk)?;
            }
        };
        let mut source = Hashing { inner: fetcher, hasher: Hasher::default() };
        let error = match container
            .decode(BufReader::with_capacity(64 << 10, &mut source), size, |content| self.append(content))
        {
            Ok(()) => return Ok((Some(SourceContainer { container, hash: source.hasher.finish() }), None)),
            Err(error) => format!("it is stored as it is, because it does not decode as {}: {error}", container.name()),
        };
        if start.len() as u64 == size && self.packer.discard_object() {
            self.append(&start)?;
            return Ok((None, Some(Flaw::Undecodable(error))));
        }
        Err(io::Error::other(error))
    }

    fn append(&mut self, content: &[u8]) -> io::Result<()> {
        self.packer.append(content, self.modified_ns);
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.packer.has_block() {
            self.pass.encode(|| self.packer.take_block().filter(|_| !self.spoiled), self.source_bytes)?;
        }
        Ok(())
    }
}

struct Hashing<R> {
    inner: R,
    hasher: Hasher,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(out)?;
        self.hasher.update(&out[..len]);
        Ok(len)
    }
}
