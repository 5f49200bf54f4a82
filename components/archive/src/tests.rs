use logbale_examples::{Kind, log};
use logbale_task_io::{Key, ObjectMeta, StoreRef};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::events::{Scanner, TimeReader};
use crate::*;

/// 2026-03-01.
const MODIFIED_NS: i64 = 1_772_323_200_000_000_000;

fn header(level: u8) -> Header {
    Header {
        dataset: Default::default(),
        level,
        timestamp_key: None,
        unstructured: false,
        stores: vec![StoreRef::Local],
        catalog: None,
    }
}

fn pack(objects: &[&[u8]], level: u8) -> (Manifest, Vec<u8>) {
    let mut packer = Packer::new(objects.iter().map(|object| object.len() as u64).sum(), level, usize::MAX);
    let mut plain = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        for chunk in object.chunks(1 << 20) {
            packer.append(chunk, MODIFIED_NS);
            plain.extend(packer.take_block());
        }
        let key = Key([format!("logs/{index} %\n").as_bytes(), b"\xff"].concat());
        packer.end_object(
            0,
            ObjectMeta { key, version: "v 1".into(), size: object.len() as u64, modified_ns: MODIFIED_NS },
            None,
        );
    }
    let (last, entries) = packer.finish();
    let (blocks, stored): (_, Vec<_>) = plain
        .iter()
        .chain(&last)
        .map(|block| block.pack(&header(level)))
        .map(|packed| (packed.block, packed.stored))
        .unzip();
    let manifest = Manifest { header: header(level), blocks, entries };
    let archive = [stored.concat(), manifest.to_tail().unwrap()].concat();
    (manifest, archive)
}

fn unpack(archive: &[u8]) -> Result<(Manifest, Vec<u8>), Damage> {
    let (manifest, mut content) = (Manifest::from_tail(archive, archive.len() as u64)?, Vec::new());
    for (block, (stored, _)) in manifest.blocks.iter().zip(manifest.block_ranges()) {
        content.extend(block.decode(&archive[stored.start as usize..stored.end as usize])?);
    }
    Ok((manifest, content))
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

/// Lines that repeat a few templates, so that habits form and break.
fn log_like() -> impl Strategy<Value = Vec<u8>> {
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

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_log_codec_gives_back_any_text(text in log_like(), level in prop::sample::select(vec![1, 3, 9, 19])) {
        prop_assert!(checks::round_trip(&text, level).is_some() || text.len() > 4096);
        checks::records_are_in_order(&text);
    }

    #[test]
    fn an_archive_gives_back_any_objects(objects in proptest::collection::vec(prop_oneof![log_like(), any::<Vec<u8>>()], 1..4)) {
        let (manifest, archive) = pack(&objects.iter().map(Vec::as_slice).collect::<Vec<_>>(), 3);
        prop_assert_eq!(unpack(&archive), Ok((manifest, objects.concat())));
    }

    #[test]
    fn j15_damage_behind_a_right_checksum_never_panics(text in log_like(), damage in any::<[u8; 6]>()) {
        checks::survives_damage(&text, 3, &damage);
    }
}

#[test]
fn j15_any_flipped_bit_or_cut_is_an_error() {
    let (_, archive) = pack(&[&log(Kind::Json, 1, 3000), b"", &log(Kind::Java, 1, 2000)], 3);
    for at in 0..archive.len() {
        assert!(unpack(&archive[..at]).is_err() && unpack(&archive[at + 1..]).is_err());
        for bit in 0..8 {
            let mut damaged = archive.clone();
            damaged[at] ^= 1 << bit;
            assert!(unpack(&damaged).is_err(), "bit {bit} of byte {at}");
        }
    }
}

#[test]
fn logs_take_the_log_codec_and_each_level_gains() {
    for kind in [Kind::Json, Kind::Access, Kind::Java] {
        let text = log(kind, 1, 1 << 20);
        let blocks = [1, 3, 19].map(|level| pack(&[&text], level).0.blocks.remove(0));
        assert_eq!(blocks.each_ref().map(|block| block.codec), [codec::LOG, codec::LOG, codec::MIXED_LOG]);
        assert!(blocks.is_sorted_by(|fast, slow| fast.stored_len > slow.stored_len), "{blocks:?}");
    }
}

#[test]
fn the_dictionaries_rule_out_what_a_block_lacks() {
    let (manifest, archive) = pack(&[&log(Kind::Java, 1, 100_000)], 3);
    let block = &manifest.blocks[0];
    let is_decoded = |text: &str| {
        block
            .decode_if(&archive[..block.stored_len as usize], &|sieve| sieve.may_hold(text.as_bytes()))
            .unwrap()
            .is_some()
    };
    assert!(["charged order 1000002 in", "RKER-3] com", "04:05.678 INFO", "12345"].into_iter().all(is_decoded));
    assert!(
        !["refunded", "order 17 of", "3fa85f64-5717", "worker-x]", "Gateway.java:114;"].into_iter().any(is_decoded)
    );
}

#[test]
fn random_bytes_hardly_grow() {
    let mut noise = vec![0; 4 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    assert!(pack(&[&noise], 3).1.len() < noise.len() + noise.len() / 1000);
}

#[test]
fn blocks_record_where_they_start() {
    let (lines, indented, one_line) =
        (log(Kind::Java, 1, 20 << 20), b" indented\n".repeat(1 << 20), vec![b'x'; 12 << 20]);
    let (manifest, archive) = pack(&[b"short\n", &lines, &indented, &one_line], 1);
    let content = unpack(&archive).unwrap().1;
    for (block, (_, range)) in manifest.blocks.iter().zip(manifest.block_ranges()) {
        let object = manifest.entries.iter().find(|entry| entry.content.contains(&range.start)).unwrap();
        let before = &content[object.content.start as usize..range.start as usize];
        assert_eq!(block.lines_before, before.iter().filter(|&&byte| byte == b'\n').count() as u64);
        assert_eq!(
            (block.start == Start::Object, block.start == Start::MidLine),
            (before.is_empty(), before.last() == Some(&b'x'))
        );
    }
    for start in [Start::Object, Start::Record, Start::MidRecord, Start::MidLine] {
        assert!(manifest.blocks.iter().any(|block| block.start == start), "{start:?}");
    }
}

fn records(text: &str) -> Vec<String> {
    let mut scanner = Scanner::new(false);
    std::iter::from_fn(|| scanner.next(text.as_bytes(), false))
        .map(|record| format!("{}{}", if record.is_json { "" } else { "text:" }, &text[record.range]))
        .collect()
}

#[test]
fn records_are_found_in_every_arrangement() {
    let (one, two) = (r#"{"a":"}\\"}"#, r#"{"b":[{"c":"\"{"}]}"#);
    for text in [
        "1\n2\n",
        "\u{feff}1\r\n2",
        "12",
        " 1 2 \n",
        "[1,2]\n",
        "[\n1,\n2\n]\n",
        "{\"Records\": [1\n,2] }\n",
        "[1][2]",
        "[1,null,\"]\",[7],2]",
    ] {
        assert_eq!(records(&text.replace('1', one).replace('2', two)), [one, two], "{text:?}");
    }
    assert_eq!(records("{\n  \"a\": 1\n}\n[INFO] {x}\n"), ["{\n  \"a\": 1\n}", "text:[INFO] {x}"]);
    assert_eq!(
        records("{\"a\":1,\n{\"a\":2}\n{\"a\":\"cut\n{}"),
        ["text:{\"a\":1,", "{\"a\":2}", "text:{\"a\":\"cut", "{}"]
    );
    assert_eq!(records("{\"a\":1,\n".repeat(300_000).as_str()).len(), 300_000);
}

#[test]
fn times_are_read_in_their_common_spellings() {
    let read = |key, record: &str| {
        let time = TimeReader { key, modified_ns: MODIFIED_NS }.of(record.as_bytes(), record.starts_with('{'))?;
        Some(format!(
            "{}{}",
            jiff::Timestamp::from_microsecond(time.micros).unwrap(),
            if time.has_offset { "" } else { "?" }
        ))
    };
    for (record, time) in [
        ("2026-01-02T03:04:05Z x", "2026-01-02T03:04:05Z"),
        ("INFO [a:b] 2026/01/02 03:04:05,678 x", "2026-01-02T03:04:05.678Z?"),
        ("2026-01-02 03:04:05.123456789+05:30", "2026-01-01T21:34:05.123456Z"),
        ("2026-01-02 03:04:05 UTC [7]", "2026-01-02T03:04:05Z"),
        ("::1 - - [02/Jan/2026:03:04:05 -0800]", "2026-01-02T11:04:05Z"),
        ("Jan  2 03:04:05 host app[1999]: x", "2026-01-02T03:04:05Z?"),
        ("Jan  2 03:04:05 WIN-2019 sshd", "2026-01-02T03:04:05Z?"),
        ("Fri Jan  2 03:04:05 UTC 2015", "2015-01-02T03:04:05Z"),
        ("Jan 2 03:04:05 2048 bytes", "2026-01-02T03:04:05Z?"),
        ("Fri Jan  2 04:04:05 +0100 2015 x", "2015-01-02T03:04:05Z"),
        ("Jan 02, 2026 3:04:05 PM org.example", "2026-01-02T15:04:05Z?"),
        ("2026-01-02 12:04:05 AM x", "2026-01-02T00:04:05Z?"),
        ("2026-01-02  3:04:05 0 [Note]", "2026-01-02T03:04:05Z?"),
        ("2026-01-02\t03:04:05\tx", "2026-01-02T03:04:05Z?"),
        ("2026-01-02 04:04:05 UTC+1 x", "2026-01-02T03:04:05Z"),
        ("2026-01-02 03:04:05-1000-worker", "2026-01-02T03:04:05Z?"),
        ("26/01/02 03:04:05 INFO Executor", "2026-01-02T03:04:05Z?"),
        ("type=LOGIN msg=audit(1767323045.123:4): x", "2026-01-02T03:04:05.123Z"),
        (r#"{"t":{"$date":{"$numberLong":"1767323045000"}}}"#, "2026-01-02T03:04:05Z"),
        ("Dec 31 23:00:00 host", "2025-12-31T23:00:00Z?"),
        ("[Sun Dec 04 04:47:44 2005] x", "2005-12-04T04:47:44Z?"),
        ("Sun, 4 Dec 2005 04:47:44 GMT", "2005-12-04T04:47:44Z"),
        ("E0102 03:04:05.5 x", "2026-01-02T03:04:05.5Z?"),
        ("1767323045.25\tx", "2026-01-02T03:04:05.25Z"),
        ("3924-12-31T23:59:59Z", "3924-12-31T23:59:59Z"),
        (r#"{"time":0.25,"x":{"ts":1},"Timestamp":1767323045678}"#, "2026-01-02T03:04:05.678Z"),
        (r#"{"t":{"$date":"2026-01-02T03:04:05+00:00"}}"#, "2026-01-02T03:04:05Z"),
        (r#"{"\u0074s" : "02\/Jan\/2026:03:04:05 +0000"}"#, "2026-01-02T03:04:05Z"),
    ] {
        assert_eq!(read(None, record).as_deref(), Some(time), "{record}");
    }
    for record in [
        "2026-02-30 00:00:00",
        "took 03:04:05",
        "2026-01-02 25:00:00",
        "12345 x",
        "1/2/2026 03:04:05",
        r#"{"date":"2026-01-02","time":"15:04:05"}"#,
        r#"{"born":"2026-01-02T03:04:05Z"}"#,
    ] {
        assert_eq!(read(None, record), None, "{record}");
    }
    for record in [r#"{"ts":9,"a":{"at":5}}"#, r#"{"a.at":"5"}"#] {
        assert_eq!(read(Some("a.at"), record).unwrap(), "1970-01-01T00:00:05Z");
    }
}

#[test]
fn a_block_records_its_range_of_times() {
    let times = |objects: &[&[u8]]| pack(objects, 1).0.blocks[0].times;
    let timed = times(&[
        b"1970-01-01T00:00:09Z a\n\tat b\n",
        br#"[{"ts":"1970-01-01T00:00:05Z"},{"ts":"1970-01-01T00:00:12Z"}]"#,
    ]);
    assert_eq!((timed.range, timed.floating, timed.unknown), (Some((5_000_000, 12_000_000)), false, false));
    let mixed = times(&[b"1970-01-01 00:00:09 a\n", b"no time\n"]);
    assert_eq!((mixed.floating, mixed.unknown), (true, true));
}
