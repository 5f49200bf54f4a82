//! Properties that hold for any input. Each panics if it does not.

use crate::gather::Gatherer;
use crate::{Index, Manifest, Needle, table};

/// Whatever `bytes` are, reading them as the manifest of an archive of `len` bytes ends without a panic.
pub fn reads_safely(bytes: &[u8], len: usize) {
    let _ = table::read(bytes, bytes);
    let _ = Manifest::from_tail(&Manifest::with_footer(bytes.to_vec()), len as u64);
}

/// The index rules out no part of `text`, in any letter case, whether or not the part shows its ends.
/// Gives the share of other strings that it does rule out.
pub fn misses_nothing(text: &[u8], stored_len: usize, others: &[Vec<u8>]) -> f64 {
    let mut gatherer = Gatherer::default();
    gatherer.add(text);
    let (terms, coverage) = gatherer.finish(stored_len);
    let (index, stored) = Index::new(&[Vec::new(), terms]).expect("it reads back");
    let pages = index.page_ranges();
    let may_have = |part: &[u8], is_closed| {
        Needle::new(part, is_closed).may_be_in(&coverage, |term| {
            let page = &pages[index.page_of(term)];
            index.blocks_with(term, &stored[page.start as usize..page.end as usize]).expect("it is whole") == 2
        })
    };
    let is_edge = |at: Option<usize>| !at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    for start in (0..text.len()).step_by(text.len() / 300 + 1) {
        for end in [5, 6, 8, 9, 12, 16, 17, 23, 32, 36, 70].map(|len| text.len().min(start + len)) {
            let (part, is_closed) = (&text[start..end], [is_edge(start.checked_sub(1)), is_edge(Some(end))]);
            assert!(
                may_have(part, is_closed) && may_have(&part.to_ascii_uppercase(), [false; 2]),
                "{} was ruled out",
                part.escape_ascii()
            );
        }
    }
    others.iter().filter(|other| !may_have(other, [false; 2])).count() as f64 / others.len().max(1) as f64
}
