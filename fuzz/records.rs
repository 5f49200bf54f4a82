//! Opens arbitrary bytes as containers, and reads them as records with their fields and times.

#![no_main]

use logbale_records::checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    checks::opens(input);
    checks::records_are_in_order(input);
});
