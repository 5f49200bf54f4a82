//! The two streams that some columns share: one of symbols, and one of the lengths of runs.

use crate::entropy::{Adaptive, Coder, Context, Decoder, Encoder, Range};
use crate::sections::{put_section, take_section};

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

pub struct Streams<R> {
    pub symbols: Adaptive<R>,
    odds: [Odds; KINDS],
    runs: Adaptive<R>,
    /// An encoder's runs. A run's length is known only when it ends.
    started: Vec<(Context, u32)>,
}

impl<R: Range> Streams<R> {
    fn new(symbols: R, runs: R, size: usize) -> Self {
        let odds = [Odds { chance: 1 << 15, uses: 0, leaning: 0 }; _];
        Self { symbols: Adaptive::new(symbols, size), odds, runs: Adaptive::new(runs, 0), started: Vec::new() }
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
    pub fn holds(&mut self, kind: usize, holds: bool) -> bool {
        let odds = &mut self.odds[kind % KINDS];
        let (holds, chance) = (self.symbols.range().bit(odds.chance.into(), holds), i32::from(odds.chance));
        let goal = std::hint::select_unpredictable(holds, 65_536 - LEAST_CHANCE, LEAST_CHANCE);
        odds.chance = (chance + (((goal - chance) * RATES[usize::from(odds.uses) % RATES.len()]) >> 16)) as u16;
        odds.uses += u8::from(odds.uses < SETTLED);
        holds
    }

    /// Gives a decoder the length of the run, to count down. An encoder is given 0, and counts up.
    pub fn start_run(&mut self, context: Context) -> u32 {
        if R::ENCODES {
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

impl Streams<Encoder> {
    /// For about `size` values.
    pub fn for_writing(size: usize) -> Self {
        Self::new(Encoder::new(), Encoder::new(), size)
    }

    pub fn finish(mut self, out: &mut Vec<u8>) {
        for (context, len) in self.started {
            self.runs.number(context, len.wrapping_add(1).into());
        }
        put_section(out, &self.symbols.into_range().finish());
        put_section(out, &self.runs.into_range().finish());
    }
}

impl<'a> Streams<Decoder<'a>> {
    pub fn for_reading(size: usize, input: &mut &'a [u8]) -> Option<Self> {
        Some(Self::new(Decoder::new(take_section(input)?)?, Decoder::new(take_section(input)?)?, size))
    }
}
