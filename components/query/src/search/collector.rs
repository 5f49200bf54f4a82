//! Takes what is found in one stretch, and hands it on in parts.

use std::io;
use std::sync::Arc;

use logbale_records::{Doubt, Record};
use logbale_runtime::Turn;
use tokio::sync::mpsc::Sender;

use super::feeder::Trouble;
use super::kql::Subject;
use super::plan::{Stretch, rank_of};
use super::tally::Tally;
use super::window::Time;
use super::{Cursor, Kql, Origin, Row, Search, format};

/// A part is handed on once it takes as much memory as its stretch's text, which is what bounds reading ahead.
const LEAST_PART_BYTES: usize = 128 << 10;
const MOST_PART_BYTES: usize = 16 << 20;
/// Until something matches, so many bytes of records are looked at for the query's keys.
const WATCHED_BYTES: usize = 32 << 10;

/// Some of a stretch's results.
#[derive(Default)]
pub struct Part {
    /// In the order of their cursors.
    pub rows: Vec<Row>,
    pub tally: Tally,
    pub trouble: Trouble,
    /// How many records nest too deep to be searched to the bottom.
    pub too_deep: u64,
}

/// An object, and a line in it. A search that makes no rows may go without.
pub type Place<'a> = (&'a Arc<Origin>, u64);

pub struct Collector<'a> {
    pub search: &'a Search,
    /// Whether records must be read for their times.
    pub needs_times: bool,
    pub part: Part,
    row_bytes: usize,
    part_bytes: usize,
    /// That of the next row.
    place: [i64; 5],
    /// Past so many rows, those of this stretch are of no use.
    room: u64,
    unwatched: usize,
    turn: &'a Turn,
    parts: &'a Sender<Part>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(search: &'a Search, stretch: &Stretch, turn: &'a Turn, parts: &'a Sender<Part>) -> Self {
        let [high, low] = rank_of(&stretch.target.pick.archive);
        let is_plain = search.order().is_none() && search.options().is_plain();
        Self {
            search,
            needs_times: search.gives_times() || !stretch.is_inside,
            part: Part::default(),
            row_bytes: 0,
            place: [high, low, stretch.blocks.start as i64, 0, 0],
            part_bytes: (stretch.len() as usize).clamp(LEAST_PART_BYTES, MOST_PART_BYTES),
            room: search.listing.as_ref().and_then(|listing| listing.limit).filter(|_| is_plain).unwrap_or(u64::MAX),
            unwatched: WATCHED_BYTES,
            turn,
            parts,
        }
    }

    /// How many of the stretch's first results can be of use.
    pub fn useful(&self) -> u64 {
        let is_resumed = self.search.listing.as_ref().is_some_and(|listing| listing.after.is_some());
        if is_resumed || self.search.counting.is_some() { u64::MAX } else { self.room }
    }

    /// Gives `record` as a subject if it matches `query`.
    #[inline]
    pub fn judge<'r>(&mut self, query: &Kql, record: &'r Record<'r>) -> Option<Subject<'r>>
    where
        'a: 'r,
    {
        record.text.trim_ascii_start().first()?;
        let subject = Subject::new(record, &self.search.window);
        let matches = query.matches(&subject);
        self.part.too_deep += u64::from(subject.too_deep.get());
        if !matches && self.unwatched > 0 {
            query.watches.iter().for_each(|watch| watch.look_in(&subject));
        }
        self.unwatched = if matches { 0 } else { self.unwatched.saturating_sub(record.text.len()) };
        matches.then_some(subject)
    }

    /// Adds `count` records that are alike in all that the search reads. With a `place`, it is one, and whole.
    pub fn add_record(
        &mut self,
        place: Option<Place<'_>>,
        subject: &Subject<'_>,
        time: Option<Time>,
        count: u64,
    ) -> io::Result<()> {
        let time = (time.and_then(Result::ok), time.and_then(Result::err).or(subject.doubt.get()));
        if let Some(counting) = &self.search.counting {
            self.part.tally.add(counting, Some(subject), time, count)?;
        }
        let fields = self.search.listing.as_ref().and_then(|listing| listing.fields.as_ref());
        let content = || {
            (
                format::on_one_line(subject.record),
                fields.map(|fields| format::fields(subject, fields)).unwrap_or_default(),
            )
        };
        self.add_row(place, time, true, content)
    }

    pub fn add_line(&mut self, place: Option<Place<'_>>, text: &[u8], time: Option<Time>) -> io::Result<()> {
        let time = (time.and_then(Result::ok), time.and_then(Result::err));
        if let Some(counting) = self.search.counting.as_ref().filter(|_| self.search.counts_early()) {
            self.part.tally.add(counting, None, time, 1)?;
        }
        self.add_row(place, time, true, || (text.to_vec(), Vec::new()))
    }

    pub fn add_context(&mut self, place: Place<'_>, text: &[u8]) -> io::Result<()> {
        self.add_row(Some(place), (None, None), false, || (text.to_vec(), Vec::new()))
    }

    /// `Interrupted` means that no more is needed.
    #[inline]
    fn add_row(
        &mut self,
        place: Option<Place<'_>>,
        (micros, doubt): (Option<i64>, Option<Doubt>),
        is_selected: bool,
        content: impl FnOnce() -> (Vec<u8>, Vec<u8>),
    ) -> io::Result<()> {
        if let Some(ordinal) = place.map(|(origin, _)| origin.place.1 as i64).filter(|&new| new != self.place[3]) {
            self.place[3..].copy_from_slice(&[ordinal, 0]);
        }
        let cursor = Cursor::new(self.search.order(), micros, self.place);
        let is_due = self.search.listing.as_ref().and_then(|listing| listing.after).is_none_or(|after| cursor > after);
        self.place[4] += 1;
        if let Some((origin, line)) = place.filter(|_| is_due && self.room > 0 && self.search.makes_rows()) {
            let ((text, fields), origin) = (content(), origin.clone());
            let row = Row {
                origin,
                line,
                text,
                fields,
                is_selected,
                opens_object: false,
                adjoins: false,
                cursor,
                micros,
                doubt,
            };
            (self.row_bytes, self.room) = (self.row_bytes + row.size(), self.room - 1);
            self.part.rows.push(row);
        }
        if self.room == 0 && self.search.counting.is_none() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        if self.row_bytes + self.part.tally.bytes > self.part_bytes { self.flush() } else { Ok(()) }
    }

    /// Fails if the search is over.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut part = std::mem::take(&mut self.part);
        if let Some(listing) = self.search.listing.as_ref().filter(|listing| listing.order.is_some()) {
            part.rows.sort_by_key(|row| row.cursor);
            part.rows.truncate(listing.limit.unwrap_or(u64::MAX) as usize);
        }
        self.row_bytes = 0;
        self.turn.wait(self.parts.send(part)).map_err(|_| io::ErrorKind::Interrupted.into())
    }
}
