//! Turns templates and columns back into a block's bytes.

use super::table::Column;
use super::templates::Templates;
use crate::layout::{ColumnId, LINE_END, Layout, SLACK, Span};
use crate::value::{self, Spelling, WORD};
use crate::window::Window;
use crate::words::Words;

/// Where a column's value at each of its rows is spelled in `text`. Each of its numbers is added to that once.
#[inline(never)]
fn spell(column: Column, words: &[Span], text: &mut Vec<u8>) -> Option<Vec<Span>> {
    let mut spans = Vec::with_capacity(column.values.len());
    spans.push(Span::default());
    for &value in &column.values[1..] {
        spans.push(if value.form == WORD {
            *words.get(usize::try_from(value.number).ok()?)?
        } else {
            let start = text.len();
            text.extend_from_slice(&[0; size_of::<Spelling>()]);
            let len = value::spell(value, text.last_chunk_mut()?)?;
            text.truncate(start + len);
            Span::new(start, start + len)
        });
    }
    Some(column.ids[1..].iter().map(|&id| spans[id as usize]).collect())
}

/// Gives `None` if the rows' bytes do not fill `window` exactly, or a value has no spelling.
#[inline(never)]
pub fn render(
    templates: &Templates,
    layout: &Layout,
    words: Words,
    columns: Vec<Column>,
    mut window: Window<'_>,
) -> Option<()> {
    let Words { mut text, spans: words, .. } = words;
    let mut unread = vec![Vec::new().into_iter()];
    for column in columns.into_iter().skip(1) {
        unread.push(spell(column, &words, &mut text)?.into_iter());
    }
    text.extend([0; SLACK]);
    // At its first row a template becomes steps. Each is some fixed text, and the column of the value that follows.
    let (mut fixed, mut steps, mut ends) = (vec![0; SLACK], Vec::<(Span, ColumnId)>::new(), vec![0]);
    let mut at = 0;
    for template in templates.rows.iter().map(|&template| template as usize) {
        if template + 1 == ends.len() {
            fixed.truncate(fixed.len() - SLACK);
            for slots in templates.slots(template).split_inclusive(|slot| !slot.is_fixed) {
                let start = fixed.len();
                for slot in slots {
                    fixed.extend_from_slice(layout.sites[slot.site as usize].text.of(layout.text()));
                    if slot.is_fixed {
                        fixed.extend_from_slice(unread[slot.column as usize].next()?.of(&text));
                    }
                    if fixed.len() > window.len {
                        return None;
                    }
                }
                let column = slots.last().filter(|slot| !slot.is_fixed).map_or(LINE_END, |slot| slot.column);
                steps.push((Span::new(start, fixed.len()), column));
            }
            fixed.extend([0; SLACK]);
            ends.push(steps.len());
        }
        for &(piece, column) in &steps[ends[template]..ends[template + 1]] {
            at = window.make_room(at)?;
            at = window.copy(&fixed, piece, at)?;
            at = window.copy(&text, unread[column as usize].next().unwrap_or_default(), at)?;
        }
    }
    window.finish(at)
}
