//! Turns templates and columns back into a block's bytes, or into those of some of its segments.

use std::ops::Range;

use super::head::Unread;
use super::reader::Columns;
use super::segments::Segments;
use super::table::Column;
use super::templates::Slot;
use crate::layout::{ColumnId, LINE_END, Layout, SLACK, Span};
use crate::value::{self, Spelling, Value, WORD};
use crate::window::{Sink, Window};
use crate::words::Words;

/// Where `value` is spelled in the text of `words`, to which a number is added.
#[inline(always)]
fn spell(value: Value, words: &mut Words) -> Option<Span> {
    if value.form == WORD {
        return words.spans.get(usize::try_from(value.number).ok()?).copied();
    }
    let start = words.text.len();
    words.text.extend_from_slice(&[0; size_of::<Spelling>()]);
    let len = value::spell(value, words.text.last_chunk_mut()?)?;
    words.text.truncate(start + len);
    Some(Span::new(start, start + len))
}

/// Where a column's value at each of its rows is spelled.
#[inline(never)]
fn spell_all(column: Column, words: &mut Words) -> Option<Vec<Span>> {
    let mut spans = Vec::with_capacity(column.values.len());
    spans.push(Span::default());
    for &value in &column.values[1..] {
        spans.push(spell(value, words)?);
    }
    Some(column.ids[1..].iter().map(|&id| spans[id as usize]).collect())
}

/// Templates as steps. Each is some fixed text, and the column of the value that follows.
#[derive(Default)]
struct Steps {
    fixed: Vec<u8>,
    all: Vec<(Span, ColumnId)>,
}

impl Steps {
    /// Adds the template with these `slots`. `add_fixed` adds a column's fixed value to the text, or refuses.
    fn add(
        &mut self,
        slots: &[Slot],
        layout: &Layout,
        mut add_fixed: impl FnMut(ColumnId, &mut Vec<u8>) -> Option<()>,
    ) -> Option<Range<usize>> {
        let first = self.all.len();
        self.fixed.truncate(self.fixed.len().saturating_sub(SLACK));
        for slots in slots.split_inclusive(|slot| !slot.is_fixed) {
            let start = self.fixed.len();
            for slot in slots {
                self.fixed.extend_from_slice(layout.sites[slot.site as usize].text.of(layout.text()));
                if slot.is_fixed {
                    add_fixed(slot.column, &mut self.fixed)?;
                }
            }
            let column = slots.last().filter(|slot| !slot.is_fixed).map_or(LINE_END, |slot| slot.column);
            self.all.push((Span::new(start, self.fixed.len()), column));
        }
        self.fixed.extend([0; SLACK]);
        Some(first..self.all.len())
    }
}

impl Columns<'_> {
    pub fn into_text(self) -> Result<Vec<u8>, Unread> {
        let mut text = Vec::with_capacity(self.head.len);
        self.render_all(&mut |part| {
            text.extend_from_slice(part);
            Some(())
        })?;
        Ok(text)
    }

    /// Gives `sink` all of the block. It is `Malformed` if the sink refuses.
    pub(crate) fn render_all(mut self, sink: Sink<'_>) -> Result<(), Unread> {
        let rows = self.row_count();
        self.load((1..self.entries.len() as ColumnId).map(|column| (column, rows)))?;
        let window = Window::new(self.head.len, sink);
        self.fill(window).ok_or(Unread::Malformed)
    }

    #[inline(never)]
    fn fill(self, mut window: Window<'_>) -> Option<()> {
        let (mut words, layout, templates) = (self.head.words, self.head.layout, self.templates);
        let mut unread = vec![Vec::new().into_iter()];
        for column in self.table.columns.into_iter().skip(1) {
            unread.push(spell_all(column, &mut words)?.into_iter());
        }
        words.text.extend([0; SLACK]);
        let (mut steps, mut ends, mut at, text) = (Steps::default(), vec![0], 0, words.text);
        for template in templates.rows.iter().map(|&template| template as usize) {
            if template + 1 == ends.len() {
                let add_fixed = |column: ColumnId, fixed: &mut Vec<u8>| {
                    fixed.extend_from_slice(unread[column as usize].next()?.of(&text));
                    (fixed.len() <= window.len).then_some(())
                };
                ends.push(steps.add(templates.slots(template), &layout, add_fixed)?.end);
            }
            for &(piece, column) in &steps.all[ends[template]..ends[template + 1]] {
                at = window.make_room(at)?;
                at = window.copy(&steps.fixed, piece, at)?;
                at = window.copy(&text, unread[column as usize].next().unwrap_or_default(), at)?;
            }
        }
        window.finish(at)
    }

    /// Adds the value with this `id` to `out`.
    #[inline]
    pub fn spell(&self, column: ColumnId, id: u32, out: &mut Vec<u8>) -> Result<(), Unread> {
        self.add_value(column, id, out).ok_or(Unread::Malformed)
    }

    #[inline(always)]
    fn add_value(&self, column: ColumnId, id: u32, out: &mut Vec<u8>) -> Option<()> {
        let (value, words) = (self.table.columns[column as usize].values[id as usize], &self.head.words);
        if value.form == WORD {
            out.extend_from_slice(words.spans.get(usize::try_from(value.number).ok()?)?.of(&words.text));
        } else {
            let start = out.len();
            out.extend_from_slice(&[0; size_of::<Spelling>()]);
            let len = value::spell(value, out.last_chunk_mut()?)?;
            out.truncate(start + len);
        }
        (out.len() <= self.head.len).then_some(())
    }

    /// Decodes what the `selected` segments need. They rise. Gives their text, and where each ends in that.
    pub fn render(&mut self, segments: &Segments, selected: &[u32]) -> Result<(Vec<u8>, Vec<usize>), Unread> {
        let rows = |&segment: &u32| segments.starts[segment as usize]..segments.starts[segment as usize + 1];
        let mut ends = vec![0; self.templates.count()];
        selected.iter().flat_map(rows).for_each(|row| ends[self.templates.rows[row as usize] as usize] = row + 1);
        let used = ends.iter().enumerate().filter(|&(_, &end)| end > 0);
        let wanted: Vec<_> = used
            .flat_map(|(template, &end)| {
                let first = self.templates.first_row(template);
                self.templates
                    .slots(template)
                    .iter()
                    .map(move |slot| (slot.column, if slot.is_fixed { first + 1 } else { end }))
            })
            .collect();
        self.load(wanted)?;
        self.render_rows(selected.iter().map(rows)).ok_or(Unread::Malformed)
    }

    fn render_rows(&self, segments: impl Iterator<Item = Range<u32>>) -> Option<(Vec<u8>, Vec<usize>)> {
        let (mut steps, mut of_template) = (Steps::default(), vec![0..0; self.templates.count()]);
        let (mut text, mut ends, columns) = (Vec::new(), Vec::new(), &self.table.columns);
        let mut cursors = vec![0; columns.len()];
        for rows in segments {
            for row in rows {
                let template = self.templates.rows[row as usize] as usize;
                if of_template[template].is_empty() {
                    let first = self.templates.first_row(template);
                    let add_fixed = |column: ColumnId, fixed: &mut Vec<u8>| {
                        self.add_value(column, columns[column as usize].id_at(first, &mut 0), fixed)
                    };
                    of_template[template] = steps.add(self.templates.slots(template), &self.head.layout, add_fixed)?;
                }
                for &(piece, column) in &steps.all[of_template[template].clone()] {
                    text.extend_from_slice(piece.of(&steps.fixed));
                    if column != LINE_END {
                        let id = columns[column as usize].id_at(row, &mut cursors[column as usize]);
                        self.add_value(column, id, &mut text)?;
                    }
                }
                if text.len() > self.head.len {
                    return None;
                }
            }
            ends.push(text.len());
        }
        Some((text, ends))
    }
}
