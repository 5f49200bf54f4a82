//! Counts matches by time, in spans that widen to fit whatever times come.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

/// In seconds. Each is a multiple of the one before, so that spans merge whole.
const WIDTHS: [i64; 14] =
    [1, 5, 15, 60, 300, 900, 3600, 10_800, 43_200, 86_400, 432_000, 2_592_000, 31_104_000, 6_220_800_000];
const MAX_SPANS: i64 = 120;

#[derive(Default)]
pub struct Counter {
    /// An index into [`WIDTHS`].
    step: usize,
    /// By the span's start, in seconds since 1970.
    counts: BTreeMap<i64, u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Histogram {
    span_seconds: i64,
    /// Those that have a match, in order.
    spans: Vec<Span>,
}

#[derive(Serialize, ToSchema)]
struct Span {
    start: String,
    count: u64,
}

impl Counter {
    pub fn add(&mut self, time: Timestamp) {
        self.count(time.as_second(), 1);
        while self.step + 1 < WIDTHS.len() && self.breadth() >= MAX_SPANS * WIDTHS[self.step] {
            self.step += 1;
            std::mem::take(&mut self.counts).into_iter().for_each(|(start, count)| self.count(start, count));
        }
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

    pub fn histogram(&self) -> Histogram {
        let span = |(&start, &count): (&i64, &u64)| Span { start: logbale_service::views::time(start * 1000), count };
        Histogram { span_seconds: WIDTHS[self.step], spans: self.counts.iter().map(span).collect() }
    }
}
