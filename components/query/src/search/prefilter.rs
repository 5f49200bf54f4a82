//! What any text that matches a query must contain.

use std::sync::Arc;

use logbale_archive::Needle;
use memchr::memmem::Finder;
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, Hir, HirKind, Look};

/// Each string costs a pass over a block's dictionaries. Past this many, decoding is as quick.
const MAX_STRINGS: usize = 64;

/// A string, in any ASCII letter case unless it is the finder that looks for it.
pub struct Needed {
    pub finder: Finder<'static>,
    /// With both ends open, and with those closed that no letter or digit can adjoin.
    needles: [Needle; 2],
}

impl Needed {
    pub fn needle(&self, trusts_ends: bool) -> &Needle {
        &self.needles[usize::from(trusts_ends)]
    }
}

#[derive(Clone)]
pub enum Prefilter {
    String(Arc<Needed>),
    /// With no parts, this needs nothing.
    All(Vec<Prefilter>),
    Any(Vec<Prefilter>),
}

impl Default for Prefilter {
    fn default() -> Self {
        Self::NOTHING
    }
}

impl Prefilter {
    pub const NOTHING: Self = Self::All(Vec::new());

    pub fn string(bytes: &[u8]) -> Self {
        Self::closed_string(bytes, [false; 2])
    }

    /// `is_closed` says of each end whether it is known that no letter or digit adjoins it.
    pub fn closed_string(bytes: &[u8], is_closed: [bool; 2]) -> Self {
        let needles = [[false; 2], is_closed].map(|is_closed| Needle::new(bytes, is_closed));
        if bytes.is_empty() {
            Self::NOTHING
        } else {
            Self::String(Arc::new(Needed { finder: Finder::new(bytes).into_owned(), needles }))
        }
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::All(parts.into_iter().filter(|part| !part.is_nothing()).collect())
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts: Vec<_> = parts.into_iter().collect();
        if parts.len() > MAX_STRINGS || parts.iter().any(Self::is_nothing) { Self::NOTHING } else { Self::Any(parts) }
    }

    pub fn is_nothing(&self) -> bool {
        matches!(self, Self::All(parts) if parts.is_empty())
    }

    pub fn is_met(&self, has: &impl Fn(&Needed) -> bool) -> bool {
        match self {
            Self::String(string) => has(string),
            Self::All(parts) => parts.iter().take(MAX_STRINGS).all(|part| part.is_met(has)),
            Self::Any(parts) => parts.iter().any(|part| part.is_met(has)),
        }
    }

    /// All that [`is_met`](Self::is_met) may ask about.
    pub fn strings(&self) -> Vec<&Needed> {
        match self {
            Self::String(string) => vec![string],
            Self::All(parts) | Self::Any(parts) => parts.iter().take(MAX_STRINGS).flat_map(Self::strings).collect(),
        }
    }

    /// Strings of which any text that meets it has one, as long as they can be. `None` means that it needs nothing.
    fn alternatives(&self) -> Option<Vec<&[u8]>> {
        match self {
            Self::String(string) => Some(vec![string.finder.needle()]),
            Self::Any(parts) => Some(parts.iter().map(Self::alternatives).collect::<Option<Vec<_>>>()?.concat()),
            Self::All(parts) => {
                // The first of a value's alternatives is its plain spelling.
                parts
                    .iter()
                    .filter_map(Self::alternatives)
                    .max_by_key(|strings| strings.first().map(|first| first.len()))
            }
        }
    }

    /// A regular expression that matches within any line that meets it.
    pub fn to_regex(&self) -> Option<Hir> {
        let in_any_case = |&byte: &u8| {
            let mut class = ClassBytes::new([ClassBytesRange::new(byte, byte)]);
            class.case_fold_simple();
            Hir::class(Class::Bytes(class))
        };
        let spell = |string: &[u8]| Hir::concat(string.iter().take(MAX_STRINGS).map(in_any_case).collect());
        Some(Hir::alternation(self.alternatives()?.into_iter().map(spell).collect()))
    }

    /// What a match of `regex` contains, in some ASCII letter case. `is_closed` is of the match's ends.
    pub fn of_regex(regex: &Hir, is_closed: [bool; 2]) -> Self {
        match regex.kind() {
            HirKind::Capture(capture) => Self::of_regex(&capture.sub, is_closed),
            HirKind::Repetition(repetition) if repetition.min > 0 => Self::of_regex(&repetition.sub, [false; 2]),
            HirKind::Alternation(branches) => {
                Self::any(branches.iter().map(|branch| Self::of_regex(branch, is_closed)))
            }
            HirKind::Concat(parts) => {
                let spelled: Vec<_> = parts.iter().map(|part| (part, spelling(part))).collect();
                let runs: Vec<_> = spelled.chunk_by(|left, right| left.1.is_some() && right.1.is_some()).collect();
                Self::all(runs.iter().enumerate().map(|(index, run)| {
                    let before = index.checked_sub(1).map_or(is_closed[0], |before| closes(runs[before][0].0, 0));
                    let is_closed = [before, runs.get(index + 1).map_or(is_closed[1], |after| closes(after[0].0, 1))];
                    match run {
                        [(part, None)] => Self::of_regex(part, is_closed),
                        _ => Self::closed_string(
                            &run.iter().flat_map(|(_, bytes)| bytes).flatten().copied().collect::<Vec<_>>(),
                            is_closed,
                        ),
                    }
                }))
            }
            _ => Self::closed_string(&spelling(regex).unwrap_or_default(), is_closed),
        }
    }
}

/// Whether `regex` keeps letters and digits away from a letter or digit that it stands before (0) or after (1).
fn closes(regex: &Hir, side: usize) -> bool {
    let own = [
        [Look::StartLF, Look::WordStartHalfUnicode, Look::WordStartUnicode],
        [Look::EndLF, Look::WordEndHalfUnicode, Look::WordEndUnicode],
    ];
    matches!(regex.kind(), HirKind::Look(look) if own[side].contains(look) || matches!(look, Look::WordUnicode | Look::WordAscii))
}

/// The one string that `regex` matches, apart from ASCII letter case.
fn spelling(regex: &Hir) -> Option<Vec<u8>> {
    let ranges: Vec<_> = match regex.kind() {
        HirKind::Literal(literal) => return Some(literal.0.to_vec()),
        HirKind::Class(Class::Unicode(class)) => class.to_byte_class()?.ranges().to_vec(),
        HirKind::Class(Class::Bytes(class)) => class.ranges().to_vec(),
        _ => return None,
    };
    let first = ranges.first()?.start();
    ranges
        .iter()
        .all(|range| range.start() == range.end() && range.start().eq_ignore_ascii_case(&first))
        .then(|| vec![first])
}
