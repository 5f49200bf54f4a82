//! Turns items back into a block's bytes.

use crate::layout::{Item, LINE_END, Layout, SLACK, Span};
use crate::value::{self, Spelling, Value, WORD};
use crate::words::Words;

/// Takes a block's bytes, in parts. `None` stops the decoding.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Option<()>;

/// Bytes are handed over about this many at a time, so that they stay in the cache.
const WINDOW: usize = 1 << 15;
/// Longer text goes to the sink as it is.
const LONG: usize = 8 * SLACK;

/// The last number spelled in a column.
#[derive(Clone, Copy)]
struct Spelled {
    value: Value,
    len: usize,
    text: [u8; value::MAX_SPELLING],
}

struct Window<'a> {
    bytes: Box<[u8; WINDOW + 2 * LONG + size_of::<Spelling>()]>,
    /// How many bytes the sink has yet to get.
    left: usize,
    sink: Sink<'a>,
}

impl Window<'_> {
    /// Copies `span` of `source`, which has [`SLACK`] after it, to `at`, and gives the new end.
    #[inline(always)]
    fn copy(&mut self, source: &[u8], span: Span, at: usize) -> Option<usize> {
        let (start, len) = (span.start as usize, span.len as usize);
        if len <= SLACK {
            *self.bytes.get_mut(at..)?.first_chunk_mut::<SLACK>()? = *source.get(start..)?.first_chunk()?;
        } else if len <= LONG {
            self.bytes.get_mut(at..at + len)?.copy_from_slice(span.of(source));
        } else {
            self.flush(at, span.of(source))?;
            return Some(0);
        }
        Some(at + len)
    }

    /// Hands over the window's first `len` bytes, and then `more`.
    #[inline(never)]
    fn flush(&mut self, len: usize, more: &[u8]) -> Option<()> {
        self.left = self.left.checked_sub(len + more.len())?;
        (self.sink)(&self.bytes[..len])?;
        (self.sink)(more)
    }
}

/// Gives `None` if the bytes of `items` are not `len` long, or a value has no spelling.
pub fn render(layout: &Layout, words: &Words, items: &[Item], len: usize, sink: Sink<'_>) -> Option<()> {
    let mut window = Window { bytes: Box::new([0; _]), left: len, sink };
    let mut spelled = vec![Spelled { value: Value::default(), len: 0, text: [0; _] }; layout.column_count as usize];
    let mut at = 0;
    for item in items {
        if at >= WINDOW {
            window.flush(std::mem::take(&mut at), &[])?;
        }
        let (site, value) = (layout.sites[item.site() as usize], item.value());
        at = window.copy(layout.text(), site.text, at)?;
        if site.column == LINE_END {
            continue;
        }
        if value.form == WORD {
            at = window.copy(&words.text, *words.spans.get(usize::try_from(value.number).ok()?)?, at)?;
            continue;
        }
        let last = &mut spelled[site.column as usize];
        let out: &mut Spelling = window.bytes.get_mut(at..)?.first_chunk_mut()?;
        if last.value == value {
            *out.first_chunk_mut()? = last.text;
        } else {
            (last.value, last.len) = (value, value::spell(value, out)?);
            last.text = *out.first_chunk()?;
        }
        at += last.len;
    }
    window.flush(at, &[])?;
    (window.left == 0).then_some(())
}
