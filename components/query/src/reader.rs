//! Opens an archive in its store, and decodes its blocks on all cores.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_archive::{Block, Damage, Manifest, Outline};
use logbale_catalog::{Archive, ArchivedObject};
use logbale_runtime::{Cores, blocking, spawned};
use logbale_store::Store;
use logbale_task_io::{Location, StoreRef};

use crate::{Error, Query, Result, Usage};

/// The first read takes this much of an archive's end, which most often has its manifest and its table of objects.
const LIKELY_TAIL: u64 = 16 << 10;
/// A search may need only the manifest. That is most often under one in so many of the archive's bytes, or this many.
const OUTLINE_SHARE: u64 = 400;
const LEAST_OUTLINE: u64 = 2 << 10;
/// Ranges this close are read in one request, and so many requests run at once.
const GAP: u64 = 8 << 10;
const REQUESTS: usize = 8;

/// The last bytes of the first so many archives.
pub(crate) type Tails = parking_lot::Mutex<HashMap<Location, Bytes>>;
const MOST_TAILS: usize = 4096;

struct Stored {
    location: Location,
    store: Arc<dyn Store>,
    usage: Arc<Usage>,
    /// The archive's last bytes, and where they start.
    end: (u64, Bytes),
}

/// An archive whose blocks can be read, and whose objects are not known yet.
pub struct OpenBlocks {
    stored: Stored,
    cores: Cores,
    pub outline: Outline,
    /// For each block: where it lies in the archive, and where in the content.
    pub ranges: Vec<(Range<u64>, Range<u64>)>,
}

#[derive(derive_more::Deref)]
pub struct OpenArchive {
    #[deref(forward)]
    blocks: Arc<OpenBlocks>,
    pub manifest: Manifest,
}

impl Stored {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if let Some(start) = range.start.checked_sub(self.end.0) {
            return Ok(self.end.1.slice(start as usize..(range.end - self.end.0) as usize));
        }
        self.usage.requests.add(1);
        self.usage.bytes_fetched.add(range.end - range.start);
        self.store
            .read(&self.location.key, None, range)
            .await
            .map_err(|error| Error::Unreadable { archive: self.location.clone(), error })
    }

    fn damaged(&self, damage: Damage) -> Error {
        match damage {
            Damage::Newer(unknown) => Error::Newer { archive: self.location.clone(), unknown },
            damage => Error::Damaged { archive: self.location.clone(), damage },
        }
    }
}

impl Query {
    pub(crate) async fn open_archive(&self, id: i64) -> Result<Arc<OpenArchive>> {
        self.open(&self.catalog.archive(id).await?.ok_or(Error::Deleted)?).await
    }

    pub(crate) async fn open(&self, archive: &Archive) -> Result<Arc<OpenArchive>> {
        self.complete(archive, self.open_blocks(archive.location.clone(), archive.size).await?).await
    }

    pub(crate) async fn complete(&self, archive: &Archive, blocks: Arc<OpenBlocks>) -> Result<Arc<OpenArchive>> {
        let mut opened = blocks.with_objects().await?;
        if opened.manifest.entries.len() as u64 != archive.object_count {
            return Err(opened.damaged(Damage::Manifest));
        }
        if archive.knows_machines && opened.manifest.header.stores.iter().any(StoreRef::is_file_system) {
            self.name_machines(archive.id, &mut opened.manifest).await?;
        }
        Ok(Arc::new(opened))
    }

    /// Gives each file the machine that the catalog has for it, which may have been found out since it was archived.
    async fn name_machines(&self, id: i64, manifest: &mut Manifest) -> Result<()> {
        let stores = &mut manifest.header.stores;
        let objects = self.catalog.objects_in(id).await?;
        for ArchivedObject { ordinal, store, .. } in objects.into_iter().filter(|object| object.store.is_file_system())
        {
            let store = self.stores.as_seen_here(&store);
            let index = stores.iter().position(|known| *known == store).unwrap_or_else(|| {
                stores.push(store);
                stores.len() - 1
            });
            manifest.entries.get_mut(ordinal).into_iter().for_each(|entry| entry.store = index);
        }
        Ok(())
    }

    pub(crate) async fn open_blocks(&self, location: Location, size: u64) -> Result<Arc<OpenBlocks>> {
        self.open_by_tail(location, size, LIKELY_TAIL).await
    }

    /// For a reader that may never need its objects.
    pub(crate) async fn open_outline(&self, archive: &Archive) -> Result<Arc<OpenBlocks>> {
        let tail = (archive.size / OUTLINE_SHARE).clamp(LEAST_OUTLINE, LIKELY_TAIL);
        self.open_by_tail(archive.location.clone(), archive.size, tail).await
    }

    async fn open_by_tail(&self, location: Location, size: u64, tail: u64) -> Result<Arc<OpenBlocks>> {
        let store = self
            .stores
            .open(&location.store)
            .await
            .map_err(|error| Error::Unreadable { archive: location.clone(), error })?;
        let mut stored = Stored { location, store, usage: self.usage.clone(), end: (u64::MAX, Bytes::new()) };
        if let Some(end) = self.tails.as_ref().and_then(|tails| tails.lock().get(&stored.location).cloned()) {
            stored.end = (size - end.len() as u64, end);
        }
        let tail = tail.max(stored.end.1.len() as u64);
        let mut end = match stored.read(size.saturating_sub(tail)..size).await {
            Err(_) if stored.store.head(&stored.location.key).await.is_ok_and(|found| found.size < size) => {
                Err(stored.damaged(Damage::Footer))
            }
            end => end,
        }?;
        let tail_len = Manifest::tail_len(&end).map_err(|damage| stored.damaged(damage))?;
        if tail_len > end.len() {
            end = stored.read(size.saturating_sub(tail_len as u64)..size).await?;
        }
        stored.end = (size - end.len() as u64, end.clone());
        if let Some(mut tails) = self.tails.as_ref().map(|tails| tails.lock())
            && tails.len() < MOST_TAILS
            && end.len() as u64 <= LIKELY_TAIL
        {
            tails.insert(stored.location.clone(), end.clone());
        }
        let outline =
            blocking(move || Outline::from_tail(&end, size)).await.map_err(|damage| stored.damaged(damage))?;
        Ok(Arc::new(OpenBlocks {
            stored,
            cores: self.cores.clone(),
            ranges: Block::ranges(&outline.blocks).collect(),
            outline,
        }))
    }
}

impl OpenBlocks {
    pub async fn with_objects(self: Arc<Self>) -> Result<OpenArchive> {
        let objects = self.read(self.outline.objects_range()).await?;
        blocking(move || {
            Ok(OpenArchive {
                manifest: self.outline.to_manifest(&objects).map_err(|damage| self.damaged(damage))?,
                blocks: self,
            })
        })
        .await
    }

    /// The bytes in `range`, which have not been checked.
    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() { Ok(Bytes::new()) } else { self.stored.read(range).await }
    }

    /// The same for each of `ranges`, which rise.
    pub async fn read_each(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let groups: Vec<_> = ranges.chunk_by(|left, right| right.start <= left.end + GAP).map(<[_]>::to_vec).collect();
        let read = |group: Vec<Range<u64>>| async move {
            let start = group[0].start;
            let all = self.read(start..group[group.len() - 1].end).await?;
            Ok::<_, Error>(
                group
                    .iter()
                    .map(|range| all.slice((range.start - start) as usize..(range.end - start) as usize))
                    .collect::<Vec<_>>(),
            )
        };
        stream::iter(groups).map(read).buffered(REQUESTS).try_concat().await
    }

    pub async fn check_indexes(&self) -> Result<()> {
        for (block, (stored, _)) in self.outline.blocks.iter().zip(&self.ranges) {
            if let Some(index) = &block.index {
                let bytes = self.read(stored.end..stored.end + index.stored_len()).await?;
                index.check(&bytes).map_err(|damage| self.damaged(damage))?;
            }
        }
        Ok(())
    }

    pub fn damaged(&self, damage: Damage) -> Error {
        self.stored.damaged(damage)
    }

    /// Reads go by the catalog's `size`, so they do not see bytes that have been added to the file.
    pub async fn check_size(&self, size: u64) -> Result<()> {
        let Stored { location, store, .. } = &self.stored;
        let found =
            store.head(&location.key).await.map_err(|error| Error::Unreadable { archive: location.clone(), error })?;
        if found.size == size { Ok(()) } else { Err(self.damaged(Damage::Padded)) }
    }

    pub async fn decode_block(&self, index: usize) -> Result<Bytes> {
        let (block, stored) = (self.outline.blocks[index].clone(), self.read(self.ranges[index].0.clone()).await?);
        self.cores.run(move || block.decode(&stored)).await.map(Bytes::from).map_err(|damage| self.damaged(damage))
    }
}

impl OpenArchive {
    /// The blocks that hold the objects at `ordinals`, which rise.
    pub fn blocks_holding(&self, ordinals: &[usize]) -> Vec<usize> {
        let mut blocks: Vec<_> =
            ordinals.iter().flat_map(|&ordinal| self.blocks_of(&self.manifest.entries[ordinal].content)).collect();
        blocks.dedup();
        blocks
    }

    fn blocks_of(&self, content: &Range<u64>) -> Range<usize> {
        let first = self.ranges.partition_point(|(_, block)| block.end <= content.start);
        first..if content.is_empty() {
            first
        } else {
            self.ranges.partition_point(|(_, block)| block.start < content.end)
        }
    }

    /// The decoded bytes of each of `blocks`, in order.
    pub fn decode(self: &Arc<Self>, blocks: Vec<usize>) -> BoxStream<'static, (usize, Result<Bytes>)> {
        let (archive, ahead) = (self.clone(), self.cores.budget().blocks_ahead.div_ceil(2));
        let start = move |index| {
            let archive = archive.clone();
            spawned(async move { (index, archive.decode_block(index).await) })
        };
        stream::iter(blocks).map(start).buffered(ahead).boxed()
    }
}
