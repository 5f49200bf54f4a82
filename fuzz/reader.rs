//! Reads arbitrary bytes, and real blocks with arbitrary damage.

#![no_main]

use logbale_codec::checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&[level, ref damage @ ..], plain)) = input.split_first_chunk::<7>() {
        checks::reads_safely(plain, usize::from(level) << 4);
        logbale_archive::checks::reads_safely(plain, usize::from(level) << 4);
        checks::survives_damage(plain, level % 12, damage);
    }
});
