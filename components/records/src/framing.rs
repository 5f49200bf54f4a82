//! Cuts an object's content into records: JSON objects however they are arranged, and lines of text.

use std::ops::Range;

use crate::json::{Unclosed, container_end, last_object, member, parts, skip_space, value_end};

const BOM: &[u8] = b"\xef\xbb\xbf";
/// Enough to hold `{"Records": [{` with any likely spacing.
const LOOKAHEAD: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// It leaves out a line's end.
    pub range: Range<usize>,
    pub is_json: bool,
}

/// Whether a JSON value may go on past the line feed at `line_end`: the next line is indented or
/// starts with punctuation, or this one ends with some.
pub fn continues(text: &[u8], line_end: usize) -> bool {
    let last = text[..line_end]
        .iter()
        .rev()
        .take(LOOKAHEAD)
        .take_while(|&&byte| byte != b'\n')
        .find(|byte| !byte.is_ascii_whitespace());
    matches!(last, Some(b',' | b':' | b'[' | b'{'))
        || matches!(text.get(line_end + 1), None | Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b'}' | b']'))
}

/// Reads one object's content, which may come in several parts.
#[derive(Clone, Default)]
pub struct Scanner {
    unstructured: bool,
    /// Whether it is inside a top-level array, or that of `{"Records": [...]}`.
    in_array: bool,
    /// Whether the current line has had a JSON record already.
    after_json: bool,
    /// A value that started before here did not close by here. Trying each of its lines that far would take quadratic time.
    unclosed_until: usize,
    at: usize,
}

impl Scanner {
    /// With `unstructured`, every record is a line of text.
    pub fn new(unstructured: bool) -> Self {
        Self { unstructured, ..Self::default() }
    }

    /// How much of the text has been read.
    pub fn position(&self) -> usize {
        self.at
    }

    /// Goes on from `at`, which is the start of a line.
    pub fn move_to(&mut self, at: usize) {
        self.at = at;
    }

    /// Notes that the next text will lack the first `len` bytes of this one, which have been read.
    pub fn drop_front(&mut self, len: usize) {
        (self.at, self.unclosed_until) = (self.at - len, self.unclosed_until.saturating_sub(len));
    }

    /// The next record. If `more` text is to come, one that may be unfinished is left for it.
    #[inline]
    pub fn next(&mut self, text: &[u8], more: bool) -> Option<Frame> {
        while self.at < text.len() && !(more && text.len() - self.at < LOOKAHEAD) {
            if text[self.at] == 0 {
                self.at += text[self.at..].iter().take_while(|&&byte| byte == 0).count();
                continue;
            }
            let mut is_cut = false;
            if !self.unstructured
                && (self.after_json || self.in_array || matches!(text[self.at], b'{' | b'[' | b' ' | b'\t' | 0xef))
            {
                match self.next_json(text) {
                    Json::Record(range) => return Some(Frame { range, is_json: true }),
                    Json::Unfinished if more => return None,
                    Json::Passed => continue,
                    Json::Unfinished => (self.unclosed_until, is_cut) = (text.len(), true),
                    Json::Cut => is_cut = true,
                    Json::Text => {}
                }
            }
            let start = self.at;
            let end = line_end(text, start).or((!more).then_some(text.len()))?;
            (self.at, self.in_array, self.after_json) = (text.len().min(end + 1), false, false);
            if is_cut && let Some(len) = glued_at(&text[start..end]) {
                self.at = start + len;
                return Some(Frame { range: start..self.at, is_json: false });
            }
            return Some(Frame {
                range: start..end - usize::from(end > start && text[end - 1] == b'\r'),
                is_json: false,
            });
        }
        None
    }

    fn next_json(&mut self, text: &[u8]) -> Json {
        let mut start = self.at + if text[self.at..].starts_with(BOM) { BOM.len() } else { 0 };
        start += text[start..]
            .iter()
            .take_while(|&&byte| matches!(byte, b' ' | b'\t' | b'\r') || (byte == b',' && self.after_json))
            .count();
        let inside = self.in_array || self.after_json;
        let next = match text.get(start) {
            None if inside => start,
            Some(b'\n') if inside => {
                self.in_array &= continues(text, start);
                self.after_json = self.in_array;
                start + 1
            }
            // The array's end, and then its wrapper's.
            Some(b']') if self.in_array => {
                self.in_array = false;
                let after = skip_space(text, start + 1);
                if text.get(after) == Some(&b'}') { after + 1 } else { start + 1 }
            }
            Some(b'{' | b'[')
                if !self.in_array
                    && let Some(first) = first_element(text, start)
                    && !Self::is_record_with_records(text, start, first) =>
            {
                (self.in_array, self.after_json) = (true, true);
                first
            }
            Some(b'{') if matches!(text.get(skip_space(text, start + 1)), None | Some(b'"' | b'}')) => {
                return self.object(text, start);
            }
            Some(b'[' | b'"' | b'-' | b'0'..=b'9' | b'n' | b't' | b'f') if self.in_array => {
                match self.end_of_value(text, start) {
                    Ok(end) => end,
                    Err(unclosed) => return self.give_up(unclosed),
                }
            }
            _ => return Json::Text,
        };
        self.at = next;
        Json::Passed
    }

    /// One that starts where another was left open may not go past its own line.
    #[inline]
    fn end_of_value(&self, text: &[u8], start: usize) -> Result<usize, Unclosed> {
        match (start < self.unclosed_until).then(|| line_end(text, start)).flatten() {
            Some(end) => value_end(&text[..=end], start, |_| false).map_err(|_| Unclosed::Malformed(end)),
            None => value_end(text, start, |line_end| continues(text, line_end)),
        }
    }

    /// Whether the object at `start` is a program's own record that happens to open with the key `records`.
    /// It has other keys then, and the `first` element is no event.
    fn is_record_with_records(text: &[u8], start: usize, first: usize) -> bool {
        let line = &text[..text.len().min(start + LOOKAHEAD)];
        let object = |at| container_end(line, at, |_| false).map_or(&[][..], |end| &line[at..end]);
        parts(object(start)).next() == Some(b"\"records\"")
            && parts(object(start)).nth(2).is_some()
            && member(object(first), "time").is_none()
    }

    fn object(&mut self, text: &[u8], start: usize) -> Json {
        match self.end_of_value(text, start) {
            Ok(end) => {
                (self.at, self.after_json) = (end, true);
                Json::Record(start..end)
            }
            Err(unclosed) => self.give_up(unclosed),
        }
    }

    fn give_up(&mut self, unclosed: Unclosed) -> Json {
        match unclosed {
            Unclosed::Malformed(at) => {
                self.unclosed_until = self.unclosed_until.max(at);
                Json::Cut
            }
            Unclosed::AtTextEnd => Json::Unfinished,
        }
    }
}

enum Json {
    Record(Range<usize>),
    /// Punctuation between records was passed over.
    Passed,
    Unfinished,
    /// A value opens, and never closes.
    Cut,
    Text,
}

/// Where the line that `start` is in ends: at a line feed, or at a run of NULs.
#[inline]
fn line_end(text: &[u8], start: usize) -> Option<usize> {
    let mut ends = memchr::memchr2_iter(b'\n', 0, &text[start..]).map(|len| start + len);
    ends.find(|&at| text[at] == b'\n' || text.get(at + 1) == Some(&0))
}

/// Where a whole record starts in `line`, which opens with one that was cut.
fn glued_at(line: &[u8]) -> Option<usize> {
    let at = 1 + last_object(line.get(1..)?)?;
    // An object in the place of a value is the cut record's own, unless it opens as that does.
    let is_value = matches!(line[..at].trim_ascii_end().last(), None | Some(b':' | b'[' | b','));
    (!is_value || parts(line.trim_ascii_start()).next() == parts(&line[at..]).next()).then_some(at)
}

/// Where the first object starts, if `[{` or `{"Records":[{` opens at `start`.
fn first_element(text: &[u8], start: usize) -> Option<usize> {
    let is_lower = text[skip_space(text, start + 1)..].starts_with(b"\"r");
    let name: &[u8] = if is_lower { b"\"records\"" } else { b"\"Records\"" };
    let opening: &[&[u8]] = if text[start] == b'[' { &[b"["] } else { &[b"{", name, b":", b"["] };
    let first = opening
        .iter()
        .try_fold(start, |at, token| text[at..].starts_with(token).then(|| skip_space(text, at + token.len())))?;
    (text.get(first) == Some(&b'{') && matches!(text.get(skip_space(text, first + 1)), Some(b'"' | b'}')))
        .then_some(first)
}
