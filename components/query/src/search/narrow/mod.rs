//! Answers a search from a block's columns. It spells out only the segments that match, or that it cannot judge otherwise.

mod automaton;
mod classes;
mod matches;
mod shares;
mod sketch;
mod values;

pub(super) use automaton::compile;
use logbale_codec::{Columns, Segments, Shape};
use logbale_records::{Context, Framing, Records, Style};
pub(super) use shares::Shares;

use self::classes::{Classifier, UNMATCHED, UNSORTED};
use super::collector::Collector;
use super::kql::Subject;
use super::stretch::Stop;
use super::{Kql, Matcher, Pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    No,
    /// Only its text can tell.
    Maybe,
    Yes,
}

#[derive(PartialEq, Eq)]
pub enum Narrowed {
    Done,
    /// Nothing has been collected, and the block is to be read whole.
    NotEnough,
}

/// The class of each record that is sure to match, and a record of each class.
struct Classes {
    of_segments: Vec<u32>,
    examples: Vec<Vec<u8>>,
}

pub(super) struct Narrower<'a, 'b, 'c> {
    columns: &'a mut Columns<'b>,
    segments: Segments,
    framing: Framing,
    records: Records,
    shares: Shares<'a>,
    out: &'a mut Collector<'c>,
    /// By segment.
    verdicts: Vec<Verdict>,
}

impl<'a, 'b, 'c> Narrower<'a, 'b, 'c> {
    pub fn new(
        columns: &'a mut Columns<'b>,
        framing: Framing,
        context: &Context,
        shares: Shares<'a>,
        out: &'a mut Collector<'c>,
    ) -> Self {
        let (segments, records) = (columns.segments(), Records::new(Style::default(), context.clone()));
        Self {
            verdicts: vec![Verdict::Maybe; segments.shape_of.len()],
            columns,
            segments,
            framing,
            records,
            shares,
            out,
        }
    }

    /// Unless it `takes_segments`, it only finds out whether the block has anything.
    pub fn read(mut self, takes_segments: bool) -> Result<Narrowed, Stop> {
        let classes = match &self.out.search.matcher {
            Matcher::Lines(pattern) => self.judge_lines(pattern).map(|()| None)?,
            Matcher::Records(kql) => self.judge_records(kql, takes_segments)?,
        };
        self.shares.leave_out(&self.segments, &mut self.verdicts)?;
        if self.verdicts.iter().all(|&verdict| verdict == Verdict::No) {
            return Ok(Narrowed::Done);
        }
        let (makes_rows, mut useful) = (self.out.search.makes_rows(), self.out.useful());
        let is_wanted = |&segment: &u32| match self.verdicts[segment as usize] {
            Verdict::Yes => makes_rows,
            verdict => verdict == Verdict::Maybe,
        };
        let mut wanted: Vec<_> = (0..self.verdicts.len() as u32).filter(is_wanted).collect();
        let is_last = |&segment: &u32| {
            useful -= u64::from(self.verdicts[segment as usize] == Verdict::Yes && self.ends_result(segment));
            useful == 0
        };
        wanted.truncate(wanted.iter().position(is_last).map_or(usize::MAX, |last| last + 1));
        // All of a block is spelled out sooner than most of it.
        if !takes_segments || wanted.len() > 1024 + self.verdicts.len() / 3 * 2 {
            return Ok(Narrowed::NotEnough);
        }
        if !makes_rows {
            self.count(classes)?;
        }
        self.read_segments(&wanted).map(|()| Narrowed::Done)
    }

    fn ends_result(&self, segment: u32) -> bool {
        matches!(self.out.search.matcher, Matcher::Records(_)) || self.segments.shape(segment).ends_line
    }

    fn judge_lines(&mut self, pattern: &Pattern) -> Result<(), Stop> {
        let Some(automaton) = pattern.automaton() else { return Ok(()) };
        let shapes: Vec<_> = self.segments.shapes.iter().collect();
        matches::judge(automaton, self.columns, &self.segments, (&shapes, true), &mut self.verdicts)?;
        if self.segments.shapes.iter().any(|shape| !shape.ends_line) {
            let mut start = 0;
            for end in (1..=self.verdicts.len()).filter(|&end| self.segments.shape(end as u32 - 1).ends_line) {
                let line = &mut self.verdicts[std::mem::replace(&mut start, end)..end];
                line.fill(line.iter().copied().find(|&verdict| verdict != Verdict::No).unwrap_or(Verdict::No));
            }
        }
        for verdict in self.verdicts.iter_mut().filter(|verdict| pattern.options.invert && **verdict != Verdict::Maybe)
        {
            *verdict = if *verdict == Verdict::No { Verdict::Yes } else { Verdict::No };
        }
        Ok(())
    }

    fn judge_records(&mut self, kql: &Kql, takes_segments: bool) -> Result<Option<Classes>, Stop> {
        let classes = (takes_segments && kql.names_keys()).then(|| self.classify(kql)).transpose()?;
        let is_open = |shape: &&Shape| {
            self.segments.members(shape).iter().any(|&member| self.verdicts[member as usize] == Verdict::Maybe)
        };
        let shapes: Vec<_> = self.segments.shapes.iter().filter(is_open).collect();
        if let Some(automaton) = (!shapes.is_empty()).then(|| kql.automaton()).flatten() {
            // Unless each segment is a record, a string may run through a cut.
            let (mut has_strings, by_lines) =
                (vec![Verdict::Maybe; self.verdicts.len()], self.framing < Framing::Objects);
            matches::judge(automaton, self.columns, &self.segments, (&shapes, by_lines), &mut has_strings)?;
            self.verdicts
                .iter_mut()
                .zip(has_strings)
                .filter(|(_, has)| *has == Verdict::No)
                .for_each(|(verdict, _)| *verdict = Verdict::No);
        }
        Ok(classes)
    }

    fn classify(&mut self, kql: &Kql) -> Result<Classes, Stop> {
        let (counting, mut examples) = (self.out.search.counting.as_ref(), Vec::new());
        let interest = kql.interest(counting.iter().flat_map(|counting| counting.paths()), self.records.has_patterns());
        let (columns, segments, records, has_strings) =
            (&mut *self.columns, &self.segments, &self.records, !kql.prefilter.is_nothing());
        let classifier =
            Classifier { columns, segments, records, framing: self.framing, interest: &interest, has_strings };
        let is_told_apart = counting.is_some_and(|counting| counting.has_groups());
        let of_segments = classifier.classify(|text| {
            self.out.judge(kql, &records.record(text, true)).map_or(UNMATCHED, |_| {
                examples.extend((is_told_apart || examples.is_empty()).then(|| text.to_vec()));
                examples.len() as u32 - 1
            })
        })?;
        for (verdict, &class) in self.verdicts.iter_mut().zip(&of_segments).filter(|&(_, &class)| class != UNSORTED) {
            *verdict = if class == UNMATCHED { Verdict::No } else { Verdict::Yes };
        }
        Ok(Classes { of_segments, examples })
    }

    /// Counts the results that are sure, without their text.
    fn count(&mut self, classes: Option<Classes>) -> Result<(), Stop> {
        let sure = (0..self.verdicts.len() as u32).filter(|&segment| self.verdicts[segment as usize] == Verdict::Yes);
        let Some(Classes { of_segments, examples }) = classes else {
            self.out.part.tally.total += sure.filter(|&segment| self.ends_result(segment)).count() as u64;
            return Ok(());
        };
        let mut counts = vec![0; examples.len()];
        sure.for_each(|segment| counts[of_segments[segment as usize] as usize] += 1);
        for (example, count) in examples.iter().zip(counts).filter(|&(_, count)| count > 0) {
            let record = self.records.record(example, true);
            self.out.add_record(None, &Subject::new(&record, &self.out.search.window), None, count)?;
        }
        Ok(())
    }

    /// Spells out the `wanted` segments, and judges their text.
    fn read_segments(&mut self, wanted: &[u32]) -> Result<(), Stop> {
        let (text, ends) = self.columns.render(&self.segments, wanted)?;
        let (search, mut start) = (self.out.search, 0);
        for (&segment, end) in wanted.iter().zip(ends) {
            if !self.ends_result(segment) {
                continue;
            }
            let (text, is_sure) =
                (&text[std::mem::replace(&mut start, end)..end], self.verdicts[segment as usize] == Verdict::Yes);
            let place = if search.makes_rows() { Some(self.shares.place(&self.segments, segment)?) } else { None };
            match &search.matcher {
                Matcher::Lines(pattern) => {
                    let line = text.strip_suffix(b"\n").unwrap_or(text);
                    if is_sure || pattern.selects(line) {
                        self.out.add_line(place, line, None)?;
                    }
                }
                Matcher::Records(kql) => self.records.read_alone(text, self.framing, |record| {
                    let subject =
                        if is_sure { Some(Subject::new(record, &search.window)) } else { self.out.judge(kql, record) };
                    subject.map_or(Ok(()), |subject| self.out.add_record(place, &subject, None, 1))
                })?,
            }
        }
        Ok(())
    }
}
