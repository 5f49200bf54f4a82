//! Counts results, in groups by their time and their values.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io;

use jiff::Timestamp;
use logbale_records::Doubt;

use super::fields::Surveyed;
use super::kql::Subject;
use super::stats::Stats;
use super::{Counting, Histogram, Statistics, UnknownTimes};

/// What a group or a value takes in memory, beside its bytes.
const GROUP_BYTES: usize = 96;
const VALUE_BYTES: usize = 48;
/// A record is in a group for each way to take one of its values of each key.
const MAX_GROUPS_OF_A_RECORD: usize = 100_000;

type Hasher = foldhash::fast::RandomState;

type Distinct = HashSet<Vec<u8>, Hasher>;

/// The start of a span, in microseconds, and a value of each key.
type Label = (Option<i64>, Vec<Option<Vec<u8>>>);

#[derive(Default)]
struct Measure {
    count: u64,
    more: Option<Box<(Distinct, Stats)>>,
}

#[derive(Default)]
pub struct Tally {
    pub total: u64,
    pub unknown_times: UnknownTimes,
    pub histogram: Histogram,
    pub surveyed: Surveyed,
    groups: HashMap<Label, Measure, Hasher>,
    /// About how much memory the groups take.
    pub bytes: usize,
}

/// Results that have the same span and values.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// That of its span. `None` means that their times are unknown, or that the search has no spans.
    pub start: Option<Timestamp>,
    /// For each key. `None` means that they lack it.
    pub values: Vec<Option<Vec<u8>>>,
    pub count: u64,
    pub distinct: Option<u64>,
    pub stats: Option<Statistics>,
}

impl Tally {
    /// Adds `count` results with one time, or else a doubt of it. A line has no `subject`.
    #[inline]
    pub fn add(
        &mut self,
        counting: &Counting,
        subject: Option<&Subject<'_>>,
        (micros, doubt): (Option<i64>, Option<Doubt>),
        count: u64,
    ) -> io::Result<()> {
        self.total += count;
        self.unknown_times.add(doubt);
        micros.filter(|_| counting.has_histogram).into_iter().for_each(|micros| self.histogram.add(micros, count));
        if let Some((survey, subject)) = counting.survey.as_ref().zip(subject) {
            self.surveyed.add(survey, subject)?;
        }
        if !counting.has_groups() {
            return Ok(());
        }
        let values = |path| subject.map(|subject| subject.values(path)).unwrap_or_default();
        let mut labels = vec![Vec::new()];
        for values in counting.keys.iter().map(values) {
            if labels.len() * values.len() > MAX_GROUPS_OF_A_RECORD.max(values.len()) {
                return Err(io::Error::other(format!(
                    "a record has over {MAX_GROUPS_OF_A_RECORD} combinations of the keys' values"
                )));
            }
            if values.len() <= 1 {
                labels.iter_mut().for_each(|label| label.push(values.first().cloned()));
            } else {
                labels = labels
                    .iter()
                    .flat_map(|label| values.iter().map(|value| [&label[..], &[Some(value.clone())]].concat()))
                    .collect();
            }
        }
        let distinct = counting.distinct.as_ref().map(values);
        let numbers = counting.stats.as_ref().zip(subject).map(|(path, subject)| subject.numbers(path));
        let start = micros.zip(counting.span).map(|(micros, span)| micros.div_euclid(span) * span);
        let add_numbers = |stats: &mut Stats| numbers.iter().flatten().for_each(|&number| stats.add(number, count));
        for label in labels.into_iter().filter(|label| label.is_empty() || label.iter().any(Option::is_some)) {
            let has_more = distinct.is_some() || numbers.is_some();
            self.change((start, label), count, distinct.iter().flatten().cloned(), has_more.then_some(add_numbers));
        }
        Ok(())
    }

    fn change(
        &mut self,
        label: Label,
        count: u64,
        distinct: impl Iterator<Item = Vec<u8>>,
        more: Option<impl FnOnce(&mut Stats)>,
    ) {
        let size = GROUP_BYTES + label.1.iter().flatten().map(|value| value.len() + VALUE_BYTES).sum::<usize>();
        let measure = self.groups.entry(label).or_insert_with(|| {
            self.bytes += size;
            Measure::default()
        });
        measure.count += count;
        if let Some(add_numbers) = more {
            let (values, stats) = &mut **measure.more.get_or_insert_with(|| {
                self.bytes += 3 * GROUP_BYTES;
                Box::default()
            });
            for value in distinct {
                let size = VALUE_BYTES + value.len();
                self.bytes += if values.insert(value) { size } else { 0 };
            }
            self.bytes -= stats.bytes();
            add_numbers(stats);
            self.bytes += stats.bytes();
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.total += other.total;
        self.unknown_times.merge(other.unknown_times);
        self.histogram.merge(other.histogram);
        self.surveyed.merge(other.surveyed);
        for (label, Measure { count, more }) in other.groups {
            let (values, stats) = more.map(|more| *more).unzip();
            self.change(
                label,
                count,
                values.into_iter().flatten(),
                stats.map(|stats| |all: &mut Stats| all.merge(stats)),
            );
        }
    }

    /// By their spans, and then the largest first. With neither keys nor spans there is one, even if it is empty.
    pub fn into_groups(mut self, counting: &Counting) -> Vec<Group> {
        if counting.has_groups() && counting.keys.is_empty() && counting.span.is_none() {
            self.groups.entry(Label::default()).or_default();
        }
        let group = |((start, values), measure): (Label, Measure)| {
            let more = measure.more.as_deref();
            Group {
                start: start.and_then(|start| Timestamp::from_microsecond(start).ok()),
                values,
                count: measure.count,
                distinct: counting.distinct.as_ref().map(|_| more.map_or(0, |(values, _)| values.len() as u64)),
                stats: counting.stats.as_ref().map(|_| more.map_or(&Stats::default(), |(_, stats)| stats).statistics()),
            }
        };
        let mut groups: Vec<_> = self.groups.into_iter().map(group).collect();
        groups.sort_unstable_by(|left, right| {
            (left.start, Reverse(left.count), &left.values).cmp(&(right.start, Reverse(right.count), &right.values))
        });
        groups
    }
}
