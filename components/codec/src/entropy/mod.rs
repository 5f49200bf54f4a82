//! Entropy coding: symbols in, by their contexts, and bits out.

mod adaptive;
mod mixing;
mod range;

pub use adaptive::Adaptive;
pub use mixing::Mixing;
pub use range::{Decoder, Encoder, Range};

/// What is known about a symbol before it is coded.
#[derive(Clone, Copy)]
pub struct Context {
    /// Whose statistics these are: a site or a column.
    pub scope: u32,
    /// Which question the symbol answers.
    pub step: u32,
    /// What else bears on the answer.
    pub detail: u32,
}

impl Context {
    #[inline(always)]
    pub fn new(scope: u32, step: u32) -> Self {
        Self { scope, step, detail: 0 }
    }

    /// Hints from three `earlier` numbers of `scope`, latest first.
    pub fn histories(scope: u32, earlier: [u32; 3]) -> [u32; HINTS] {
        let [first, second, third] = earlier.map(|number| combine(scope, number));
        let [one, two, three] = earlier.map(|number| bit_length(number.into()));
        [first, second, third, combine(first, second), combine(scope, one), combine(scope, one + two + three), scope]
    }

    /// The context of the question that follows the answer `symbol`.
    #[inline(always)]
    pub fn then(self, symbol: u32) -> Self {
        Self { step: combine(self.step, symbol), ..self }
    }
}

#[inline(always)]
pub fn combine(hash: u32, more: u32) -> u32 {
    (hash.rotate_left(15) ^ more).wrapping_add(1).wrapping_mul(0x9e37_79b1)
}

/// How many contexts a model may offer through [`Coder::hint`].
pub const HINTS: usize = 7;

/// Codes symbols in one direction, as [`Range`] does, and learns their chances as it goes.
pub trait Coder {
    type Range: Range;
    const ENCODES: bool = Self::Range::ENCODES;
    /// Whether hints are used.
    const MIXES: bool;

    /// A coder whose tables suit about this many `symbols`.
    fn new(range: Self::Range, symbols: usize) -> Self;

    fn into_range(self) -> Self::Range;

    fn range(&mut self) -> &mut Self::Range;

    /// Offers further contexts for the symbols that follow.
    #[inline(always)]
    fn hint(&mut self, _hints: impl FnOnce() -> [u32; HINTS]) {}

    /// Codes a symbol below 16.
    fn nibble(&mut self, context: Context, symbol: u32) -> u32;

    /// Codes a bit that the model gives the chance `chance / 65536`, which is neither 0 nor 1.
    fn bit(&mut self, context: Context, chance: u16, bit: bool) -> bool;

    /// Codes a signed number: its length in bits, then its sign and leading bits, then the rest.
    #[inline(always)]
    fn number(&mut self, context: Context, number: i64) -> i64 {
        let magnitude = number.unsigned_abs();
        let wanted = bit_length(number);
        let mut length = self.nibble(context, if wanted < 13 { wanted } else { 13 + ((wanted - 13) / 16).min(2) });
        if length >= 13 {
            let first = 13 + (length - 13) * 16;
            length = first + self.nibble(context.then(100 + length), wanted.wrapping_sub(first).min(15));
            if length == 60 {
                length += self.nibble(context.then(200), wanted.wrapping_sub(60) & 15).min(4);
            }
        }
        if length == 0 {
            return 0;
        }
        let mut left = length.saturating_sub(4);
        let lead_bits = length - 1 - left;
        let lead = (magnitude >> left) as u32 & ((1 << lead_bits) - 1);
        let mut context = context.then(length);
        let mut symbol = self.nibble(context, u32::from(number < 0) << 3 | lead);
        let negative = symbol >= 8;
        let mut read = u64::from(1 << lead_bits | (symbol & ((1 << lead_bits) - 1)));
        if Self::MIXES {
            while left > 0 && length - left < 20 {
                let bits = left.min(4);
                left -= bits;
                context = context.then(symbol);
                symbol = self.nibble(context, (magnitude >> left) as u32 & ((1 << bits) - 1)) & ((1 << bits) - 1);
                read = read << bits | u64::from(symbol);
            }
        }
        read = read << left | self.range().raw(left, magnitude);
        std::hint::select_unpredictable(negative, (read as i64).wrapping_neg(), read as i64)
    }
}

/// The bits in the magnitude of `number`.
#[inline(always)]
pub fn bit_length(number: i64) -> u32 {
    64 - number.unsigned_abs().leading_zeros()
}
