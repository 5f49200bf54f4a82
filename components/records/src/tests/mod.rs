mod fields;
mod framing;
mod opening;
mod times;

use logbale_examples::strategies::{config, log_like};
use proptest::prelude::*;

use crate::{Context, Record, Records, Style, checks};

/// 2026-03-01.
const MODIFIED_NS: i64 = 1_772_323_200_000_000_000;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_text_has_its_records_in_order(text in log_like()) {
        checks::records_are_in_order(&text);
    }
}

fn usual() -> Context {
    Context::default().at(MODIFIED_NS)
}

/// What `describe` says of each record of an object.
fn each<T>(text: &str, context: &Context, mut describe: impl FnMut(&Record<'_>) -> T) -> Vec<T> {
    let (text, mut found) = (crate::without_bom(text.as_bytes()), Vec::new());
    let visit = |record: &Record<'_>| {
        found.push(describe(record));
        Ok(())
    };
    Records::new(Style::of(text, false, context), context.clone()).read(text, false, visit).unwrap();
    found
}
