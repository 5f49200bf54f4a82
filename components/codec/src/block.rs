//! One block: chooses its codec, and checks that it decodes.

use std::panic::catch_unwind;

use crate::formats::{self, COLUMNS, MIXED_LOG, STORED, Wanted, ZSTD};
use crate::level::Effort;

/// Below this, a codec for logs has too little to learn from to be sure of winning.
const SMALL: usize = 64 << 10;

/// Near copies that shrink this many times have next to nothing to code.
const NEAR_COPIES: usize = 300;

/// Why stored bytes give no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undecodable {
    UnknownCodec,
    /// They are not what their codec writes.
    Malformed,
}

/// The id of the codec that suits `plain` at `level`, and the stored bytes, which have been decoded and compared with it.
/// With `near_copies`, it may hold many versions of one file.
pub fn encode(plain: &[u8], level: u8, near_copies: bool) -> (u8, Vec<u8>) {
    let effort = Effort::of(level);
    let texture = Texture::of(plain);
    let mut log = (texture == Texture::Text).then(|| encoded(effort.log_codec, plain, &effort)).flatten();
    // With so little to code, the slow coder costs little.
    if near_copies
        && effort.log_codec == COLUMNS
        && log.as_ref().is_some_and(|(_, stored)| stored.len() < plain.len() / NEAR_COPIES)
    {
        log = encoded(MIXED_LOG, plain, &effort);
    }
    let log = log.filter(|candidate| gives_back(candidate, plain));
    let general = ((log.is_none() && texture != Texture::Noise) || plain.len() < SMALL)
        .then(|| encoded(ZSTD, plain, &effort))
        .flatten();
    let smallest = log
        .into_iter()
        .chain(general.filter(|candidate| gives_back(candidate, plain)))
        .min_by_key(|(_, stored)| stored.len());
    let (codec, mut stored) = smallest.unwrap_or_else(|| (STORED, plain.to_vec()));
    // zstd makes room for the worst case, and an upload holds on to many small blocks.
    stored.shrink_to_fit();
    (codec, stored)
}

/// The block's `len` bytes, or none of them if they are not `wanted`.
pub fn decode(codec: u8, stored: &[u8], len: usize, wanted: Wanted<'_>) -> Result<Vec<u8>, Undecodable> {
    if codec > COLUMNS {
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

/// `plain` in `codec`, if that is smaller. A fault in one codec must cost some size and not the job, so a panic is caught.
fn encoded(codec: u8, plain: &[u8], effort: &Effort) -> Option<(u8, Vec<u8>)> {
    catch_unwind(|| formats::encode(codec, plain, effort))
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
        for codec in [ZSTD, MIXED_LOG, COLUMNS] {
            let candidate = encoded(codec, &plain, &Effort::of(3)).expect("it shrinks");
            assert!(gives_back(&candidate, &plain));
            assert!(!gives_back(&candidate, &[&plain[..plain.len() - 1], b"x"].concat()));
            assert!(!gives_back(&candidate, &[&plain[..], b"\n"].concat()));
        }
    }
}
