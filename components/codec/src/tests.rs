use logbale_examples::strategies::{config, log_like};
use proptest::prelude::*;

use crate::{COLUMNS, Columns, Head, Unread, checks, head_len};

fn stored(plain: &[u8]) -> Vec<u8> {
    let (codec, stored) = crate::encode(plain, &[], 3, false);
    assert_eq!(codec, COLUMNS);
    stored
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_log_codec_gives_back_any_text(text in log_like(), level in prop::sample::select(vec![1, 3, 9, 19])) {
        prop_assert!(checks::round_trip(&text, level).is_some() || text.len() > 4096);
    }

    #[test]
    fn j15_damage_behind_a_right_checksum_never_panics(text in log_like(), damage in any::<[u8; 6]>()) {
        checks::survives_damage(&text, 3, &damage);
        checks::survives_damage(&text, 10, &damage);
    }

    #[test]
    fn a_table_with_fixed_values_and_partners_comes_back_and_survives_damage(seed in any::<u64>(), damage in any::<[u8; 6]>()) {
        checks::survives_damage(&requests(seed, 300, true), 3, &damage);
    }
}

/// Lines in which a user settles a region, and an end lies near its start. Without `has_partners`, they lack the last two.
fn requests(mut seed: u64, count: usize, has_partners: bool) -> Vec<u8> {
    let mut next = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % below
    };
    let line = |_| {
        let (user, start, list) = (next(50), next(1 << 30), ",7".repeat(next(3) as usize));
        let partners = format!(" region=r{} end={}", user * user % 13, start + 5);
        format!("version=2 user=u{user} start={start}{} list=[1{list}]\n", if has_partners { &partners } else { "" })
    };
    (0..count).map(line).collect::<String>().into_bytes()
}

#[test]
fn a_row_of_very_many_columns_comes_back() {
    let name = |index: u32| index.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let line =
        |row| (10..20_000).map(|index| format!(" {}={}", name(index), index * row % 977)).collect::<String>() + "\n";
    assert!(checks::round_trip((1..12).map(line).collect::<String>().as_bytes(), 3).is_some());
}

#[test]
fn digits_that_are_always_zero_cost_nothing() {
    let size = |zeros: &str| {
        let lines: String =
            (1..20_000i64).map(|index| format!("took={}{zeros}\n", index * index % 9973 * 2 - 9001)).collect();
        stored(lines.as_bytes()).len()
    };
    assert!(size("000") < size("") + 100, "{} bytes against {}", size("000"), size(""));
}

#[test]
fn columns_that_follow_from_others_cost_next_to_nothing() {
    let [with, without] = [true, false].map(|has_partners| stored(&requests(1, 30_000, has_partners)).len());
    assert!(with < without + without / 50, "{with} bytes against {without}");
}

#[test]
fn one_column_is_read_from_a_small_part_of_a_block_and_damage_there_is_noticed() {
    let plain = requests(1, 60_000, true);
    let read_users = |stored: &[u8]| {
        let mut fetched = 0;
        let mut fetch = |ranges: &[std::ops::Range<usize>]| {
            fetched += ranges.iter().map(|range| range.len()).sum::<usize>();
            Some(ranges.iter().map(|range| stored[range.clone()].to_vec()).collect())
        };
        let head = &stored[..head_len(COLUMNS, stored).unwrap()];
        let mut columns = Columns::new(Head::open(COLUMNS, plain.len(), head, &mut fetch)?)?;
        let segments = columns.segments();
        let user = columns.items(segments.shape(0)).find(|item| item.text == b" user=").unwrap().hole.unwrap();
        columns.load([(user.column, columns.row_count())])?;
        let mut first = Vec::new();
        columns.spell(user.column, columns.ids(&segments, user, &[0])[0], &mut first)?;
        assert!(plain.starts_with(&[b"version=2 user=", &first[..], b" "].concat()));
        Ok(fetched)
    };
    let mut stored = stored(&plain);
    assert!(read_users(&stored).is_ok_and(|fetched| fetched < stored.len() / 4));
    let head = head_len(COLUMNS, &stored).unwrap();
    stored[head + 3] ^= 1;
    assert_eq!(read_users(&stored), Err(Unread::Checksum));
}
