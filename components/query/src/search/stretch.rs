//! Reads one stretch: as little of a block's columns as will do, or else all of its text.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use logbale_archive::{Block, Damage, Unknown};
use logbale_codec::{BlockFilter, Columns, Head, Unread};
use logbale_records::Framing;
use logbale_runtime::Turn;
use tokio::sync::mpsc::Sender;

use super::collector::{Collector, Part};
use super::feeder::{Feeder, Trouble};
use super::grep::Grep;
use super::narrow::{Narrowed, Narrower, Shares};
use super::plan::Stretch;
use super::reader::Reader;
use super::records::RecordSearch;
use super::{Matcher, Search};
use crate::{Error, Result};

/// A block that is no longer is fetched in one request.
const SMALL_BLOCK: u32 = 32 << 10;

/// Why a stretch was not read to its end.
#[derive(derive_more::From)]
pub(super) enum Stop {
    Unread(Unread),
    Failed(Error),
    /// By its collector. `Interrupted` only means that no more is needed.
    Refused(io::Error),
}

struct Reading<'a> {
    stretch: &'a Stretch,
    turn: &'a Turn,
    out: Collector<'a>,
}

impl Stretch {
    fn block(&self) -> &Block {
        &self.target.blocks.outline.blocks[self.blocks.start]
    }

    /// Whether the segments that `search` selects here are all that it needs.
    fn takes_segments(&self, search: &Search) -> bool {
        let (options, framing) = (search.options(), self.block().framing);
        let can_judge = match &search.matcher {
            Matcher::Lines(_) => framing >= Framing::Lines && options.before + options.after == 0,
            // How a time is read can go by its object's first records.
            Matcher::Records(kql) => framing >= Framing::Objects && !kql.compares_times() && search.survey().is_none(),
        };
        can_judge && self.is_inside && !search.gives_times()
    }

    /// How many of its first bytes to fetch at once.
    fn first_len(&self, search: &Search) -> u32 {
        let block = self.block();
        let may_skip = self.takes_segments(search) || !search.prefilter().is_nothing() || search.survey().is_some();
        let head = block.head.filter(|_| may_skip && !self.is_promising && block.stored_len > SMALL_BLOCK);
        head.map_or(block.stored_len, |head| head.len)
    }

    /// Sends what `search` finds in it to `parts`.
    pub async fn read(self, search: Arc<Search>, parts: Sender<Part>) {
        let (target, len) = (self.target.clone(), self.len());
        let start = target.blocks.ranges[self.blocks.start].0.start;
        let first = match self.is_plain() {
            true => Some(target.blocks.read(start..start + u64::from(self.first_len(&search))).await),
            false => None,
        };
        let read = move |turn: &Turn| {
            let mut reading = Reading { stretch: &self, turn, out: Collector::new(&search, &self, turn, &parts) };
            let failure = match reading.read(first) {
                Err(Stop::Failed(error)) => Some(error),
                Err(Stop::Refused(error)) if error.kind() != io::ErrorKind::Interrupted => {
                    Some(Error::TooMany(error.to_string()))
                }
                Err(Stop::Unread(Unread::Checksum)) => Some(self.target.blocks.damaged(Damage::Block)),
                Err(Stop::Unread(_)) => Some(self.target.blocks.damaged(Damage::Newer(Unknown::Block))),
                _ => None,
            };
            reading.out.part.trouble.failures.extend(failure);
            // The search may be over.
            let _ = reading.out.flush();
        };
        target.query.cores.run_with_waits(read).await;
        target.query.usage.log_bytes_done.add(len);
    }
}

impl Reading<'_> {
    /// `first` is the start of a plain stretch's block.
    fn read(&mut self, first: Option<Result<Bytes>>) -> std::result::Result<(), Stop> {
        let (usage, mut text) = (&self.stretch.target.query.usage, None);
        if let Some(first) = first {
            match self.read_in_part(&first?) {
                Ok(Some(whole)) => text = Some(whole.into()),
                done => {
                    usage.blocks_read_in_part.add(1);
                    return done.map(drop);
                }
            }
        }
        usage.blocks_read_whole.add(self.stretch.blocks.len() as u64);
        let (stretch, turn, search) = (self.stretch, self.turn, self.out.search);
        let (fed, trouble) = match &search.matcher {
            Matcher::Lines(pattern) => feed(Grep::new(pattern, &mut self.out), stretch, search, turn, text),
            Matcher::Records(kql) => feed(RecordSearch::new(kql, &mut self.out), stretch, search, turn, text),
        }?;
        self.out.part.trouble.merge(trouble);
        Ok(fed?)
    }

    /// Whether a block with these dictionaries may have a match.
    fn may_match(&self, filter: &BlockFilter) -> bool {
        let may_match = self.out.search.prefilter().is_met(&|string| filter.may_hold(string.finder.needle()));
        if let (false, Matcher::Records(kql)) = (may_match, &self.out.search.matcher) {
            kql.watches.iter().for_each(|watch| watch.look_at(filter, self.has_lines()));
        }
        may_match
    }

    fn has_lines(&self) -> bool {
        self.stretch.target.summaries[self.stretch.blocks.start].has_lines
    }

    /// Gives the block's text, if that is still to be read.
    fn read_in_part(&mut self, first: &Bytes) -> std::result::Result<Option<Vec<u8>>, Stop> {
        let (block, target, turn) = (self.stretch.block(), &self.stretch.target, self.turn);
        let blocks = &target.blocks;
        let Some(head) = block.head else {
            return Ok(block
                .decode_if(first, &|filter| self.may_match(filter))
                .map_err(|damage| blocks.damaged(damage))?);
        };
        let (is_whole, head_bytes) = (first.len() == block.stored_len as usize, &first[..head.len as usize]);
        if !head.is(head_bytes) || (is_whole && !block.is(first)) {
            return Err(Unread::Checksum.into());
        }
        let (start, mut failure) = (blocks.ranges[self.stretch.blocks.start].0.start, None);
        let mut fetch = |ranges: &[Range<usize>]| {
            ranges.iter().all(|range| range.end <= block.stored_len as usize).then_some(())?;
            if is_whole || ranges.is_empty() {
                return Some(ranges.iter().map(|range| first[range.clone()].to_vec()).collect());
            }
            let (blocks, ranges) = (
                blocks.clone(),
                ranges.iter().map(|range| start + range.start as u64..start + range.end as u64).collect(),
            );
            let fetched = target.fetch(turn, async move { blocks.read_each(ranges).await });
            Some(fetched.map_err(|error| failure = Some(error)).ok()?.into_iter().map(Vec::from).collect())
        };
        let read = Head::open(block.codec, block.len as usize, head_bytes, &mut fetch)
            .map_err(Stop::from)
            .and_then(|head| self.read_columns(head));
        failure.map_or(read, |error| Err(error.into()))
    }

    fn read_columns(&mut self, mut head: Head<'_>) -> std::result::Result<Option<Vec<u8>>, Stop> {
        let (search, target, framing) = (self.out.search, &self.stretch.target, self.stretch.block().framing);
        if search.survey().is_some_and(|survey| survey.is_done_with(&head.filter_so_far(), self.has_lines())) {
            return Ok(None);
        }
        let takes_segments = self.stretch.takes_segments(search);
        let may_lack_strings = !search.prefilter().is_nothing() && !self.stretch.is_promising;
        // A query of JSON has no use for the words of other columns.
        let is_by_keys =
            takes_segments && !self.has_lines() && matches!(&search.matcher, Matcher::Records(kql) if kql.names_keys());
        if may_lack_strings && !is_by_keys && !self.may_match(&head.filter()?) {
            return Ok(None);
        }
        let mut columns = Columns::new(head)?;
        if takes_segments || (may_lack_strings && framing != Framing::Unknown) {
            let shares = Shares::new(target, self.stretch.blocks.start, self.turn);
            let narrower = Narrower::new(&mut columns, framing, &target.context, shares, &mut self.out);
            if narrower.read(takes_segments)? == Narrowed::Done {
                return Ok(None);
            }
        }
        Ok(Some(columns.into_text()?))
    }
}

fn feed(
    reader: impl Reader,
    stretch: &Stretch,
    search: &Search,
    turn: &Turn,
    text: Option<Bytes>,
) -> Result<(io::Result<()>, Trouble)> {
    let mut feeder = Feeder::new(reader, &stretch.target, turn, search.reads_records())?;
    Ok((feeder.feed(stretch.blocks.clone().collect(), text), feeder.trouble))
}
