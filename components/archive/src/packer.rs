//! Gathers objects into blocks. Small objects share one, and a large one runs through many.

use std::sync::mpsc::{self, Receiver, Sender};

use crate::gather::Gatherer;
use crate::{Block, Entry, Hasher, Header, PackedBlock, SourceContainer, Start};
use logbale_codec::{Cut, LARGE_BLOCK_LEN, block_len, level_for};
use logbale_records::{Context, Holds, Part, Style, Summary, continues};
use logbale_task_io::ObjectMeta;

/// An unfinished object stays out of blocks until it is this long, so that it can be taken back.
const HELD_BACK: u64 = 4 << 20;
/// More than this is cut in two, for a second core.
const ONE_BLOCK: usize = 8_000_000;
/// Near copies are looked for in this much, if the first block has this many objects.
const SAMPLE_LEN: usize = 2 << 20;
const MANY_OBJECTS: usize = 32;
/// What a block costs to code and to search goes by its lines too. Only lines of under 16 bytes come to so many.
const MAX_LINES: usize = 2 << 20;
/// How many lines back a cut looks for the start of a record.
const LINES_BACK: usize = 10_000;

/// A block that is ready to be encoded, on any thread.
pub struct PlainBlock {
    bytes: Vec<u8>,
    start: Start,
    lines_before: u64,
    /// Where each object's part ends, and the object's own time.
    parts: Vec<(usize, i64)>,
    /// Of the objects that run through its start and its end.
    styles: [Option<Style>; 2],
    context: Context,
    spare: Sender<Vec<u8>>,
}

impl Drop for PlainBlock {
    fn drop(&mut self) {
        // A packer that has finished needs no more.
        let _ = self.spare.send(std::mem::take(&mut self.bytes));
    }
}

impl PlainBlock {
    /// Encodes the block, and checks the result by decoding it.
    pub fn pack(&self, header: &Header) -> PackedBlock {
        let mut start = 0;
        let part = |&(end, modified_ns): &(usize, i64)| Part {
            bytes: &self.bytes[std::mem::replace(&mut start, end)..end],
            modified_ns,
        };
        let parts: Vec<_> = self.parts.iter().map(part).collect();
        let (summary, division) =
            Summary::of(&parts, self.styles.each_ref().map(Option::as_ref), self.start.is_joined(), &self.context);
        let ends = self.parts.iter().filter(|&&(end, _)| end > 0).map(|&(at, _)| Cut { at, ends_share: true });
        let mut cuts: Vec<_> = ends.chain(division.starts.iter().map(|&at| Cut { at, ends_share: false })).collect();
        cuts.sort_by_key(|cut| cut.at);
        cuts.dedup();
        let (level, near_copies) =
            (level_for(header.level, self.bytes.len()), header.level > 1 && parts.len() >= MANY_OBJECTS);
        let mut packed = PackedBlock::new(&self.bytes, &cuts, level, near_copies);
        // The text of an object that must be opened is not its bytes.
        if summary.holds == Holds::Text {
            let mut gatherer = Gatherer::default();
            parts.iter().for_each(|part| gatherer.add(part.bytes));
            let (terms, coverage) = gatherer.finish(packed.stored.len());
            (packed.terms, packed.block.coverage) = (terms, Some(coverage));
        }
        let (start, lines_before, framing) = (self.start, self.lines_before, division.framing());
        packed.block = Block { start, lines_before, framing, summary, ..packed.block };
        packed
    }
}

pub struct Packer {
    estimated_len: u64,
    block_len: usize,
    /// What the memory allows.
    max_block_len: usize,
    /// Whether the content has yet to be sampled for near copies, which get larger blocks.
    may_grow: bool,
    /// The content that is in no block yet, where it starts, and at what.
    pending: Vec<u8>,
    pending_start: u64,
    pending_lines: usize,
    start: Start,
    /// The line feeds before `pending` in the object that it starts with.
    lines_before: u64,
    /// The style of that object, if it started earlier.
    style: Option<Style>,
    context: Context,
    entries: Vec<Entry>,
    hasher: Hasher,
    /// The current object's own time.
    modified_ns: i64,
    /// Blocks hand their memory back. Using it again costs far less than the faults of new pages.
    spares: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
}

/// A length of at most `largest` that cuts `len` evenly, and into an even number so that two cores end together.
fn even_len(len: u64, largest: usize) -> usize {
    if len <= ONE_BLOCK.min(largest) as u64 {
        largest
    } else {
        (len / len.div_ceil(largest as u64).next_multiple_of(2)) as usize
    }
}

/// How long the blocks of content of about `len` bytes are at first.
pub fn usual_block_len(len: u64, level: u8, max_block_len: usize) -> usize {
    even_len(len, block_len(level).min(max_block_len))
}

fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

fn capacity(block_len: usize) -> usize {
    block_len + block_len / 8 + HELD_BACK as usize
}

/// Whether `sample` is mostly copies of itself. A block of such content is little but its dictionaries.
fn is_repetitive(sample: &[u8]) -> bool {
    zstd::bulk::compress_to_buffer(sample, &mut vec![0; sample.len() / 25], 3).is_ok()
}

impl Packer {
    /// A packer whose blocks come out even if the content has about `estimated_len` bytes.
    /// None is made much longer than `max_block_len`, which is at least 2 MiB.
    pub fn new(estimated_len: u64, level: u8, max_block_len: usize, context: Context) -> Self {
        let block_len = usual_block_len(estimated_len, level, max_block_len);
        Self {
            estimated_len,
            block_len,
            max_block_len,
            may_grow: block_len >= SAMPLE_LEN,
            pending: Vec::with_capacity(capacity(block_len).min(estimated_len as usize)),
            pending_start: 0,
            pending_lines: 0,
            start: Start::Object,
            lines_before: 0,
            style: None,
            context,
            entries: Vec::new(),
            hasher: Hasher::default(),
            modified_ns: 0,
            spares: mpsc::channel(),
        }
    }

    fn object_start(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.content.end)
    }

    fn end(&self) -> u64 {
        self.pending_start + self.pending.len() as u64
    }

    /// Adds to the current object, whose own time is `modified_ns`.
    pub fn append(&mut self, content: &[u8], modified_ns: i64) {
        self.hasher.update(content);
        self.pending.extend_from_slice(content);
        self.pending_lines += count_lines(content);
        self.modified_ns = modified_ns;
    }

    pub fn end_object(&mut self, store: usize, meta: ObjectMeta, source: Option<SourceContainer>) {
        let content = self.object_start()..self.end();
        self.entries.push(Entry { store, meta, content, hash: self.hasher.finish(), source });
    }

    /// Takes the current object back. If part of it is in a block already this gives `false`, and
    /// the packer is of no more use.
    #[must_use]
    pub fn discard_object(&mut self) -> bool {
        self.hasher.finish();
        let Some(kept) = self.object_start().checked_sub(self.pending_start) else {
            return false;
        };
        self.pending_lines -= count_lines(&self.pending[kept as usize..]);
        self.pending.truncate(kept as usize);
        true
    }

    /// Whether a block is full, with enough content after it that the last one will not be a scrap.
    pub fn has_block(&mut self) -> bool {
        let is_full = |packer: &Self| {
            packer.pending.len() >= packer.block_len + packer.block_len / 8 || packer.pending_lines > MAX_LINES
        };
        if is_full(self)
            && std::mem::take(&mut self.may_grow)
            && self.entries.len() >= MANY_OBJECTS
            && is_repetitive(&self.pending[..SAMPLE_LEN])
        {
            let blocks = self.estimated_len.div_ceil(LARGE_BLOCK_LEN.min(self.max_block_len) as u64).max(1);
            self.block_len = self.block_len.max((self.estimated_len / blocks) as usize);
        }
        if !is_full(self) {
            return false;
        }
        let cuts_current_object = self.object_start() < self.pending_start + self.longest_cut() as u64;
        !(cuts_current_object && self.end() - self.object_start() < HELD_BACK)
    }

    /// How much of what is pending the next block may take.
    fn longest_cut(&self) -> usize {
        let too_many = || memchr::memchr_iter(b'\n', &self.pending).nth(MAX_LINES);
        let line_limit = if self.pending_lines > MAX_LINES { too_many() } else { None };
        line_limit.unwrap_or(usize::MAX).min(self.block_len)
    }

    /// The next block, if there [is one](Self::has_block).
    pub fn take_block(&mut self) -> Option<PlainBlock> {
        if !self.has_block() {
            return None;
        }
        let (len, next_start) = self.cut();
        let mut rest = self.spares.1.try_iter().last().unwrap_or_else(|| Vec::with_capacity(capacity(self.block_len)));
        rest.clear();
        rest.extend_from_slice(&self.pending[len..]);
        self.pending.truncate(len);
        self.pending_lines = count_lines(&rest);
        let mut block = self.block(rest);
        let last_part = block.parts.iter().nth_back(1).map(|&(end, _)| end);
        self.lines_before = match next_start {
            Start::Object => 0,
            _ => {
                count_lines(&block.bytes[last_part.unwrap_or(0)..]) as u64 + last_part.map_or(self.lines_before, |_| 0)
            }
        };
        (self.pending_start, self.start) = (self.pending_start + len as u64, next_start);
        self.style = (next_start != Start::Object).then(|| self.style_after(&block, last_part));
        block.styles[1].clone_from(&self.style);
        Some(block)
    }

    /// The style of the object that goes on after `block`, in which it starts at `last_part` unless it is the only one there.
    fn style_after(&self, block: &PlainBlock, last_part: Option<usize>) -> Style {
        let ended = self.entries.get(self.entries.partition_point(|entry| entry.content.end <= self.pending_start));
        let after = &self.pending
            [..ended.map_or(self.pending.len(), |entry| (entry.content.end - self.pending_start) as usize)];
        let context = self.context.at(ended.map_or(self.modified_ns, |entry| entry.meta.modified_ns));
        let earlier = block.styles[0].as_ref().filter(|_| last_part.is_none());
        Style::at_cut(earlier, &block.bytes[last_part.unwrap_or(0)..], after, &context)
    }

    /// The last block, if there is one, and the objects.
    pub fn finish(mut self) -> (Option<PlainBlock>, Vec<Entry>) {
        (Some(self.block(Vec::new())).filter(|block| !block.bytes.is_empty()), self.entries)
    }

    /// Makes a block of what is pending, and puts `rest` in its place.
    fn block(&mut self, rest: Vec<u8>) -> PlainBlock {
        let bytes = std::mem::replace(&mut self.pending, rest);
        let first = self.entries.partition_point(|entry| entry.content.end <= self.pending_start);
        let ended = self.entries[first..]
            .iter()
            .map(|entry| ((entry.content.end - self.pending_start) as usize, entry.meta.modified_ns));
        let mut parts = Vec::new();
        for (end, modified_ns) in ended.chain([(bytes.len(), self.modified_ns)]) {
            parts.push((end.min(bytes.len()), modified_ns));
            if end >= bytes.len() {
                break;
            }
        }
        PlainBlock {
            bytes,
            start: self.start,
            lines_before: self.lines_before,
            parts,
            styles: [self.style.take(), None],
            context: self.context.clone(),
            spare: self.spares.0.clone(),
        }
    }

    /// The length of the next block, and what the one after it starts at. The best cut is between two records.
    fn cut(&self) -> (usize, Start) {
        let most = self.longest_cut();
        let least = most / 8;
        let ended = self.entries.partition_point(|entry| entry.content.end <= self.pending_start + most as u64);
        let object_end =
            self.entries[..ended].last().and_then(|entry| entry.content.end.checked_sub(self.pending_start));
        let object_end = object_end.map(|end| end as usize).filter(|&end| end > least);
        let floor = object_end.unwrap_or(least);
        let mut line_ends = memchr::memrchr_iter(b'\n', &self.pending[floor..most]).map(|at| floor + at);
        let record_end = line_ends.clone().take(LINES_BACK).find(|&at| !continues(&self.pending, at));
        (record_end.map(|at| (at + 1, Start::Record)))
            .or(object_end.map(|end| (end, Start::Object)))
            .or_else(|| line_ends.next().map(|at| (at + 1, Start::MidRecord)))
            .unwrap_or((most, if self.pending[most - 1] == b'\n' { Start::MidRecord } else { Start::MidLine }))
    }
}
