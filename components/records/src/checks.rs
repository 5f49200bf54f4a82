//! Properties that hold for any input. Each panics if it does not.

use crate::{Scanner, TimeReader};

/// Records come in order without overlap, and reading their times ends.
pub fn records_are_in_order(text: &[u8]) {
    let (mut scanner, mut end) = (Scanner::new(false), 0);
    while let Some(record) = scanner.next(text, false) {
        assert!(record.range.start >= end);
        end = record.range.end;
        for key in [None, Some("a.t")] {
            TimeReader { key, modified_ns: 0 }.of(&text[record.range.clone()], record.is_json);
        }
    }
}
