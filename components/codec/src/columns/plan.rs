//! The encoder's choice of each column's key and neighbour, by trying them on a sample. None of this is part of the format.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::entries::{Entry, Key, Plan};
use super::rows::Cell;
use super::table::Column;
use crate::entropy::bit_length;
use crate::layout::ColumnId;
use crate::level::Effort;
use crate::value::WORD;

/// A column that changes less often gets no plan.
const LEAST_CHANGES: usize = 8;
/// A value that repeats the one before takes about this many times less work to decode than one that does not.
const CHANGE_WORK: usize = 8;
/// Partners are looked for in a column's own row and so many before it, among so many slots.
const ROWS_BACK: usize = 8;
const SLOTS_BACK: usize = 100;
const WIDE_ROW: usize = 512;
/// A key is tried on this many stretches of the column, and a neighbour on this many values.
const STRETCHES: usize = 4;
const NEAR_SAMPLE: usize = 24;
const TRIAL_SLOTS: usize = 1 << 13;
/// About how many bits a miss costs, beside those of its value.
const MISS_BITS: usize = 4;

#[derive(Default)]
struct Batch {
    /// Of decoding its own columns.
    work: usize,
    /// The other batches that must be decoded first, in order.
    leans_on: Vec<usize>,
}

pub struct Planner<'a> {
    /// The columns of each template, and the template of each row.
    templates: &'a [Vec<ColumnId>],
    rows: &'a [Cell],
    effort: &'a Effort,
    /// By column: how often its value changes, and its batch.
    changes: Vec<usize>,
    batch_of: Vec<usize>,
    batches: Vec<Batch>,
    /// How much work the batches that one batch leans on may come to.
    allowance: usize,
    trial: u32,
    /// By a key's low bits: a mark of the trial and the key, and the number that came with it.
    slots: Vec<(u32, u64)>,
    keys: Vec<u32>,
}

impl<'a> Planner<'a> {
    /// Also gives each of the `columns` its length and its batch among `entries`.
    pub fn new(
        templates: &'a [Vec<ColumnId>],
        rows: &'a [Cell],
        columns: &[Vec<Cell>],
        entries: &mut [Entry],
        effort: &'a Effort,
    ) -> Self {
        let count =
            |cells: &Vec<Cell>| cells.array_windows().filter(|[before, cell]| before.value() != cell.value()).count();
        let changes: Vec<_> = columns.iter().map(count).collect();
        let work = |column: usize| columns[column].len() + CHANGE_WORK * changes[column];
        let total: usize = (1..columns.len()).map(work).sum();
        let batch_work = (total / effort.batches).max(effort.least_batch_work);
        let (mut batches, mut shared) = (Vec::<Batch>::new(), None::<usize>);
        for (column, entry) in entries.iter_mut().enumerate().skip(1) {
            (entry.len, entry.is_alone) = (columns[column].len(), work(column) >= batch_work / 2);
            let open = shared.filter(|&shared| !entry.is_alone && batches[shared].work < batch_work);
            entry.batch = open.unwrap_or_else(|| {
                batches.push(Batch::default());
                batches.len() - 1
            });
            batches[entry.batch].work += work(column);
            shared = if entry.is_alone { shared } else { Some(entry.batch) };
        }
        Self {
            templates,
            rows,
            effort,
            changes,
            batch_of: entries.iter().map(|entry| entry.batch).collect(),
            batches,
            allowance: (total / effort.leaning).max(4 * batch_work),
            trial: 0,
            slots: vec![(0, 0); TRIAL_SLOTS],
            keys: Vec::new(),
        }
    }

    /// For the column that follows the `earlier` ones.
    pub fn plan(&mut self, earlier: &[Column], rows: &[u32], cells: &[Cell]) -> Plan {
        let (changes, own) = (self.changes[earlier.len()], self.batch_of[earlier.len()]);
        let mut plan = Plan::default();
        if changes >= LEAST_CHANGES {
            let mut candidates = self.candidates(earlier, rows[rows.len() / 2] as usize);
            plan.key = self.key(earlier, &candidates, rows, cells, changes);
            plan.unit = unit(cells);
            plan.partners().for_each(|key| self.batches[own].leans_on = self.leaning(own, key));
            candidates.retain(|&column| self.may_lean(own, column as usize));
            plan.neighbour = neighbour(earlier, &candidates, rows, cells);
            if plan.neighbour == 0 && self.effort.mixes {
                // Then the neighbour is one more hint.
                candidates.retain(|&column| plan.key != Key::Partner(column));
                let second = self.key(earlier, &candidates, rows, cells, changes);
                plan.neighbour = if let Key::Partner(column @ 1..) = second {
                    column
                } else {
                    candidates.first().copied().unwrap_or(0)
                };
            }
            plan.partners().for_each(|partner| self.batches[own].leans_on = self.leaning(own, partner));
        }
        plan
    }

    /// What the batch `own` leans on if one of its columns has this `partner`.
    fn leaning(&self, own: usize, partner: usize) -> Vec<usize> {
        let other = self.batch_of[partner];
        let mut all = [&self.batches[own].leans_on[..], &self.batches[other].leans_on, &[other]].concat();
        all.retain(|&batch| batch != own);
        all.sort_unstable();
        all.dedup();
        all
    }

    fn may_lean(&self, own: usize, partner: usize) -> bool {
        self.leaning(own, partner).iter().map(|&batch| self.batches[batch].work).sum::<usize>() <= self.allowance
    }

    /// The earlier columns that vary, and that stand near the next one in `row`, nearest first.
    fn candidates(&self, earlier: &[Column], row: usize) -> Vec<ColumnId> {
        let columns = |row: usize| &self.templates[self.rows[row].value().number as usize];
        // In a very wide row, the columns are most likely new, and so in order.
        let place = columns(row).iter().take(WIDE_ROW).position(|&column| column as usize == earlier.len());
        let place = place.unwrap_or_else(|| columns(row).partition_point(|&column| (column as usize) < earlier.len()));
        let (before, after) = columns(row).split_at(place);
        let above = (row.saturating_sub(ROWS_BACK)..row).rev().flat_map(|row| columns(row).iter().rev());
        let mut candidates = Vec::new();
        for &column in before.iter().rev().chain(after).chain(above).take(SLOTS_BACK) {
            if candidates.len() < self.effort.partners
                && earlier.get(column as usize).is_some_and(|earlier| earlier.values.len() > 2)
                && !candidates.contains(&column)
                && self.may_lean(self.batch_of[earlier.len()], column as usize)
            {
                candidates.push(column);
            }
        }
        candidates
    }

    fn key(
        &mut self,
        earlier: &[Column],
        candidates: &[ColumnId],
        rows: &[u32],
        cells: &[Cell],
        changes: usize,
    ) -> Key {
        let len = (changes / 32).clamp(32, self.effort.stretch).min(cells.len() / STRETCHES);
        let stretches: [_; STRETCHES] =
            std::array::from_fn(|index| (cells.len() - len) * index / (STRETCHES - 1)).map(|start| start..start + len);
        let mut cost = |key: Key| {
            self.trial += 1;
            stretches.iter().map(|stretch| self.cost(earlier, key, rows, cells, stretch.clone())).sum::<usize>()
        };
        let mut best = (Key::None, cost(Key::None));
        for key in [0].iter().chain(candidates).map(|&column| Key::Partner(column)).chain([Key::Last]) {
            if best.1 <= 12 * MISS_BITS {
                break;
            }
            // The track does much of what the last value would do as a key.
            let cost = cost(key);
            if cost + cost / if key == Key::Last { 4 } else { 32 } + 3 * MISS_BITS < best.1 {
                best = (key, cost);
            }
        }
        best.0
    }

    /// About how many bits the values in `stretch` take if they are guessed by `key`.
    fn cost(&mut self, earlier: &[Column], key: Key, rows: &[u32], cells: &[Cell], stretch: Range<usize>) -> usize {
        let hash = |at: usize| cells[at.saturating_sub(1)].value().digest().wrapping_mul(0x9e37_79b1) >> 12;
        self.keys.clear();
        match key {
            Key::None => self.keys.resize(stretch.len(), 0),
            Key::Last => self.keys.extend(stretch.clone().map(hash)),
            Key::Partner(column) => earlier[column as usize].align(&rows[stretch.clone()], &mut self.keys),
        }
        let (mut last, mut cost) = (0, 0);
        for (value, &key) in cells[stretch].iter().map(|cell| cell.value()).zip(&self.keys) {
            let (slot, mark) = (&mut self.slots[key as usize % TRIAL_SLOTS], self.trial ^ key.rotate_left(12));
            let guess = select_unpredictable(slot.0 == mark, slot.1, last);
            let distance = value.number.abs_diff(guess).min(value.number.abs_diff(last).min(value.number) << 1);
            let bits = if value.form == WORD { 8 } else { bit_length(distance as i64).min(20) as usize };
            cost += usize::from(guess != value.number) * (MISS_BITS + bits);
            (*slot, last) = ((mark, value.number), value.number);
        }
        cost
    }
}

/// The greatest common divisor of the numbers, or 0 if that is of no use. Times often have fewer digits than they
/// show, and sizes come in pages.
fn unit(cells: &[Cell]) -> u32 {
    let mut unit = 0;
    for value in cells.iter().map(|cell| cell.value()).filter(|value| value.form != WORD) {
        let mut rest = (value.number as i64).unsigned_abs();
        while unit != 0 {
            (rest, unit) = (unit, rest % unit);
        }
        unit = rest;
        if unit == 1 {
            break;
        }
    }
    u32::try_from(unit).ok().filter(|&unit| unit > 1).unwrap_or(0)
}

/// The column whose numbers lie nearest to these, or move most like them, if that beats going without.
fn neighbour(earlier: &[Column], candidates: &[ColumnId], rows: &[u32], cells: &[Cell]) -> ColumnId {
    let (stride, value) = ((cells.len() / NEAR_SAMPLE).max(4), |at: usize| cells[at].value());
    let change_from = |from: usize| (from..cells.len().min(from + stride)).find(|&at| value(at) != value(at - 1));
    let sample: Vec<_> = (1..cells.len()).step_by(stride).filter_map(change_from).collect();
    let bits = |number: u64| bit_length(number as i64);
    let step = |at: usize| value(at).number.wrapping_sub(value(at - 1).number);
    let alone = |at: usize| bits(step(at)).min(bits(value(at).number));
    let mut best = (0, sample.iter().map(|&at| alone(at)).sum::<u32>().saturating_sub(sample.len() as u32));
    for &candidate in candidates {
        let (column, mut costs) = (&earlier[candidate as usize], [0; 2]);
        if best.1 == 0 || column.values[1].in_unit_of(value(0).form).is_none() {
            continue;
        }
        for &at in &sample {
            let [before, near] = [rows[at - 1], rows[at]].map(|row| {
                let id = column.ids[column.rows.partition_point(|&own| own <= row)];
                column.values[id as usize].in_unit_of(value(at).form).unwrap_or(0)
            });
            costs[0] += bits(value(at).number.wrapping_sub(near)).min(alone(at) + 3);
            costs[1] += bits(step(at).wrapping_sub(near).wrapping_add(before)).min(alone(at) + 3);
        }
        if costs[0].min(costs[1]) < best.1 {
            best = (candidate, costs[0].min(costs[1]));
        }
    }
    // With none, the nearest column of numbers may yet be what this one sums for each key.
    let is_alike =
        |&&column: &&ColumnId| earlier[column as usize].values[1].form == value(0).form && value(0).form != WORD;
    let is_dear = best.0 == 0 && best.1 as usize > 8 * sample.len();
    candidates.iter().take(2).find(is_alike).filter(|_| is_dear).map_or(best.0, |&column| column)
}
