//! Turns items back into a block's bytes.

use super::layout::{Item, LINE_END, Layout, SLACK, Span};
use super::value::{self, Spelling, Value, WORD};
use super::words::Words;

/// The last number spelled at a site, and where in the output.
#[derive(Clone, Copy, Default)]
struct Spelled {
    value: Value,
    text: Span,
}

/// Copies `span` of `source`, which has [`SLACK`] after it, and gives the new end of the output.
#[inline(always)]
fn copy(source: &[u8], span: Span, out: &mut [u8], at: usize) -> Option<usize> {
    let (start, len) = (span.start as usize, span.len as usize);
    if len <= SLACK {
        *out.get_mut(at..)?.first_chunk_mut::<SLACK>()? = *source.get(start..)?.first_chunk()?;
    } else {
        out.get_mut(at..at + len)?.copy_from_slice(span.of(source));
    }
    Some(at + len)
}

/// The bytes of `items`, or `None` if they are not `len` long or a value has no spelling.
pub fn render(layout: &Layout, words: &Words, items: &[Item], len: usize) -> Option<Vec<u8>> {
    let mut out = vec![0; len + size_of::<Spelling>()];
    let mut spelled = vec![Spelled::default(); layout.sites.len()];
    let mut at = 0;
    for item in items {
        let (site, value) = (layout.sites[item.site() as usize], item.value());
        at = copy(layout.text(), site.text, &mut out, at)?;
        if site.column == LINE_END {
            continue;
        }
        if value.form == WORD {
            at = copy(&words.text, *words.spans.get(usize::try_from(value.number).ok()?)?, &mut out, at)?;
            continue;
        }
        let last = &mut spelled[item.site() as usize];
        if last.value == value {
            let text = *out[last.text.start as usize..].first_chunk::<{ value::MAX_SPELLING }>()?;
            *out.get_mut(at..)?.first_chunk_mut()? = text;
        } else {
            let len = value::spell(value, out.get_mut(at..)?.first_chunk_mut()?)?;
            *last = Spelled { value, text: Span::new(at, at + len) };
        }
        at += last.text.len as usize;
    }
    out.truncate(len);
    (at == len).then_some(out)
}
