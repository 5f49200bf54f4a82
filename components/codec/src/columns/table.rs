//! The columns that have been coded so far, and how the next one leans on them.

use super::entries::{Entry, Key, Plan};
use super::guesses::{self, Inputs, Keys, Scratch};
use super::rows::Cell;
use super::streams::Streams;
use crate::entropy::Coder;
use crate::value::Value;
use crate::words::first_words;

/// The scope of column 1. Those of the others follow.
const FIRST_SCOPE: u32 = 3;

/// A column, with each value as an id. Ids count up in order of first use, and 0 stands for what comes before any.
#[derive(Default)]
pub struct Column {
    pub rows: Vec<u32>,
    /// A 0, and then one for each of the rows.
    pub ids: Vec<u32>,
    /// By id. A value may have several.
    pub values: Vec<Value>,
}

impl Column {
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.ids[1..].iter().map(|&id| self.values[id as usize].number as u32)
    }

    /// Gives `ids` the id that it has in each of `rows`, which rise, or that it had last before.
    pub fn align(&self, rows: &[u32], ids: &mut Vec<u32>) {
        let (own, mut at) = (&self.rows[..], 0);
        ids.clear();
        if own.last().is_some_and(|&last| last as usize + 1 == own.len()) {
            return ids.extend(rows.iter().map(|&row| self.ids[own.len().min(row as usize + 1)]));
        }
        if own == rows {
            return ids.extend_from_slice(&self.ids[1..]);
        }
        ids.extend(rows.iter().map(|&row| self.id_at(row, &mut at)));
    }

    /// The id that it has in `row`, or had last before. `at` counts its values up to an earlier row, and is moved on.
    #[inline(always)]
    pub fn id_at(&self, row: u32, at: &mut usize) -> u32 {
        let own = &self.rows[..];
        let is_reached = |at: usize| own.get(at).is_some_and(|&next| next <= row);
        *at += usize::from(is_reached(*at));
        if is_reached(*at) {
            let mut reach = 4;
            while is_reached(*at + reach) {
                (*at, reach) = (*at + reach, reach * 2);
            }
            *at += own[*at..own.len().min(*at + reach)].partition_point(|&next| next <= row);
        }
        self.ids[*at]
    }
}

pub struct Table {
    /// One that has not been decoded has no ids.
    pub columns: Vec<Column>,
    scratch: Scratch,
    /// The ids of the key's column, of the neighbour and of column 0, at each row of the column in hand.
    aligned: [Vec<u32>; 4],
    /// By group of words, counting from 1.
    first_words: Vec<u32>,
}

impl Table {
    /// `word_groups` are the counts of words in each.
    pub fn new(word_groups: &[u32]) -> Self {
        Self {
            columns: Vec::new(),
            scratch: Scratch::default(),
            aligned: Default::default(),
            first_words: [u32::MAX].into_iter().chain(first_words(word_groups)).collect(),
        }
    }

    /// Codes `len` values that belong to no rows.
    pub fn code_sequence(
        &mut self,
        streams: &mut Streams<impl Coder>,
        scope: u32,
        keys: Keys<'_>,
        first_word: u32,
        len: usize,
        wanted: &[Cell],
    ) -> Option<Column> {
        let inputs =
            Inputs { scope, len, keys, neighbour: (&[], &[]), hints: [&[]; 2], kinds: 0, first_word, unit: 1, wanted };
        guesses::code(streams, &mut self.scratch, inputs)
    }

    /// Makes the sequence of the rows' `templates` the first of so many `columns`.
    pub fn start(&mut self, templates: Column, columns: usize) {
        self.columns.push(Column { rows: (0..templates.ids.len() as u32 - 1).collect(), ..templates });
        self.columns.resize_with(columns, Column::default);
    }

    /// Codes the column `index` at `rows`. A decoder may give only its first rows, if its partners reach as far.
    pub fn code_column<C: Coder>(
        &mut self,
        streams: &mut Streams<C>,
        (index, entry): (usize, &Entry),
        rows: Vec<u32>,
        wanted: &[Cell],
    ) -> Option<()> {
        let Plan { key, neighbour, unit } = entry.plan;
        let [key_ids, near_ids, templates, before] = &mut self.aligned;
        let keys = match key {
            Key::None => Keys::None,
            Key::Last => Keys::Last,
            Key::Partner(partner) => {
                let partner = &self.columns[partner as usize];
                partner.align(&rows, key_ids);
                Keys::Given(key_ids, partner.values.len())
            }
        };
        let near = &self.columns[neighbour as usize];
        near.align(if neighbour == 0 { &[] } else { &rows }, near_ids);
        if C::MIXES {
            self.columns[0].align(&rows, templates);
            self.columns[index - 1].align(&rows, before);
        }
        let inputs = Inputs {
            scope: FIRST_SCOPE - 1 + index as u32,
            len: rows.len(),
            keys,
            neighbour: (near_ids, &near.values),
            hints: [templates, before],
            kinds: entry.statistics.kinds.0,
            first_word: *self.first_words.get(entry.word_group as usize)?,
            unit: unit.max(1),
            wanted,
        };
        self.columns[index] = Column { rows, ..guesses::code(streams, &mut self.scratch, inputs)? };
        Some(())
    }
}
