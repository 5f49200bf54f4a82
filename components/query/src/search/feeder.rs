//! Cuts decoded blocks into objects' text for a reader, and opens the objects that need it.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use logbale_archive::Start;
use logbale_records::{Flaw, Holds, Limits, Member, Sink, Style, is_wrapped, open, without_bom};
use logbale_runtime::Turn;
use logbale_task_io::Key;

use super::Origin;
use super::plan::Target;
use super::reader::{ObjectStart, Reader, Role, Text};
use crate::reader::OpenArchive;
use crate::{Error, Result};

/// An object may unpack to this much, however small it is.
const ALWAYS_UNPACKED: u64 = 64 << 20;

/// The objects that could not be read as text, or not in full.
#[derive(Default)]
pub struct Flaws {
    /// The first of each of the two kinds.
    pub named: Vec<(Origin, Flaw)>,
    pub not_text: usize,
    pub not_in_full: usize,
}

impl Flaws {
    const MOST_NAMED: usize = 100;

    fn add(&mut self, origin: Origin, flaw: Flaw) {
        let count = if flaw == Flaw::NotText { &mut self.not_text } else { &mut self.not_in_full };
        *count += 1;
        self.named.extend((*count <= Self::MOST_NAMED).then_some((origin, flaw)));
    }
}

/// What could not be searched.
#[derive(Default)]
pub struct Trouble {
    pub failures: Vec<Error>,
    pub flaws: Flaws,
}

impl Trouble {
    pub fn fail(&mut self, error: Error) {
        if self.failures.last().is_none_or(|last| last.to_string() != error.to_string()) {
            self.failures.push(error);
        }
    }

    pub fn merge(&mut self, Self { failures, flaws }: Self) {
        failures.into_iter().for_each(|error| self.fail(error));
        let counts = (self.flaws.not_text + flaws.not_text, self.flaws.not_in_full + flaws.not_in_full);
        flaws.named.into_iter().for_each(|(origin, flaw)| self.flaws.add(origin, flaw));
        (self.flaws.not_text, self.flaws.not_in_full) = counts;
    }
}

pub(super) struct Feeder<'a, R> {
    pub reader: R,
    pub trouble: Trouble,
    target: &'a Target,
    archive: Arc<OpenArchive>,
    turn: &'a Turn,
    /// Whether the reader reads records, which may span lines.
    reads_records: bool,
    /// The block that was fed last, and the last object in that.
    last: Option<(usize, usize)>,
    /// The start of a line or record that goes on in the next block.
    carry: Vec<u8>,
}

impl OpenArchive {
    pub(super) fn origin(&self, id: i64, ordinal: usize, member: &[u8]) -> Origin {
        let entry = &self.manifest.entries[ordinal];
        let (location, revision) = (self.manifest.location_of(entry), entry.meta.version.clone());
        Origin { location, revision, member: Key(member.to_vec()), place: (id, ordinal) }
    }
}

impl<'a, R: Reader> Feeder<'a, R> {
    pub fn new(reader: R, target: &'a Arc<Target>, turn: &'a Turn, reads_records: bool) -> Result<Self> {
        let archive = target.fetch(turn, target.clone().objects())?;
        Ok(Self {
            reader,
            trouble: Trouble::default(),
            target,
            archive,
            turn,
            reads_records,
            last: None,
            carry: Vec::new(),
        })
    }

    /// Feeds `blocks`, and as much of those around them as the reader needs. The `first` may have been decoded already.
    pub fn feed(&mut self, blocks: Vec<usize>, first: Option<Bytes>) -> io::Result<()> {
        let (archive, after) = (self.archive.clone(), blocks.last().map_or(0, |last| last + 1));
        let mut rest = archive.decode(blocks[usize::from(first.is_some())..].to_vec());
        let mut first = first.map(|first| (blocks[0], Ok(first)));
        while let Some((index, bytes)) = first.take().or_else(|| self.turn.wait(rest.next())) {
            let lines =
                bytes.as_ref().ok().filter(|_| index == blocks[0]).map_or(0, |bytes| self.reader.lines_before(bytes));
            self.history(index, lines).try_for_each(|earlier| self.read_beside(earlier, index, Role::Before))?;
            self.read_block(index, bytes, archive.ordinals_in(index), Role::Searched)?;
        }
        for (later, block) in archive.manifest.blocks.iter().enumerate().skip(after) {
            if block.start == Start::Object
                || !self.reader.wants_next()
                || self.target.summaries[later].style.as_ref().is_some_and(|style| style.is_wrapped)
            {
                break;
            }
            self.read_beside(later, after, Role::After)?;
        }
        Ok(())
    }

    /// The earlier blocks that have the last so many `lines` before the block `index`.
    fn history(&self, index: usize, lines: u64) -> Range<usize> {
        if lines == 0 || self.target.summaries[index].style.as_ref().is_none_or(|style| style.is_wrapped) {
            return 0..0;
        }
        let (manifest, ranges) = (&self.archive.manifest, &self.archive.ranges);
        let object_start = manifest.entries[self.archive.ordinals_in(index).start].content.start;
        let is_enough = |&block: &usize| {
            ranges[block].1.start <= object_start
                || manifest.blocks[index].lines_before.saturating_sub(manifest.blocks[block].lines_before) > lines
        };
        (0..=index).rev().find(is_enough).unwrap_or(0)..index
    }

    /// Reads the share of the block `index` that belongs to the first object of the block `edge`.
    fn read_beside(&mut self, index: usize, edge: usize, role: Role) -> io::Result<()> {
        let ordinal = self.archive.ordinals_in(edge).start;
        let is_there = self.target.has(ordinal) && self.archive.ordinals_in(index).contains(&ordinal);
        let decoded = self.turn.wait(self.archive.decode(Vec::from_iter(is_there.then_some(index))).next());
        decoded.into_iter().try_for_each(|(_, bytes)| self.read_block(index, bytes, ordinal..ordinal + 1, role))
    }

    fn read_block(&mut self, index: usize, bytes: Result<Bytes>, ordinals: Range<usize>, role: Role) -> io::Result<()> {
        let Ok(bytes) = bytes.map_err(|error| self.trouble.fail(error)) else { return Ok(()) };
        let (target, archive) = (self.target, self.archive.clone());
        let range = &archive.ranges[index].1;
        for ordinal in ordinals.filter(|&ordinal| target.has(ordinal)) {
            let entry = &archive.manifest.entries[ordinal];
            let (text, is_continued) = (archive.share_of(entry, index, &bytes), entry.content.start < range.start);
            // An object that runs through a cut has its style on record there.
            let cut = if is_continued { Some(index) } else { (entry.content.end > range.end).then_some(index + 1) };
            let style = cut.and_then(|cut| target.summaries[cut].style.as_ref());
            let may_be_wrapped = target.summaries[index].holds == Holds::Wrapped;
            match style.map_or_else(|| may_be_wrapped && is_wrapped(text), |style| style.is_wrapped) {
                false => self.read_text((index, ordinal), style, text, role)?,
                true if is_continued || role != Role::Searched => {}
                true => self.open_object((index, ordinal), bytes.slice_ref(text))?,
            }
        }
        Ok(())
    }

    fn start<'t>(&self, ordinal: usize, member: &Member, text: &'t [u8]) -> ObjectStart<'t> {
        let origin = Arc::new(self.archive.origin(self.target.pick.archive.id, ordinal, &member.suffix));
        let context = self.target.context.at(member.modified_ns);
        ObjectStart { origin, context, style: None, text, more: false, lines_before: 0, time: None }
    }

    /// A line or record is held in memory whole, so a longer one is an error.
    fn held_bytes(&self) -> usize {
        self.target.query.cores.budget().held_bytes
    }

    /// Reads the share that the object at `ordinal` has of the block `index`.
    fn read_text(
        &mut self,
        (index, ordinal): (usize, usize),
        style: Option<&Style>,
        text: &[u8],
        role: Role,
    ) -> io::Result<()> {
        let archive = self.archive.clone();
        let (entry, range) = (&archive.manifest.entries[ordinal], &archive.ranges[index].1);
        let is_continued = entry.content.start < range.start;
        let mut text = if is_continued { text } else { without_bom(text) };
        if self.last.replace((index, ordinal)).is_none_or(|(last, object)| (last + 1, object) != (index, ordinal)) {
            let object = Member { suffix: Vec::new(), modified_ns: entry.meta.modified_ns };
            let lines_before = if is_continued { archive.manifest.blocks[index].lines_before } else { 0 };
            let mut earlier = (0..index).rev().take_while(|&block| archive.ranges[block].1.end > entry.content.start);
            let time = earlier.find_map(|block| self.target.summaries[block].last);
            self.reader.start(ObjectStart { style, lines_before, time, ..self.start(ordinal, &object, text) });
            self.carry.clear();
        }
        let mut carried = std::mem::take(&mut self.carry);
        if !carried.is_empty() {
            carried.extend_from_slice(text);
            text = &carried;
        }
        let more = entry.content.end > range.end && self.target.is_joined(index + 1, self.reads_records);
        let done = self.reader.read(Text { bytes: text, more, role })?;
        if text.len() - done > self.held_bytes() {
            self.trouble.fail(Error::TooLong { object: archive.manifest.location_of(entry), limit: self.held_bytes() });
            self.last = None;
        } else if carried.is_empty() {
            self.carry = text[done..].to_vec();
        } else {
            carried.drain(..done);
            self.carry = carried;
        }
        Ok(())
    }

    /// Reads all of the object at `ordinal`, which starts with `first` in the block `index`.
    fn open_object(&mut self, (index, ordinal): (usize, usize), first: Bytes) -> io::Result<()> {
        self.last = Some((index, ordinal));
        let archive = self.archive.clone();
        let (entry, later) = (&archive.manifest.entries[ordinal], archive.blocks_holding(&[ordinal]).split_off(1));
        let left = entry.content_len() - first.len() as u64;
        let mut content = Content { part: first, later: archive.decode(later), left, turn: self.turn, error: None };
        let expansion = entry.content_len() / entry.meta.size.max(1);
        let limits = Limits { always_unpacked: ALWAYS_UNPACKED, expansion, held_bytes: self.held_bytes() };
        open(&mut content, entry.meta.modified_ns, limits, &mut Members { feeder: self, ordinal })?;
        content.error.into_iter().for_each(|error| self.trouble.fail(error));
        Ok(())
    }
}

/// An object's bytes, through all of its blocks. It ends at a block that cannot be read.
struct Content<'a> {
    part: Bytes,
    later: BoxStream<'static, (usize, Result<Bytes>)>,
    left: u64,
    turn: &'a Turn,
    error: Option<Error>,
}

impl Read for Content<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.part.is_empty() && self.left > 0 {
            match self.turn.wait(self.later.next()) {
                Some((_, Ok(bytes))) => self.part = bytes.slice(..self.left.min(bytes.len() as u64) as usize),
                failed => (self.error, self.left) = (failed.and_then(|(_, bytes)| bytes.err()), 0),
            }
            self.left -= self.part.len() as u64;
        }
        (&mut self.part).reader().read(out)
    }
}

/// Passes on what is found inside one object.
struct Members<'a, 'b, R> {
    feeder: &'b mut Feeder<'a, R>,
    ordinal: usize,
}

impl<R: Reader> Sink for Members<'_, '_, R> {
    fn start(&mut self, member: &Member, text: &[u8], more: bool) {
        self.feeder.reader.start(ObjectStart { more, ..self.feeder.start(self.ordinal, member, text) });
    }

    fn read(&mut self, bytes: &[u8], more: bool) -> io::Result<usize> {
        self.feeder.reader.read(Text { bytes, more, role: Role::Searched })
    }

    fn flaw(&mut self, member: &Member, flaw: Flaw) {
        let Feeder { reader, trouble, archive, target, .. } = &mut *self.feeder;
        reader.note_flaw(self.ordinal, &flaw);
        trouble.flaws.add(archive.origin(target.pick.archive.id, self.ordinal, &member.suffix), flaw);
    }
}
