//! Decodes the blocks that a search needs on all cores, and feeds their text to its reader in order.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_archive::Start;
use logbale_catalog::Archive;
use logbale_codec::BlockFilter;
use logbale_runtime::blocking;
use logbale_task_io::{DatasetName, Location};
use tokio::sync::OnceCell;

use super::{Demands, ObjectStart, Origin, Reader, Text, Window};
use crate::reader::{OpenArchive, OpenBlocks, spawned};
use crate::{Error, Query, Result, Scope, Versions};

const ARCHIVES_AHEAD: usize = 8;

/// How a scan ended.
pub struct Scanned<R> {
    pub reader: R,
    /// Why archives could not be searched in full. The rest were.
    pub failures: Vec<Error>,
}

/// An archive, and the objects in it that are searched.
struct Target {
    id: i64,
    archive: Arc<OpenArchive>,
    ordinals: Vec<usize>,
}

/// An archive that becomes a [`Target`] once one of its blocks may match.
struct Candidate {
    query: Query,
    archive: Archive,
    ordinals: Vec<usize>,
    blocks: Arc<OpenBlocks>,
    target: OnceCell<Result<Arc<Target>>>,
}

impl Candidate {
    async fn target(&self) -> Result<Arc<Target>> {
        let open = || async {
            let archive = self.query.complete(&self.archive, self.blocks.clone()).await?;
            Ok(Arc::new(Target { id: self.archive.id, archive, ordinals: self.ordinals.clone() }))
        };
        self.target.get_or_init(open).await.clone()
    }

    /// The blocks that hold the objects that are searched.
    async fn blocks(&self) -> Result<Vec<usize>> {
        if self.ordinals.len() as u64 == self.archive.object_count {
            return Ok((0..self.blocks.ranges.len()).collect());
        }
        Ok(self.target().await?.archive.blocks_holding(&self.ordinals))
    }
}

/// A block, unless its dictionaries ruled it out.
type Fetched = Option<(Arc<Target>, usize, Bytes)>;

struct Feeder<R> {
    reader: R,
    demands: Arc<Demands>,
    /// The archive and block that were fed last, and the last object in that.
    last: Option<(i64, usize, usize)>,
    /// The start of a line or record that goes on in the next block.
    carry: Vec<u8>,
    /// A line or record is held in memory whole, so a longer one is an error.
    max_record_len: usize,
    failures: Vec<Error>,
}

impl Query {
    /// Has `reader` read every version of the objects from `source`, but for those that a later version begins with.
    pub async fn scan<R: Reader>(
        &self,
        dataset: &DatasetName,
        source: Option<Location>,
        window: &Window,
        reader: R,
    ) -> Result<Scanned<R>> {
        let scope = Scope { dataset: dataset.clone(), source, versions: Versions::All };
        let selection = self.select(&scope).await?;
        let superseded = self.superseded(dataset, selection.as_ref()).await?;
        let (selection, superseded) = (selection.as_ref(), &superseded);
        let archives = self.archives(dataset).try_filter(|archive| std::future::ready(window.may_take(&archive.times)));
        let with_ordinals = archives.and_then(move |archive| async move {
            let mut ordinals = self.ordinals(&archive, selection).await?;
            ordinals.retain(|&ordinal| !superseded.contains(archive.id, ordinal));
            Ok((archive, ordinals))
        });
        self.scan_archives(with_ordinals.boxed(), window, reader).await
    }

    pub(super) async fn scan_archives<R: Reader>(
        &self,
        archives: BoxStream<'_, Result<(Archive, Vec<usize>)>>,
        window: &Window,
        reader: R,
    ) -> Result<Scanned<R>> {
        let demands = Arc::new(reader.demands());
        let mut blocks = self.fetch(archives, window, demands.clone());
        let max_record_len = self.cores.budget().held_bytes;
        let mut feeder =
            Feeder { reader, demands, last: None, carry: Vec::new(), max_record_len, failures: Vec::new() };
        while let Some(fetched) = blocks.next().await {
            match fetched {
                Err(error @ Error::Catalog(_)) => return Err(error),
                Err(error) => feeder.fail(error),
                Ok(Some((target, index, bytes))) => feeder = feeder.feed_with_neighbours(&target, index, bytes).await?,
                Ok(None) => {}
            }
        }
        Ok(Scanned { reader: feeder.reader, failures: feeder.failures })
    }

    fn fetch<'a>(
        &'a self,
        archives: BoxStream<'a, Result<(Archive, Vec<usize>)>>,
        window: &'a Window,
        demands: Arc<Demands>,
    ) -> BoxStream<'a, Result<Fetched>> {
        let open = |(archive, ordinals): (Archive, Vec<usize>)| {
            let query = self.clone();
            spawned(async move {
                let blocks = query.open_blocks(archive.location.clone(), archive.size).await?;
                let candidate = Arc::new(Candidate { query, archive, ordinals, blocks, target: OnceCell::new() });
                Ok((candidate.blocks().await?, candidate))
            })
        };
        let candidates = archives
            .try_filter(|(_, ordinals)| std::future::ready(!ordinals.is_empty()))
            .map_ok(open)
            .try_buffered(ARCHIVES_AHEAD);
        let fetches = candidates.map_ok(move |(blocks, candidate): (_, Arc<Candidate>)| {
            let (blocks, demands) = (demands.blocks(&candidate.blocks, blocks, window), demands.clone());
            stream::iter(blocks).map(move |(index, may_filter)| {
                let (candidate, demands) = (candidate.clone(), demands.clone());
                Ok::<_, Error>(spawned(async move {
                    let wanted = move |filter: &BlockFilter| {
                        demands.prefilter.is_met(&|string| filter.may_hold(string.needle()))
                    };
                    let bytes = if may_filter {
                        candidate.blocks.decode_block_if(index, wanted).await?
                    } else {
                        Some(candidate.blocks.decode_block(index).await?)
                    };
                    let Some(bytes) = bytes else { return Ok(None) };
                    Ok(Some((candidate.target().await?, index, bytes)))
                }))
            })
        });
        // An error keeps its place, so that the results before it come first.
        let in_order = |fetch: Result<_>| async move { fetch?.await };
        fetches.try_flatten().map(in_order).buffered(self.cores.budget().blocks_ahead).boxed()
    }
}

impl<R: Reader> Feeder<R> {
    fn fail(&mut self, error: Error) {
        if self.failures.last().is_none_or(|last| last.to_string() != error.to_string()) {
            self.failures.push(error);
        }
    }

    fn has_passed(&self, target: &Target, index: usize) -> bool {
        self.last.is_some_and(|(id, last, _)| id == target.id && last >= index)
    }

    async fn feed_with_neighbours(mut self, target: &Arc<Target>, index: usize, bytes: Bytes) -> Result<Self> {
        for earlier in self.demands.history(&target.archive, index) {
            self = self.feed(target, earlier, None, true).await?;
        }
        self = self.feed(target, index, Some(bytes), false).await?;
        for (later, block) in target.archive.manifest.blocks.iter().enumerate().skip(index + 1) {
            if block.start == Start::Object || !self.reader.wants_next() {
                break;
            }
            self = self.feed(target, later, None, false).await?;
        }
        Ok(self)
    }

    /// Feeds a block unless it is behind. One that comes without its `bytes` is decoded here.
    async fn feed(mut self, target: &Arc<Target>, index: usize, bytes: Option<Bytes>, history: bool) -> Result<Self> {
        if self.has_passed(target, index) {
            return Ok(self);
        }
        let bytes = match bytes {
            Some(bytes) => Ok(bytes),
            None => target.archive.decode_block(index).await,
        };
        let target = target.clone();
        blocking(move || {
            match bytes {
                Ok(bytes) => self.read_block(&target, index, &bytes, history)?,
                Err(error) => self.fail(error),
            }
            Ok(self)
        })
        .await
    }

    fn read_block(&mut self, target: &Target, index: usize, bytes: &[u8], history: bool) -> Result<()> {
        let (manifest, range) = (&target.archive.manifest, &target.archive.ranges[index].1);
        let first = target.ordinals.partition_point(|&ordinal| manifest.entries[ordinal].content.end <= range.start);
        for &ordinal in
            target.ordinals[first..].iter().take_while(|&&ordinal| manifest.entries[ordinal].content.start < range.end)
        {
            let entry = &manifest.entries[ordinal];
            let location = || manifest.location_of(entry);
            let previous = self
                .last
                .replace((target.id, index, ordinal))
                .filter(|&(id, _, last)| (id, last) == (target.id, ordinal));
            if previous.is_none_or(|(_, last, _)| last + 1 != index) {
                let lines_before =
                    if entry.content.start < range.start { manifest.blocks[index].lines_before } else { 0 };
                let (header, modified_ns) = (&manifest.header, entry.meta.modified_ns);
                self.reader.start(ObjectStart {
                    origin: Origin { location: location(), revision: entry.meta.version.clone() },
                    header,
                    modified_ns,
                    lines_before,
                    resumed: previous.is_some(),
                });
                self.carry.clear();
            }
            let offset = |at: u64| (at.clamp(range.start, range.end) - range.start) as usize;
            let mut text = &bytes[offset(entry.content.start)..offset(entry.content.end)];
            let mut carried = std::mem::take(&mut self.carry);
            if !carried.is_empty() {
                carried.extend_from_slice(text);
                text = &carried;
            }
            let more = entry.content.end > range.end && self.demands.is_joined(&target.archive, index + 1);
            let done =
                self.reader.read(Text { bytes: text, more, history }).map_err(|error| Error::Output(error.into()))?;
            if text.len() - done > self.max_record_len {
                self.fail(Error::TooLong { object: location(), limit: self.max_record_len });
                self.last = None;
            } else if carried.is_empty() {
                self.carry = text[done..].to_vec();
            } else {
                carried.drain(..done);
                self.carry = carried;
            }
        }
        Ok(())
    }
}
