//! What any text that matches a query must contain.

use memchr::memmem::Finder;
use regex_syntax::hir::{Class, Hir, HirKind};

/// Each string costs a pass over a block's dictionaries. Past this many, decoding is as quick.
const MAX_STRINGS: usize = 64;

#[derive(Clone)]
pub enum Prefilter {
    String(Box<Finder<'static>>),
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
        if bytes.is_empty() { Self::NOTHING } else { Self::String(Finder::new(bytes).into_owned().into()) }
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

    pub fn is_met(&self, has: &impl Fn(&Finder<'_>) -> bool) -> bool {
        match self {
            Self::String(string) => has(string),
            Self::All(parts) => parts.iter().take(MAX_STRINGS).all(|part| part.is_met(has)),
            Self::Any(parts) => parts.iter().any(|part| part.is_met(has)),
        }
    }

    /// What a match of `regex` contains, in some ASCII letter case.
    pub fn of_regex(regex: &Hir) -> Self {
        match regex.kind() {
            HirKind::Capture(capture) => Self::of_regex(&capture.sub),
            HirKind::Repetition(repetition) if repetition.min > 0 => Self::of_regex(&repetition.sub),
            HirKind::Alternation(branches) => Self::any(branches.iter().map(Self::of_regex)),
            HirKind::Concat(parts) => {
                let spelled: Vec<_> = parts.iter().map(|part| (part, spelling(part))).collect();
                Self::all(spelled.chunk_by(|left, right| left.1.is_some() && right.1.is_some()).map(|run| match run {
                    [(part, None)] => Self::of_regex(part),
                    _ => Self::string(&run.iter().flat_map(|(_, bytes)| bytes).flatten().copied().collect::<Vec<_>>()),
                }))
            }
            _ => Self::string(&spelling(regex).unwrap_or_default()),
        }
    }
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
