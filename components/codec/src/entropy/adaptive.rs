//! The fast coder: one adaptive distribution for each context.

use std::hint::select_unpredictable;

use wide::i16x16;

use super::{Coder, Context, Range, combine};

const PRECISION: u32 = 15;
const TOTAL: i16 = i16::MAX;
/// A distribution counts its uses up to this.
const SETTLED: usize = 63;
/// A scope's first uses of a distribution also teach the one that new scopes start from.
const TEACHES: usize = 12;

/// Lanes 0 to 14 hold where each symbol's slots end. Lane 15 holds a check of the context above a
/// six-bit count of uses.
type Distribution = i16x16;

/// The distribution that all but rules out every symbol but one.
static CERTAIN: [[i16; 16]; 16] = {
    let mut table = [[0; 16]; 16];
    let mut at = 0;
    while at < 256 {
        let (symbol, lane) = (at / 16, at % 16);
        table[symbol][lane] = if lane < symbol { lane as i16 + 1 } else { TOTAL - 14 + (lane % 15) as i16 };
        at += 1;
    }
    table
};

/// By count of uses: the share of the way to move, in 65536ths, and what to add to the count.
static STEPS: [([i16; 16], [i16; 16]); SETTLED + 1] = {
    let mut table = [([0; 16], [0; 16]); SETTLED + 1];
    let mut count = 0;
    while count <= SETTLED {
        table[count].0 = [(131_072 / (2 * count + 5 + count * count / 64)) as i16; 16];
        table[count].0[15] = 0;
        table[count].1[15] = (count < SETTLED) as i16;
        count += 1;
    }
    table
};

const UNIFORM: [i16; 16] = {
    let mut lanes = [0; 16];
    let mut lane = 0;
    while lane < 15 {
        lanes[lane] = (lane as i16 + 1) * 2048;
        lane += 1;
    }
    lanes
};

pub struct Adaptive<R> {
    range: R,
    table: Vec<Distribution>,
    shift: u32,
}

#[inline(always)]
fn learn(distribution: &mut Distribution, symbol: u32) {
    let (rate, count) = &STEPS[distribution.as_array()[15] as usize & SETTLED];
    let gap = i16x16::from_array(CERTAIN[symbol as usize & 15]) - *distribution;
    *distribution += gap.mul_keep_high(i16x16::from_array(*rate)) + i16x16::from_array(*count);
}

#[inline(always)]
fn check(hash: u32) -> i16 {
    ((hash ^ hash >> 9) << 6) as i16 | 64
}

impl<R: Range> Adaptive<R> {
    /// The slot of the distribution that scopes share for `question`, made if it is not there.
    #[inline(always)]
    fn shared(&mut self, question: u32) -> usize {
        let slot = (question >> self.shift) as usize;
        if self.table[slot].as_array()[15] & !(SETTLED as i16) != check(question) {
            let mut lanes = UNIFORM;
            lanes[15] = check(question);
            self.table[slot] = i16x16::from_array(lanes);
        }
        slot
    }

    #[cold]
    fn inherit(&mut self, question: u32, hash: u32) {
        let shared = self.shared(question);
        let mut lanes = self.table[shared].to_array();
        lanes[15] = check(hash);
        self.table[(hash >> self.shift) as usize] = i16x16::from_array(lanes);
    }

    #[inline(never)]
    fn teach(&mut self, question: u32, symbol: u32) {
        let shared = self.shared(question);
        learn(&mut self.table[shared], symbol);
    }
}

impl<R: Range> Coder for Adaptive<R> {
    type Range = R;
    const MIXES: bool = false;

    fn new(range: R, symbols: usize) -> Self {
        let bits = symbols.max(1).ilog2().saturating_sub(2).clamp(10, 14);
        Self { range, table: vec![Distribution::default(); 1 << bits], shift: 32 - bits }
    }

    fn into_range(self) -> R {
        self.range
    }

    #[inline(always)]
    fn range(&mut self) -> &mut R {
        &mut self.range
    }

    #[inline(always)]
    fn bit(&mut self, _: Context, chance: u16, bit: bool) -> bool {
        self.range.bit(chance.into(), bit)
    }

    #[inline(always)]
    fn nibble(&mut self, context: Context, mut symbol: u32) -> u32 {
        let question = combine(context.step, context.detail);
        let hash = combine(question, context.scope);
        let slot = (hash >> self.shift) as usize;
        if self.table[slot].as_array()[15] & !(SETTLED as i16) != check(hash) {
            self.inherit(question, hash);
        }
        let distribution = &mut self.table[slot];
        let found = self.range.divide(PRECISION);
        if !R::ENCODES {
            symbol = (distribution.simd_gt(i16x16::splat(found as i16)).to_bitmask() | 1 << 15).trailing_zeros();
        }
        let lanes = distribution.as_array();
        let first = select_unpredictable(symbol == 0, 0, lanes[(symbol as usize + 15) & 15] as u32);
        let end = select_unpredictable(symbol == 15, 1 << PRECISION, lanes[symbol as usize & 15] as u32);
        let uses = lanes[15] as usize & SETTLED;
        self.range.keep(first, end - first);
        learn(distribution, symbol);
        if uses < TEACHES {
            self.teach(question, symbol);
        }
        symbol
    }
}
