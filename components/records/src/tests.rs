use logbale_examples::strategies::{config, log_like};
use proptest::prelude::*;

use crate::{Scanner, TimeReader, checks};

/// 2026-03-01.
const MODIFIED_NS: i64 = 1_772_323_200_000_000_000;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_text_has_its_records_in_order(text in log_like()) {
        checks::records_are_in_order(&text);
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
