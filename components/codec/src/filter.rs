//! Rules a block out of a search by its dictionaries alone.
//!
//! A block's text is pieces, each followed by a word, a number or, if it ends a line, nothing. So a
//! string can occur only if some such sequence spells it. Numbers are not in the dictionaries, so
//! whatever looks like part of one is taken to be there. Letter case is ignored.

use crate::layout::{CUT_MARK, Layout, VALUE_MARK};
use crate::value::MONTHS;

/// Of a longer string, this much is looked for. Each place in it is a bit.
const MAX_LEN: usize = 63;

pub struct BlockFilter {
    /// Each of these ends in a line feed or a mark.
    pieces: Vec<u8>,
    /// Each of these ends in a line feed.
    words: Vec<u8>,
    has_hex: bool,
}

/// How the units of one kind fit into a string.
struct Fits {
    /// The places at which a unit that began before the string, or with it, can end.
    opening: u64,
    /// For each place, where a unit that starts there can end. The string's end stands for any later one.
    ends: [u64; MAX_LEN + 1],
}

impl Fits {
    fn of<'a>(units: impl Iterator<Item = &'a [u8]>, string: &[u8]) -> Self {
        let mut places_of = [0u64; 256];
        string.iter().enumerate().for_each(|(at, &byte)| places_of[usize::from(byte)] |= 1 << at);
        let mut fits = Self { opening: 1, ends: [0; _] };
        let last_place = 1 << (string.len() - 1);
        for unit in units {
            // Each bit is a place up to which the unit's first bytes match.
            let (mut matched, mut len) = (u64::MAX >> 1, 0);
            while matched != 0 && len < unit.len() {
                matched &= places_of[usize::from(unit[len])];
                len += 1;
                if matched & last_place != 0 {
                    fits.ends[string.len() - len] |= 1 << string.len();
                }
                matched <<= 1;
            }
            bits(matched).filter(|&end| end <= string.len()).for_each(|end| fits.ends[end - len] |= 1 << end);
            let mut matched = u64::MAX;
            for (back, &byte) in unit.iter().rev().enumerate() {
                matched &= places_of[usize::from(byte)];
                fits.opening |= (matched & 1) << (back + 1).min(MAX_LEN);
                matched >>= 1;
                if matched == 0 {
                    break;
                }
            }
        }
        fits
    }

    fn after(&self, places: u64) -> u64 {
        bits(places).fold(0, |ends, place| ends | self.ends[place])
    }
}

fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        place
    })
}

fn units(text: &[u8], [one, other]: [u8; 2]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr3_iter(b'\n', one, other, text)
        .scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

impl BlockFilter {
    pub(crate) fn new(layout: &Layout, words: &[u8], has_hex: bool) -> Self {
        let (pieces, mut words) = (layout.pieces_text().to_ascii_lowercase(), words.to_ascii_lowercase());
        // At a cut, one piece follows another as if an empty word stood between them.
        words.extend(memchr::memchr(CUT_MARK, &pieces).map(|_| b'\n'));
        Self { pieces, words, has_hex }
    }

    /// `false` means that no line of the block has `string`, in any ASCII letter case.
    pub fn may_hold(&self, string: &[u8]) -> bool {
        let string = string.split(|&byte| byte == b'\n').max_by_key(|line| line.len()).unwrap_or_default();
        let string = &string[..string.len().min(MAX_LEN)].to_ascii_lowercase();
        if [&self.pieces, &self.words].iter().any(|text| memchr::memmem::find(text, string).is_some()) {
            return true;
        }
        let (pieces, mut values) = (
            Fits::of(units(&self.pieces, [VALUE_MARK, CUT_MARK]), string),
            Fits::of(units(&self.words, [b'\n'; 2]), string),
        );
        let mut ends = 0;
        for at in (0..string.len()).rev() {
            ends = if self.may_be_in_number(string, at) { ends | 1 << (at + 1) } else { 0 };
            values.ends[at] |= ends;
        }
        let (mut after_piece, mut after_value) = (pieces.opening, values.opening | ends);
        loop {
            let next = (after_piece | pieces.after(after_value), after_value | values.after(after_piece));
            if next == (after_piece, after_value) {
                return (after_piece | after_value) >> string.len() != 0;
            }
            (after_piece, after_value) = next;
        }
    }

    fn may_be_in_number(&self, string: &[u8], at: usize) -> bool {
        // Whether `shape`, in which 0 is any digit, can lie over `at`. It may hang over the string's ends.
        let lies_under = |shape: &[u8]| {
            (0..shape.len()).any(|offset| {
                shape.iter().enumerate().all(|(index, wanted)| {
                    let found = (at + index).checked_sub(offset).and_then(|place| string.get(place));
                    found.is_none_or(|found| {
                        found.eq_ignore_ascii_case(wanted) || (*wanted == b'0' && found.is_ascii_digit())
                    })
                })
            })
        };
        let hex_run = string[..=at].iter().rev().take_while(|byte| byte.is_ascii_hexdigit()).count();
        matches!(string[at], b'0'..=b'9' | b'.' | b',' | b':' | b'/' | b'-')
            || lies_under(b"0T0")
            || lies_under(b"0 0")
            || MONTHS.iter().any(|month| lies_under(&[b"/", &month[..], b"/"].concat()))
            || (self.has_hex
                && (lies_under(b"0x")
                    || ((1..=16).contains(&hex_run) && (hex_run > at || string[at - hex_run] == b'x'))))
    }
}
