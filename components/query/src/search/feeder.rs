//! Cuts decoded blocks into objects' text for a reader, and opens the objects that need it.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use logbale_archive::Start;
use logbale_records::{Flaw, Holds, Limits, Member, Sink, Style, is_wrapped, open, without_bom};
use logbale_runtime::blocking;
use logbale_task_io::Key;
use tokio::runtime::Handle;

use super::scan::Target;
use super::{Demands, Flaws, ObjectStart, Origin, Reader, Scanned, Text};
use crate::{Error, Result};

/// An object may unpack to this much, however small it is.
const ALWAYS_UNPACKED: u64 = 64 << 20;

pub(super) struct Feeder<R> {
    pub scanned: Scanned<R>,
    demands: Arc<Demands>,
    /// The archive and block that were fed last, and the last object in that.
    last: Option<(i64, usize, usize)>,
    /// The start of a line or record that goes on in the next block.
    carry: Vec<u8>,
    /// A line or record is held in memory whole, so a longer one is an error.
    held_bytes: usize,
}

impl Target {
    fn origin(&self, ordinal: usize, member: &[u8]) -> Origin {
        let entry = &self.archive.manifest.entries[ordinal];
        Origin {
            location: self.archive.manifest.location_of(entry),
            revision: entry.meta.version.clone(),
            member: Key(member.to_vec()),
        }
    }

    fn start<'a>(&self, ordinal: usize, member: &Member, text: &'a [u8]) -> ObjectStart<'a> {
        let (origin, context) = (self.origin(ordinal, &member.suffix), self.context.at(member.modified_ns));
        ObjectStart {
            origin,
            place: (self.id, ordinal),
            context,
            style: None,
            text,
            more: false,
            lines_before: 0,
            resumed: false,
        }
    }
}

impl<R: Reader> Feeder<R> {
    pub fn new(reader: R, demands: Arc<Demands>, held_bytes: usize) -> Self {
        let scanned = Scanned { reader, failures: Vec::new(), flaws: Flaws::default() };
        Self { scanned, demands, last: None, carry: Vec::new(), held_bytes }
    }

    pub fn fail(&mut self, error: Error) {
        if self.scanned.failures.last().is_none_or(|last| last.to_string() != error.to_string()) {
            self.scanned.failures.push(error);
        }
    }

    fn has_passed(&self, target: &Target, index: usize) -> bool {
        self.last.is_some_and(|(id, last, _)| id == target.id && last >= index)
    }

    pub async fn feed_with_neighbours(mut self, target: &Arc<Target>, index: usize, bytes: Bytes) -> Result<Self> {
        for earlier in self.demands.history(&target.archive, &target.summaries, index) {
            self = self.feed(target, earlier, None, true).await?;
        }
        self = self.feed(target, index, Some(bytes), false).await?;
        for (later, block) in target.archive.manifest.blocks.iter().enumerate().skip(index + 1) {
            if block.start == Start::Object || !self.scanned.reader.wants_next() {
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

    fn read_block(&mut self, target: &Target, index: usize, bytes: &Bytes, history: bool) -> Result<()> {
        let (entries, range) = (&target.archive.manifest.entries, &target.archive.ranges[index].1);
        let first = target.ordinals.partition_point(|&ordinal| entries[ordinal].content.end <= range.start);
        for &ordinal in
            target.ordinals[first..].iter().take_while(|&&ordinal| entries[ordinal].content.start < range.end)
        {
            let (entry, text) = (&entries[ordinal], target.archive.share_of(&entries[ordinal], index, bytes));
            let is_continued = entry.content.start < range.start;
            // An object that runs through a cut has its style on record there.
            let cut = if is_continued { Some(index) } else { (entry.content.end > range.end).then_some(index + 1) };
            let style = cut.and_then(|cut| target.summaries[cut].style.as_ref());
            let may_be_wrapped = target.summaries[index].holds == Holds::Wrapped;
            let read = match style.map_or_else(|| may_be_wrapped && is_wrapped(text), |style| style.is_wrapped) {
                false => self.read_text(target, (index, ordinal), style, text, history),
                true if is_continued || history => Ok(()),
                true => self.open_object(target, (index, ordinal), bytes.slice_ref(text)),
            };
            read.map_err(|error| Error::Output(error.into()))?;
        }
        Ok(())
    }

    /// Reads the share that the object at `ordinal` has of the block `index`.
    fn read_text(
        &mut self,
        target: &Target,
        (index, ordinal): (usize, usize),
        style: Option<&Style>,
        text: &[u8],
        history: bool,
    ) -> io::Result<()> {
        let (manifest, range) = (&target.archive.manifest, &target.archive.ranges[index].1);
        let entry = &manifest.entries[ordinal];
        let is_continued = entry.content.start < range.start;
        let mut text = if is_continued { text } else { without_bom(text) };
        let previous =
            self.last.replace((target.id, index, ordinal)).filter(|&(id, _, last)| (id, last) == (target.id, ordinal));
        if previous.is_none_or(|(_, last, _)| last + 1 != index) {
            let object = Member { suffix: Vec::new(), modified_ns: entry.meta.modified_ns };
            let lines_before = if is_continued { manifest.blocks[index].lines_before } else { 0 };
            let start = ObjectStart {
                style,
                lines_before,
                resumed: previous.is_some(),
                ..target.start(ordinal, &object, text)
            };
            self.scanned.reader.start(start);
            self.carry.clear();
        }
        let mut carried = std::mem::take(&mut self.carry);
        if !carried.is_empty() {
            carried.extend_from_slice(text);
            text = &carried;
        }
        let more =
            entry.content.end > range.end && self.demands.is_joined(&target.archive, &target.summaries, index + 1);
        let done = self.scanned.reader.read(Text { bytes: text, more, history })?;
        if text.len() - done > self.held_bytes {
            self.fail(Error::TooLong { object: manifest.location_of(entry), limit: self.held_bytes });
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
    fn open_object(&mut self, target: &Target, (index, ordinal): (usize, usize), first: Bytes) -> io::Result<()> {
        self.last = Some((target.id, index, ordinal));
        let (entry, later) =
            (&target.archive.manifest.entries[ordinal], target.archive.blocks_holding(&[ordinal]).split_off(1));
        let left = entry.content_len() - first.len() as u64;
        let mut content = Content { part: first, later: target.archive.decode(later), left, error: None };
        let expansion = entry.content_len() / entry.meta.size.max(1);
        let limits = Limits { always_unpacked: ALWAYS_UNPACKED, expansion, held_bytes: self.held_bytes };
        open(
            &mut content,
            entry.meta.modified_ns,
            limits,
            &mut Members { scanned: &mut self.scanned, target, ordinal },
        )?;
        content.error.into_iter().for_each(|error| self.fail(error));
        Ok(())
    }
}

/// An object's bytes, through all of its blocks. It ends at a block that cannot be read.
struct Content {
    part: Bytes,
    later: BoxStream<'static, (usize, Result<Bytes>)>,
    left: u64,
    error: Option<Error>,
}

impl Read for Content {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.part.is_empty() && self.left > 0 {
            match Handle::current().block_on(self.later.next()) {
                Some((_, Ok(bytes))) => self.part = bytes.slice(..self.left.min(bytes.len() as u64) as usize),
                failed => (self.error, self.left) = (failed.and_then(|(_, bytes)| bytes.err()), 0),
            }
            self.left -= self.part.len() as u64;
        }
        (&mut self.part).reader().read(out)
    }
}

/// Passes on what is found inside one object.
struct Members<'a, R> {
    scanned: &'a mut Scanned<R>,
    target: &'a Target,
    ordinal: usize,
}

impl<R: Reader> Sink for Members<'_, R> {
    fn start(&mut self, member: &Member, text: &[u8], more: bool) {
        self.scanned.reader.start(ObjectStart { more, ..self.target.start(self.ordinal, member, text) });
    }

    fn read(&mut self, bytes: &[u8], more: bool) -> io::Result<usize> {
        self.scanned.reader.read(Text { bytes, more, history: false })
    }

    fn flaw(&mut self, member: &Member, flaw: Flaw) {
        self.scanned.reader.note_flaw((self.target.id, self.ordinal), &flaw);
        self.scanned.flaws.add(self.target.origin(self.ordinal, &member.suffix), flaw);
    }
}
