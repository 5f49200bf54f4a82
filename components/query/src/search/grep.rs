//! Finds the lines that match regular expressions or fixed strings.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use grep_matcher::{LineMatchKind, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use jiff::Timestamp;
use logbale_records::Records;
use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};

use super::window::{Time, Timeline};
use super::{Demands, MAX_QUERY_LEN, ObjectStart, Origin, Prefilter, Reader, Text, UnknownTimes, Window};
use crate::{Error, Result};

/// The most memory that a compiled pattern may take.
const MAX_COMPILED_SIZE: usize = 10 << 20;
const MAX_REGEX_DEPTH: u32 = 250;

#[derive(Clone, Copy, Debug, Default)]
pub struct GrepOptions {
    pub fixed_strings: bool,
    pub ignore_case: bool,
    pub whole_words: bool,
    pub whole_lines: bool,
    pub invert: bool,
    /// How many lines to select in each object.
    pub max_count: Option<u64>,
    pub before: usize,
    pub after: usize,
}

#[derive(Clone)]
pub struct Pattern {
    matcher: RegexMatcher,
    prefilter: Prefilter,
    options: GrepOptions,
}

impl Pattern {
    /// Matches what any of `patterns` does. A line feed in one separates two, as in grep.
    pub fn new(patterns: &[String], options: GrepOptions) -> Result<Self> {
        if patterns.iter().map(String::len).sum::<usize>() > MAX_QUERY_LEN {
            return Err(Error::Pattern(format!("it is longer than {MAX_QUERY_LEN} bytes")));
        }
        let as_regex =
            |pattern: &str| if options.fixed_strings { regex_syntax::escape(pattern) } else { pattern.to_owned() };
        let patterns: Vec<_> = patterns.iter().flat_map(|pattern| pattern.split('\n')).map(as_regex).collect();
        let mut parser = regex_syntax::ParserBuilder::new();
        parser.utf8(false).case_insensitive(options.ignore_case).nest_limit(MAX_REGEX_DEPTH);
        let prefilter = |pattern: &String| {
            parser
                .build()
                .parse(pattern)
                .map(|regex| Prefilter::of_regex(&regex))
                .map_err(|error| Error::Pattern(error.to_string()))
        };
        let prefilter = Prefilter::any(patterns.iter().map(prefilter).collect::<Result<Vec<_>>>()?);
        let matcher = RegexMatcherBuilder::new()
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .case_insensitive(options.ignore_case)
            .word(options.whole_words && !options.whole_lines)
            .whole_line(options.whole_lines)
            .size_limit(MAX_COMPILED_SIZE)
            .build_many(&patterns)
            .map_err(|error| Error::Pattern(error.to_string()))?;
        Ok(Self { matcher, prefilter: if options.invert { Prefilter::NOTHING } else { prefilter }, options })
    }

    /// Where it matches in `line`.
    pub fn matches(&self, line: &[u8]) -> Vec<Range<usize>> {
        let mut matches = Vec::new();
        let _ = self.matcher.find_iter(line, |found| {
            matches.extend(Some(found.start()..found.end()).filter(|range| !range.is_empty()));
            true
        });
        matches
    }

    /// The first selected line of `text` from `from` on, without its line feed.
    fn next_line(&self, text: &[u8], mut from: usize) -> Option<Range<usize>> {
        while from < text.len() {
            // With no line terminator the pattern has an anchor such as `\A`, and must see each line alone.
            let (at, certain) = match self.options.invert || self.matcher.line_terminator().is_none() {
                true => (from, false),
                false => match self.matcher.find_candidate_line(&text[from..]).ok()?? {
                    LineMatchKind::Confirmed(at) => (from + at, true),
                    LineMatchKind::Candidate(at) => (from + at, false),
                },
            };
            let start = memrchr(b'\n', &text[from..at]).map_or(from, |end| from + end + 1);
            let end = memchr(b'\n', &text[at..]).map_or(text.len(), |len| at + len);
            if start < text.len() && (certain || self.matcher.is_match(&text[start..end]).ok()? != self.options.invert)
            {
                return Some(start..end);
            }
            from = end + 1;
        }
        None
    }
}

pub struct Line<'a> {
    pub object: &'a Origin,
    pub number: u64,
    /// Without its line feed.
    pub text: &'a [u8],
    /// That of a selected line, if it is known and the search needs times.
    pub time: Option<Timestamp>,
    /// If not, it is context.
    pub selected: bool,
    /// Whether it is the first line given of its object, and whether it follows the last line given.
    pub opens_object: bool,
    pub adjoins: bool,
}

pub struct Grep<F> {
    pattern: Pattern,
    emit: F,
    records: Records,
    timeline: Timeline,
    /// Where the records that the window takes lie in the text, and their times.
    in_window: VecDeque<(Range<usize>, Time)>,
    needs_times: bool,
    object: Option<Origin>,
    /// The number of the next line, and of the last one that was given.
    number: u64,
    last_given: Option<u64>,
    selected_in_object: u64,
    /// The lines just before the next, which have not been given.
    before: VecDeque<Vec<u8>>,
    after_left: usize,
    pub selected: u64,
    /// The selected lines whose time a bounded window could not know.
    pub of_unknown_time: UnknownTimes,
}

impl<F: FnMut(Line<'_>) -> io::Result<()> + Send + 'static> Grep<F> {
    /// With `wants_times`, selected lines have their times even if the window is unbounded.
    pub fn new(pattern: Pattern, window: Window, wants_times: bool, emit: F) -> Self {
        Self {
            needs_times: wants_times || window.is_bounded(),
            pattern,
            emit,
            records: Records::default(),
            timeline: Timeline::new(window),
            in_window: VecDeque::new(),
            object: None,
            number: 1,
            last_given: None,
            selected_in_object: 0,
            before: VecDeque::new(),
            after_left: 0,
            selected: 0,
            of_unknown_time: UnknownTimes::default(),
        }
    }

    fn give(&mut self, number: u64, text: &[u8], selected: bool) -> io::Result<()> {
        let (last, object) =
            (self.last_given.replace(number), self.object.as_ref().expect("an object has been started"));
        (self.emit)(Line {
            object,
            number,
            text,
            time: self
                .in_window
                .front()
                .filter(|_| selected)
                .and_then(|(_, time)| Timestamp::from_microsecond(time.ok()?).ok()),
            selected,
            opens_object: last.is_none(),
            adjoins: last == Some(number - 1),
        })
    }

    /// Passes whole `lines` that are not selected: gives those after the last hit, and keeps those before the next.
    fn pass(&mut self, mut lines: &[u8]) -> io::Result<()> {
        while self.after_left > 0 && !lines.is_empty() {
            let len = memchr(b'\n', lines).unwrap_or(lines.len());
            self.give(self.number, &lines[..len], false)?;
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

    fn select(&mut self, line: &[u8]) -> io::Result<()> {
        while let Some(earlier) = self.before.pop_front() {
            self.give(self.number - 1 - self.before.len() as u64, &earlier, false)?;
        }
        self.give(self.number, line, true)?;
        (self.number, self.after_left) = (self.number + 1, self.pattern.options.after);
        self.selected += 1;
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

    /// Whether the window takes any record in `line`. Lines are asked about in order.
    fn is_in_window(&mut self, line: &Range<usize>) -> bool {
        while self.in_window.pop_front_if(|(record, _)| record.end <= line.start).is_some() {}
        let record = self.in_window.front().filter(|(record, _)| record.start <= line.end);
        self.of_unknown_time.add(record.and_then(|(_, time)| time.err()));
        record.is_some() || !self.timeline.window.is_bounded()
    }
}

impl<F: FnMut(Line<'_>) -> io::Result<()> + Send + 'static> Reader for Grep<F> {
    fn demands(&self) -> Demands {
        let times = self.needs_times;
        Demands {
            prefilter: self.pattern.prefilter.clone(),
            records: times,
            times,
            lines_before: self.pattern.options.before as u64,
            watches: Vec::new(),
        }
    }

    fn start(&mut self, source: ObjectStart<'_>) {
        self.timeline.start(&source);
        if self.needs_times {
            self.records = source.records();
        }
        if !source.resumed {
            (self.last_given, self.selected_in_object) = (None, 0);
        }
        (self.object, self.number, self.after_left) = (Some(source.origin), source.lines_before + 1, 0);
        self.before.clear();
        self.in_window.clear();
    }

    fn read(&mut self, Text { bytes: text, more, history }: Text<'_>) -> io::Result<usize> {
        let bounded = self.needs_times;
        let known = if bounded { self.find_window(text, more)? } else { text.len() };
        let text = if more { &text[..memrchr(b'\n', &text[..known]).map_or(0, |end| end + 1)] } else { text };
        let (mut passed, mut from) = (0, 0);
        while !history
            && self.pattern.options.max_count.is_none_or(|most| self.selected_in_object < most)
            && let Some(line) = self.pattern.next_line(text, from)
        {
            from = text.len().min(line.end + 1);
            if !bounded || self.is_in_window(&line) {
                self.pass(&text[passed..line.start])?;
                self.select(&text[line])?;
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

    fn wants_next(&self) -> bool {
        self.after_left > 0
    }
}
