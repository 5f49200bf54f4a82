//! Gathers objects into blocks. Small objects share one, and a large one runs through many.

use logbale_task_io::ObjectMeta;

use crate::{Entry, Hasher, PackedBlock, Source};

/// Larger blocks compress better. Smaller ones need less memory, and spread over more cores.
const BLOCK_LEN: usize = 16 << 20;
/// An unfinished object stays out of blocks until it is this long, so that it can be taken back.
const HELD_BACK: u64 = 8 << 20;

/// A block that is ready to be encoded, on any thread.
pub struct PlainBlock {
    bytes: Vec<u8>,
    lines_before: u64,
}

impl PlainBlock {
    /// Encodes the block, and checks the result by decoding it.
    pub fn pack(&self, level: u8) -> PackedBlock {
        let mut packed = PackedBlock::new(&self.bytes, level);
        packed.block.lines_before = self.lines_before;
        packed
    }
}

pub struct Packer {
    block_len: usize,
    /// The content that is in no block yet, and where it starts.
    pending: Vec<u8>,
    pending_start: u64,
    /// The line feeds before `pending` in the object that it starts with.
    lines_before: u64,
    entries: Vec<Entry>,
    hasher: Hasher,
}

impl Packer {
    /// A packer whose blocks come out even if the content has about `estimated_len` bytes.
    pub fn new(estimated_len: u64) -> Self {
        let even = estimated_len / estimated_len.div_ceil(BLOCK_LEN as u64).max(1);
        let block_len = if estimated_len > BLOCK_LEN as u64 { even as usize } else { BLOCK_LEN };
        let pending = Vec::with_capacity(Self::capacity(block_len).min(estimated_len as usize));
        Self { block_len, pending, pending_start: 0, lines_before: 0, entries: Vec::new(), hasher: Hasher::default() }
    }

    fn capacity(block_len: usize) -> usize {
        block_len + block_len / 8 + HELD_BACK as usize
    }

    fn object_start(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.content.end)
    }

    fn end(&self) -> u64 {
        self.pending_start + self.pending.len() as u64
    }

    /// Adds to the current object.
    pub fn append(&mut self, content: &[u8]) {
        self.hasher.update(content);
        self.pending.extend_from_slice(content);
    }

    pub fn end_object(&mut self, store: usize, meta: ObjectMeta, source: Option<Source>) {
        let content = self.object_start()..self.end();
        self.entries.push(Entry { store, meta, content, hash: self.hasher.finish(), source });
    }

    /// Takes the current object back. If part of it is in a block already this gives `false`, and
    /// the packer is of no more use.
    #[must_use]
    pub fn discard_object(&mut self) -> bool {
        self.hasher.finish();
        self.object_start().checked_sub(self.pending_start).map(|kept| self.pending.truncate(kept as usize)).is_some()
    }

    /// The next block, once enough content follows it that the last one will not be a scrap.
    pub fn take_block(&mut self) -> Option<PlainBlock> {
        if self.pending.len() < self.block_len + self.block_len / 8 {
            return None;
        }
        let len = self.cut();
        let cuts_current_object = self.pending_start + len as u64 > self.object_start();
        if cuts_current_object && self.end() - self.object_start() < HELD_BACK {
            return None;
        }
        let mut rest = Vec::with_capacity(Self::capacity(self.block_len));
        rest.extend_from_slice(&self.pending[len..]);
        let mut bytes = std::mem::replace(&mut self.pending, rest);
        bytes.truncate(len);
        let block = PlainBlock { bytes, lines_before: self.lines_before };
        let continued = self.last_object_end_within(len);
        let lines = memchr::memchr_iter(b'\n', &block.bytes[continued.unwrap_or(0)..]).count() as u64;
        self.lines_before = lines + if continued.is_some() { 0 } else { self.lines_before };
        self.pending_start += len as u64;
        Some(block)
    }

    /// The last block, if there is one, and the objects.
    pub fn finish(self) -> (Option<PlainBlock>, Vec<Entry>) {
        let block = PlainBlock { bytes: self.pending, lines_before: self.lines_before };
        (Some(block).filter(|block| !block.bytes.is_empty()), self.entries)
    }

    /// The length of the next block: to the end of a line or an object, unless a line is very long.
    fn cut(&self) -> usize {
        let line_end = memchr::memrchr(b'\n', &self.pending[..self.block_len]).map(|at| at + 1);
        line_end
            .max(self.last_object_end_within(self.block_len))
            .filter(|&len| len > self.block_len / 8)
            .unwrap_or(self.block_len)
    }

    fn last_object_end_within(&self, len: usize) -> Option<usize> {
        let ended = self.entries.partition_point(|entry| entry.content.end <= self.pending_start + len as u64);
        self.entries[..ended]
            .last()?
            .content
            .end
            .checked_sub(self.pending_start)
            .filter(|&end| end > 0)
            .map(|end| end as usize)
    }
}
