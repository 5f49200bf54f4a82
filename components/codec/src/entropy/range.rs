//! A range coder with 64 bits of state, moved 32 at a time, and beside it a stream of plain bits.

/// One direction of the range coder. Models are written once, over this trait: an encoder is told
/// each symbol, and a decoder ignores what it is told and gives the symbol that it read.
pub trait Range {
    const ENCODES: bool;

    /// Divides the range into `1 << bits` slots. A decoder gives the slot that it stands in.
    fn divide(&mut self, bits: u32) -> u32;

    /// Keeps `count` slots from `first`.
    fn keep(&mut self, first: u32, count: u32);

    /// Codes a bit that is set with the chance `chance / 65536`, which is neither 0 nor 1.
    fn bit(&mut self, chance: u32, bit: bool) -> bool;

    /// Codes the low `bits` bits of `number`, up to 64, as plain bits.
    fn raw(&mut self, bits: u32, number: u64) -> u64;
}

#[inline(always)]
fn low_bits(number: u64, bits: u32) -> u64 {
    number & ((1u128 << bits) - 1) as u64
}

pub struct Encoder {
    low: u64,
    range: u64,
    words: Vec<u32>,
    plain: Vec<u8>,
    /// Plain bits that have yet to fill eight bytes, and how many.
    held: u64,
    held_bits: u32,
}

impl Encoder {
    pub fn new() -> Self {
        Self { low: 0, range: u64::MAX, words: Vec::new(), plain: Vec::new(), held: 0, held_bits: 0 }
    }

    /// The range coder's words, and the plain bits.
    pub fn finish(mut self) -> (Vec<u8>, Vec<u8>) {
        if self.low != 0 {
            self.narrow(u64::from(u32::MAX), u64::MAX);
            self.words.push((self.low >> 32) as u32);
        }
        self.plain.extend_from_slice(&self.held.to_le_bytes()[..self.held_bits.div_ceil(8) as usize]);
        (self.words.iter().flat_map(|word| word.to_le_bytes()).collect(), self.plain)
    }

    #[inline(always)]
    fn narrow(&mut self, skip: u64, range: u64) {
        let carry;
        (self.low, carry) = self.low.overflowing_add(skip);
        self.range = range;
        if carry {
            self.carry();
        }
        if range >> 32 == 0 {
            self.words.push((self.low >> 32) as u32);
            self.low <<= 32;
            self.range <<= 32;
        }
    }

    #[cold]
    fn carry(&mut self) {
        for word in self.words.iter_mut().rev() {
            *word = word.wrapping_add(1);
            if *word != 0 {
                break;
            }
        }
    }
}

impl Range for Encoder {
    const ENCODES: bool = true;

    #[inline(always)]
    fn divide(&mut self, bits: u32) -> u32 {
        self.range >>= bits;
        0
    }

    #[inline(always)]
    fn keep(&mut self, first: u32, count: u32) {
        self.narrow(self.range * u64::from(first), self.range * u64::from(count));
    }

    #[inline(always)]
    fn bit(&mut self, chance: u32, bit: bool) -> bool {
        let set = (self.range >> 16) * u64::from(chance);
        let (skip, range) = if bit { (0, set) } else { (set, self.range - set) };
        self.narrow(skip, range);
        bit
    }

    #[inline(always)]
    fn raw(&mut self, bits: u32, number: u64) -> u64 {
        let number = low_bits(number, bits);
        let held = u128::from(self.held) | u128::from(number) << (self.held_bits & 63);
        (self.held, self.held_bits) = (held as u64, self.held_bits + bits);
        if self.held_bits >= 64 {
            self.plain.extend(self.held.to_le_bytes());
            (self.held, self.held_bits) = ((held >> 64) as u64, self.held_bits - 64);
        }
        number
    }
}

/// Reads zeros past the end of its input, so damage shows as wrong symbols and never as a panic.
pub struct Decoder<'a> {
    offset: u64,
    range: u64,
    words: &'a [[u8; 4]],
    words_read: usize,
    plain: &'a [u8],
    bits_read: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(words: &'a [u8], plain: &'a [u8]) -> Self {
        let mut decoder =
            Self { offset: 0, range: u64::MAX, words: words.as_chunks().0, words_read: 2, plain, bits_read: 0 };
        decoder.offset = decoder.word(0) << 32 | decoder.word(1);
        decoder
    }

    #[inline(always)]
    fn word(&self, index: usize) -> u64 {
        self.words.get(index).map_or(0, |word| u32::from_le_bytes(*word).into())
    }

    /// It has no branch on the range, which no processor could predict.
    #[inline(always)]
    fn narrow(&mut self, skip: u64, range: u64) {
        let (offset, short) = (self.offset.wrapping_sub(skip), range >> 32 == 0);
        self.offset = std::hint::select_unpredictable(short, offset << 32 | self.word(self.words_read), offset);
        self.range = std::hint::select_unpredictable(short, range << 32, range);
        self.words_read += usize::from(short);
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 16] {
    std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
}

impl Range for Decoder<'_> {
    const ENCODES: bool = false;

    #[inline(always)]
    fn divide(&mut self, bits: u32) -> u32 {
        self.range >>= bits;
        (self.offset / self.range.max(1)).min((1 << bits) - 1) as u32
    }

    #[inline(always)]
    fn keep(&mut self, first: u32, count: u32) {
        self.narrow(self.range * u64::from(first), self.range * u64::from(count));
    }

    #[inline(always)]
    fn bit(&mut self, chance: u32, _: bool) -> bool {
        let set = (self.range >> 16) * u64::from(chance);
        let bit = self.offset < set;
        let (skip, range) = if bit { (0, set) } else { (set, self.range - set) };
        self.narrow(skip, range);
        bit
    }

    #[inline(always)]
    fn raw(&mut self, bits: u32, _: u64) -> u64 {
        let rest = self.plain.get(self.bits_read / 8..).unwrap_or_default();
        let window =
            u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| padded(rest))) >> (self.bits_read % 8);
        self.bits_read += bits as usize;
        low_bits(window as u64, bits)
    }
}
