//! Reads whole text for the lines that a pattern selects, and their context.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use logbale_records::{Doubt, Records};
use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};

use super::collector::Collector;
use super::reader::{ObjectStart, Reader, Role, Text};
use super::window::{Time, Timeline};
use super::{Origin, Pattern};

pub struct Grep<'a, 'b> {
    pattern: &'a Pattern,
    out: &'b mut Collector<'a>,
    records: Records,
    timeline: Timeline<'a>,
    /// Where the records that the window takes lie in the text, and their times.
    in_window: VecDeque<(Range<usize>, Time)>,
    object: Option<Arc<Origin>>,
    /// The number of the next line.
    number: u64,
    selected_in_object: u64,
    /// The lines just before the next, which have not been given.
    before: VecDeque<Vec<u8>>,
    after_left: usize,
}

impl<'a, 'b> Grep<'a, 'b> {
    pub fn new(pattern: &'a Pattern, out: &'b mut Collector<'a>) -> Self {
        Self {
            pattern,
            timeline: Timeline::new(&out.search.window),
            out,
            records: Records::default(),
            in_window: VecDeque::new(),
            object: None,
            number: 1,
            selected_in_object: 0,
            before: VecDeque::new(),
            after_left: 0,
        }
    }

    fn give_context(&mut self, number: u64, text: &[u8]) -> io::Result<()> {
        self.object.iter().try_for_each(|object| self.out.add_context((object, number), text))
    }

    /// Passes whole `lines` that are not selected: gives those after the last hit, and keeps those before the next.
    fn pass(&mut self, mut lines: &[u8]) -> io::Result<()> {
        while self.after_left > 0 && !lines.is_empty() {
            let len = memchr(b'\n', lines).unwrap_or(lines.len());
            self.give_context(self.number, &lines[..len])?;
            (self.number, self.after_left, lines) =
                (self.number + 1, self.after_left - 1, lines.get(len + 1..).unwrap_or_default());
        }
        self.number += memchr_iter(b'\n', lines).count() as u64;
        if let (wanted @ 1.., Some(lines)) = (self.pattern.options.before, lines.strip_suffix(b"\n")) {
            let start = memrchr_iter(b'\n', lines).nth(wanted - 1).map_or(0, |end| end + 1);
            self.before.extend(lines[start..].split(|&byte| byte == b'\n').map(<[u8]>::to_vec));
            self.before.drain(..self.before.len().saturating_sub(wanted));
        }
        Ok(())
    }

    fn select(&mut self, line: &[u8], time: Option<Time>) -> io::Result<()> {
        while let Some(earlier) = self.before.pop_front() {
            self.give_context(self.number - 1 - self.before.len() as u64, &earlier)?;
        }
        self.out.add_line(self.object.as_ref().map(|object| (object, self.number)), line, time)?;
        (self.number, self.after_left) = (self.number + 1, self.pattern.options.after);
        self.selected_in_object += 1;
        Ok(())
    }

    /// Reads the records of `text`, and gives how far they reach.
    fn find_window(&mut self, text: &[u8], more: bool) -> io::Result<usize> {
        self.records.read(text, more, |record| {
            if self.timeline.takes(record) {
                let Range { start, end } = record.range;
                self.in_window.push_back((start..end.max(start + 1), self.timeline.time));
            }
            Ok(())
        })
    }

    /// The time of the first record in `line` that the window takes. Lines are asked about in order.
    fn time_of(&mut self, line: &Range<usize>) -> Option<Time> {
        while self.in_window.pop_front_if(|(record, _)| record.end <= line.start).is_some() {}
        let record = self.in_window.front().filter(|(record, _)| record.start <= line.end);
        // With no bounds, a line that has no record is taken too.
        record.map(|&(_, time)| time).or((!self.timeline.window.is_bounded()).then_some(Err(Doubt::NoTime)))
    }
}

impl Reader for Grep<'_, '_> {
    fn start(&mut self, source: ObjectStart<'_>) {
        self.timeline.start(&source);
        if self.out.needs_times {
            self.records = source.records();
        }
        (self.object, self.number) = (Some(source.origin), source.lines_before + 1);
        (self.after_left, self.selected_in_object) = (0, 0);
        self.before.clear();
        self.in_window.clear();
    }

    fn read(&mut self, Text { bytes: text, more, role }: Text<'_>) -> io::Result<usize> {
        let bounded = self.out.needs_times;
        let known = if bounded { self.find_window(text, more)? } else { text.len() };
        let text = if more { &text[..memrchr(b'\n', &text[..known]).map_or(0, |end| end + 1)] } else { text };
        let (mut passed, mut from) = (0, 0);
        while role != Role::Before
            && self.pattern.options.max_count.is_none_or(|most| self.selected_in_object < most)
            && let Some(line) = self.pattern.next_line(text, from)
        {
            from = text.len().min(line.end + 1);
            let time = bounded.then(|| self.time_of(&line)).flatten();
            if !bounded || time.is_some() {
                self.pass(&text[passed..line.start])?;
                if role == Role::After {
                    // That line's own stretch gives it, and what follows it.
                    self.after_left = 0;
                    return Ok(text.len());
                }
                self.select(&text[line], time)?;
                passed = from;
            }
        }
        self.pass(&text[passed..])?;
        if bounded {
            self.records.drop_front(text.len());
            self.in_window.retain_mut(|(record, _)| {
                *record = record.start.saturating_sub(text.len())..record.end.saturating_sub(text.len());
                record.end > 0
            });
        }
        Ok(text.len())
    }

    fn lines_before(&self, text: &[u8]) -> u64 {
        let before = self.pattern.options.before;
        let first_lines = before.checked_sub(1).map(|last| memchr_iter(b'\n', text).nth(last).map(|end| &text[..=end]));
        let may_need = |lines: Option<&[u8]>| lines.is_none_or(|lines| self.pattern.next_line(lines, 0).is_some());
        if first_lines.is_some_and(may_need) { before as u64 } else { 0 }
    }

    fn wants_next(&self) -> bool {
        self.after_left > 0
    }
}
