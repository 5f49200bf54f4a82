use logbale_codec::{COLUMNS, MIXED_COLUMNS};
use logbale_examples::strategies::{config, log_like};
use logbale_examples::{Kind, log};
use logbale_task_io::{Key, ObjectMeta, StoreRef};
use proptest::prelude::*;

use crate::*;

/// 2026-03-01.
const MODIFIED_NS: i64 = 1_772_323_200_000_000_000;

/// Runs of every kind, UUIDs, addresses and escapes, often with nothing between them.
const IDS: &str = r"(([0-9]{6,20}|[0-9a-f]{7,70}|[a-zA-Z]{5,24}|[0-9a-zA-Z]{8,150}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9]{1,4}(\.[0-9]{1,4}){2,5}|\\u00[2-9][0-9a-fA-F]|\\n|\[3m)[ .\-]?){0,9}";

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
    let mut packer =
        Packer::new(objects.iter().map(|object| object.len() as u64).sum(), level, usize::MAX, Default::default());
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
    let mut writer = Writer::default();
    let mut archive: Vec<_> =
        plain.iter().chain(&last).flat_map(|block| writer.add(block.pack(&header(level))).unwrap()).collect();
    let (manifest, rest) = writer.finish(header(level), entries).unwrap();
    archive.extend(rest);
    (manifest, archive)
}

fn unpack(archive: &[u8]) -> Result<(Manifest, Vec<u8>), Damage> {
    let (manifest, mut content) = (Manifest::from_tail(archive, archive.len() as u64)?, Vec::new());
    for (block, (stored, _)) in manifest.blocks.iter().zip(manifest.block_ranges()) {
        content.extend(block.decode(&archive[stored.start as usize..stored.end as usize])?);
        block.index.iter().try_for_each(|index| index.check(&archive[stored.end as usize..]))?;
    }
    Ok((manifest, content))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_archive_gives_back_any_objects(objects in proptest::collection::vec(prop_oneof![log_like(), any::<Vec<u8>>()], 1..4)) {
        let (manifest, archive) = pack(&objects.iter().map(Vec::as_slice).collect::<Vec<_>>(), 3);
        prop_assert_eq!(unpack(&archive), Ok((manifest, objects.concat())));
    }

    #[test]
    fn the_index_rules_out_no_part_of_a_text(text in log_like(), ids in IDS, stored_len in 0..20_000usize) {
        checks::misses_nothing(&[ids.as_bytes(), &text].concat(), stored_len, &[]);
        checks::misses_nothing(ids.as_bytes(), stored_len, &[]);
    }

    #[test]
    fn j15_any_bytes_as_a_manifest_never_panic(text in log_like()) {
        checks::reads_safely(&text, text.len());
    }
}

#[test]
fn a_codec_from_a_later_version_is_not_taken_for_damage() {
    let PackedBlock { block, stored, .. } = PackedBlock::new(b"x", &[], 3, false);
    assert_eq!(Block { codec: 200, ..block }.decode(&stored), Err(Damage::Newer(Unknown::Codec(200))));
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
fn logs_take_a_codec_for_logs_and_each_level_gains() {
    for kind in [Kind::Json, Kind::Access, Kind::Java] {
        let text = log(kind, 1, 1 << 20);
        let blocks = [1, 3, 19].map(|level| pack(&[&text], level).0.blocks.remove(0));
        assert_eq!(blocks.each_ref().map(|block| block.codec), [COLUMNS, COLUMNS, MIXED_COLUMNS]);
        assert!(blocks.is_sorted_by(|fast, slow| fast.stored_len > slow.stored_len), "{blocks:?}");
    }
}

#[test]
fn the_dictionaries_rule_out_what_a_block_lacks() {
    let (manifest, archive) = pack(&[&log(Kind::Java, 1, 100_000)], 3);
    let block = &manifest.blocks[0];
    let is_decoded = |text: &str| {
        block
            .decode_if(&archive[..block.stored_len as usize], &|filter| filter.may_hold(text.as_bytes()))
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

#[test]
fn a_block_records_its_range_of_times() {
    let times = |objects: &[&[u8]]| pack(objects, 1).0.blocks[0].summary.times;
    let timed = times(&[
        b"1970-01-01T00:00:09Z a\n\tat b\n",
        br#"[{"ts":"1970-01-01T00:00:05Z"},{"ts":"1970-01-01T00:00:12Z"}]"#,
    ]);
    assert_eq!((timed.range, timed.floating, timed.unknown), (Some((5_000_000, 12_000_000)), false, false));
    let mixed = times(&[b"1970-01-01 00:00:09 a\n", b"no time\n"]);
    assert_eq!((mixed.floating, mixed.unknown), (true, true));
}

#[test]
fn the_index_rules_out_ids_addresses_and_words_that_a_block_lacks() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut draw = |kind: usize| match kind {
        0 => format!("{:032x}", rng.u128(..)),
        1 => format!(
            "{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}",
            rng.u32(..),
            rng.u16(..),
            rng.u16(..4096),
            rng.u16(..),
            rng.u64(..1 << 48)
        ),
        2 => std::net::Ipv4Addr::from(rng.u32(..)).to_string(),
        3 => format!(" {} ", rng.u64(10u64.pow(11)..10u64.pow(12))),
        _ => format!(" {} ", (0..9).map(|_| rng.lowercase()).collect::<String>()),
    };
    // A few longer runs, which any of the first kind might lie in.
    let digests: String = (0..20).map(|_| format!("{}{}\n", draw(0), draw(0))).collect();
    let text = digests + &(0..10_000).map(|index| draw(index % 5) + "\n").collect::<String>();
    for kind in 0..5 {
        let others: Vec<_> = (0..500).map(|_| draw(kind).into_bytes()).collect();
        assert!(checks::misses_nothing(text.as_bytes(), 100_000, &others) > 0.93, "{kind}");
    }
    // So many that they are sampled more thinly.
    let digests: String = (0..600).map(|_| format!("{}{}\n", draw(0), draw(0))).collect();
    let others: Vec<_> = (0..500).map(|_| draw(0).into_bytes()).collect();
    assert!(checks::misses_nothing(digests.as_bytes(), 100_000, &others) > 0.93);
}

#[test]
fn a_block_records_how_its_records_can_be_read_alone() {
    use logbale_records::Framing::*;
    let cases: [(&[&str], _); 9] = [
        (&["{\"a\":1}\r\ntext\n\n", "last"], Records),
        (&["{\"Records\":[{\"a\":1},{\"a\":2}]}", "[\n {\"a\":3},\n {\"a\":4}\n]\n"], Objects),
        (&["{\"a\":1}{\"a\":2}\ntext\n"], Lines),
        (&["{\n \"a\":1\n}\n"], Lines),
        (&["[{\"a\":1},[\n{\"b\":1}\n]]\n"], Lines),
        (&["name,size\nx,1\ny,2\n"], Lines),
        (&["{\"logEvents\":[{\"message\":\"m\"}]}\n"], Lines),
        (&["\u{feff}text\n"], Unknown),
        (&["text\n", "PK\x03\x04"], Unknown),
    ];
    for (objects, framing) in cases {
        let objects: Vec<_> = objects.iter().map(|object| object.as_bytes()).collect();
        assert_eq!(pack(&objects, 1).0.blocks[0].framing, framing, "{objects:?}");
    }
}
