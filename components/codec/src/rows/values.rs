//! Reads the value at a site.

use super::{Model, SiteState, likeness};
use crate::entropy::{Coder, Context, combine};
use crate::layout::{ColumnId, SiteId};
use crate::value::{self, Form, Value, WORD};

// Ways to give a value. The first five repeat a candidate.
const SITE: u32 = 0;
const TRACK: u32 = 1;
const LEAD: u32 = 2;
const COLUMN: u32 = 3;
const PARTNER: u32 = 4;
/// The value of one of the column's changes, counted back from its latest.
const EARLIER: u32 = 5;
/// The value of any item, counted back from this one.
const ELSEWHERE: u32 = 6;
/// The column's next unused word.
const NEW_WORD: u32 = 7;
/// This and the next five give a difference from one of the [bases](Model::base).
const DIFFERENCE: u32 = 8;
/// The bases from here on need the lead.
const LED_DIFFERENCE: u32 = 12;
/// Gives the form of the difference that follows.
const SET_FORM: u32 = 14;
/// Makes the column of an item, counted back from this one, the site's partner. A value follows.
const SET_PARTNER: u32 = 15;

// Steps.
const VALUE_OP: u32 = 30;
const OPERAND: u32 = 31;

/// The circumstances of a predictor that is not one of repeating a candidate.
const NOT_REPEATING: u8 = 28;

#[inline(always)]
fn operand(site: SiteId, op: u32) -> Context {
    Context::new(site, OPERAND).then(op)
}

impl<C: Coder> Model<'_, C> {
    #[inline(always)]
    pub(super) fn read_value(&mut self, site: SiteId, tracked: Value) -> Option<Value> {
        let SiteState { last, column, partner, value_predictor: predictor, .. } = self.sites[site as usize];
        if predictor.trust < self.trusted {
            return self.read_doubtful_value(site, false);
        }
        let guess = match u32::from(predictor.favourite) {
            SITE => last,
            TRACK => tracked,
            LEAD => self.align_lead(self.at, column).map_or(tracked, |at| self.items[at as usize].value()),
            COLUMN => self.columns[column as usize].last,
            PARTNER => self.columns[partner as usize].last,
            op => return self.read_value_as_usual(site, op),
        };
        let circumstances = 8 + (predictor.favourite << 2 | u8::from(guess == tracked) << 1 | u8::from(guess == last));
        if !self.runs.holds(predictor.kind(circumstances)) {
            return self.read_doubtful_value(site, true);
        }
        let (state, column) = (&mut self.sites[site as usize], &mut self.columns[column as usize]);
        state.value_predictor.held();
        (state.last, column.last, column.last_at) = (guess, guess, self.at);
        Some(guess)
    }

    /// Reads a value at a site whose predictor is a new word, or a difference in the same form.
    #[inline(never)]
    fn read_value_as_usual(&mut self, site: SiteId, op: u32) -> Option<Value> {
        let SiteState { last, column, value_predictor: predictor, .. } = self.sites[site as usize];
        let base = if op == NEW_WORD { 0 } else { self.base(site, (op - DIFFERENCE) as usize, last.form, last) };
        if !self.runs.holds(predictor.kind(NOT_REPEATING + u8::from(op == NEW_WORD))) {
            return self.read_doubtful_value(site, true);
        }
        let value = if op == NEW_WORD {
            self.take_word(column)?
        } else {
            self.hint_value(site, self.tracked().value(), last);
            self.read_difference(site, op, base, last.form)
        };
        self.sites[site as usize].value_predictor.held();
        self.settle(site, column, value, op)
    }

    #[inline(never)]
    fn read_doubtful_value(&mut self, site: SiteId, mispredicted: bool) -> Option<Value> {
        let SiteState { last, last_at, column, .. } = self.sites[site as usize];
        let tracked = self.tracked().value();
        let lead = self.align_lead(self.at, column);
        let led = lead.map_or(tracked, |at| self.items[at as usize].value());
        let candidates = [last, tracked, led, self.columns[column as usize].last];

        let detail = likeness(&candidates) | self.last_op << 6 | u32::from(mispredicted) << 10;
        self.hint_value(site, tracked, led);
        let (mut op, mut form) = (self.coder.nibble(Context { scope: site, step: VALUE_OP, detail }, 0), last.form);
        if op >= SET_FORM {
            (op, form) = self.read_prefixes(site, op)?;
        }

        let mut seen_at = 0;
        let value = match op {
            ..PARTNER => {
                seen_at = [last_at, self.at - self.track_lag, 0, self.columns[column as usize].last_at][op as usize];
                candidates[op as usize]
            }
            PARTNER => self.columns[self.sites[site as usize].partner as usize].last,
            EARLIER => {
                let back = usize::try_from(self.coder.number(operand(site, op), 0)).ok()?;
                seen_at = *self.columns[column as usize].changes.iter().nth_back(back)?;
                self.items[seen_at as usize].value()
            }
            ELSEWHERE => {
                seen_at = self.read_position(operand(site, op))?;
                self.sites[site as usize].partner = self.column_at(seen_at);
                self.items[seen_at as usize].value()
            }
            NEW_WORD => self.take_word(column)?,
            _ => {
                let base = self.base(site, (op - DIFFERENCE) as usize, form, led);
                let value = self.read_difference(site, op, base, form);
                if form == WORD {
                    seen_at = *self.word_at.get(usize::try_from(value.number).ok()?)?;
                }
                value
            }
        };
        if seen_at != 0 && (value != led || lead.is_none()) {
            self.lead_to(seen_at);
        }
        let predictor = &mut self.sites[site as usize].value_predictor;
        let favourite = u32::from(predictor.favourite);
        if favourite == op || candidates.get(favourite as usize) == Some(&value) {
            predictor.held();
        } else {
            predictor.failed(Some(op).filter(|&op| {
                op <= PARTNER || op == NEW_WORD || (op > NEW_WORD && op < LED_DIFFERENCE && form != WORD)
            }));
        }
        self.settle(site, column, value, op)
    }

    /// Reads what follows the prefix `op`, and gives the way and the form of the value itself.
    #[cold]
    fn read_prefixes(&mut self, site: SiteId, mut op: u32) -> Option<(u32, Form)> {
        let mut form = self.sites[site as usize].last.form;
        if op == SET_PARTNER {
            let at = self.read_position(operand(site, op))?;
            self.sites[site as usize].partner = self.column_at(at);
            op = self.coder.nibble(Context::new(site, VALUE_OP).then(op), 0);
        }
        if op == SET_FORM {
            let high = self.coder.nibble(operand(site, op), 0);
            form = (high << 4 | self.coder.nibble(operand(site, op).then(high), 0)) as Form;
            op = self.coder.nibble(Context::new(site, VALUE_OP).then(op), 0);
        }
        (op < SET_FORM).then_some((op, form))
    }

    #[inline(always)]
    fn read_difference(&mut self, site: SiteId, op: u32, base: u64, form: Form) -> Value {
        let value = Value { number: base.wrapping_add(self.coder.number(operand(site, op), 0) as u64), form };
        self.last_of_family[usize::from(value::unit(form).0)] = value;
        value
    }

    /// Records that `value` came to `site` by `op`.
    #[inline(always)]
    fn settle(&mut self, site: SiteId, column_id: ColumnId, value: Value, op: u32) -> Option<Value> {
        let column = &mut self.columns[column_id as usize];
        if value != column.last {
            column.changes.push(self.at);
            if value.form == WORD {
                *self.word_at.get_mut(value.number as usize)? = self.at;
            }
        }
        (column.last, column.last_at, self.sites[site as usize].last) = (value, self.at, value);
        self.last_op = op.min(DIFFERENCE);
        Some(value)
    }

    #[inline(always)]
    fn hint_value(&mut self, site: SiteId, tracked: Value, led: Value) {
        let (state, items, at) = (&self.sites[site as usize], &*self.items, self.at as usize);
        self.coder.hint(|| {
            let (column, before) = (combine(1, state.column), items[at - 1]);
            let recent = combine(before.value().digest(), items[at.saturating_sub(2)].value().digest());
            [
                combine(site, state.last.digest()),
                combine(column, before.value().digest()),
                combine(combine(site, before.site()), items[at.saturating_sub(3)].site()),
                combine(site, led.digest()),
                combine(column, tracked.digest()),
                combine(site, recent),
                combine(
                    site,
                    u32::from(state.value_predictor.favourite) << 8 | u32::from(state.value_predictor.trust.min(6)),
                ),
            ]
        });
    }

    /// Reads how many items back an earlier item stands, and gives its position.
    fn read_position(&mut self, context: Context) -> Option<u32> {
        let back = u32::try_from(self.coder.number(context, 0)).ok().filter(|&back| back > 0)?;
        self.at.checked_sub(back)
    }

    #[inline]
    fn take_word(&mut self, column: ColumnId) -> Option<Value> {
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
    fn base(&self, site: SiteId, which: usize, form: Form, led: Value) -> u64 {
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
    fn base_near(&self, near: Value, form: Form) -> u64 {
        if near.form == form { near.number } else { self.base_in_other_form(near, form) }
    }

    #[inline(never)]
    fn base_in_other_form(&self, near: Value, form: Form) -> u64 {
        near.in_unit_of(form)
            .or_else(|| self.last_of_family[usize::from(value::unit(form).0)].in_unit_of(form))
            .unwrap_or(0)
    }
}
