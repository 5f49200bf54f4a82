//! Properties that hold for any input. Each panics if it does not.
//!
//! These call the codecs directly, since a block hides a codec's fault by falling back to another.

use crate::BlockFilter;
use crate::formats::{self, COLUMNS, LOG, MIXED_LOG};
use crate::level::Effort;

fn decoded(codec: u8, stored: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    let mut keep = |part: &[u8]| {
        plain.extend_from_slice(part);
        Some(())
    };
    formats::decode(codec, stored, len, None, &mut keep).map(|()| plain)
}

/// `plain` in the log codec of `level`, checked to come back. `None` means that the codec declined it.
pub fn round_trip(plain: &[u8], level: u8) -> Option<Vec<u8>> {
    let effort = Effort { zstd_level: 1, ..Effort::of(level) };
    let stored = formats::encode(effort.log_codec, plain, &effort)?;
    assert!(decoded(effort.log_codec, &stored, plain.len()).as_deref() == Some(plain), "it came back changed");
    let holds_its_own_text = |filter: &BlockFilter| {
        for (start, len) in
            (0..plain.len()).step_by(plain.len() / 16 + 1).zip([1, 2, 3, 5, 9, 17, 40, 70].iter().cycle())
        {
            let part = &plain[start..plain.len().min(start + len)];
            assert!(filter.may_hold(part), "{} was ruled out", part.escape_ascii());
        }
        false
    };
    formats::decode(effort.log_codec, &stored, plain.len(), Some(&holds_its_own_text), &mut |_| None)
        .expect("it stops at the filter");
    Some(stored)
}

/// Whatever `bytes` are, and with no checksum to stop them, a reader gives an error or `len` bytes.
pub fn reads_safely(bytes: &[u8], len: usize) {
    for codec in [LOG, MIXED_LOG, COLUMNS] {
        assert!(decoded(codec, bytes, len).is_none_or(|plain| plain.len() == len));
    }
}

/// As [`reads_safely`], for a real block of `plain` with `damage` in it: each three bytes are a place and bits to flip there.
pub fn survives_damage(plain: &[u8], level: u8, damage: &[u8]) {
    if let Some(mut stored) = round_trip(plain, level) {
        for &[low, high, bits] in damage.as_chunks().0 {
            let at = usize::from(u16::from_le_bytes([low, high])) % stored.len();
            stored[at] ^= bits;
        }
        reads_safely(&stored, plain.len());
    }
}
