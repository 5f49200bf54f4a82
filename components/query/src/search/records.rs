//! Reads whole text for the records that match a query.

use std::io;
use std::sync::Arc;

use logbale_records::Records;
use memchr::memchr_iter;

use super::collector::Collector;
use super::reader::{ObjectStart, Reader, Text};
use super::window::Timeline;
use super::{Kql, Origin};

pub struct RecordSearch<'a, 'b> {
    query: &'a Kql,
    out: &'b mut Collector<'a>,
    records: Records,
    timeline: Timeline<'a>,
    object: Option<Arc<Origin>>,
    /// The number of the line that the next text starts in.
    line: u64,
}

impl<'a, 'b> RecordSearch<'a, 'b> {
    pub fn new(query: &'a Kql, out: &'b mut Collector<'a>) -> Self {
        Self {
            query,
            timeline: Timeline::new(&out.search.window),
            out,
            records: Records::default(),
            object: None,
            line: 1,
        }
    }
}

impl Reader for RecordSearch<'_, '_> {
    fn start(&mut self, source: ObjectStart<'_>) {
        self.timeline.start(&source);
        (self.records, self.line, self.object) = (source.records(), source.lines_before + 1, Some(source.origin));
    }

    fn read(&mut self, Text { bytes: text, more, .. }: Text<'_>) -> io::Result<usize> {
        let (line, mut counted) = (&mut self.line, 0);
        let mut line_at = |at: usize| {
            *line += memchr_iter(b'\n', &text[std::mem::replace(&mut counted, at)..at]).count() as u64;
            *line
        };
        let done = self.records.read(text, more, |record| {
            if self.out.needs_times && !self.timeline.takes(record) {
                return Ok(());
            }
            let Some(subject) = self.out.judge(self.query, record) else { return Ok(()) };
            let place = self.object.as_ref().map(|object| (object, line_at(record.range.start)));
            self.out.add_record(place, &subject, self.out.needs_times.then_some(self.timeline.time), 1)
        })?;
        line_at(done);
        self.records.drop_front(done);
        Ok(done)
    }
}
