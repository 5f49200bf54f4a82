//! The two streams that some columns share: one of symbols, and one of the lengths of runs.

use crate::entropy::{Coder, Context, Decoder, Encoder};
use crate::sections::{put_stream, take_stream};

const GUESS_STEP: u32 = 0;
/// A run that lasts to its column's end.
const ENDLESS: u32 = u32::MAX;
/// How many kinds of occasion there are, each with its own odds.
const KINDS: usize = 128;
/// Odds count their uses up to this, and start each column with no more than the second.
const SETTLED: u8 = 47;
const INHERITED: u8 = 3;
/// No chance comes nearer than this to 0 or to 65536.
const LEAST_CHANCE: i32 = 36;

/// By count of uses, the share of the way that a chance moves, in 65536ths.
static RATES: [i32; 64] = {
    let (mut rates, mut uses) = ([0; 64], 0);
    while uses < rates.len() {
        rates[uses] = 65_536 / (uses as i32 + 3);
        uses += 1;
    }
    rates
};

/// How guesses have done on one kind of occasion.
#[derive(Clone, Copy)]
struct Odds {
    /// That the guess holds, in 65536ths.
    chance: u16,
    uses: u8,
    leaning: i8,
}

pub struct Streams<C> {
    pub symbols: C,
    odds: [Odds; KINDS],
    runs: C,
    /// An encoder's runs. A run's length is known only when it ends.
    started: Vec<(Context, u32)>,
}

impl<C: Coder> Streams<C> {
    fn new(symbols: C, runs: C) -> Self {
        let odds = [Odds { chance: 1 << 15, uses: 0, leaning: 0 }; _];
        Self { symbols, odds, runs, started: Vec::new() }
    }

    /// A new column starts from the odds of the last, and soon forgets them.
    pub fn start_column(&mut self) {
        self.odds.iter_mut().for_each(|odds| odds.uses = odds.uses.min(INHERITED));
    }

    /// Above 0, the track has lately been right more often than the key.
    #[inline(always)]
    pub fn leaning(&mut self, kind: usize) -> &mut i8 {
        &mut self.odds[kind % KINDS].leaning
    }

    /// Codes whether a guess `holds`.
    #[inline(always)]
    pub fn holds(&mut self, scope: u32, kind: usize, holds: bool) -> bool {
        let odds = &mut self.odds[kind % KINDS];
        let context = Context { scope, step: GUESS_STEP, detail: kind as u32 };
        let (holds, chance) = (self.symbols.bit(context, odds.chance, holds), i32::from(odds.chance));
        let goal = std::hint::select_unpredictable(holds, 65_536 - LEAST_CHANCE, LEAST_CHANCE);
        odds.chance = (chance + (((goal - chance) * RATES[usize::from(odds.uses) % RATES.len()]) >> 16)) as u16;
        odds.uses += u8::from(odds.uses < SETTLED);
        holds
    }

    /// Gives a decoder the length of the run, to count down. An encoder is given 0, and counts up.
    pub fn start_run(&mut self, context: Context) -> u32 {
        if C::ENCODES {
            self.started.push((context, ENDLESS));
            return 0;
        }
        (self.runs.number(context, 0) as u32).wrapping_sub(1)
    }

    pub fn end_run(&mut self, len: u32) {
        if let Some((_, last)) = self.started.last_mut() {
            *last = len;
        }
    }
}

impl<C: Coder<Range = Encoder>> Streams<C> {
    /// For about `size` values.
    pub fn for_writing(size: usize) -> Self {
        Self::new(C::new(Encoder::new(), size), C::new(Encoder::new(), 0))
    }

    pub fn finish(mut self, out: &mut Vec<u8>) {
        for (context, len) in self.started {
            self.runs.number(context, len.wrapping_add(1).into());
        }
        put_stream(out, self.symbols);
        put_stream(out, self.runs);
    }
}

impl<'a, C: Coder<Range = Decoder<'a>>> Streams<C> {
    pub fn for_reading(size: usize, input: &mut &'a [u8]) -> Option<Self> {
        Some(Self::new(take_stream(input, size)?, take_stream(input, 0)?))
    }
}
