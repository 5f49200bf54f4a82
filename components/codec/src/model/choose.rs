//! The encoder's choice among the ways to code a value. None of this is part of the format.

use super::Model;
use super::values::{BASES, Choice, DIFFERENCE, EARLIER, ELSEWHERE, NEW_WORD, PARTNER};
use crate::entropy::{Coder, bit_length};
use crate::layout::{ColumnId, LINE_END, PieceId, SiteId};
use crate::value::{Value, WORD};

/// Costs are running means of bit lengths, in this many parts of a bit.
const BIT: i32 = 16;
/// How many items back to look for a partner.
const PARTNER_REACH: u32 = 24;

/// A predictor of differences is broken off for a value that keeps repeating, for a look at the other
/// ways every so often, and for a difference this many bits longer than usual.
const MAX_REPEATS: u8 = 3;
const PREDICTOR_REVIEW: u32 = 64;
const PREDICTOR_SLACK: i32 = 5;
/// Another base is tried for a difference this many bits longer than usual.
const BASE_SLACK: i32 = 7;

#[derive(Clone, Copy, Default)]
struct SiteCosts {
    /// For each base, and last for the rival.
    costs: [i16; BASES + 1],
    /// The base in use.
    base: u8,
    /// How many values in a row have been the same as the one before.
    repeats: u8,
    misses: u32,
    reviews: u32,
    /// A column on trial as the site's partner.
    rival: ColumnId,
}

pub struct Chooser {
    sites: Vec<SiteCosts>,
    /// By a hash of a column and a value: its place among the column's changes.
    changes: Vec<u32>,
    /// By a hash of a large number: where it last stood.
    numbers: Vec<u32>,
    shift: u32,
    followers: hashbrown::HashMap<(ColumnId, PieceId), u32, foldhash::fast::RandomState>,
}

impl Chooser {
    pub fn new(items: usize) -> Self {
        let bits = (items.max(4).ilog2() - 1).min(16);
        Self {
            sites: vec![SiteCosts::default()],
            changes: vec![0; 1 << bits],
            numbers: vec![0; 1 << bits],
            shift: 64 - bits,
            followers: Default::default(),
        }
    }

    pub fn open_site(&mut self) {
        self.sites.push(SiteCosts::default());
    }

    /// The place of `piece` among the `count` followers of `column`. If it has none it is given the next.
    pub fn follower_index(&mut self, column: ColumnId, piece: PieceId, count: u32) -> Option<u32> {
        Some(*self.followers.entry((column, piece)).or_insert(count)).filter(|&index| index < count)
    }

    #[inline(always)]
    fn slot(&self, column: ColumnId, value: Value) -> usize {
        ((value.number ^ u64::from(column) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize
    }

    #[inline(always)]
    pub fn remember(&mut self, column: ColumnId, value: Value, change: u32, at: u32, op: u32) {
        let slot = self.slot(column, value);
        self.changes[slot] = change;
        if op >= EARLIER && value.form != WORD && value.number > 1 << 12 {
            let slot = self.slot(0, value);
            self.numbers[slot] = at;
        }
    }
}

/// An earlier copy of a value, and about how many bits it takes to name.
type Copy = Option<(i32, Choice)>;

impl<C: Coder> Model<'_, C> {
    /// Whether `op`, the site's predictor, is a good enough way to code `wanted`.
    #[inline(always)]
    pub(super) fn suits(&mut self, site: SiteId, op: u32, wanted: Value, difference: i64) -> bool {
        if op == NEW_WORD {
            return self.is_new_word(wanted);
        }
        let (last, costs) = (self.sites[site as usize].last, &mut self.chooser.sites[site as usize]);
        costs.misses += 1;
        costs.repeats = if wanted == last { costs.repeats.saturating_add(1) } else { 0 };
        let usual = i32::from(costs.costs[(op - DIFFERENCE) as usize]) / BIT;
        wanted.form == last.form
            && wanted.form != WORD
            && costs.repeats < MAX_REPEATS
            && !costs.misses.is_multiple_of(PREDICTOR_REVIEW)
            && bit_length(difference) as i32 <= usual + PREDICTOR_SLACK
    }

    #[inline(always)]
    fn is_new_word(&self, value: Value) -> bool {
        value.form == WORD && self.word_at[value.number as usize] == 0
    }

    #[inline(always)]
    pub(super) fn choose(&mut self, site: SiteId, wanted: Value, candidates: &[Value; 4]) -> Choice {
        let state = &self.sites[site as usize];
        let simply = |op| Choice { op, ..Choice::default() };
        if self.is_new_word(wanted) {
            return simply(NEW_WORD);
        }
        let partner = state.partner != LINE_END && self.columns[state.partner as usize].last == wanted;
        let matches = candidates
            .iter()
            .rev()
            .fold(u32::from(partner), |matches, &candidate| matches << 1 | u32::from(candidate == wanted));
        if matches != 0 {
            return simply(matches.trailing_zeros().min(PARTNER));
        }

        self.chooser.sites[site as usize].misses += 1;
        let base = self.base(site, usize::from(self.chooser.sites[site as usize].base), wanted.form, candidates[2]);
        let copy = self.find_copy(site, wanted, bit_length(wanted.number.wrapping_sub(base) as i64) as i32);
        self.review(site, wanted, candidates[2], copy)
    }

    /// Looks for an earlier copy of `wanted`, if the `expected` bits of a difference leave room for gain.
    #[inline(always)]
    fn find_copy(&self, site: SiteId, wanted: Value, expected: i32) -> Copy {
        let column = self.sites[site as usize].column;
        let mut copy = None;
        if expected > 2 {
            let (changes, change) = (
                &self.columns[column as usize].changes,
                self.chooser.changes[self.chooser.slot(column, wanted)] as usize,
            );
            if changes.get(change).is_some_and(|&at| self.items[at as usize].value() == wanted) {
                let back = (changes.len() - 1 - change) as i64;
                copy = Some((bit_length(back) as i32, Choice { op: EARLIER, operand: back, partner: 0 }));
            }
        }
        if expected > 6 && copy.is_none_or(|(bits, _)| bits > 6) {
            let at = match wanted.form {
                WORD => self.word_at[wanted.number as usize],
                _ => self.chooser.numbers[self.chooser.slot(0, wanted)],
            };
            let bits = bit_length((self.at - at).into()) as i32 + 1;
            if at != 0 && copy.is_none_or(|(least, _)| bits < least) && self.items[at as usize].value() == wanted {
                copy = Some((bits, Choice { op: ELSEWHERE, operand: (self.at - at).into(), partner: 0 }));
            }
        }
        copy
    }

    /// Weighs every base, and the rival, and changes the site's base or partner if another has done better.
    #[inline(never)]
    fn review(&mut self, site: SiteId, wanted: Value, led: Value, copy: Copy) -> Choice {
        let state = self.sites[site as usize];
        let mut costs = self.chooser.sites[site as usize];
        let rival = &self.columns[costs.rival as usize];
        let mut differences: [i64; BASES + 1] = std::array::from_fn(|which| {
            let base = if which < BASES {
                self.base(site, which, wanted.form, led)
            } else {
                self.base_near(rival.last, wanted.form)
            };
            wanted.number.wrapping_sub(base) as i64
        });
        let lengths = differences.map(|difference| bit_length(difference) as i32);

        let slowness = (costs.reviews + 1).ilog2().min(4);
        let ceiling = copy.map_or(64, |(bits, _)| bits + 1);
        for (cost, length) in costs.costs.iter_mut().zip(lengths) {
            *cost += ((length.min(ceiling) * BIT - i32::from(*cost)) >> slowness) as i16;
        }
        costs.reviews += 1;
        // A plain number needs no sign, and its leading bits are learned.
        let cost = |which: usize| {
            i32::from(costs.costs[which])
                - if which == 0 { BIT } else { 0 }
                - if which == usize::from(costs.base) { BIT / 2 } else { 0 }
        };
        let mut base = (0..BASES).min_by_key(|&which| cost(which)).unwrap_or(0);
        let mut partner = 0;
        if costs.rival != LINE_END && costs.reviews % 8 == 4 && cost(BASES) + 2 * BIT < cost(base) {
            partner = self.at - rival.last_at;
            base = 3;
            costs.costs[3] = costs.costs[BASES];
            differences[3] = differences[BASES];
            costs.rival = LINE_END;
        } else if wanted.form != WORD && cost(base) > 5 * BIT && (costs.reviews % 32 == 1 || costs.reviews == 9) {
            costs.rival = self.nearest_column(wanted, state.column, state.partner);
            costs.costs[BASES] = costs.costs[base];
        }
        costs.base = base as u8;
        self.chooser.sites[site as usize] = costs;

        if partner == 0 {
            let bits = lengths[base];
            if let Some(copy) = cheaper(copy, wanted, bits) {
                return copy;
            }
            base = (0..BASES)
                .min_by_key(|&which| lengths[which])
                .filter(|&which| lengths[which] + BASE_SLACK < bits)
                .unwrap_or(base);
        }
        Choice { op: DIFFERENCE + base as u32, operand: differences[base], partner }
    }

    /// The other column whose latest value lies nearest to `wanted`.
    #[cold]
    fn nearest_column(&self, wanted: Value, own: ColumnId, partner: ColumnId) -> ColumnId {
        (self.at.saturating_sub(PARTNER_REACH)..self.at)
            .rev()
            .map(|at| self.column_at(at))
            .filter(|column| ![own, partner, LINE_END].contains(column))
            .filter_map(|column| Some((column, self.columns[column as usize].last.in_unit_of(wanted.form)?)))
            .min_by_key(|&(_, number)| bit_length(wanted.number.wrapping_sub(number) as i64))
            .map_or(LINE_END, |(column, _)| column)
    }
}

/// The copy, if it beats a difference of `bits`.
#[inline(always)]
fn cheaper(copy: Copy, wanted: Value, bits: i32) -> Option<Choice> {
    copy.filter(|(copy_bits, _)| copy_bits + if wanted.form == WORD { 0 } else { 2 } < bits).map(|(_, choice)| choice)
}
