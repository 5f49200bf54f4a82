//! Where a block's records start, and whether each can be read without the text around it.

use std::io;

use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

use crate::json::{container_end, skip_space};
use crate::{Record, Records};

/// How a block's segments can be read alone. A segment ends at a line feed, at an object's end, or where a record starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    /// Not at all.
    #[default]
    Unknown,
    /// As the text of lines, but not as records.
    Lines,
    /// Each opens with a JSON record, or else has no record.
    Objects,
    /// Each is one line and one record.
    Records,
}

/// What [`Summary::of`](crate::Summary::of) finds of a block's framing.
pub struct Division {
    /// Where a JSON record starts in the midst of a line.
    pub starts: Vec<usize>,
    pub(crate) is_text: bool,
    has_objects: bool,
    has_records: bool,
    /// Where the current object's text starts in the block, and where in that the last record's line ended.
    base: usize,
    next: usize,
}

impl Division {
    pub(crate) fn new() -> Self {
        Self { starts: Vec::new(), is_text: true, has_objects: true, has_records: true, base: 0, next: 0 }
    }

    pub fn framing(&self) -> Framing {
        match self {
            Self { is_text: false, .. } => Framing::Unknown,
            Self { has_records: true, .. } => Framing::Records,
            Self { has_objects: true, .. } => Framing::Objects,
            _ => Framing::Lines,
        }
    }

    /// `record` is the next in an object's `text`.
    #[inline]
    pub(crate) fn add(&mut self, text: &[u8], record: &Record<'_>) {
        let (start, end) = (record.range.start, record.range.end);
        let is_whole = std::ptr::eq(record.text, &text[start..end]) && record.style.table.is_none();
        if !is_whole || (record.is_json && memchr(b'\n', record.text).is_some()) {
            (self.has_objects, self.has_records) = (false, false);
            return;
        }
        self.pass(&text[self.next.min(start)..start]);
        let line_end = match &text[end..] {
            [] => Some(0),
            [b'\n', ..] | [b'\r'] => Some(1),
            [b'\r', b'\n', ..] => Some(2),
            _ => None,
        };
        self.next = end + line_end.unwrap_or(0);
        self.has_records &= line_end.is_some();
        self.has_objects &= record.is_json || record.text.trim_ascii().is_empty();
        self.starts.extend(
            (record.is_json && text[..start].last().is_some_and(|&before| before != b'\n'))
                .then_some(self.base + start),
        );
    }

    /// Notes the text between two records, which must not pass for one.
    #[inline]
    fn pass(&mut self, gap: &[u8]) {
        if !gap.is_empty() {
            self.has_records = false;
            self.has_objects &= memchr(b'{', gap).zip(memrchr(b'}', gap)).is_none_or(|(open, close)| close < open);
        }
    }

    /// Ends an object's share of the block.
    pub(crate) fn end(&mut self, share: &[u8]) {
        self.pass(&share[self.next.min(share.len())..]);
        (self.base, self.next) = (self.base + share.len(), 0);
    }
}

impl Records {
    /// Shows `visit` the record of a `segment`, if it has one. Its block's `framing` is that of records or of objects.
    #[inline]
    pub fn read_alone(
        &self,
        segment: &[u8],
        framing: Framing,
        visit: impl FnOnce(&Record<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let line = segment.strip_suffix(b"\n").unwrap_or(segment);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let opens = line.first() == Some(&b'{') && matches!(line.get(skip_space(line, 1)), Some(b'"' | b'}'));
        let object = (opens && !self.context.unstructured).then(|| container_end(line, 0, |_| false).ok()).flatten();
        match (object, framing) {
            (Some(len), _) => visit(&self.record(&line[..len], true)),
            (None, Framing::Records) => visit(&self.record(line, false)),
            (None, _) => Ok(()),
        }
    }
}
