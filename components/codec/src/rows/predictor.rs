//! The short cut. A site that has a trusted predictor is taken to follow it, and only the breaks are coded.

use crate::entropy::{Coder, Context};

/// How many kinds of occasion there are, each with its own lengths of runs.
const KINDS: usize = 256;
/// With this much trust, one failure does not change the favourite.
const FIRM: u8 = 3;
// Steps.
const RUN_COUNT: u32 = 10;
const RUN: u32 = 11;

/// Which way of coding a site favours, and how well that has done.
#[derive(Clone, Copy, Default)]
pub struct Predictor {
    pub favourite: u8,
    /// Rises by one each time that the favourite holds, and falls to an eighth when it does not.
    pub trust: u8,
}

/// By trust, its share of a kind of occasion.
static GRADES: [u8; 256] = {
    let mut grades = [0; 256];
    let mut trust = 0;
    while trust < 256 {
        grades[trust] = match trust {
            0..4 => 0,
            4..8 => 1,
            8..14 => 2,
            14..24 => 3,
            24..48 => 4,
            48..100 => 5,
            100..255 => 6,
            _ => 7,
        };
        trust += 1;
    }
    grades
};

impl Predictor {
    #[inline(always)]
    pub fn held(&mut self) {
        self.trust = self.trust.saturating_add(1);
    }

    /// Notes that the favourite failed, and which way held instead, if it is one that can be a favourite.
    #[inline(always)]
    pub fn failed(&mut self, instead: Option<u32>) {
        if let Some(better) = instead.filter(|_| self.trust < FIRM) {
            self.favourite = better as u8;
        }
        self.trust >>= 3;
    }

    /// The kind of occasion that this predictor makes in `circumstances`, a number below 32.
    #[inline(always)]
    pub fn kind(self, circumstances: u8) -> u8 {
        circumstances << 3 | GRADES[usize::from(self.trust)]
    }
}

/// For each kind of occasion: how often a predictor holds before each time that one breaks.
pub struct Runs {
    /// These count down to a break.
    counts: [u32; KINDS],
    /// Last to first.
    lengths: [Vec<u32>; KINDS],
}

impl Runs {
    /// Whether a predictor holds.
    #[inline(always)]
    pub fn holds(&mut self, kind: u8) -> bool {
        let count = &mut self.counts[usize::from(kind)];
        let holds = *count > 0;
        if holds {
            *count -= 1;
        } else {
            self.start_run(kind.into());
        }
        holds
    }

    #[inline(never)]
    fn start_run(&mut self, kind: usize) {
        self.counts[kind] = self.lengths[kind].pop().unwrap_or(u32::MAX);
    }

    /// `None` means that there are more than `max_breaks`.
    pub fn read(coder: &mut impl Coder, mut max_breaks: usize) -> Option<Self> {
        let mut runs = Self { counts: [0; _], lengths: std::array::from_fn(|_| Vec::new()) };
        for kind in 0..KINDS {
            let lengths = &mut runs.lengths[kind];
            coder.hint(|| [0; _]);
            let count = usize::try_from(coder.number(Context::new(0, RUN_COUNT), 0)).ok()?;
            max_breaks = max_breaks.checked_sub(count)?;
            lengths.resize(count, 0);
            let mut earlier = [0u32; 3];
            for length in lengths.iter_mut() {
                coder.hint(|| Context::histories(kind as u32, earlier));
                let detail = (earlier[0] + 1).ilog2() / 2;
                *length = u32::try_from(coder.number(Context { scope: kind as u32, step: RUN, detail }, 0)).ok()?;
                earlier = [(*length).min(1 << 30), earlier[0], earlier[1]];
            }
            lengths.reverse();
            runs.start_run(kind);
        }
        Some(runs)
    }
}
