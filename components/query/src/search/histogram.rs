//! Counts matches by time, in spans that widen to fit whatever times come.

use std::collections::BTreeMap;

/// In seconds. Each is a multiple of the one before, so that spans merge whole.
const WIDTHS: [i64; 14] =
    [1, 5, 15, 60, 300, 900, 3600, 10_800, 43_200, 86_400, 432_000, 2_592_000, 31_104_000, 6_220_800_000];
const MAX_SPANS: i64 = 120;

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// An index into [`WIDTHS`].
    step: usize,
    /// By the span's start, in seconds since 1970.
    pub counts: BTreeMap<i64, u64>,
}

impl Histogram {
    pub fn span_seconds(&self) -> i64 {
        WIDTHS[self.step]
    }

    pub(super) fn add(&mut self, micros: i64, count: u64) {
        self.count(micros.div_euclid(1_000_000), count);
        while self.step + 1 < WIDTHS.len() && self.breadth() >= MAX_SPANS * WIDTHS[self.step] {
            self.widen(self.step + 1);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.widen(self.step.max(other.step));
        other.counts.into_iter().for_each(|(start, count)| self.add(start * 1_000_000, count));
    }

    fn widen(&mut self, step: usize) {
        self.step = step;
        std::mem::take(&mut self.counts).into_iter().for_each(|(start, count)| self.count(start, count));
    }

    fn count(&mut self, second: i64, count: u64) {
        *self.counts.entry(second - second.rem_euclid(WIDTHS[self.step])).or_default() += count;
    }

    fn breadth(&self) -> i64 {
        self.counts
            .first_key_value()
            .zip(self.counts.last_key_value())
            .map_or(0, |((first, _), (last, _))| last - first)
    }
}
