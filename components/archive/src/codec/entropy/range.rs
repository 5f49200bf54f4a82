//! A range coder with 64 bits of state, moved 32 at a time.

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

    /// Codes the low `bits` bits of `number`, all equally likely.
    #[inline(always)]
    fn raw(&mut self, mut bits: u32, number: u64) -> u64 {
        let mut read = 0;
        while bits > 0 {
            let step = bits.min(24);
            bits -= step;
            let found = self.divide(step);
            let slot = if Self::ENCODES { (number >> bits) as u32 & ((1 << step) - 1) } else { found };
            self.keep(slot, 1);
            read = read << step | u64::from(slot);
        }
        read
    }
}

pub struct Encoder {
    low: u64,
    range: u64,
    words: Vec<u32>,
}

impl Encoder {
    pub fn new() -> Self {
        Self { low: 0, range: u64::MAX, words: Vec::new() }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.narrow(u64::from(u32::MAX), u64::MAX);
        self.words.push((self.low >> 32) as u32);
        self.words.iter().flat_map(|word| word.to_be_bytes()).collect()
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
}

/// Reads zeros past the end of its input, so damage shows as wrong symbols and never as a panic.
pub struct Decoder<'a> {
    offset: u64,
    range: u64,
    input: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let mut decoder = Self { offset: 0, range: u64::MAX, input };
        decoder.offset = decoder.word() << 32 | decoder.word();
        decoder
    }

    #[inline(always)]
    fn word(&mut self) -> u64 {
        let Some((word, rest)) = self.input.split_first_chunk() else {
            return 0;
        };
        self.input = rest;
        u32::from_be_bytes(*word).into()
    }

    #[inline(always)]
    fn narrow(&mut self, skip: u64, range: u64) {
        self.offset -= skip;
        self.range = range;
        if range >> 32 == 0 {
            self.offset = self.offset << 32 | self.word();
            self.range <<= 32;
        }
    }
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
}
