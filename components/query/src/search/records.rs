//! Finds the records that match a KQL query.

use std::io;

use jiff::Timestamp;

use super::kql::Record;
use super::window::Timeline;
use super::{Demands, FieldPath, Kql, ObjectStart, Origin, Reader, Text, Window};

pub struct Hit<'a> {
    pub object: &'a Origin,
    /// `None` if it is unknown, or if the search needs no times.
    pub time: Option<Timestamp>,
    record: Record<'a>,
}

impl Hit<'_> {
    /// The record as it was logged, but for the line breaks and indentation inside a JSON value.
    pub fn on_one_line(&self) -> impl Iterator<Item = &[u8]> {
        let (text, mut start) = (self.record.text, 0);
        memchr::memchr_iter(b'\n', text).chain([text.len()]).map(move |end| {
            let line = &text[std::mem::replace(&mut start, end + 1)..end];
            if self.record.is_json { line.trim_ascii() } else { line }
        })
    }

    /// The distinct values at `path`. Strings are unescaped, and other values are as they are spelled.
    pub fn values(&self, path: &FieldPath) -> Vec<Vec<u8>> {
        self.record.values(path)
    }
}

pub struct RecordSearch<F> {
    query: Kql,
    emit: F,
    timeline: Timeline,
    needs_times: bool,
    object: Option<Origin>,
    pub matched: u64,
    /// The matches whose time was needed and is unknown.
    pub of_unknown_time: u64,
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
            timeline: Timeline::new(window),
            needs_times,
            object: None,
            matched: 0,
            of_unknown_time: 0,
            too_deep: 0,
        }
    }

    /// Why the results are incomplete, if that lies in the records.
    pub fn complaint(&self) -> Option<String> {
        let records = if self.too_deep == 1 { "record" } else { "records" };
        (self.too_deep > 0).then(|| format!("{} {records} nested too deep to be searched to the bottom", self.too_deep))
    }
}

impl<F: FnMut(Hit<'_>) -> io::Result<()> + Send + 'static> Reader for RecordSearch<F> {
    fn demands(&self) -> Demands {
        Demands { prefilter: self.query.prefilter.clone(), records: true, times: self.needs_times, lines_before: 0 }
    }

    fn start(&mut self, source: ObjectStart<'_>) {
        self.timeline.start(&source);
        self.object = Some(source.origin);
    }

    fn read(&mut self, Text { bytes: text, more, history }: Text<'_>) -> io::Result<usize> {
        let object = self.object.as_ref().expect("an object has been started");
        while let Some(found) = self.timeline.scanner.next(text, more) {
            if (self.needs_times && !self.timeline.takes(text, &found))
                || history
                || text[found.range.clone()].trim_ascii().is_empty()
            {
                continue;
            }
            let record = Record::new(&text[found.range], found.is_json);
            let matches = self.query.matches(&record);
            self.too_deep += u64::from(record.too_deep.get());
            if matches {
                let time = self.timeline.time.and_then(|time| Timestamp::from_microsecond(time).ok());
                self.matched += 1;
                self.of_unknown_time += u64::from(self.needs_times && time.is_none());
                (self.emit)(Hit { object, time, record })?;
            }
        }
        let done = self.timeline.scanner.position();
        self.timeline.scanner.drop_front(done);
        Ok(done)
    }
}
