//! The terms of a text, and what finding or missing them says of a string. `docs/format.md` defines them.
//!
//! A term is a whole run of letters and digits, the middle of a UUID, or the start of an address. A string that may
//! lie inside a longer run is ruled out only if the block has no run that could hold it, or has samples of all such runs.

use serde::{Deserialize, Serialize};

/// Shorter runs are too common to tell blocks apart.
pub const LEAST_RUN: usize = 8;
/// Of each stretch this long, or twice as long, in a sampled run, the eight bytes with the least hash are a term.
pub const WINDOW: usize = 16;
/// `-2113-447f-9f52-`.
pub const UUID_MIDDLE: usize = 16;
/// Each lookup may cost a request, and two long runs say as much as more would.
const MAX_LOOKUPS: usize = 2;

pub type Term = u32;

/// The narrowest alphabet of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Digits,
    Hex,
    Letters,
    Mixed,
}

const DIGIT: u8 = 1;
const HEX_LETTER: u8 = 2;
const OTHER_LETTER: u8 = 4;

/// `byte` is a letter or a digit.
#[inline(always)]
fn class(byte: u8) -> u8 {
    1 << (u8::from(byte > b'9') + u8::from(byte | 0x20 > b'f'))
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Digits, Self::Hex, Self::Letters, Self::Mixed];

    #[inline]
    pub fn of(run: &[u8]) -> Self {
        match run.iter().fold(0, |classes, &byte| classes | class(byte)) {
            DIGIT => Self::Digits,
            ..OTHER_LETTER => Self::Hex,
            classes if classes & DIGIT == 0 => Self::Letters,
            _ => Self::Mixed,
        }
    }

    /// No string of this kind that is longer lies inside `run` without being all of it. `run` is of the kind `host`.
    #[inline]
    pub fn reach(self, run: &[u8], host: Self) -> usize {
        let classes = match (self, host) {
            _ if self == host => return run.len() - 1,
            (Self::Digits, Self::Hex | Self::Mixed) => DIGIT,
            (Self::Hex, Self::Letters | Self::Mixed) => DIGIT | HEX_LETTER,
            (Self::Letters, Self::Mixed) => HEX_LETTER | OTHER_LETTER,
            _ => return 0,
        };
        let step = |(longest, len): (usize, usize), &byte: &u8| {
            let len = (len + 1) * usize::from(class(byte) & classes != 0);
            (longest.max(len), len)
        };
        run.iter().fold((0, 0), step).0
    }
}

/// It ignores letter case.
#[inline]
pub fn hash(text: &[u8]) -> Term {
    let mix = |hash: u64, word: u64| {
        let product = (hash ^ (word | 0x2020_2020_2020_2020)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 29
    };
    let (words, rest) = text.as_chunks();
    // A word that is put together in memory, byte by byte, is slow to read back.
    let last = match text.last_chunk() {
        Some(&end) => u64::from_le_bytes(end).unbounded_shr(64 - 8 * rest.len() as u32),
        None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (mix(words.iter().copied().map(u64::from_le_bytes).fold(text.len() as u64, mix), last)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        >> 32) as Term
}

/// The hash of each eight bytes of `run`.
pub fn grams(run: &[u8]) -> impl Iterator<Item = Term> {
    run.windows(8).map(hash)
}

/// The term of a stretch with these `grams`. The least hashes all start with zeros, and would crowd into the same buckets.
pub fn sample(grams: impl Iterator<Item = Term>) -> Option<Term> {
    grams.min().map(Term::reverse_bits)
}

#[inline]
pub fn uuid_middle(text: &[u8]) -> Option<&[u8]> {
    // It has no branch for each byte, so that all are looked at together.
    let is_hex = |byte: u8| (byte.wrapping_sub(b'0') < 10) | ((byte | 0x20).wrapping_sub(b'a') < 6);
    let fits = |all: bool, (at, &byte): (usize, &u8)| all & if at % 5 == 0 { byte == b'-' } else { is_hex(byte) };
    Some(text.first_chunk::<UUID_MIDDLE>().filter(|middle| middle.iter().enumerate().fold(true, fits))?)
}

/// If `text` opens with a digit and then three times a point and one to three digits: that much, and how many the last digits are.
#[inline]
pub fn address(text: &[u8]) -> Option<(&[u8], usize)> {
    let (mut len, mut digits) = (text.first().filter(|first| first.is_ascii_digit()).map(|_| 1)?, 0);
    for _ in 0..3 {
        digits = text[len..].strip_prefix(b".")?.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
        len += 1 + Some(digits).filter(|&digits| digits > 0)?;
    }
    Some((&text[..len], digits))
}

/// What a block's terms do not cover. Each array is by [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The greatest [reach](Kind::reach) of any run, and the length above which a string in one is sure to hold a sample.
    pub(crate) reach: [u32; 4],
    pub(crate) unsampled: [u32; 4],
    /// A bit for each length of which some runs are no terms.
    pub(crate) unlisted: [u32; 4],
    /// A bit for each ASCII character that stands as a `\u` escape, 64 to a number.
    pub(crate) escaped: [u64; 2],
}

pub fn length_bit(len: usize) -> u32 {
    1 << (len - LEAST_RUN).min(31)
}

enum Lookup {
    Pattern(Term),
    /// It `is_whole` if no letter or digit can stand beside it.
    Run {
        term: Term,
        kind: Kind,
        len: usize,
        is_whole: bool,
        sample: Option<Term>,
    },
}

/// A string that is looked for, in any ASCII letter case.
pub struct Needle {
    lookups: Vec<Lookup>,
    /// If it is all or the start of an ASCII character's `\u` escape: a bit for each character that it may be.
    escapes: Option<u128>,
}

impl Needle {
    /// `is_closed` says of each end whether it is known that no letter or digit adjoins it.
    pub fn new(text: &[u8], is_closed: [bool; 2]) -> Self {
        let pattern = |at: usize| uuid_middle(&text[at..]).or_else(|| Some(address(&text[at..])?.0));
        let mut lookups: Vec<_> =
            (0..text.len()).filter_map(pattern).map(|found| Lookup::Pattern(hash(found))).collect();
        let mut runs: Vec<_> =
            text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|run| run.len() >= LEAST_RUN).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
        lookups.extend(runs.into_iter().map(|run| {
            let (own, all) = (run.as_ptr_range(), text.as_ptr_range());
            Lookup::Run {
                term: hash(run),
                kind: Kind::of(run),
                len: run.len(),
                is_whole: (is_closed[0] || own.start != all.start) && (is_closed[1] || own.end != all.end),
                sample: sample(grams(run)).filter(|_| run.len() >= WINDOW),
            }
        }));
        let is_its_escape = |code: &u8| format!("\\u{code:04x}").as_bytes().starts_with(&text.to_ascii_lowercase());
        let codes = (0..128)
            .filter(|_| text.starts_with(b"\\u00") && matches!(text, [_, _, _, _, b'0'..=b'7', ..]))
            .filter(is_its_escape);
        Self { lookups, escapes: Some(codes.fold(0, |codes, code| codes | 1 << code)).filter(|&codes| codes != 0) }
    }

    /// Pairs of terms. A block with this `coverage` that has the string has one of each pair.
    pub fn terms(&self, coverage: &Coverage) -> impl Iterator<Item = [Term; 2]> {
        let terms = |lookup: &Lookup| match *lookup {
            Lookup::Pattern(term) => Some([term; 2]),
            Lookup::Run { kind, len, .. } if coverage.unlisted[kind as usize] & length_bit(len) != 0 => None,
            Lookup::Run { term, kind, len, is_whole, .. }
                if is_whole || len > coverage.reach[kind as usize] as usize =>
            {
                Some([term; 2])
            }
            Lookup::Run { term, kind, len, sample, .. } => {
                sample.filter(|_| len > coverage.unsampled[kind as usize] as usize).map(|sample| [term, sample])
            }
        };
        self.lookups.iter().filter_map(terms).take(MAX_LOOKUPS)
    }

    /// `false` means that a block with this `coverage` lacks the string. `has` says whether it may have a term.
    pub fn may_be_in(&self, coverage: &Coverage, has: impl Fn(Term) -> bool) -> bool {
        let escaped = u128::from(coverage.escaped[1]) << 64 | u128::from(coverage.escaped[0]);
        self.escapes.is_none_or(|codes| codes & escaped != 0)
            && self.terms(coverage).all(|pair| pair.into_iter().any(&has))
    }
}
