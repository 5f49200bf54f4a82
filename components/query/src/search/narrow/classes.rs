//! Sorts JSON records into classes that a search cannot tell apart, so that it judges each class once.

use hashbrown::HashMap;
use logbale_codec::{ColumnId, Columns, Segments, Unread};
use logbale_records::{Framing, Records};

use super::sketch::{Quoting, Reduced, Sketch};
use crate::search::kql::Interest;

/// The class of a segment that must be read whole, and that of one that has no match.
pub const UNSORTED: u32 = u32::MAX;
pub const UNMATCHED: u32 = u32::MAX - 1;
/// A sketch with more holes is seldom the same twice, so a search for strings does better to look for those first.
const MANY_HOLES: usize = 6;

type Map<K, V> = HashMap<K, V, foldhash::fast::RandomState>;

/// Segments that share a sketch.
type Group = (Sketch, Vec<u32>);

pub struct Classifier<'a, 'b> {
    pub columns: &'a mut Columns<'b>,
    pub segments: &'a Segments,
    pub records: &'a Records,
    pub framing: Framing,
    pub interest: &'a Interest<'a>,
    pub has_strings: bool,
}

/// Gives each sequence of ids a number.
#[derive(Default)]
struct Numbering {
    next: Map<(u32, u32), u32>,
    count: u32,
}

impl Numbering {
    /// The number of a new empty sequence.
    fn root(&mut self) -> u32 {
        self.count += 1;
        self.count - 1
    }

    /// For each of `len` places: the number of `root` and then the id that each of `ids` has there.
    fn numbers(&mut self, root: u32, ids: &[Vec<u32>], len: usize) -> Vec<u32> {
        let mut numbers = vec![root; len];
        for ids in ids {
            let mut last = ((u32::MAX, 0), 0);
            for (number, &id) in numbers.iter_mut().zip(ids) {
                if last.0 != (*number, id) {
                    last = ((*number, id), *self.next.entry((*number, id)).or_insert(self.count));
                }
                *number = last.1;
                self.count += u32::from(*number == self.count);
            }
        }
        numbers
    }
}

impl Classifier<'_, '_> {
    /// The class of each segment. `judge` is shown a record of each that gives the search's answers, and names it.
    pub fn classify(mut self, mut judge: impl FnMut(&[u8]) -> u32) -> Result<Vec<u32>, Unread> {
        let (segments, mut classes) = (self.segments, vec![UNSORTED; self.segments.shape_of.len()]);
        let groups = self.reduce(&mut classes)?;
        self.columns.load(
            groups
                .iter()
                .flat_map(|(sketch, members)| sketch.holes.iter().map(|&(_, hole)| segments.reach(hole, members))),
        )?;
        let (mut numbering, mut roots, mut judged) = (Numbering::default(), Map::default(), Vec::new());
        let mut filled = Sketch::default();
        for (sketch, members) in &groups {
            let holes: Vec<(usize, ColumnId)> =
                sketch.holes.iter().map(|&(place, hole)| (place, hole.column)).collect();
            let root = *roots.entry((&sketch.text, holes)).or_insert_with(|| numbering.root());
            let ids: Vec<_> = sketch.holes.iter().map(|&(_, hole)| self.columns.ids(segments, hole, members)).collect();
            let numbers = numbering.numbers(root, &ids, members.len());
            judged.resize(numbering.count as usize, UNSORTED);
            for (at, (&member, number)) in members.iter().zip(numbers).enumerate() {
                if judged[number as usize] == UNSORTED {
                    sketch.fill(self.columns, ids.iter().map(|ids| ids[at]).enumerate(), &mut filled)?;
                    judged[number as usize] = judge(&filled.text);
                }
                classes[member as usize] = judged[number as usize];
            }
        }
        Ok(classes)
    }

    /// The groups whose sketches have only what the search reads. It marks the segments that have no record.
    fn reduce(&mut self, classes: &mut [u32]) -> Result<Vec<Group>, Unread> {
        let (segments, mut quoting) = (self.segments, Quoting::default());
        let (mut reduced, mut vague, mut budget) =
            (Vec::new(), Vec::new(), self.columns.head.text_len() / 2 + (1 << 16));
        let (records, framing, interest, has_strings) = (self.records, self.framing, self.interest, self.has_strings);
        // Gives `false` once so much has been tried that reading the rest whole is as quick.
        let mut add = |columns: &Columns<'_>, (sketch, members): Group, vague: &mut Vec<_>| {
            let mut outcome = None;
            let _ = records.read_alone(&sketch.text, framing, |record| {
                outcome =
                    Some(if record.is_json { sketch.reduce(record.text, columns, interest) } else { Reduced::Unclear });
                Ok(())
            });
            budget = budget.saturating_sub(sketch.text.len());
            match outcome {
                None => members.iter().for_each(|&member| classes[member as usize] = UNMATCHED),
                Some(Reduced::To(sketch)) if sketch.holes.len() <= MANY_HOLES || !has_strings => {
                    reduced.push((sketch, members))
                }
                Some(Reduced::Vague(holes)) => vague.push(((sketch, members), holes)),
                Some(_) => {}
            }
            budget > 0
        };
        let columns = &*self.columns;
        let is_json = |shape: &&_| {
            framing == Framing::Objects || columns.items(shape).next().is_some_and(|item| item.text.starts_with(b"{"))
        };
        let mut goes_on = (segments.shapes.iter().filter(is_json))
            .filter_map(|shape| Some((Sketch::of(columns, shape, &mut quoting)?, segments.members(shape).to_vec())))
            .all(|group| add(columns, group, &mut vague));
        while goes_on && !vague.is_empty() {
            let round: Vec<(Group, Vec<usize>)> = std::mem::take(&mut vague);
            self.columns.load(round.iter().flat_map(|((sketch, members), holes)| {
                holes.iter().map(|&index| segments.reach(sketch.holes[index].1, members))
            }))?;
            for ((sketch, members), holes) in &round {
                let ids: Vec<_> =
                    holes.iter().map(|&index| self.columns.ids(segments, sketch.holes[index].1, members)).collect();
                let mut numbering = Numbering::default();
                let root = numbering.root();
                let mut order: Vec<_> =
                    numbering.numbers(root, &ids, members.len()).into_iter().zip(0usize..).collect();
                order.sort_unstable();
                for alike in order.chunk_by(|left, right| left.0 == right.0) {
                    let mut filled = Sketch::default();
                    sketch.fill(
                        self.columns,
                        holes.iter().copied().zip(ids.iter().map(|ids| ids[alike[0].1])),
                        &mut filled,
                    )?;
                    goes_on = goes_on
                        && add(self.columns, (filled, alike.iter().map(|&(_, at)| members[at]).collect()), &mut vague);
                }
            }
        }
        Ok(reduced)
    }
}
