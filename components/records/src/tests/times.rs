use std::sync::Arc;

use logbale_task_io::{DateOrder, Reading};

use super::{each, usual};
use crate::{Context, Rules, Stamp};

const TIME: &str = "2026-01-02T03:04:05Z";
const FLOATING: &str = "2026-01-02T03:04:05Z?";

/// Each record's own time, with `?` if it has no offset.
fn times_in(text: &str, context: &Context) -> Vec<String> {
    each(text, context, |record| match record.time() {
        Some(Stamp::Clear(time)) => format!(
            "{}{}",
            jiff::Timestamp::from_microsecond(time.micros).unwrap(),
            if time.has_offset { "" } else { "?" }
        ),
        Some(Stamp::UnclearZone(_)) => "zone".to_owned(),
        Some(Stamp::UnclearOrder) => "order".to_owned(),
        None => "none".to_owned(),
    })
}

fn times(text: &str) -> Vec<String> {
    times_in(text, &usual())
}

fn with(reading: Reading) -> Context {
    Context { rules: Arc::new(Rules::new(&reading).unwrap()), ..usual() }
}

#[test]
fn times_are_read_in_their_common_spellings() {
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
        assert_eq!(times(record), [time], "{record}");
    }
    for record in [
        "2026 Jan  2 03:04:05 switch",
        "02-Jan-2026 03:04:05.000 INFO",
        "02-JAN-26 03:04:05 x",
        "January 2nd, 2026 at 3:04:05\u{202f}AM",
        "02.01.2026 03:04:05 x",
        "2026-1-2 3:04:05 am",
        "[GIN] 2026/01/02 - 03:04:05 | 200",
        "2026-01-02, 03:04:05, Info",
        "I20260102 03:04:05.000 7 a.cc:1]",
        "260102  3:04:05 [Note]",
        "01-02 03:04:05.000  7  7 D tag: x",
        "1:M 02 Jan 2026 03:04:05.000 * Ready",
        "<189>77: *Jan  2 03:04:05.000: %SYS-5-X",
        "\x1b[32m2026-01-02 03:04:05\x1b[0m x",
        "date=2026-01-02 time=03:04:05 devname=fw",
        r#"{"date":"2026-01-02","time":"03:04:05"}"#,
        "[I 260102 03:04:05 web:1]",
        "2026:01:02-03:04:05 fw",
        "expires,user,login_time\n2030-01-01 00:00:00,ann,2026-01-02 03:04:05",
        "id,born,when\n1500000000,1990-01-01 00:00:00,2026-01-02 03:04:05",
        "id,seen\n1500000000,2026-01-02 03:04:05",
    ] {
        assert_eq!(times(record), [FLOATING], "{record}");
    }
    for record in [
        "2026-01-02 04:04:05 CET [41]",
        "2026-01-01 19:04:05.000 PST x",
        "Fri Jan  2 12:04:05 JST 2026",
        "2026-01-02 11:04:05 CST +0800",
        "[02-Jan-2026 04:04:05 Europe/Paris] PHP",
        "20260102T030405Z x",
        "[1767323045] ALERT",
        "node=a type=SYSCALL msg=audit(1767323045.000:4): x",
        r#"level=info msg="due 2019-01-01 00:00:00" ts=2026-01-02T03:04:05Z"#,
        r#"<189>date=2026-01-02 time=04:04:05 tz="+0100""#,
        "#Fields: date time\n2026-01-02 03:04:05",
        "srcaddr dstaddr start end\na b 1767323045 1767323105",
        "\x1e{\"born\":\"2019-01-01T00:00:00Z\",\"time\":1767323045}",
        r#"{"date":"1999-12-31T00:00:00Z","time":1000000000,"@timestamp":"2026-01-02T03:04:05Z"}"#,
        r#"{"EdgeStartTimestamp":1767323045000000000}"#,
        r#"{"published":"2026-01-02T03:04:05Z"}"#,
        r#"{"query_timestamp":"2026-01-02T03:04:05Z"}"#,
        r#"{"TimeGenerated":"2026-01-02T03:04:05Z"}"#,
        r#"{"instant":{"epochSecond":1767323045,"nanoOfSecond":5}}"#,
        r#"{"id":{"time":"2026-01-02T03:04:05Z"}}"#,
        r#"{"CreationTime":"2026-01-02T03:04:05"}"#,
        r#"{"time":1767323045000,"timestamp":"2020-01-01T00:00:00Z"}"#,
        r#"{"schemaVersion":"2.0","updatedAt":"2026-01-02T03:04:05Z"}"#,
        "<Event xmlns='x'><System><TimeCreated SystemTime='2026-01-02T03:04:05Z'/>",
        "sep=;\nwho;Date (UTC)\nann;2026-01-02 03:04:05",
        r#"{"ts":1.767323045e+09}"#,
        r#"{"TimeCreated":"\/Date(1767323045000)\/"}"#,
    ] {
        assert_eq!(times(record), [TIME], "{record}");
    }
    for record in [
        "2026-02-30 00:00:00",
        "took 03:04:05",
        "2026-01-02 25:00:00",
        "12345 x",
        "1500000000,ann",
        r#"{"born":"2026-01-02T03:04:05Z"}"#,
        r#"{"id":1767323045}"#,
    ] {
        assert_eq!(times(record), ["none"], "{record}");
    }
}

#[test]
fn a_date_in_a_message_is_no_time_and_a_file_may_mix_formats() {
    for event in [
        "2026-01-02 03:04:05 failed",
        "ERROR [pool 1] 2026-01-02 03:04:05 failed",
        "web_1 | 2026-01-02 03:04:05 failed",
    ] {
        for message in [
            "SELECT * FROM t WHERE at > '2019-01-01 00:00:00'",
            "java.io.IOException: expired on the day 2019-01-01 00:00:00",
            r#"{"timestamp":"2019-01-01T00:00:00Z"}"#,
            "2019-01-01T00:00:00Z,a dumped row",
            "\t2019-01-01 00:00:00",
            "'2019-01-01 00:00:00')",
        ] {
            assert_eq!(
                times(&format!("{event}\n{message}\n{message}\n{event}")),
                [FLOATING, "none", "none", FLOATING],
                "{event} {message}"
            );
        }
    }
    let mixed = "2026-01-02T03:04:05Z a\nJan  2 03:04:05 b\n::1 - - [02/Jan/2026:03:04:05 +0000]\n{\"ts\":1767323045}\ndb: 2026-01-02 03:04:05 c";
    assert_eq!(times(mixed), [TIME, FLOATING, TIME, TIME, FLOATING]);
    assert_eq!(times("booting\nkernel 12.1 #0 built by root: Mon Mar  8 12:00:00 UTC 2021\nup"), ["none"; 3]);
    assert_eq!(times("Build date: 2019-01-01 00:00:00\n03:04:05.678 INFO due 2019-01-01 00:00:00"), ["none"; 2]);
    let rails = "Started GET \"/\" for ::1 at 2026-01-02 03:04:05 +0000\nCompleted 200\n";
    assert_eq!(times(&rails.repeat(2)), [TIME, "none", TIME, "none"]);
}

#[test]
fn what_can_be_read_in_two_ways_is_settled_or_said_to_be_unclear() {
    assert_eq!(times("2026-01-02 03:04:05 CST x\n2026-01-02 03:04:05 IST x"), ["zone"; 2]);
    assert_eq!(times("01/02/2026 03:04:05 x"), ["order"]);
    let later = format!("01/02/26 03:04:05 x\n{}01/13/26 00:00:00 y", "more\n".repeat(20_000));
    assert_eq!(times(&later)[0], FLOATING);
    // The other reading lies after the object's own time, or long before it.
    assert_eq!(times("01/04/2026 03:04:05 x"), ["2026-01-04T03:04:05Z?"]);
    assert_eq!(times("01/03/2026 03:04:05 x"), ["2026-03-01T03:04:05Z?"]);
    assert_eq!(
        times_in("02/01/2026 03:04:05 x", &with(Reading { date_order: Some(DateOrder::Dmy), ..Reading::default() })),
        [FLOATING]
    );
}

#[test]
fn settings_name_a_key_or_a_format() {
    let keyed = with(Reading { timestamp_key: Some("a.at".to_owned()), ..Reading::default() });
    for record in [r#"{"ts":1767323045,"a":{"at":5}}"#, r#"{"a.at":"5"}"#, "2026-01-02 03:04:05 a.at=5"] {
        assert_eq!(times_in(record, &keyed), ["1970-01-01T00:00:05Z"], "{record}");
    }
    let format = |text: &str| Reading { time_format: Some(text.to_owned()), ..Reading::default() };
    let spelt = with(format("%j/%Y %Hh%Mm%S"));
    assert_eq!(
        times_in("[app] 002/2026 03h04m05 x\n\tat 003/2026 00h00m00\n{\"ts\":\"002/2026 03h04m05\"}", &spelt),
        [FLOATING, "none", FLOATING]
    );
    for wrong in [
        format("%H:%M"),
        format("%Y-%m-%d %!"),
        format("yyyy-MM-dd"),
        Reading { patterns: vec![r"(\d+)".to_owned()], ..Reading::default() },
    ] {
        assert!(Rules::new(&wrong).is_err(), "{wrong:?}");
    }
}
