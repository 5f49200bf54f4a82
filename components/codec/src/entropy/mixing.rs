//! The slow coder. It codes a symbol bit by bit, and mixes what many contexts say of each bit.

use super::{Coder, Context, HINTS, Range, combine};

/// The hinted contexts, and three made from the symbol's own.
const CONTEXTS: usize = HINTS + 3;
/// Each context gives two inputs, and the last two are the model's opinion and a constant.
const INPUTS: usize = 24;
/// Stretched chances, which are natural logarithms of odds, are in 256ths and within this.
const STRETCH_LIMIT: i32 = 2815;
const WEIGHT_SETS: usize = 4096;
/// A counter counts its uses up to this.
const SETTLED: u16 = 15;

/// A check of the context, and then a counter for each of the 15 nodes in the tree of a symbol's bits.
/// A counter is a chance in twelve bits, above a count of uses in four.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Slot([u16; 16]);

const UNUSED: Slot = Slot([0x8000; 16]);

/// By stretched chance from the lowest: the chance in 65536ths.
static SQUASH: [u16; 2 * STRETCH_LIMIT as usize + 1] = {
    let (mut table, middle) = ([0; _], STRETCH_LIMIT as usize);
    // The odds against, in 2^32nds. Each step multiplies them by e^(-1/256).
    let (mut against, mut step) = (1u64 << 32, 0);
    while step <= middle {
        let chance = ((1 << 48) / ((1 << 32) + against)) as u16;
        (table[middle + step], table[middle - step]) = (chance, chance.wrapping_neg());
        against = (against * 4_278_222_805) >> 32;
        step += 1;
    }
    table
};

/// By chance in 4096ths: the least stretched chance that squashes to the middle of it or more.
static STRETCH: [i16; 4096] = {
    let (mut table, mut chance, mut index) = ([0; _], 0, 0);
    while chance < 4096 {
        while (SQUASH[index] as usize) < chance * 16 + 8 {
            index += 1;
        }
        table[chance] = (index as i32 - STRETCH_LIMIT) as i16;
        chance += 1;
    }
    table
};

/// By count of uses: the share of the way that a counter moves, in 256ths.
const RATES: [i32; 16] = [170, 102, 73, 57, 46, 39, 34, 30, 26, 23, 20, 17, 15, 13, 11, 8];
/// By count of uses: how much a counter's stretched chance counts, in 16ths.
const CONFIDENCE: [i32; 16] = [0, 7, 10, 12, 13, 14, 14, 15, 15, 15, 16, 16, 16, 16, 16, 16];

pub struct Mixing<R> {
    range: R,
    slots: Vec<Slot>,
    shift: u32,
    hints: [u32; HINTS],
    /// In 65536ths, by a hash of the question and by node.
    weights: Vec<[i32; INPUTS]>,
}

impl<R: Range> Mixing<R> {
    /// The slot of `hash`. If neither of its two places has it, the less used is taken over.
    #[inline(always)]
    fn find(&mut self, hash: u32) -> usize {
        let (first, check) = ((hash >> self.shift) as usize, combine(hash, 0) >> 16);
        let (second, check) = (first ^ 1, check as u16);
        if let Some(slot) = [first, second].into_iter().find(|&slot| self.slots[slot].0[0] == check) {
            return slot;
        }
        let slot = if self.slots[second].0[1] & SETTLED < self.slots[first].0[1] & SETTLED { second } else { first };
        self.slots[slot] = UNUSED;
        self.slots[slot].0[0] = check;
        slot
    }

    /// Codes a symbol of so many `bits`. The model's own `opinion` is one more input.
    #[inline(always)]
    fn symbol(&mut self, Context { scope, step, detail }: Context, bits: u32, opinion: i32, symbol: u32) -> u32 {
        let hashes: [u32; CONTEXTS] = std::array::from_fn(|index| {
            let context = match index {
                0 => combine(scope, detail),
                1 => scope,
                2 => detail,
                _ => self.hints[index - 3],
            };
            combine(combine(step, index as u32), context)
        });
        let slots = hashes.map(|hash| self.find(hash));
        let (set, mut node) = ((combine(step, 0) >> 24) as usize * 16, 1);
        for place in (0..bits).rev() {
            let mut inputs = [0; INPUTS];
            for (index, &slot) in slots.iter().enumerate() {
                let counter = self.slots[slot].0[node & 15];
                let confidence = CONFIDENCE[usize::from(counter & SETTLED)];
                inputs[index] = (i32::from(STRETCH[usize::from(counter >> 4)]) * confidence) >> 4;
                inputs[CONTEXTS + index] = ((i32::from(counter >> 4) - 2048) * confidence) >> 6;
            }
            (inputs[INPUTS - 2], inputs[INPUTS - 1]) = (opinion, 256);
            let weights = &mut self.weights[set + node];
            let sum = inputs
                .iter()
                .zip(&*weights)
                .fold(0i32, |sum, (input, weight)| sum.wrapping_add(input.wrapping_mul(weight >> 4)));
            let chance = SQUASH[((sum >> 12).clamp(-STRETCH_LIMIT, STRETCH_LIMIT) + STRETCH_LIMIT) as usize];
            let bit = self.range.bit(chance.into(), symbol >> place & 1 == 1);
            let error = ((i32::from(bit) << 16) - i32::from(chance)) >> 2;
            for (weight, input) in weights.iter_mut().zip(inputs) {
                *weight = weight.wrapping_add((input * error + (1 << 12)) >> 13);
            }
            for slot in slots {
                let counter = &mut self.slots[slot].0[node & 15];
                let (chance, uses) = (i32::from(*counter >> 4), *counter & SETTLED);
                let gap = if bit { 4095 - chance } else { chance };
                let step = (gap * RATES[usize::from(uses)] + 255) >> 8;
                *counter = ((if bit { chance + step } else { chance - step }) as u16) << 4 | (uses + 1).min(SETTLED);
            }
            node = node * 2 + usize::from(bit);
        }
        node as u32 & ((1 << bits) - 1)
    }
}

impl<R: Range> Coder for Mixing<R> {
    type Range = R;
    const MIXES: bool = true;

    fn new(range: R, symbols: usize) -> Self {
        let bits = (symbols.max(1).ilog2() + 2).clamp(12, 20);
        let weights = vec![std::array::from_fn(|input| if input < CONTEXTS { 10_000 } else { 0 }); WEIGHT_SETS];
        Self { range, slots: vec![UNUSED; 1 << bits], shift: 32 - bits, hints: [0; _], weights }
    }

    fn into_range(self) -> R {
        self.range
    }

    #[inline(always)]
    fn range(&mut self) -> &mut R {
        &mut self.range
    }

    #[inline(always)]
    fn hint(&mut self, hints: impl FnOnce() -> [u32; HINTS]) {
        self.hints = hints();
    }

    fn bit(&mut self, context: Context, chance: u16, bit: bool) -> bool {
        self.symbol(context, 1, STRETCH[usize::from(chance >> 4)].into(), bit.into()) == 1
    }

    fn nibble(&mut self, context: Context, symbol: u32) -> u32 {
        self.symbol(context, 4, 0, symbol)
    }
}
