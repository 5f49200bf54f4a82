//! One block: chooses its codec, and checks that it decodes.

use std::panic::catch_unwind;

use crate::formats::{self, MIXED_COLUMNS, STORED, Wanted, ZSTD};
use crate::level::Effort;
use crate::split::Cut;

/// Below this, a codec for logs has too little to learn from to be sure of winning.
const SMALL: usize = 64 << 10;

/// A block that shrinks this many times is mostly long repeats, so slower ways to code it cost little.
const REPETITIVE: usize = 200;
/// The zstd level at which such a block is searched for long matches.
const LONG_MATCH_LEVEL: i32 = 9;
/// Lines that each have their own time repeat for less than this.
const LONG_MATCH: usize = 512;

/// Why stored bytes give no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undecodable {
    UnknownCodec,
    /// They are not what their codec writes.
    Malformed,
}

/// The id of the codec that suits `plain` at `level`, and the stored bytes, which have been decoded and compared with it.
/// With `near_copies`, it may hold many versions of one file.
pub fn encode(plain: &[u8], cuts: &[Cut], level: u8, near_copies: bool) -> (u8, Vec<u8>) {
    let (effort, texture) = (Effort::of(level), Texture::of(plain));
    let log = (texture == Texture::Text).then(|| encoded(effort.codec(), plain, cuts, &effort)).flatten();
    let is_repetitive = log.as_ref().is_some_and(|(_, stored)| stored.len() < plain.len() / REPETITIVE);
    let mut candidates = Vec::from_iter(log);
    if is_repetitive && near_copies && !effort.mixes {
        candidates.extend(encoded(MIXED_COLUMNS, plain, cuts, &Effort::of(10)));
    }
    let tries_zstd = plain.len() < SMALL || (is_repetitive && has_long_matches(plain));
    let zstd_level = if is_repetitive { effort.zstd_level.max(LONG_MATCH_LEVEL) } else { effort.zstd_level };
    let general = || encoded(ZSTD, plain, cuts, &Effort { zstd_level, ..Effort::of(level) });
    candidates.extend(tries_zstd.then(general).flatten());
    candidates.sort_by_key(|(_, stored)| stored.len());
    let last_resort = std::iter::once_with(|| (!tries_zstd && texture != Texture::Noise).then(general)?).flatten();
    let smallest = candidates.into_iter().chain(last_resort).find(|candidate| gives_back(candidate, plain));
    let (codec, mut stored) = smallest.unwrap_or_else(|| (STORED, plain.to_vec()));
    // zstd makes room for the worst case, and an upload holds on to many small blocks.
    stored.shrink_to_fit();
    (codec, stored)
}

/// The block's `len` bytes, or none of them if they are not `wanted`.
pub fn decode(codec: u8, stored: &[u8], len: usize, wanted: Wanted<'_>) -> Result<Vec<u8>, Undecodable> {
    if codec > MIXED_COLUMNS {
        return Err(Undecodable::UnknownCodec);
    }
    let mut plain = Vec::new();
    let mut keep = |part: &[u8]| {
        plain.reserve_exact(len - plain.len());
        plain.extend_from_slice(part);
        Some(())
    };
    formats::decode(codec, stored, len, wanted, &mut keep).ok_or(Undecodable::Malformed)?;
    Ok(plain)
}

/// Whether some of a few stretches of `plain` are copies of earlier ones.
fn has_long_matches(plain: &[u8]) -> bool {
    let is_copy = |at: usize| memchr::memmem::find(&plain[..at], &plain[at..at + LONG_MATCH]).is_some();
    [3, 5, 6, 7].into_iter().any(|eighths| is_copy(plain.len() / 8 * eighths))
}

/// `plain` in `codec`, if that is smaller. A fault in one codec must cost some size and not the job, so a panic is caught.
fn encoded(codec: u8, plain: &[u8], cuts: &[Cut], effort: &Effort) -> Option<(u8, Vec<u8>)> {
    catch_unwind(|| formats::encode(codec, plain, cuts, effort))
        .ok()?
        .filter(|stored| stored.len() < plain.len())
        .map(|stored| (codec, stored))
}

fn gives_back((codec, stored): &(u8, Vec<u8>), plain: &[u8]) -> bool {
    let compare = || {
        let mut unmatched = plain;
        formats::decode(*codec, stored, plain.len(), None, &mut |part| {
            unmatched.strip_prefix(part).map(|rest| unmatched = rest)
        })
        .is_some()
            && unmatched.is_empty()
    };
    catch_unwind(compare).unwrap_or(false)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Texture {
    Text,
    Binary,
    /// Not even the quickest search for repeats finds any.
    Noise,
}

impl Texture {
    fn of(plain: &[u8]) -> Self {
        // A tenth of random bytes are control bytes.
        let sample = plain.iter().step_by((plain.len() / 4096) | 1);
        if sample.len() >= 25 * sample.filter(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31)).count() {
            return Self::Text;
        }
        let shrinks = zstd::bulk::compress(plain, 1).is_ok_and(|stored| stored.len() < plain.len());
        if shrinks { Self::Binary } else { Self::Noise }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_does_not_give_back_its_bytes_is_refused() {
        let plain = "a line with 1 number\n".repeat(100).into_bytes();
        for codec in [ZSTD, formats::COLUMNS, MIXED_COLUMNS] {
            let candidate = encoded(codec, &plain, &[], &Effort::of(3)).expect("it shrinks");
            assert!(gives_back(&candidate, &plain));
            assert!(!gives_back(&candidate, &[&plain[..plain.len() - 1], b"x"].concat()));
            assert!(!gives_back(&candidate, &[&plain[..], b"\n"].concat()));
        }
    }
}
