//! Turns items back into a block's bytes.

use crate::layout::{Item, LINE_END, Layout};
use crate::value::{self, Spelling, Value, WORD};
use crate::window::Window;
use crate::words::Words;

/// The last number spelled in a column.
#[derive(Clone, Copy)]
struct Spelled {
    value: Value,
    len: usize,
    text: [u8; value::MAX_SPELLING],
}

/// Gives `None` if the bytes of `items` do not fill `window` exactly, or a value has no spelling.
pub fn render(layout: &Layout, words: &Words, items: &[Item], mut window: Window<'_>) -> Option<()> {
    let mut spelled = vec![Spelled { value: Value::default(), len: 0, text: [0; _] }; layout.column_count as usize];
    let mut at = 0;
    for item in items {
        at = window.make_room(at)?;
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
    window.finish(at)
}
