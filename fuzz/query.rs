//! Parses arbitrary text as KQL, as a path of keys and as a pattern, and runs the pattern over arbitrary bytes.

#![no_main]

use logbale_query::search::{FieldPath, GrepOptions, Kql, Pattern};

libfuzzer_sys::fuzz_target!(|input: (&str, bool, &[u8])| {
    let (query, ignore_case, bytes) = input;
    if let Err(error) = Kql::new(query, ignore_case) {
        assert!(!error.to_string().is_empty());
    }
    if let Err(error) = query.parse::<FieldPath>() {
        assert!(!error.to_string().is_empty());
    }
    // Compiling a long pattern takes the time that the parser should have.
    if query.len() < 16
        && let Ok(pattern) = Pattern::new(&[query.to_owned()], GrepOptions { ignore_case, ..GrepOptions::default() })
    {
        assert!(pattern.matches(bytes).iter().all(|found| found.end <= bytes.len()));
    }
});
