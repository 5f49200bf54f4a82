//! Random text for property tests.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Seeded and quick.
pub fn config() -> Config {
    Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Bits of logs, and of things that are nearly numbers and times.
fn fragment() -> impl Strategy<Value = Vec<u8>> {
    let patterns = [
        r"-?[0-9]{1,22}(\.[0-9]{0,20})?",
        r"(19|20|39)[0-9]{2}[-/][01][0-9][-/][0-3][0-9][T ][0-2][0-9]:[0-6][0-9]:[0-6][0-9]([.,][0-9]{1,10})?(Z|\+0100)?",
        r"[0-3][0-9]/(Jan|Dec|Foo)/20[0-9]{2}:[0-2][0-9]:[0-5][0-9]:[0-5][0-9]",
        r"([0-2]?[0-9]{1,2}\.){2,4}[0-9]{1,3}",
        r"(0x)?[0-9a-f]{1,40}|[0-9A-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-f]{12}|[A-Za-z0-9+/]{20,40}",
        r#"\{"[a-c]{1,2}": ?("[a-z\\]{0,4}"|\[|\{|[0-9])?|[\]},]"#,
        r"[a-z_-]{0,6}[0-9]{0,3}(ms|MB)?",
        r"[ \t\n\r\x00-\x05:=é]{1,2}",
    ];
    let text = proptest::strategy::Union::new(patterns).prop_map(String::into_bytes);
    prop_oneof![12 => text, 1 => proptest::collection::vec(any::<u8>(), 0..6)]
}

/// Lines that repeat a few templates, so that predictors are trusted and then miss.
pub fn log_like() -> impl Strategy<Value = Vec<u8>> {
    (proptest::collection::vec(fragment(), 1..40), any::<u64>()).prop_map(|(fragments, seed)| {
        let (mut rng, mut text) = (fastrand::Rng::with_seed(seed), Vec::new());
        for line in 0..rng.usize(..150) {
            for slot in 0..fragments.len().min(9) {
                match rng.u8(..40) {
                    _ if slot == 3 && line % 50 < 45 => text.extend((1000 + 7 * line).to_string().bytes()),
                    0..=2 => text.extend(&fragments[rng.usize(..fragments.len())]),
                    3 => break,
                    _ => text.extend(&fragments[(slot + line % 2 * 9) % fragments.len()]),
                }
                text.extend(b" ".repeat(slot % 2));
            }
            text.push(b'\n');
        }
        text.truncate(text.len().saturating_sub(rng.usize(..3)));
        text
    })
}
