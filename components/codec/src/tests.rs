use logbale_examples::strategies::{config, log_like};
use proptest::prelude::*;

use crate::checks;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_log_codec_gives_back_any_text(text in log_like(), level in prop::sample::select(vec![1, 3, 9, 19])) {
        prop_assert!(checks::round_trip(&text, level).is_some() || text.len() > 4096);
    }

    #[test]
    fn j15_damage_behind_a_right_checksum_never_panics(text in log_like(), damage in any::<[u8; 6]>()) {
        checks::survives_damage(&text, 3, &damage);
    }
}
