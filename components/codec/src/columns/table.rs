//! The columns that have been coded so far, and how the next one leans on them.

use super::guesses::{self, Inputs, Keys, Scratch};
use super::rows::Cell;
use super::streams::Streams;
use crate::entropy::{Coder, Context, Range};
use crate::layout::ColumnId;
use crate::value::Value;
use crate::words::first_words;

const PLAN_STEP: u32 = 4;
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
        ids.extend(rows.iter().map(|&row| {
            let is_reached = |at: usize| own.get(at).is_some_and(|&next| next <= row);
            at += usize::from(is_reached(at));
            if is_reached(at) {
                let mut reach = 4;
                while is_reached(at + reach) {
                    (at, reach) = (at + reach, reach * 2);
                }
                at += own[at..own.len().min(at + reach)].partition_point(|&next| next <= row);
            }
            self.ids[at]
        }));
    }
}

/// What picks out a value's first guess.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Key {
    #[default]
    None,
    /// The value before it.
    Last,
    /// The latest value of an earlier column. That of column 0 is the row's template.
    Partner(ColumnId),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    pub key: Key,
    /// The earlier column that its numbers lie near, or 0.
    pub neighbour: ColumnId,
    /// The group of the words that it brings, counting from 1, or 0.
    pub word_group: u32,
    /// What all its numbers are multiples of, or 0.
    pub unit: u32,
}

pub struct Table {
    pub columns: Vec<Column>,
    scratch: Scratch,
    /// The ids of the key's column and of the neighbour, at each row of the column in hand.
    aligned: [Vec<u32>; 2],
    /// By group of words.
    first_words: Vec<u32>,
    last_group: u32,
}

impl Table {
    /// `word_groups` are the counts of words in each.
    pub fn new(word_groups: &[u32]) -> Self {
        Self {
            columns: Vec::new(),
            scratch: Scratch::default(),
            aligned: Default::default(),
            first_words: [u32::MAX].into_iter().chain(first_words(word_groups)).collect(),
            last_group: 0,
        }
    }

    pub fn into_columns(self) -> Vec<Column> {
        self.columns
    }

    /// Codes `len` values that belong to no rows.
    pub fn code_sequence<R: Range>(
        &mut self,
        streams: &mut Streams<R>,
        scope: u32,
        keys: Keys<'_>,
        first_word: u32,
        len: usize,
        wanted: &[Cell],
    ) -> Option<Column> {
        let inputs = Inputs { scope, len, keys, neighbour: (&[], &[]), first_word, unit: 1, wanted };
        guesses::code(streams, &mut self.scratch, inputs)
    }

    /// Makes the sequence of the rows' `templates` column 0.
    pub fn start(&mut self, templates: Column) {
        self.columns.push(Column { rows: (0..templates.ids.len() as u32 - 1).collect(), ..templates });
    }

    /// Codes the next column, after its plan.
    pub fn code_column<R: Range>(
        &mut self,
        streams: &mut Streams<R>,
        plan: Plan,
        rows: Vec<u32>,
        wanted: &[Cell],
    ) -> Option<()> {
        let Plan { key, neighbour, word_group, unit } = self.code_plan(streams, plan, rows.len())?;
        let [key_ids, near_ids] = &mut self.aligned;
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
        let inputs = Inputs {
            scope: FIRST_SCOPE - 1 + self.columns.len() as u32,
            len: rows.len(),
            keys,
            neighbour: (near_ids, &near.values),
            first_word: *self.first_words.get(word_group as usize)?,
            unit: unit.max(1),
            wanted,
        };
        let column = guesses::code(streams, &mut self.scratch, inputs)?;
        self.columns.push(Column { rows, ..column });
        Some(())
    }

    fn code_plan<R: Range>(&mut self, streams: &mut Streams<R>, plan: Plan, len: usize) -> Option<Plan> {
        let (own, context) = (self.columns.len() as u32, Context::new(len.max(1).ilog2().min(8), PLAN_STEP));
        let mut number = |step, number: i64| streams.symbols.number(context.then(step), number) as u32;
        let key = match plan.key {
            Key::None => 0,
            Key::Last => 1,
            Key::Partner(0) => 2,
            Key::Partner(column) => 2 + own - column,
        };
        let key = match number(0, key.into()) {
            0 => Key::None,
            1 => Key::Last,
            2 => Key::Partner(0),
            back => Key::Partner(own.checked_sub(back - 2)?),
        };
        let neighbour = match number(1, if plan.neighbour == 0 { 0 } else { own - plan.neighbour }.into()) {
            0 => 0,
            back => own.checked_sub(back)?,
        };
        let step = i64::from(plan.word_group) - i64::from(self.last_group);
        let step = number(2, if plan.word_group == 0 { 0 } else { step });
        self.last_group = self.last_group.wrapping_add(step);
        Some(Plan {
            key,
            neighbour,
            word_group: if step == 0 { 0 } else { self.last_group },
            unit: number(3, plan.unit.into()),
        })
    }
}
