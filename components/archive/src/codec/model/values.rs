//! Codes the value at a site.

use super::{Model, STREAK, likeness, streak_slot};
use crate::codec::entropy::{Coder, Context};
use crate::codec::layout::SiteId;
use crate::codec::value::{self, Form, Value, WORD};

// Ways to give a value. 0 to 3 repeat a candidate: the last at the site, the track's, the lead's, and
// the last in the column.
pub const SITE: u32 = 0;
pub const PARTNER: u32 = 4;
/// The value of one of the column's changes, counted back from its latest.
pub const EARLIER: u32 = 5;
/// The value of any item, counted back from this one.
pub const ELSEWHERE: u32 = 6;
/// The column's next unused word.
pub const NEW_WORD: u32 = 7;
/// This and the next five give a difference from one of [`Model::bases`].
pub const DIFFERENCE: u32 = 8;
pub const BASES: usize = 6;
/// Gives the form of the difference that follows.
pub const SET_FORM: u32 = 14;
/// Makes the column of an item, counted back from this one, the site's partner. A value follows.
pub const SET_PARTNER: u32 = 15;

// Steps.
const VALUE_OP: u32 = 30;
const OPERAND: u32 = 31;

/// How to code a value that is not part of a streak.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    pub op: u32,
    pub operand: i64,
    /// How many items back a new partner stands, or 0.
    pub partner: u32,
}

impl<C: Coder> Model<'_, C> {
    #[inline(always)]
    pub(super) fn code_value(&mut self, site: SiteId, wanted: Value) -> Option<Value> {
        let tracked = self.tracked().value();
        let state = &mut self.sites[site as usize];
        if state.op_streak >= STREAK {
            let column = &mut self.columns[state.column as usize];
            if u32::from(state.op) == SITE {
                let chance = &mut self.value_streaks[streak_slot(state.op_streak, tracked == state.last)];
                if chance.code(self.coder.range(), wanted == state.last, 9) {
                    state.op_streak = state.op_streak.saturating_add(1);
                    (column.last, column.last_at) = (state.last, self.at);
                    return Some(state.last);
                }
            }
        }
        self.code_doubtful_value(site, wanted)
    }

    #[inline(never)]
    fn code_doubtful_value(&mut self, site: SiteId, wanted: Value) -> Option<Value> {
        let state = self.sites[site as usize];
        let tracked = self.tracked().value();
        let lead = self.align_lead(self.at, state.column);
        let led = lead.map_or(tracked, |at| self.items[at as usize].value());
        let candidates = [state.last, tracked, led, self.columns[state.column as usize].last];

        let choice = if C::ENCODES { self.choose(site, wanted, &candidates) } else { Choice::default() };
        let detail = likeness(&candidates) | self.last_op << 6 | u32::from(state.op_streak >= STREAK) << 10;
        let mut context = Context { scope: site, step: VALUE_OP, detail };
        let operand = |op| Context::new(site, OPERAND).then(op);
        let mut form = state.last.form;
        let mut partner = choice.partner;
        let mut op;
        // A well-formed value has at most one of each prefix.
        let mut prefixes = 0;
        loop {
            op = match choice.op {
                _ if partner != 0 => SET_PARTNER,
                DIFFERENCE.. if wanted.form != form => SET_FORM,
                op => op,
            };
            op = self.coder.nibble(context, op);
            if op < SET_FORM {
                break;
            }
            if op == SET_FORM {
                let high = self.coder.nibble(operand(op), u32::from(wanted.form >> 4));
                let low = self.coder.nibble(operand(op).then(high), u32::from(wanted.form & 15));
                form = (high << 4 | low) as Form;
            } else {
                let at = self.code_position(operand(op), std::mem::take(&mut partner).into())?;
                self.sites[site as usize].partner = self.column_at(at);
            }
            context = Context::new(site, VALUE_OP).then(op);
            prefixes += 1;
            if prefixes > 2 {
                return None;
            }
        }

        let mut seen_at = 0;
        let value = match op {
            ..PARTNER => {
                seen_at = [state.last_at, self.at - self.track_lag, 0, self.columns[state.column as usize].last_at]
                    [op as usize];
                candidates[op as usize]
            }
            PARTNER => self.columns[self.sites[site as usize].partner as usize].last,
            EARLIER => {
                let back = usize::try_from(self.coder.number(operand(op), choice.operand)).ok()?;
                seen_at = *self.columns[state.column as usize].changes.iter().nth_back(back)?;
                self.items[seen_at as usize].value()
            }
            ELSEWHERE => {
                seen_at = self.code_position(operand(op), choice.operand)?;
                self.sites[site as usize].partner = self.column_at(seen_at);
                self.items[seen_at as usize].value()
            }
            NEW_WORD => self.take_word(state.column)?,
            _ => {
                let base = self.base(site, (op - DIFFERENCE) as usize, form, led);
                let difference = self.coder.number(operand(op), choice.operand);
                let value = Value { number: base.wrapping_add(difference as u64), form };
                if form == WORD {
                    seen_at = *self.word_at.get(usize::try_from(value.number).ok()?)?;
                }
                self.last_of_family[usize::from(value::unit(form).0)] = value;
                value
            }
        };
        if seen_at != 0 && (value != led || lead.is_none()) {
            self.lead_to(seen_at);
        }
        self.last_op = op.min(DIFFERENCE);

        let column = &mut self.columns[state.column as usize];
        if value != column.last {
            if C::ENCODES {
                self.chooser.remember(state.column, value, column.changes.len() as u32, self.at, op);
            }
            column.changes.push(self.at);
            if value.form == WORD {
                *self.word_at.get_mut(value.number as usize)? = self.at;
            }
        }
        (column.last, column.last_at) = (value, self.at);
        let state = &mut self.sites[site as usize];
        state.op_streak = if op == SITE { state.op_streak.saturating_add(1) } else { 0 };
        (state.last, state.op) = (value, op as u8);
        Some(value)
    }

    /// Codes how many items back an earlier item stands, and gives its position.
    fn code_position(&mut self, context: Context, back: i64) -> Option<u32> {
        let back = u32::try_from(self.coder.number(context, back)).ok().filter(|&back| back > 0)?;
        self.at.checked_sub(back)
    }

    fn take_word(&mut self, column: u32) -> Option<Value> {
        let column = &mut self.columns[column as usize];
        if column.words_end == 0 {
            (column.first_word, column.next_word) = (self.words_grouped, self.words_grouped);
            self.words_grouped += self.word_groups.next()?;
            column.words_end = self.words_grouped;
        }
        let word = Some(column.next_word).filter(|&word| word < column.words_end)?;
        column.next_word += 1;
        self.word_at[word as usize] = self.at;
        Some(Value::word(word))
    }

    /// One of the numbers that a value of `form` may be given as a difference from.
    #[inline(always)]
    pub(super) fn base(&self, site: SiteId, which: usize, form: Form, led: Value) -> u64 {
        let state = &self.sites[site as usize];
        let column = &self.columns[state.column as usize];
        let near = match which {
            0 if form == WORD => return column.first_word.into(),
            0 => return 0,
            1 => column.last,
            2 => state.last,
            3 => self.columns[state.partner as usize].last,
            4 => led,
            _ => Value { number: led.number.wrapping_add(self.items[self.at as usize - 1].value().number), ..led },
        };
        self.base_near(near, form)
    }

    /// `near` in the unit of `form`, or failing that the latest value that has such a unit.
    #[inline(always)]
    pub(super) fn base_near(&self, near: Value, form: Form) -> u64 {
        near.in_unit_of(form)
            .or_else(|| self.last_of_family[usize::from(value::unit(form).0)].in_unit_of(form))
            .unwrap_or(0)
    }
}
