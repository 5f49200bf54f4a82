//! Codes a value whose guess has failed: as one that the column has had, or as a new one.

use super::choose::Chooser;
use super::guesses::{Inputs, Slot};
use crate::entropy::{Coder, Context, bit_length};
use crate::value::{Form, Value, WORD};

// Ways to code a value. Below these are the four ids at hand: the key's, the track's, the key's older one, and the last.
pub const BY_ID: u32 = 4;
/// By how many misses back it was named.
pub const BY_DISTANCE: u32 = 5;
/// By the difference from the last old id that was named.
pub const BY_STEP: u32 = 6;
pub const NEXT_WORD: u32 = 7;
/// A new number, as its difference from base 0. Each further base has the next op.
pub const DIFFERENCE: u32 = 8;
pub const BASES: usize = 7;
/// A form and then another op follow.
const NEW_FORM: u32 = 15;

// Steps.
const OP: u32 = 1;
const OPERAND: u32 = 2;

/// What stands before a column's first value. No value has its form.
const NOTHING: Value = Value { number: 0, form: Form::MAX };
/// With up to this many ids, 0 among them, one symbol names any other.
pub const FEW_VALUES: usize = 17;

/// Memory that columns use in turn.
#[derive(Default)]
pub struct Memory {
    named: Vec<u32>,
    chooser: Chooser,
}

pub struct Misses<'a> {
    pub inputs: Inputs<'a>,
    /// By id.
    pub values: Vec<Value>,
    /// The id of each miss that was not at hand, oldest first.
    pub named: &'a mut Vec<u32>,
    pub chooser: &'a mut Chooser,
    pub next_word: u32,
    pub last_old: u32,
    /// The last value that was coded as a difference, and one more than that difference's length.
    last_new: Value,
    pub last_bits: u8,
}

#[inline(always)]
fn in_units(number: u64, unit: i64) -> i64 {
    if unit == 1 { number as i64 } else { number as i64 / unit }
}

impl<'a> Misses<'a> {
    pub fn new<C: Coder>(inputs: Inputs<'a>, Memory { named, chooser }: &'a mut Memory) -> Self {
        named.clear();
        if C::ENCODES {
            chooser.start_column(inputs.len);
        }
        let (values, next_word) = (vec![NOTHING], inputs.first_word);
        Self { inputs, values, named, chooser, next_word, last_old: 0, last_new: NOTHING, last_bits: 0 }
    }

    /// Gives the id of the value at `at`. `detail` is below 32, and tells how its guess failed.
    #[inline(always)]
    pub fn code<C: Coder>(
        &mut self,
        coder: &mut C,
        at: usize,
        detail: u32,
        slot: &mut Slot,
        at_hand: [u32; 4],
    ) -> Option<u32> {
        let (scope, wanted) = (self.inputs.scope, if C::ENCODES { self.inputs.wanted[at].value() } else { NOTHING });
        let (wanted_op, operand) = if C::ENCODES { self.choose(at, wanted, at_hand, C::MIXES) } else { (0, 0) };
        let (operands, mut form) = (Context::new(scope, OPERAND), self.values[at_hand[0] as usize].form);
        let first = if wanted_op >= DIFFERENCE && wanted.form != form { NEW_FORM } else { wanted_op };
        let mut op = coder.nibble(Context { scope, step: OP, detail: detail | u32::from(slot.op) << 5 }, first);
        if op == NEW_FORM {
            let context = operands.then(NEW_FORM);
            let high =
                coder.nibble(Context { detail: self.inputs.kinds.into(), ..context }, u32::from(wanted.form >> 4));
            form = (high << 4 | coder.nibble(context.then(high), u32::from(wanted.form & 15))) as Form;
            op = coder.nibble(context.then(16), wanted_op);
        }
        slot.op = op as u8;
        let context = operands.then(op);
        let id = match op {
            ..BY_ID => return Some(at_hand[op as usize]),
            BY_ID if self.values.len() <= FEW_VALUES => {
                coder.nibble(Context { detail: at_hand[0] + 1, ..context }, (operand - 1) as u32) + 1
            }
            BY_ID..NEXT_WORD => match (op, coder.number(context, operand) as u32) {
                (BY_ID, id) => id,
                (BY_DISTANCE, back) => *self.named.iter().nth_back(back as usize)?,
                (_, step) => self.last_old.wrapping_add(step),
            },
            NEXT_WORD => {
                self.next_word = self.next_word.wrapping_add(1);
                self.add(Value::word(self.next_word.wrapping_sub(1)))
            }
            NEW_FORM => return None,
            _ => {
                let usual = if slot.bits > 0 { slot.bits } else { self.last_bits };
                let difference = coder.number(Context { detail: u32::from(usual / 5), ..context }, operand);
                let base = self.base((op - DIFFERENCE) as usize, at, form, at_hand);
                self.last_new = Value { number: self.number_at(base, difference, form), form };
                self.last_bits = bit_length(difference) as u8 + 1;
                slot.bits = self.last_bits;
                self.add(self.last_new)
            }
        };
        if C::ENCODES {
            self.chooser.remember(wanted, self.named.len());
        }
        self.named.push(id);
        self.last_old = if op < NEXT_WORD { id } else { self.last_old };
        ((id as usize) < self.values.len()).then_some(id)
    }

    /// The number that lies so many of the column's units from `base`.
    #[inline(always)]
    fn number_at(&self, base: u64, difference: i64, form: Form) -> u64 {
        let unit = self.unit_of(form);
        in_units(base, unit).wrapping_add(difference).wrapping_mul(unit) as u64
    }

    /// The difference that gives `wanted`.
    #[inline(always)]
    pub fn difference(&self, base: u64, wanted: Value) -> i64 {
        let unit = self.unit_of(wanted.form);
        in_units(wanted.number, unit).wrapping_sub(in_units(base, unit))
    }

    #[inline(always)]
    fn unit_of(&self, form: Form) -> i64 {
        if form == WORD { 1 } else { self.inputs.unit.into() }
    }

    #[inline(always)]
    fn add(&mut self, value: Value) -> u32 {
        self.values.push(value);
        self.values.len() as u32 - 1
    }

    /// The number, in `form`, that a difference at `at` is from.
    #[inline(always)]
    pub fn base(&self, which: usize, at: usize, form: Form, [keyed, _, _, last]: [u32; 4]) -> u64 {
        let (near_ids, near_values) = self.inputs.neighbour;
        let number = |value: Value| value.in_unit_of(form).or_else(|| self.last_new.in_unit_of(form)).unwrap_or(0);
        let own = |id: u32| number(self.values[id as usize]);
        let near = |at: usize| near_ids.get(at).map_or(0, |&id| number(near_values[id as usize]));
        match which {
            0 => 0,
            1 => own(last),
            2 => own(keyed),
            3 => near(at),
            4 => own(last).wrapping_add(near(at)).wrapping_sub(near(at.wrapping_sub(1))),
            5 => number(self.last_new),
            _ => own(keyed).wrapping_add(near(at)),
        }
    }
}
