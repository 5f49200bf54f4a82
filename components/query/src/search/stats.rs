//! The count, sum, bounds and percentiles of some numbers.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Number as Json;
use utoipa::ToSchema;

use super::kql::Number;

/// Percentiles are exact for up to so many distinct numbers. Past that, numbers are rounded to 13 significant bits.
const EXACT_NUMBERS: usize = 1 << 18;
const DROPPED_BITS: u32 = 40;
/// What each distinct number takes in memory.
const NUMBER_BYTES: usize = 40;

#[derive(Default)]
pub struct Stats {
    count: u64,
    /// The sums of the whole numbers and of the others, and whether there are any others.
    sums: (i128, f64, bool),
    bounds: Option<[Number; 2]>,
    /// By the bits of a float.
    counts: HashMap<u64, u64, foldhash::fast::RandomState>,
    is_rounded: bool,
}

/// With no numbers, all but the first two are null.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Statistics {
    pub count: u64,
    #[schema(value_type = Option<f64>)]
    pub sum: Option<Json>,
    #[schema(value_type = Option<f64>)]
    pub min: Option<Json>,
    #[schema(value_type = Option<f64>)]
    pub max: Option<Json>,
    #[schema(value_type = Option<f64>)]
    pub mean: Option<Json>,
    #[schema(value_type = Option<f64>)]
    pub p50: Option<Json>,
    #[schema(value_type = Option<f64>)]
    pub p90: Option<Json>,
    #[schema(value_type = Option<f64>)]
    pub p95: Option<Json>,
    #[schema(value_type = Option<f64>)]
    pub p99: Option<Json>,
}

fn to_json(number: Number) -> Option<Json> {
    match number {
        Number::Whole(whole) => Json::from_i128(whole).or_else(|| Json::from_f64(whole as f64)),
        Number::Float(float) if float.fract() == 0.0 && float.abs() < 1e15 => Some((float as i64).into()),
        Number::Float(float) => Json::from_f64(float),
    }
}

impl Stats {
    pub fn bytes(&self) -> usize {
        NUMBER_BYTES * self.counts.len()
    }

    pub fn add(&mut self, number: Number, count: u64) {
        let whole = if let Number::Whole(whole) = number { whole.checked_mul(count.into()) } else { None };
        self.add_sums(count, whole.map_or((0, number.to_float() * count as f64, true), |whole| (whole, 0.0, false)));
        self.widen([number; 2]);
        self.count_bits(number.to_float().to_bits(), count);
    }

    pub fn merge(&mut self, other: Self) {
        self.add_sums(other.count, other.sums);
        other.bounds.into_iter().for_each(|bounds| self.widen(bounds));
        if other.is_rounded {
            self.round();
        }
        other.counts.into_iter().for_each(|(bits, count)| self.count_bits(bits, count));
    }

    fn add_sums(&mut self, count: u64, (whole, float, has_floats): (i128, f64, bool)) {
        self.count += count;
        self.sums = match self.sums.0.checked_add(whole) {
            Some(sum) => (sum, self.sums.1 + float, self.sums.2 || has_floats),
            None => (self.sums.0, self.sums.1 + float + whole as f64, true),
        };
    }

    fn widen(&mut self, [least, greatest]: [Number; 2]) {
        let bounds = self.bounds.get_or_insert([least, greatest]);
        bounds[0] = if least.compare(bounds[0]).is_some_and(|order| order.is_lt()) { least } else { bounds[0] };
        bounds[1] = if greatest.compare(bounds[1]).is_some_and(|order| order.is_gt()) { greatest } else { bounds[1] };
    }

    fn count_bits(&mut self, bits: u64, count: u64) {
        let half = 1 << (DROPPED_BITS - 1);
        *self
            .counts
            .entry(if self.is_rounded { (bits + half) >> DROPPED_BITS << DROPPED_BITS } else { bits })
            .or_default() += count;
        if self.counts.len() > EXACT_NUMBERS {
            self.round();
        }
    }

    fn round(&mut self) {
        if !std::mem::replace(&mut self.is_rounded, true) {
            std::mem::take(&mut self.counts).into_iter().for_each(|(bits, count)| self.count_bits(bits, count));
        }
    }

    pub fn statistics(&self) -> Statistics {
        let mut numbers: Vec<_> = self.counts.iter().map(|(&bits, &count)| (f64::from_bits(bits), count)).collect();
        numbers.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        // The least number that so many hundredths of all do not exceed.
        let percentile = |hundredths: u64| {
            let (mut below, [least, greatest]) = (0, self.bounds?);
            let &(number, _) = numbers.iter().find(|(_, count)| {
                below += count;
                below * 100 >= self.count * hundredths
            })?;
            to_json(match number {
                _ if number <= least.to_float() => least,
                _ if number >= greatest.to_float() => greatest,
                _ => Number::Float(number),
            })
        };
        let sum =
            if self.sums.2 { Number::Float(self.sums.0 as f64 + self.sums.1) } else { Number::Whole(self.sums.0) };
        let [min, max] = [0, 1].map(|side| to_json(self.bounds?[side]));
        let [p50, p90, p95, p99] = [50, 90, 95, 99].map(percentile);
        let mean = to_json(Number::Float(sum.to_float() / self.count as f64));
        Statistics { count: self.count, sum: to_json(sum), min, max, mean, p50, p90, p95, p99 }
    }
}
