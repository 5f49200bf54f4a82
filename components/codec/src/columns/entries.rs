//! What a block's head says of each column: where it lies, how it is coded, and what it holds.

use super::statistics::{BOUNDED_LEN, Kinds, Statistics};
use crate::entropy::{Coder, Context};
use crate::layout::ColumnId;
use crate::value::{Form, Value};

const STEP: u32 = 4;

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
    /// What all its numbers are multiples of, or 0.
    pub unit: u32,
}

impl Plan {
    /// The columns that must be decoded first, apart from column 0.
    pub fn partners(&self) -> impl Iterator<Item = usize> + use<> {
        let key = if let Key::Partner(column) = self.key { column } else { 0 };
        [key, self.neighbour].into_iter().filter(|&column| column != 0).map(|column| column as usize)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    /// How many values it has.
    pub len: usize,
    /// The columns of a batch share a pair of streams. Batches are numbered in order of their first columns.
    pub batch: usize,
    /// Whether it has its batch to itself.
    pub is_alone: bool,
    pub plan: Plan,
    /// The group of the words that it brings, counting from 1, or 0.
    pub word_group: u32,
    pub statistics: Statistics,
}

/// Codes the entries from column 1 on. A decoder's have only their lengths at first.
pub fn code(coder: &mut impl Coder, entries: &mut [Entry]) -> Option<()> {
    let (mut batches, mut shared, mut last_group) = (0, None, 0u32);
    for (own, entry) in (0..).zip(entries).skip(1) {
        let context = Context::new(entry.len.max(1).ilog2().min(10), STEP);
        coder.hint(|| [0; _]);
        let way = if entry.is_alone { 2 } else { u32::from(shared != Some(entry.batch)) };
        let way = coder.nibble(context.then(4), way);
        (entry.batch, entry.is_alone) = (if way == 0 { shared? } else { batches }, way == 2);
        (batches, shared) = (batches + usize::from(way > 0), if way == 1 { Some(batches) } else { shared });

        entry.plan = code_plan(coder, context, own, entry.plan)?;
        let step = if entry.word_group == 0 { 0 } else { i64::from(entry.word_group) - i64::from(last_group) };
        let step = coder.number(context.then(2), step) as u32;
        last_group = last_group.wrapping_add(step);
        entry.word_group = if step == 0 { 0 } else { last_group };
        entry.statistics = code_statistics(coder, Context { detail: (step != 0).into(), ..context }, entry);
    }
    Some(())
}

fn code_plan(coder: &mut impl Coder, context: Context, own: ColumnId, plan: Plan) -> Option<Plan> {
    let mut number = |step, number: u32| coder.number(context.then(step), number.into()) as u32;
    let key = match plan.key {
        Key::None => 0,
        Key::Last => 1,
        Key::Partner(0) => 2,
        Key::Partner(column) => 2 + own - column,
    };
    let key = match number(0, key) {
        0 => Key::None,
        1 => Key::Last,
        2 => Key::Partner(0),
        back => Key::Partner(own.checked_sub(back - 2)?),
    };
    let neighbour = match number(1, if plan.neighbour == 0 { 0 } else { own - plan.neighbour }) {
        0 => 0,
        back => own.checked_sub(back)?,
    };
    Some(Plan { key, neighbour, unit: number(3, plan.unit) })
}

fn code_byte(coder: &mut impl Coder, context: Context, byte: u8) -> u8 {
    let low = coder.nibble(context, u32::from(byte & 15));
    (coder.nibble(context.then(low), u32::from(byte >> 4)) << 4 | low) as u8
}

fn code_statistics(coder: &mut impl Coder, context: Context, entry: &Entry) -> Statistics {
    let wanted = entry.statistics;
    let kinds = Kinds(code_byte(coder, context.then(5), wanted.kinds.0));
    let mut statistics = Statistics { kinds, digits: Statistics::MAX_DIGITS, ..Statistics::default() };
    if kinds.has(&[Kinds::TOKEN, Kinds::PLAIN, Kinds::WILD]) {
        statistics.borrowed = coder.number(context.then(6), wanted.borrowed.into()) as u32;
    }
    if entry.len >= BOUNDED_LEN && kinds.has(&[Kinds::DECIMAL]) {
        let context = Context::new(0, STEP);
        statistics.digits = code_byte(coder, context.then(7), wanted.digits).min(Statistics::MAX_DIGITS);
        let (context, mut before) = (Context { detail: statistics.digits.into(), ..context }, 0u64);
        let mut code_bound = |value: Value, step: u32| {
            let form: Form = code_byte(coder, context.then(8), value.form);
            let difference = coder.number(context.then(step), value.number.wrapping_sub(before) as i64);
            before = before.wrapping_add(difference as u64);
            Value { number: before, form }
        };
        let [least, greatest] = wanted.bounds.unwrap_or_default();
        statistics.bounds = (kinds == Kinds::DECIMAL).then(|| [code_bound(least, 9), code_bound(greatest, 10)]);
    }
    statistics
}

/// How many values each batch has.
pub fn batch_sizes(entries: &[Entry]) -> Vec<usize> {
    let mut sizes = Vec::new();
    for entry in &entries[1..] {
        sizes.resize(sizes.len().max(entry.batch + 1), 0);
        sizes[entry.batch] += entry.len;
    }
    sizes
}
