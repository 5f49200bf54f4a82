//! Regular expressions or fixed strings, and which lines they select.

use std::ops::Range;
use std::sync::OnceLock;

use grep_matcher::{LineMatchKind, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use memchr::{memchr, memrchr};
use regex_automata::hybrid::dfa::DFA;
use regex_syntax::hir::{Hir, Look};

use super::narrow::compile;
use super::{MAX_QUERY_LEN, Prefilter};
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

impl GrepOptions {
    /// Whether each selected line is given, and no other.
    pub fn is_plain(&self) -> bool {
        self.max_count.is_none() && self.before + self.after == 0
    }
}

#[derive(Clone)]
pub struct Pattern {
    matcher: RegexMatcher,
    regex: Hir,
    automaton: OnceLock<Option<DFA>>,
    pub(super) prefilter: Prefilter,
    pub(super) options: GrepOptions,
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
        parser.utf8(false).multi_line(true).case_insensitive(options.ignore_case).nest_limit(MAX_REGEX_DEPTH);
        let ends = match (options.whole_lines, options.whole_words) {
            (true, _) => [Look::StartLF, Look::EndLF].map(Hir::look),
            (_, true) => [Look::WordStartHalfUnicode, Look::WordEndHalfUnicode].map(Hir::look),
            _ => [Hir::empty(), Hir::empty()],
        };
        let parse = |pattern: &String| {
            let regex = parser.build().parse(pattern).map_err(|error| Error::Pattern(error.to_string()))?;
            Ok(Hir::concat(vec![ends[0].clone(), regex, ends[1].clone()]))
        };
        let regexes = patterns.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let needed = regexes.iter().map(|regex| Prefilter::of_regex(regex, [false; 2]));
        let prefilter = if options.invert { Prefilter::NOTHING } else { Prefilter::any(needed) };
        let matcher = RegexMatcherBuilder::new()
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .case_insensitive(options.ignore_case)
            .word(options.whole_words && !options.whole_lines)
            .whole_line(options.whole_lines)
            .size_limit(MAX_COMPILED_SIZE)
            .build_many(&patterns)
            .map_err(|error| Error::Pattern(error.to_string()))?;
        Ok(Self { matcher, regex: Hir::alternation(regexes), automaton: OnceLock::new(), prefilter, options })
    }

    pub(super) fn automaton(&self) -> Option<&DFA> {
        self.automaton.get_or_init(|| compile(&self.regex)).as_ref()
    }

    /// `line` has no line feed.
    pub(super) fn selects(&self, line: &[u8]) -> bool {
        self.matcher.is_match(line).is_ok_and(|matches| matches != self.options.invert)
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
    pub(super) fn next_line(&self, text: &[u8], mut from: usize) -> Option<Range<usize>> {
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
            if start < text.len() && (certain || self.selects(&text[start..end])) {
                return Some(start..end);
            }
            from = end + 1;
        }
        None
    }
}
