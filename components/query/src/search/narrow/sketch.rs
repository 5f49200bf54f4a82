//! A JSON record with holes for its values, cut down to the members that a search reads.

use logbale_codec::{Columns, Hole, Kinds, Shape, SiteId, Unread};
use logbale_records::json;

use crate::search::kql::{Interest, Trail};

/// It stands in a sketch's text for any value.
const PLACEHOLDER: u8 = b'0';
/// A record that nests deeper is read whole.
const MAX_DEPTH: u32 = 64;

#[derive(Clone, Default)]
pub struct Sketch {
    pub text: Vec<u8>,
    /// Each with its place in the text.
    pub holes: Vec<(usize, Hole)>,
}

pub enum Reduced {
    /// It gives the same answers as the whole record.
    To(Sketch),
    /// The holes with these indexes are in keys, and must be filled first.
    Vague(Vec<usize>),
    /// Only the whole record can tell.
    Unclear,
}

/// By site, once it is known: whether its text has an odd count of quotes, and whether it ends inside an escape.
#[derive(Default)]
pub struct Quoting(Vec<Option<(bool, bool)>>);

impl Quoting {
    fn of(&mut self, site: SiteId, text: &[u8]) -> (bool, bool) {
        self.0.resize(self.0.len().max(site as usize + 1), None);
        let step = |(is_odd, escapes): (bool, bool), &byte: &u8| {
            (is_odd ^ (byte == b'"' && !escapes), byte == b'\\' && !escapes)
        };
        *self.0[site as usize].get_or_insert_with(|| text.iter().fold((false, false), step))
    }
}

impl Sketch {
    /// `None` means that a value might change what its record's members are.
    pub fn of(columns: &Columns<'_>, shape: &Shape, quoting: &mut Quoting) -> Option<Self> {
        let (mut sketch, mut in_string) = (Self::default(), false);
        for item in columns.items(shape) {
            sketch.text.extend_from_slice(item.text);
            let Some(hole) = item.hole else { break };
            let (is_odd, escapes) = quoting.of(item.site, item.text);
            in_string ^= is_odd;
            let risky: &[_] =
                if in_string && !escapes { &[Kinds::WILD] } else { &[Kinds::WILD, Kinds::PLAIN, Kinds::TIME] };
            if columns.statistics(hole.column).kinds.has(risky) {
                return None;
            }
            sketch.holes.push((sketch.text.len(), hole));
            sketch.text.push(PLACEHOLDER);
        }
        Some(sketch)
    }

    /// Makes `out` this one with some holes filled, each by its index and the id of a value. Their indexes rise.
    pub fn fill(
        &self,
        columns: &Columns<'_>,
        fillings: impl Iterator<Item = (usize, u32)>,
        out: &mut Self,
    ) -> Result<(), Unread> {
        let (mut at, mut next) = (0, 0);
        out.text.clear();
        out.holes.clear();
        for (index, id) in fillings {
            let (place, hole) = self.holes[index];
            out.append(&self.text[at..place], at, &self.holes[next..index]);
            columns.spell(hole.column, id, &mut out.text)?;
            (at, next) = (place + 1, index + 1);
        }
        out.append(&self.text[at..], at, &self.holes[next..]);
        Ok(())
    }

    /// Adds `text` and its `holes`, whose places count from `start` before it.
    #[inline]
    fn append(&mut self, text: &[u8], start: usize, holes: &[(usize, Hole)]) {
        self.holes.extend(holes.iter().map(|&(place, hole)| (self.text.len() + place - start, hole)));
        self.text.extend_from_slice(text);
    }

    /// `object` is the record in its text.
    pub fn reduce(&self, object: &[u8], columns: &Columns<'_>, interest: &Interest<'_>) -> Reduced {
        let mut reducer = Reducer { from: self, to: Self::default(), columns, interest, vague: Vec::new() };
        match reducer.container(object, &interest.start(), 0) {
            None => Reduced::Unclear,
            Some(()) if reducer.vague.is_empty() => Reduced::To(reducer.to),
            Some(()) => Reduced::Vague(reducer.vague),
        }
    }
}

struct Reducer<'a, 'b> {
    from: &'a Sketch,
    to: Sketch,
    columns: &'a Columns<'b>,
    interest: &'a Interest<'a>,
    vague: Vec<usize>,
}

impl Reducer<'_, '_> {
    /// Where `part` of the text starts, and the indexes of its holes.
    fn place_of(&self, part: &[u8]) -> (usize, std::ops::Range<usize>) {
        let start = part.as_ptr().addr() - self.from.text.as_ptr().addr();
        let [first, end] =
            [start, start + part.len()].map(|at| self.from.holes.partition_point(|&(place, _)| place < at));
        (start, first..end)
    }

    fn copy(&mut self, part: &[u8]) {
        let (start, holes) = self.place_of(part);
        self.to.append(part, start, &self.from.holes[holes]);
    }

    /// Whether the holes in `key` can decide where it leads. A value with a digit in it leads where the placeholder
    /// does, unless a key that is looked for has one too.
    fn is_vague(&self, key: &[u8]) -> bool {
        let may_lack_digit =
            |&(_, hole): &(usize, Hole)| self.columns.statistics(hole.column).kinds.has(&[Kinds::PLAIN]);
        let holes = if key.contains(&PLACEHOLDER) { &self.from.holes[self.place_of(key).1] } else { &[] };
        !holes.is_empty() && (self.interest.may_want_digits || key.contains(&b'\\') || holes.iter().any(may_lack_digit))
    }

    fn container(&mut self, container: &[u8], trail: &Trail, depth: u32) -> Option<()> {
        let is_object = (depth < MAX_DEPTH).then_some(container[0] == b'{')?;
        self.to.text.push(container[0]);
        let mut parts = json::parts(container);
        while let Some(first) = parts.next() {
            if !is_object {
                self.value(None, first, trail, false, depth)?;
                continue;
            }
            let Some((key, value)) = json::string(first).zip(parts.next()) else { break };
            if self.is_vague(first) {
                self.vague.extend(self.place_of(first).1);
                continue;
            }
            let trail = self.interest.enter(trail, &key);
            self.value(Some(first), value, &trail, depth == 0 && self.interest.reads_carried(&trail, &key), depth)?;
        }
        self.to.text.push(if is_object { b'}' } else { b']' });
        Some(())
    }

    /// Keeps as much of a member or element as is read. All of one that `is_carried` is.
    fn value(&mut self, key: Option<&[u8]>, value: &[u8], trail: &Trail, is_carried: bool, depth: u32) -> Option<()> {
        let is_container = matches!(value[0], b'{' | b'[');
        // Then it is not certain which of the holes are inside strings.
        if !is_container && value[0] != b'"' && value.iter().any(|byte| b"\"\\{[".contains(byte)) {
            return None;
        }
        if !is_carried && (trail.is_empty() || !(is_container || self.interest.reads(trail))) {
            return Some(());
        }
        if let Some(key) = key {
            self.copy(key);
            self.to.text.push(b':');
        }
        let bounds = || {
            let hole = self.from.holes[self.place_of(value).1].first().filter(|_| value.len() == 1)?.1;
            self.columns.statistics(hole.column).bounds()
        };
        match () {
            () if is_container => self.container(value, trail, depth + 1)?,
            () if !is_carried && let Some(stand_in) = self.interest.stand_in(trail, bounds) => {
                self.to.text.extend(stand_in)
            }
            () => self.copy(value),
        }
        self.to.text.push(b',');
        Some(())
    }
}
