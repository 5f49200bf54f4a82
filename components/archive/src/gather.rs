//! Finds a block's terms, and chooses which of them are worth their bytes.

use hashbrown::HashTable;
use wide::u8x32;

use crate::terms::{Coverage, Kind, LEAST_RUN, Term, WINDOW, address, grams, hash, length_bit, sample, uuid_middle};

/// Numbers of one length are left out if there is one for every so many stored bytes. They are most often measurements.
const BYTES_FOR_A_NUMBER: usize = 24;
/// Each is a window, and for how many stored bytes the runs of one kind that are sampled by it may have one.
/// The second takes a third as many terms, and still rules out a trace id among many longer hashes.
const SAMPLINGS: [(usize, usize); 2] = [(WINDOW, 40), (2 * WINDOW, 2)];
const RECENT: usize = 1 << 11;

#[derive(Default)]
pub struct Gatherer<'a> {
    patterns: HashTable<Term>,
    /// Each distinct run, with its kind, and whether it is a term.
    runs: Vec<(&'a [u8], Term, Kind, bool)>,
    known: HashTable<(Term, u32)>,
    /// Short runs that were seen lately: the first and last eight bytes, and the length.
    recent: Vec<(u64, u64, usize)>,
    coverage: Coverage,
}

fn spread(term: Term) -> u64 {
    u64::from(term) << 32 | u64::from(term)
}

/// For 64 bytes from `at`, a bit for each that is a letter or digit, a digit, a point, and a dash.
#[inline(always)]
fn masks(text: &[u8], at: usize) -> [u64; 4] {
    let (mut padded, rest) = ([0; 64], text.get(at..).unwrap_or_default());
    let chunk = rest.first_chunk::<64>().unwrap_or_else(|| {
        padded[..rest.len()].copy_from_slice(rest);
        &padded
    });
    let half = |half: usize| {
        let bytes = u8x32::from_array(chunk.as_chunks().0[half]);
        let within = |bytes: u8x32, first: u8, last: u8| {
            let offset = bytes - u8x32::splat(first);
            offset.min(u8x32::splat(last - first)).simd_eq(offset)
        };
        let (digits, is) = (within(bytes, b'0', b'9'), |byte| bytes.simd_eq(u8x32::splat(byte)));
        [within(bytes | u8x32::splat(0x20), b'a', b'z') | digits, digits, is(b'.'), is(b'-')]
            .map(|lanes| u64::from(lanes.to_bitmask()))
    };
    let (low, high) = (half(0), half(1));
    std::array::from_fn(|index| high[index] << 32 | low[index])
}

fn places(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}

impl<'a> Gatherer<'a> {
    /// Adds an object's share of the block.
    pub fn add(&mut self, text: &'a [u8]) {
        self.recent.resize(RECENT, (0, 0, 0));
        let (mut next, mut before) = (masks(text, 0), 0);
        for at in (0..text.len()).step_by(64) {
            let here = std::mem::replace(&mut next, masks(text, at + 64));
            let [signs, digits, points, dashes] =
                std::array::from_fn(|index| u128::from(next[index]) << 64 | u128::from(here[index]));
            let long = [1, 2, 4].iter().fold(signs, |bits, shift| bits & bits >> shift) as u64;
            for place in places(long & !(here[0] << 1 | before)) {
                let (start, mut len) = (at + place, ((signs >> place) as u64).trailing_ones() as usize);
                if len == 64 {
                    len += text[start + len..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
                }
                self.add_run(text, start, len);
            }
            before = here[0] >> 63;
            let dotted = digits & points >> 1 & digits >> 2;
            let twice = dotted & (dotted >> 2 | dotted >> 3 | dotted >> 4);
            for place in places((twice & (twice >> 2 | twice >> 3 | twice >> 4)) as u64) {
                if let Some((address, last)) = address(&text[at + place..]) {
                    (0..last).for_each(|cut| self.add_pattern(&address[..address.len() - cut]));
                }
            }
            for place in places((dashes & dashes >> 5 & dashes >> 10 & dashes >> 15) as u64) {
                uuid_middle(&text[at + place..]).into_iter().for_each(|middle| self.add_pattern(middle));
            }
        }
        for at in memchr::memmem::find_iter(text, b"\\u00") {
            if let Some(&[high @ b'0'..=b'7', low]) = text[at + 4..].first_chunk()
                && let Some(low) = char::from(low).to_digit(16)
            {
                let code = u32::from(high - b'0') * 16 + low;
                self.coverage.escaped[code as usize / 64] |= 1 << (code % 64);
            }
        }
    }

    #[inline]
    fn add_pattern(&mut self, text: &[u8]) {
        let term = hash(text);
        self.patterns.entry(spread(term), |&known| known == term, |&known| spread(known)).or_insert(term);
    }

    #[inline(always)]
    fn add_run(&mut self, text: &'a [u8], start: usize, len: usize) {
        let (run, before) = (&text[start..start + len], &text[..start]);
        // A value starts after an escape or a terminal's colour, though the run goes on.
        let lead = match (before.last(), run) {
            (Some(b'\\'), [b'u', ..]) => 5,
            (Some(b'\\'), _) => 1,
            (Some(b'[' | b';'), _) => run[..4]
                .iter()
                .position(|byte| !byte.is_ascii_digit())
                .filter(|&at| run[at] == b'm')
                .map_or(0, |at| at + 1),
            _ => 0,
        };
        if lead > 0 && len - lead >= LEAST_RUN {
            self.keep(&run[lead..], || true);
        }
        if let (..=16, Some(&first), Some(&last)) = (len, run.first_chunk(), run.last_chunk()) {
            let key = (u64::from_le_bytes(first), u64::from_le_bytes(last), len);
            let slot = (key.0 ^ key.1.rotate_left(23)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2());
            if std::mem::replace(&mut self.recent[slot as usize], key) == key {
                return;
            }
        }
        // A UUID's middle stands for its ends, and a fraction is no id.
        self.keep(run, || match (len, Kind::of(run)) {
            (8, Kind::Hex) => uuid_middle(&text[start + len..]).is_none(),
            (12, Kind::Hex) => before.last_chunk::<16>().is_none_or(|middle| uuid_middle(middle).is_none()),
            (_, Kind::Digits) => !matches!(before, [.., b'0'..=b'9', b'.']),
            _ => true,
        });
    }

    #[inline]
    fn keep(&mut self, run: &'a [u8], is_term: impl FnOnce() -> bool) {
        let (term, runs) = (hash(run), &mut self.runs);
        let is_same = |&(known, index): &(Term, u32)| known == term && runs[index as usize].0 == run;
        if self.known.find(spread(term), is_same).is_none() {
            self.known.insert_unique(spread(term), (term, runs.len() as u32), |&(term, _)| spread(term));
            runs.push((run, term, Kind::of(run), is_term()));
        }
    }

    /// The terms of a block that is stored in `stored_len` bytes, and what they do not cover.
    pub fn finish(mut self, stored_len: usize) -> (Vec<Term>, Coverage) {
        let (mut numbers, coverage) = ([0; 32], &mut self.coverage);
        for &(run, _, kind, is_term) in &self.runs {
            coverage.unlisted[kind as usize] |= if is_term { 0 } else { length_bit(run.len()) };
            numbers[length_bit(run.len()).ilog2() as usize] += usize::from(kind == Kind::Digits);
        }
        let is_dear = |&bit: &usize| numbers[bit] > 64 + stored_len / BYTES_FOR_A_NUMBER;
        coverage.unlisted[Kind::Digits as usize] |= (0..32).filter(is_dear).fold(0, |bits, bit| bits | 1 << bit);
        let is_listed = |&&(run, _, kind, _): &&(&[u8], Term, Kind, bool)| {
            coverage.unlisted[kind as usize] & length_bit(run.len()) == 0
        };
        let mut terms: Vec<_> =
            self.runs.iter().filter(is_listed).map(|&(_, term, ..)| term).chain(self.patterns).collect();
        for kind in Kind::ALL {
            let (mut long, mut short) = (Vec::new(), 0);
            for &(run, _, host, _) in &self.runs {
                match if run.len() > short { kind.reach(run, host) } else { 0 } {
                    reach @ WINDOW.. => long.push((reach, run)),
                    reach => short = reach.max(short),
                }
            }
            long.sort_unstable_by_key(|&(reach, _)| std::cmp::Reverse(reach));
            coverage.reach[kind as usize] = long.first().map_or(short, |&(reach, _)| reach) as u32;
            let mut rooms = SAMPLINGS.map(|(window, cost)| (window, 512 + stored_len / cost));
            let mut unsampled = short;
            for alike in long.chunk_by(|left, right| left.0 == right.0) {
                let (reach, len) = (alike[0].0, alike.iter().map(|(_, run)| run.len()).sum::<usize>());
                if reach <= unsampled {
                    break;
                }
                let Some((window, room)) = rooms.iter_mut().find(|(window, room)| *window <= reach && len <= *room)
                else {
                    unsampled = reach;
                    break;
                };
                (*room, unsampled) = (*room - len, unsampled.max(*window - 1));
                for (_, run) in alike {
                    let grams: Vec<_> = grams(run).collect();
                    terms.extend(grams.windows(*window - 7).filter_map(|window| sample(window.iter().copied())));
                }
            }
            coverage.unsampled[kind as usize] = unsampled as u32;
        }
        terms.sort_unstable();
        terms.dedup();
        (terms, self.coverage)
    }
}
