//! The end of an archive: the manifest, which says what the blocks hold, and the footer, which finds it.

use std::ops::Range;
use std::sync::Arc;

use logbale_records::{Container, Context, Rules};
use logbale_task_io::{DatasetName, Location, ObjectMeta, StoreRef};
use serde::{Deserialize, Serialize};

use crate::block::MAX_BLOCK_LEN;
use crate::{Block, Checked, Damage, PackedBlock, Unknown, table};

const MAGIC: [u8; 4] = *b"BALE";
const VERSION: u16 = 2;
/// The manifest's length, a CRC-32, the version and the magic.
const FOOTER_LEN: usize = 14;
/// Far above the manifest of the largest task or object, and small enough to read into memory.
const MAX_MANIFEST_LEN: usize = 256 << 20;
/// Whatever has passed the checksum and is not understood is a later release's, and no damage.
const UNKNOWN: Damage = Damage::Newer(Unknown::Manifest);

/// The first 128 bits of a BLAKE3 hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hash(pub [u8; 16]);

#[derive(Clone, Default)]
pub struct Hasher(blake3::Hasher);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The hash of everything since the last call.
    pub fn finish(&mut self) -> Hash {
        let mut hash = Hash::default();
        self.0.finalize_xof().fill(&mut hash.0);
        self.0.reset();
        hash
    }
}

/// What holds for all of an archive's objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub dataset: DatasetName,
    pub level: u8,
    pub timestamp_key: Option<String>,
    pub unstructured: bool,
    pub stores: Vec<StoreRef>,
    /// The catalog that it was made for, which alone may delete it.
    #[serde(default)]
    pub catalog: Option<String>,
}

impl Header {
    /// How its objects are read under `rules`.
    pub fn context(&self, rules: Arc<Rules>) -> Context {
        Context {
            rules,
            timestamp_key: self.timestamp_key.as_deref().map(Arc::from),
            unstructured: self.unstructured,
            modified_ns: 0,
        }
    }
}

/// The container that an object's content came in, and the hash of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceContainer {
    pub container: Container,
    pub hash: Hash,
}

/// One object in an archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// An index into [`Header::stores`].
    pub store: usize,
    pub meta: ObjectMeta,
    /// Where its content lies in the blocks' decoded bytes, taken as one sequence.
    pub content: Range<u64>,
    pub hash: Hash,
    pub source: Option<SourceContainer>,
}

impl Entry {
    pub fn content_len(&self) -> u64 {
        self.content.end - self.content.start
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub header: Header,
    pub blocks: Vec<Block>,
    pub entries: Vec<Entry>,
}

/// A manifest as it is stored, without its objects. They are most of it, and a search may never need them.
#[derive(Serialize, Deserialize)]
pub struct Outline {
    pub header: Header,
    pub blocks: Vec<Block>,
    /// They lie just before it.
    #[serde(default)]
    objects: Option<Checked>,
    /// In format 1, they are inside it.
    #[serde(skip)]
    inner_objects: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Objects {
    table: Vec<PackedBlock>,
    #[serde(with = "serde_bytes")]
    hashes: Vec<u8>,
}

impl Manifest {
    /// The bytes that follow the last block and its index. They have been read back and compared.
    pub(crate) fn to_tail(&self) -> Result<Vec<u8>, Damage> {
        let (text, hashes) = table::write(&self.entries);
        let table =
            text.chunks(MAX_BLOCK_LEN).map(|part| PackedBlock::new(part, &[], self.header.level, false)).collect();
        let mut tail = rmp_serde::to_vec_named(&Objects { table, hashes }).map_err(|_| Damage::Manifest)?;
        let (header, blocks, objects) = (self.header.clone(), self.blocks.clone(), Some(Checked::of(&tail)));
        let outline = Outline { header, blocks, objects, inner_objects: Vec::new() };
        tail.extend(Self::with_footer(rmp_serde::to_vec_named(&outline).map_err(|_| Damage::Manifest)?));
        let size = outline.objects_range().start + tail.len() as u64;
        if Self::from_tail(&tail, size)? == *self { Ok(tail) } else { Err(Damage::Manifest) }
    }

    pub(crate) fn with_footer(mut tail: Vec<u8>) -> Vec<u8> {
        tail.extend((tail.len() as u32).to_le_bytes());
        tail.extend(crc32fast::hash(&tail).to_le_bytes());
        tail.extend(VERSION.to_le_bytes());
        tail.extend(MAGIC);
        tail
    }

    /// How many of an archive's last bytes [`Outline::from_tail`] needs, given some of them.
    pub fn tail_len(end: &[u8]) -> Result<usize, Damage> {
        let &[l0, l1, l2, l3, _, _, _, _, v0, v1, ref magic @ ..] =
            end.last_chunk::<FOOTER_LEN>().ok_or(Damage::Footer)?;
        let (len, version) = (u32::from_le_bytes([l0, l1, l2, l3]) as usize, u16::from_le_bytes([v0, v1]));
        match () {
            () if *magic != MAGIC || version == 0 => Err(Damage::Footer),
            () if version > VERSION => Err(Damage::Newer(Unknown::Version(version))),
            () if len > MAX_MANIFEST_LEN => Err(Damage::Manifest),
            () => Ok(len + FOOTER_LEN),
        }
    }

    /// The manifest of an archive of `size` bytes that ends with `end`, which reaches back to its objects.
    pub fn from_tail(end: &[u8], size: u64) -> Result<Self, Damage> {
        let outline = Outline::from_tail(end, size)?;
        let (range, first) = (outline.objects_range(), size.saturating_sub(end.len() as u64));
        let start = range.start.checked_sub(first).filter(|_| !range.is_empty()).unwrap_or(0);
        outline.to_manifest(end.get(start as usize..(start + range.end - range.start) as usize).unwrap_or_default())
    }

    /// Where one of its objects came from.
    pub fn location_of(&self, entry: &Entry) -> Location {
        Location::new(&self.header.stores[entry.store], &entry.meta.key)
    }

    pub fn content_len(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.content.end)
    }

    /// For each block: where it lies in the archive, and where in the content.
    pub fn block_ranges(&self) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        Block::ranges(&self.blocks)
    }
}

impl Outline {
    /// That of an archive of `size` bytes that ends with `end`.
    pub fn from_tail(end: &[u8], size: u64) -> Result<Self, Damage> {
        let tail_len = Manifest::tail_len(end)?;
        let tail = &end[end.len().checked_sub(tail_len).ok_or(Damage::Manifest)?..];
        let (summed, rest) = tail.split_at(tail_len - FOOTER_LEN + 4);
        if crc32fast::hash(summed).to_le_bytes() != rest[..4] {
            return Err(Damage::Manifest);
        }
        let stored = &tail[..tail_len - FOOTER_LEN];
        let mut outline: Self = rmp_serde::from_slice(stored).map_err(|_| UNKNOWN)?;
        outline.inner_objects = if outline.objects.is_some() { Vec::new() } else { stored.to_vec() };
        let is_sound = |(before, block): (usize, &Block)| {
            (1..=MAX_BLOCK_LEN).contains(&(block.len as usize))
                && block.stored_len <= block.len
                && block.head.is_none_or(|head| head.len <= block.stored_len)
                && block.index.as_ref().is_none_or(|index| index.suits(before + 1))
        };
        if !outline.blocks.iter().enumerate().all(is_sound)
            || outline.objects.unwrap_or_default().len as usize > MAX_MANIFEST_LEN
        {
            return Err(UNKNOWN);
        }
        if outline.objects_range().end + tail_len as u64 == size { Ok(outline) } else { Err(Damage::Manifest) }
    }

    /// Where the bytes lie that [`to_manifest`](Self::to_manifest) needs.
    pub fn objects_range(&self) -> Range<u64> {
        let start = self.blocks.iter().map(Block::size).sum();
        start..start + u64::from(self.objects.unwrap_or_default().len)
    }

    /// Decodes its table of objects, from the `stored` bytes in [their range](Self::objects_range).
    pub fn to_manifest(&self, stored: &[u8]) -> Result<Manifest, Damage> {
        let stored = match self.objects {
            None => &self.inner_objects,
            Some(objects) if objects.is(stored) => stored,
            Some(_) => return Err(Damage::Manifest),
        };
        let (objects, mut text): (Objects, _) = (rmp_serde::from_slice(stored).map_err(|_| UNKNOWN)?, Vec::new());
        for part in &objects.table {
            let decoded = part.block.decode(&part.stored);
            text.extend(decoded.map_err(|error| if let Damage::Newer(_) = error { error } else { UNKNOWN })?);
            if text.len() > MAX_MANIFEST_LEN {
                return Err(UNKNOWN);
            }
        }
        let entries = table::read(&text, &objects.hashes).ok_or(UNKNOWN)?;
        let manifest = Manifest { header: self.header.clone(), blocks: self.blocks.clone(), entries };
        let is_consistent = self.blocks.iter().map(|block| u64::from(block.len)).sum::<u64>() == manifest.content_len()
            && manifest.entries.iter().all(|entry| entry.store < self.header.stores.len());
        if is_consistent { Ok(manifest) } else { Err(UNKNOWN) }
    }
}
