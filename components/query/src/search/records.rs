//! Finds the records that match a KQL query.

use std::io;

use jiff::Timestamp;
use logbale_records::Records;

use super::kql::Subject;
use super::window::Timeline;
use super::{Demands, FieldPath, Keys, Kql, ObjectStart, Origin, Reader, Text, UnknownTimes, Window};

/// Until something matches, so many bytes of records are looked at for the query's keys.
const WATCHED_BYTES: usize = 128 << 10;

pub struct Hit<'a> {
    pub object: &'a Origin,
    /// `None` if it is unknown, or if the search needs no times.
    pub time: Option<Timestamp>,
    subject: Subject<'a>,
}

impl Hit<'_> {
    /// The record as it was logged, but for the line breaks and indentation inside a JSON value. A line break in a cell becomes a space.
    pub fn on_one_line(&self) -> impl Iterator<Item = &[u8]> {
        let (text, is_json, mut start) = (self.subject.record.text, self.subject.record.is_json, 0);
        memchr::memchr_iter(b'\n', text).chain([text.len()]).flat_map(move |end| {
            let line = &text[std::mem::replace(&mut start, end + 1)..end];
            let space = (!is_json && end < text.len()).then_some(&b" "[..]);
            std::iter::once(if is_json || space.is_some() { line.trim_ascii() } else { line }).chain(space)
        })
    }

    /// The distinct values at `path`. Strings are unescaped, and other values are as they are spelled.
    pub fn values(&self, path: &FieldPath) -> Vec<Vec<u8>> {
        self.subject.values(path)
    }
}

pub struct RecordSearch<F> {
    query: Kql,
    emit: F,
    records: Records,
    timeline: Timeline,
    watched: usize,
    needs_times: bool,
    object: Option<Origin>,
    pub matched: u64,
    /// The matches whose time was needed and is unknown.
    pub of_unknown_time: UnknownTimes,
    /// The records that nest too deep to be searched to the bottom.
    too_deep: u64,
}

impl<F: FnMut(Hit<'_>) -> io::Result<()> + Send + 'static> RecordSearch<F> {
    /// With `wants_times`, hits have their times even if the window is unbounded.
    pub fn new(query: Kql, window: Window, wants_times: bool, emit: F) -> Self {
        let needs_times = wants_times || window.is_bounded();
        Self {
            query,
            emit,
            records: Records::default(),
            timeline: Timeline::new(window),
            watched: 0,
            needs_times,
            object: None,
            matched: 0,
            of_unknown_time: UnknownTimes::default(),
            too_deep: 0,
        }
    }

    pub fn keys(&self) -> Keys {
        Keys(self.query.watches.clone())
    }

    /// Why the results are incomplete, if that lies in the records.
    pub fn complaint(&self) -> Option<String> {
        let records = if self.too_deep == 1 { "record" } else { "records" };
        (self.too_deep > 0).then(|| format!("{} {records} nested too deep to be searched to the bottom", self.too_deep))
    }
}

impl<F: FnMut(Hit<'_>) -> io::Result<()> + Send + 'static> Reader for RecordSearch<F> {
    fn demands(&self) -> Demands {
        let (prefilter, watches) = (self.query.prefilter.clone(), self.query.watches.clone());
        Demands { prefilter, records: true, times: self.needs_times, lines_before: 0, watches }
    }

    fn start(&mut self, source: ObjectStart<'_>) {
        self.timeline.start(&source);
        (self.records, self.object) = (source.records(), Some(source.origin));
    }

    fn read(&mut self, Text { bytes: text, more, history }: Text<'_>) -> io::Result<usize> {
        let object = self.object.as_ref().expect("an object has been started");
        let done = self.records.read(text, more, |record| {
            if (self.needs_times && !self.timeline.takes(record)) || history || record.text.trim_ascii().is_empty() {
                return Ok(());
            }
            let subject = Subject::new(record, &self.timeline.window);
            let matches = self.query.matches(&subject);
            self.too_deep += u64::from(subject.too_deep.get());
            if matches {
                let time = self.timeline.time.ok().and_then(|time| Timestamp::from_microsecond(time).ok());
                self.matched += 1;
                self.of_unknown_time.add(self.timeline.time.err().filter(|_| self.needs_times).or(subject.doubt.get()));
                (self.emit)(Hit { object, time, subject })?;
            } else if self.matched == 0 && self.watched < WATCHED_BYTES {
                self.watched += record.text.len();
                self.query.watches.iter().for_each(|watch| watch.look_in(&subject));
            }
            Ok(())
        })?;
        self.records.drop_front(done);
        Ok(done)
    }
}
