//! Encodes arbitrary text, repeated so that predictors come to be trusted, and decodes it whole and in parts. Its index must rule out no part of it.

#![no_main]

use logbale_codec::checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [level, head, text @ ..] = input {
        let repeated = text[..text.len().min(usize::from(*head))].repeat(12);
        checks::round_trip(&[&repeated, text].concat(), level % 12);
        logbale_archive::checks::misses_nothing(text, usize::from(*head) << 6, &[]);
    }
});
