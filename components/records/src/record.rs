//! Reads an object's text as records.

use std::io;
use std::ops::Range;

use crate::fields::{Cells, Table};
use crate::framing::{Frame, Scanner};
use crate::{Context, Style, envelopes};

/// The line that names a table's columns comes within so many.
const MAX_DIRECTIVES: usize = 16;

pub struct Record<'a> {
    /// Where it lies in the text. The events of an envelope share its range.
    pub range: Range<usize>,
    /// As it was logged, but that an event has what its envelope says of it.
    pub text: &'a [u8],
    pub is_json: bool,
    /// Whether it is JSON after spaces.
    pub(crate) is_indented: bool,
    pub(crate) style: &'a Style,
    pub(crate) context: &'a Context,
    pub(crate) cells: &'a Cells,
}

impl Record<'_> {
    /// Whether the dataset's patterns may give it more fields.
    pub fn has_patterns(&self) -> bool {
        self.context.rules.has_patterns()
    }
}

/// Reads one object's text, which may come in several parts.
#[derive(Default)]
pub struct Records {
    scanner: Scanner,
    style: Style,
    pub(crate) context: Context,
    cells: Cells,
    /// Whether there has been a record. A table's directives must come first.
    has_body: bool,
}

impl Records {
    pub fn new(style: Style, context: Context) -> Self {
        Self { scanner: Scanner::new(context.unstructured), style, context, cells: Cells::default(), has_body: false }
    }

    /// Gives `visit` each record that is new, and says how far they reach. If `more` text is to come, one that may
    /// be unfinished is left for it.
    #[inline]
    pub fn read(
        &mut self,
        text: &[u8],
        more: bool,
        mut visit: impl FnMut(&Record<'_>) -> io::Result<()>,
    ) -> io::Result<usize> {
        while let Some(Frame { mut range, is_json }) = self.scanner.next(text, more) {
            if !is_json && self.is_header(text, &range) {
                continue;
            }
            self.has_body = true;
            if let Some(table) = self.style.table.as_ref().filter(|_| !is_json) {
                match table.row_end(text, range.start, range.end, &self.cells) {
                    Some(end) if end == range.end => {}
                    Some(end) if end < text.len() || !more => {
                        range.end = end - usize::from(text[end - 1] == b'\r');
                        self.scanner.move_to(text.len().min(end + 1));
                    }
                    _ if more => {
                        self.scanner.move_to(range.start);
                        break;
                    }
                    _ => {}
                }
            }
            let (style, context, cells) = (&self.style, &self.context, &self.cells);
            let is_indented =
                is_json && text[..range.start].last().is_some_and(|before| matches!(before, b' ' | b'\t'));
            let mut give = |text: &[u8]| {
                visit(&Record { range: range.clone(), text, is_json, is_indented, style, context, cells })
            };
            if !(is_json && envelopes::unpack(&text[range.clone()], &mut give)?) {
                give(&text[range.clone()])?;
            }
        }
        Ok(self.scanner.position())
    }

    pub fn has_patterns(&self) -> bool {
        self.context.rules.has_patterns()
    }

    /// The record that is all of `text`.
    #[inline]
    pub fn record<'a>(&'a self, text: &'a [u8], is_json: bool) -> Record<'a> {
        let Self { style, context, cells, .. } = self;
        Record { range: 0..text.len(), text, is_json, is_indented: false, style, context, cells }
    }

    /// Notes that the next text will lack the first `len` bytes of this one, which have been read.
    pub fn drop_front(&mut self, len: usize) {
        self.scanner.drop_front(len);
    }

    /// Whether the line at `range` belongs to a table's header. One that names the columns starts a new table.
    #[inline]
    fn is_header(&mut self, text: &[u8], range: &Range<usize>) -> bool {
        let line = &text[range.clone()];
        let may_be_directive = line.starts_with(b"#") && !self.context.unstructured;
        match &self.style.table {
            Some(table) if !(may_be_directive && table.is_by_directive()) => return table.is_header(line, &self.cells),
            None if !may_be_directive || self.has_body => return false,
            _ => {}
        }
        // The lines before the one that names the columns belong to the header too.
        let lines = text[range.start..].split(|&byte| byte == b'\n').take(if self.style.table.is_some() {
            1
        } else {
            MAX_DIRECTIVES
        });
        let table = lines.take_while(|line| line.starts_with(b"#")).find_map(Table::of_directive);
        self.style.table = table.or(self.style.table.take());
        self.style.table.is_some()
    }
}
