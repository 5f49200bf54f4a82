//! What a search makes of the logs that people have: containers, fields, times and hints, as a user meets them.

use std::io::{Cursor, Write};

use logbale_records::Container;

use crate::inputs::compress;
use crate::support::cli::{Cli, Ran, Running};
use crate::support::random_bytes;

const NOON: &str = "--since 2026-01-02T11:30Z --until 2026-01-02T12:30Z";

fn archived<T: AsRef<[u8]>>(options: &str, files: impl IntoIterator<Item = (&'static str, T)>) -> Cli {
    let cli = Cli::new();
    files.into_iter().for_each(|(name, bytes)| cli.write(format!("logs/{name}"), bytes));
    cli.ok(format!("compress logs {options}").trim());
    cli
}

fn with_last(cli: &Cli, line: &str, last: &str) -> Ran {
    Running::of(cli.command(line.trim()).arg(last)).wait()
}

#[track_caller]
fn count(cli: &Cli, query: &str, options: &str) -> u64 {
    let ran = with_last(cli, &format!("search --count {options}"), query);
    ran.stdout.trim().parse().unwrap_or_else(|_| panic!("{ran:?}"))
}

/// Three lines, an hour apart, in which `HH` is the hour and `<N>` counts from 0.
fn hourly(line: &str) -> String {
    (0..3)
        .map(|index| line.replace("HH", &(11 + index).to_string()).replace("<N>", &index.to_string()) + "\n")
        .collect()
}

pub fn zip(name: &str, content: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    writer
        .start_file(name, zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored))
        .unwrap();
    writer.write_all(content).unwrap();
    writer.finish().unwrap().into_inner()
}

pub fn utf16(text: &str) -> Vec<u8> {
    std::iter::once(0xfeff).chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn text_is_found_inside_containers_and_what_cannot_be_read_is_named() {
    let (text, gzip) = (hourly("2026-01-02THH:00:00Z needle"), |bytes: &[u8]| compress(Container::Gzip, bytes));
    // With this the block is one whose dictionaries could rule it out.
    let hay = "2020-01-01 00:00:00 hay\n".repeat(40_000).into_bytes();
    let cli = archived(
        "",
        [
            ("a.zip", zip("in/a.log", &gzip(text.as_bytes()))),
            ("b", gzip(&gzip(text.as_bytes()))),
            ("c", utf16(&text)),
            ("hay", hay),
        ],
    );
    assert_eq!(
        cli.ok(&format!("grep needle {NOON}"))
            .printed("logs/a.zip!in/a.log:2:2026-01-02T12:00:00Z needle\n")
            .stdout
            .lines()
            .count(),
        3
    );
    assert_eq!((count(&cli, "*needle", ""), cli.run("grep absent").exited(1).stderr.as_str()), (9, ""));

    cli.write("logs/noise", random_bytes(1, 1000));
    cli.ok("compress logs");
    cli.run("grep absent").exited(1).said("logs/noise is not text");
    let whole = gzip(text.as_bytes());
    cli.write("logs/cut.gz", &whole[..whole.len() - 4]);
    cli.ok("compress logs");
    assert_eq!(cli.ok("grep needle --count").said("logs/cut.gz was searched only as far as it goes").stdout, "12\n");
    cli.run("grep absent --since 2030-01-01").exited(2).said("cut.gz");
}

#[test]
fn an_object_of_many_blocks_is_read_by_its_start_in_each_of_them() {
    let row = |index: u32| {
        format!(
            "\"{}\",{},2026-01-{:02} 00:00:00\n",
            if index == 19_999 { "last\n" } else { "more\n" }.repeat(200),
            index,
            1 + index / 1000
        )
    };
    let table = "note,n,at\n".to_owned() + &(0..20_000).map(row).collect::<String>();
    let files = [
        ("a.csv", table.clone().into_bytes()),
        ("b.zip", zip("b.csv", table.as_bytes())),
        ("c", b"2026-01-20 00:00:00 n=19999 note=last".to_vec()),
    ];
    let cli = archived("--level 1", files);
    for settings in ["--grace 1h", "--date-order dmy", "--date-order auto"] {
        cli.ok(&format!("datasets set {settings}"));
        assert_eq!(count(&cli, "note: last* AND n: 19999", ""), 3);
        assert_eq!(count(&cli, "n >= 0", ""), 40_001);
        assert_eq!(count(&cli, "n >= 0", "--since 2026-01-20"), 2001);
    }
}

#[test]
fn fields_of_text_are_searched_as_those_of_json_are() {
    for (line, query) in [
        (
            r#"192.0.2.<N> - - [02/Jan/2026:HH:00:00 +0000] "GET / HTTP/1.1" 50<N> 1"#,
            "status > 500 AND remote_addr: 192.0.2.0/24",
        ),
        ("ts=2026-01-02THH:00:00Z took=<N>.50 ok=true", "took: (1.5 or 2.5) AND ok: true"),
        ("<1<N>>1 2026-01-02THH:00:00Z web app - - - x", "severity: (error or 4) AND severity <= 4 AND NOT err"),
        (r#"2026-01-02THH:00:00Z stdout F {"http":{"status":50<N>}}"#, "http.status > 500 AND message: *stdout*"),
        (r#"{"log":"{\"status\":50<N>}\n","time":"2026-01-02THH:00:00Z"}"#, "log.status > 500"),
        (r#"{"log":"level=info took=<N>\n","time":"2026-01-02THH:00:00Z"}"#, "log.took >= 1"),
        (r#"{"PRIORITY":"<N>","@t":"2026-01-02THH:00:00Z"}"#, "PRIORITY >= 1"),
    ] {
        let cli = archived("", [("a", hourly(line) + &"\n".repeat(70_000))]);
        assert_eq!([count(&cli, query, ""), count(&cli, query, NOON)], [2, 1], "{line}");
    }
}

#[test]
fn queries_mean_what_they_do_in_kibana() {
    let line = r#"{"@timestamp":"2026-01-02THH:00:00Z","msg":"disk  full","ip":"10.<N>.0.7:80","net":"10.0.0.0/8","items":[{"a":<N>,"b":0},{"a":9,"b":1}]}"#;
    let cli = archived("", [("a", hourly(line))]);
    for (query, expected) in [
        ("msg: disk  full AND (disk  full)", 3),
        ("msg.keyword: disk* AND _exists_: ip", 3),
        ("ip: 10.0.0.0/15", 2),
        ("@timestamp: 2026-01-02 AND NOT @timestamp: \"2026-01-02T13:00:00+01:00\"", 2),
        ("net: 10.0.0.0/8 AND NOT ip: \"2001:db8::/32\"", 3),
        ("items: {a: 1 AND b: 1}", 0),
        ("items: {a:>=1 AND NOT b: 1}", 2),
        ("@timestamp > 2026-01-02T12:30:00+01:00", 2),
        ("@timestamp <= 2026-01-02 AND @timestamp < now-1d", 3),
    ] {
        assert_eq!(count(&cli, query, ""), expected, "{query}");
    }
    with_last(&cli, "search", "mgs: x OR b: 7")
        .exited(1)
        .said("no record has the key mgs")
        .said("the key b; the nearest is items.b");
    with_last(&cli, "search", "msg: Disk").exited(1).said("try msg: \"*Disk*\"");
    with_last(&cli, "search", "msg > 5").exited(1).said("no record has a number under the key msg");
    assert_eq!(with_last(&cli, "search", "msg: other").exited(1).stderr, "");
    cli.run("grep disk --until 2020-01-01").exited(1).said("run from 2026-01-02T11:00:00Z to 2026-01-02T13:00:00Z");
}

#[test]
fn settings_that_come_after_archiving_hide_no_record() {
    let json = hourly(r#"{"time":"2020-01-01T00:00:00Z","job":{"ended":"2026-01-02THH:00:00Z"}}"#);
    let cli = archived(
        "",
        [("a", json), ("b", hourly("01/02/2026 HH:00:00 | <N>50 ms")), ("c", hourly("2026-01-02 HH:00:00 CST"))],
    );
    let unsettled = with_last(&cli, &format!("search {NOON}"), "*")
        .said("6 records of unknown time")
        .said("--date-order")
        .said("--zone");
    assert_eq!(unsettled.stdout.lines().count(), 6);
    with_last(
        &cli,
        "datasets set --timestamp-key job.ended --date-order mdy --zone UTC --pattern",
        r"\| (?<took>\d+) ms",
    )
    .exited(0);
    assert_eq!([count(&cli, "*", NOON), count(&cli, "took > 100", "")], [3, 2]);
    cli.ok("datasets show").printed("job.ended").printed("took");
    cli.run("datasets set --pattern (unnamed)").exited(2).said("name a group");

    let other = cli.in_home("other");
    other.ok("rebuild home/archives");
    assert_eq!(count(&other, "*", NOON), 3);
    cli.ok("datasets set --timestamp-key=");
    assert_eq!(count(&cli, "*", NOON), 2);
}
