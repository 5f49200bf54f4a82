//! The encoder's choice among the ways to code a miss. None of this is part of the format.

use super::misses::{BASES, BY_DISTANCE, BY_ID, BY_STEP, DIFFERENCE, FEW_VALUES, Misses, NEXT_WORD};
use crate::entropy::bit_length;
use crate::value::{Value, WORD};

/// Costs are running means of bit lengths, in this many parts of a bit.
const BIT: i16 = 16;
/// Every base is weighed for a column's first differences, for one in so many after those, and for one that is this
/// many bits longer than usual.
const YOUTH: u32 = 16;
const REVIEW_EVERY: u32 = 32;
const SLACK: i16 = 8;

/// A mixing coder learns which ids go with which hints, so it names an id by itself among up to so many.
const FEW_VALUES_WHEN_MIXING: usize = 4096;

#[derive(Default)]
pub struct Chooser {
    /// By a hash of a value: its last place among the named ids.
    places: Vec<u32>,
    costs: [i16; BASES],
    /// The base in use.
    base: usize,
    differences: u32,
}

impl Chooser {
    pub fn start_column(&mut self, len: usize) {
        self.places.clear();
        self.places.resize((2 * len).next_power_of_two().min(1 << 17), 0);
        (self.costs, self.base, self.differences) = ([0; _], 0, 0);
    }

    #[inline(always)]
    fn place_of(&mut self, value: Value) -> &mut u32 {
        let hash = (value.number ^ u64::from(value.form) << 56).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let mask = self.places.len() - 1;
        &mut self.places[hash as usize & mask]
    }

    #[inline(always)]
    pub fn remember(&mut self, value: Value, place: usize) {
        *self.place_of(value) = place as u32;
    }

    /// Learns from the `lengths` of a difference from each base, and gives the base to use for it.
    fn review(&mut self, lengths: [i16; BASES]) -> usize {
        let slowness = self.differences.ilog2().min(4);
        self.costs.iter_mut().zip(lengths).for_each(|(cost, length)| *cost += (BIT * length - *cost) >> slowness);
        // A plain number needs no sign, and a change of base costs a little too.
        let cost =
            |which: usize| self.costs[which] - BIT * i16::from(which == 0) - BIT / 2 * i16::from(which == self.base);
        self.base = (0..BASES).min_by_key(|&which| cost(which)).unwrap_or(0);
        (0..BASES).min_by_key(|&which| lengths[which] + SLACK * i16::from(which != self.base)).unwrap_or(0)
    }
}

impl Misses<'_> {
    /// An op, and its operand.
    #[inline(always)]
    pub fn choose(&mut self, at: usize, wanted: Value, at_hand: [u32; 4], mixes: bool) -> (u32, i64) {
        if wanted == Value::word(self.next_word) {
            return (NEXT_WORD, 0);
        }
        let is_wanted = |id: &u32| u32::from(self.values[*id as usize] == wanted);
        let found = at_hand.iter().rev().fold(0, |found, id| found << 1 | is_wanted(id));
        if found != 0 {
            return (found.trailing_zeros(), 0);
        }
        let old = self.old(wanted, mixes);
        let difference = |misses: &Self, base| misses.difference(misses.base(base, at, wanted.form, at_hand), wanted);
        let (base, usual) = (self.chooser.base, difference(self, self.chooser.base));
        if let Some((_, op, operand)) = old.filter(|&(bits, ..)| bits <= bit_length(usual) || wanted.form == WORD) {
            return (op, operand);
        }
        self.chooser.differences += 1;
        let is_due = self.chooser.differences < YOUTH || self.chooser.differences.is_multiple_of(REVIEW_EVERY);
        if !is_due && bit_length(usual) as i16 <= self.chooser.costs[base] / BIT + SLACK {
            return (DIFFERENCE + base as u32, usual);
        }
        let differences: [i64; BASES] = std::array::from_fn(|base| difference(self, base));
        let base = self.chooser.review(differences.map(|difference| bit_length(difference) as i16));
        (DIFFERENCE + base as u32, differences[base])
    }

    /// The cheapest way to name an id that `wanted` has already: about how many bits it takes, the op, and the operand.
    #[inline(always)]
    fn old(&mut self, wanted: Value, mixes: bool) -> Option<(u32, u32, i64)> {
        let place = *self.chooser.place_of(wanted) as usize;
        let id = i64::from(*self.named.get(place).filter(|&&id| self.values[id as usize] == wanted)?);
        let (back, step) = ((self.named.len() - 1 - place) as i64, id - i64::from(self.last_old));
        let by_id = if self.values.len() <= if mixes { FEW_VALUES_WHEN_MIXING } else { FEW_VALUES } {
            0
        } else {
            bit_length(id) + 1
        };
        let ways = [(by_id, BY_ID, id), (bit_length(back), BY_DISTANCE, back), (bit_length(step) + 4, BY_STEP, step)];
        ways.into_iter().min_by_key(|&(bits, ..)| bits)
    }
}
