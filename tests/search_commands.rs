//! `grep`, `search` and `datasets`, as a user runs them.

use std::fs;

use logbale_examples::{Kind, log};
use serde_json::json;

use crate::support::cli::{Cli, Ran, Running};
use crate::support::s3_server::S3Server;

const RECORDS: &str = r#"{"ts":"2026-01-02T10:00:00Z","level":"INFO","host":"a","n":18446744073709551615,"id.orig":"x"}
{"ts":"2026-01-02T11:30:00Z","level":"ERROR","host":"a","http":{"status":503},"at":"2020-01-01"}
{"ts":"2026-01-02T11:45:00Z","level":"ERROR","host":"b","http":{"status":500.5},"tags":["x","y"]}
"#;
const LINES: &str =
    "banner\n2026-01-02 10:00:00 start\n2026-01-02 12:00:00 ERROR failed\n\tat Main.run\n2026-01-03 09:00:00 stop\n";

fn archived(options: &str) -> Cli {
    let cli = Cli::new();
    cli.write("logs/app.json", RECORDS);
    cli.write("logs/app.log", LINES);
    cli.ok(format!("compress logs {options}").trim());
    cli
}

fn search(cli: &Cli, query: &str, options: &str) -> Ran {
    Running::of(cli.command(format!("search {options}").trim()).arg(query)).wait()
}

#[test]
fn grep_prints_as_grep_does() {
    let cli = archived("");
    let printed = |line: &str| cli.ok(line).stdout.replace(cli.path("logs/").to_str().unwrap(), "");
    assert_eq!(printed("grep failed"), "app.log:3:2026-01-02 12:00:00 ERROR failed\n");
    assert_eq!(
        printed("grep -niw -e BANNER -e MAIN -A 1"),
        "app.log:1:banner\napp.log-2-2026-01-02 10:00:00 start\n--\napp.log:4:\tat Main.run\napp.log-5-2026-01-03 09:00:00 stop\n"
    );
    assert_eq!(printed("grep -l ERROR").lines().count(), 2);
    assert_eq!(printed("grep ERROR --count"), "3\n");
    assert_eq!(printed("grep ERROR --count -m 1"), "2\n");
    assert_eq!(printed("grep -v -F 2026- --no-filename --prefix logs/app.log"), "banner\n\tat Main.run\n");
    assert_eq!(printed("grep -x banner --no-filename --color=always"), "\x1b[1;31mbanner\x1b[0m\n");
    assert_eq!(printed("grep -oii [a-z]+\\.run"), "app.log:4:Main.run\n");
    assert_eq!(printed("grep -q ERROR --until yesterday --since @0"), "");
    assert_eq!(cli.run("grep absent --count").exited(1).stdout, "0\n");
    for wrong in [
        "grep (",
        "grep x logs",
        "grep x --since someday",
        "grep x --prefix nowhere",
        "grep x --dataset other",
        "search a:",
    ] {
        cli.run(wrong).exited(2);
    }
    Cli::new().run("grep x").exited(2);
}

#[test]
fn search_prints_and_counts_records() {
    let cli = archived("");
    let count = |query| search(&cli, query, "--count").stdout.trim().parse::<u32>().unwrap();
    assert_eq!(
        search(&cli, "level: ERROR AND NOT host: b", "").exited(0).stdout,
        RECORDS.split_inclusive('\n').nth(1).unwrap()
    );
    let queries = [
        "http: {status > 500 and status < 502}",
        "tags: y",
        "*.status: 5.03e2",
        "id.orig: x",
        "n: 18446744073709551615",
        "h?st: (b or c)",
    ];
    assert_eq!(queries.map(count), [1; 6]);
    assert_eq!(
        ["n: 18446744073709551614", "level: error", "ERROR", "*ERROR*", "message: *Main*", "*"].map(count),
        [0, 0, 2, 3, 1, 8]
    );
    assert_eq!(search(&cli, "level: error", "-i -c").stdout, "2\n");
    assert_eq!(search(&cli, "*", "--count-by host").stdout, "2\ta\n1\tb\n");
    let by_time = search(&cli, "*", "--count-by-time 1d").said("1 record of unknown time");
    assert_eq!(by_time.stdout, "1\tunknown\n6\t2026-01-02T00:00:00Z\n1\t2026-01-03T00:00:00Z\n");
    search(&cli, "level: (a or", "").exited(2).said("at character 13\n  level: (a or\n              ^");
}

#[test]
fn a_window_goes_by_each_lines_own_or_inherited_time() {
    let cli = archived("");
    let within = |window: &str| cli.run(&format!("grep . --no-filename --prefix logs/app.log {window}"));
    let noon = within("--since 2026-01-02T12:00 --until 2026-01-03").said("1 line of unknown time included");
    assert_eq!(noon.stdout, "banner\n2026-01-02 12:00:00 ERROR failed\n\tat Main.run\n");
    assert_eq!(within("--until 2026-01-02T13:00:00+01:00").stdout.lines().count(), 2);
    assert_eq!([within("--since 1m").stdout.lines().count(), within("--since 500y").stdout.lines().count()], [1, 5]);
    within("--since 2026-01-03 --until 2026-01-02").exited(2);

    cli.run("datasets set --zone Mars/Olympus").exited(2);
    cli.ok("datasets set --zone -05:00");
    assert_eq!(within("--since 2026-01-03T13:59:00Z").stdout, "banner\n2026-01-03 09:00:00 stop\n");
    assert_eq!(within("--since 2026-01-03T09:00").stdout, "banner\n2026-01-03 09:00:00 stop\n");
    assert_eq!(search(&cli, "level: *", "--count --since 2026-01-02T06:40").stdout, "1\n");
}

#[test]
fn the_options_of_compress_say_how_records_are_read() {
    let keyed = search(&archived("--timestamp-key at"), "level: ERROR", "--count --until 2021-01-01");
    assert_eq!(keyed.stdout, "2\n");
    let unstructured = archived("--unstructured");
    search(&unstructured, "level: ERROR", "").exited(1);
    assert_eq!(search(&unstructured, "message: *ERROR*", "--count").stdout, "3\n");
}

#[test]
fn a_log_that_grew_is_found_once_and_one_that_was_replaced_is_found_too() {
    let cli = Cli::new();
    for text in ["one\ntw", "one\ntwo\n", "one\ntwo\n", "one\ntwo\nthree\n", "rotated, and longer than before\n"] {
        cli.write("logs/app.log", text);
        cli.ok("compress logs");
    }
    for _ in 0..2 {
        assert_eq!(cli.ok("grep . --no-filename").stdout, "one\ntwo\nthree\nrotated, and longer than before\n");
    }
}

#[test]
fn a_damaged_archive_is_named_after_the_other_results() {
    let cli = archived("--dataset default");
    let damaged = cli.path("home/archives/default").join(&cli.archive_files()[0]);
    cli.write("more/x", "ERROR too\n");
    cli.ok("compress more");
    let mut bytes = fs::read(&damaged).unwrap();
    bytes[5] ^= 1;
    fs::write(&damaged, bytes).unwrap();
    for line in ["grep ERROR --no-filename", "search *ERROR*"] {
        assert_eq!(cli.run(line).exited(2).said(damaged.file_name().unwrap().to_str().unwrap()).stdout, "ERROR too\n");
    }
}

#[test]
fn a_closed_pipe_ends_a_search_quietly() {
    let cli = Cli::new();
    cli.write("logs/x", log(Kind::Json, 1, 1 << 20));
    cli.ok("compress logs");
    for line in ["grep INFO", "search level:INFO", "cat logs/x"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Running::of(cli.command(line).stdout(writer)).wait().exited(0).stderr, "");
    }
}

#[test]
fn datasets_show_their_sizes_times_and_fields() {
    let cli = archived("");
    let listed = cli.ok("datasets list --json").json();
    assert_eq!([&listed["objects"], &listed["uncompressed_bytes"]], [2, RECORDS.len() + LINES.len()]);
    assert_eq!([&listed["first_event"], &listed["last_event"]], ["2026-01-02T10:00:00Z", "2026-01-03T09:00:00Z"]);
    let shown = cli.ok("datasets show default --json").json();
    assert_eq!(
        [&shown["fields"]["http.status"], &shown["fields"]["tags"]],
        [&json!(["float", "integer"]), &json!(["array"])]
    );
    assert_eq!(shown["archive_list"][0]["compressed_bytes"], listed["compressed_bytes"]);
    fs::remove_dir_all(cli.path("home/archives")).unwrap();
    assert!(cli.ok("datasets show").stdout.contains("http.status"));
    cli.run("datasets show other").exited(1).said("there is no dataset other");
}

#[test]
fn a_narrow_window_or_one_object_fetches_little_from_s3() {
    let server = S3Server::start();
    let cli = Cli::with_endpoint(server.endpoint.clone());
    // The generator starts each seed on a day of its own.
    (0..200).for_each(|day| cli.write(format!("logs/day={day:03}/app.json"), log(Kind::Json, day, 20_000)));
    cli.ok("compress logs --to s3://logs/archives --target-archive-size 25kB");
    let stored: usize = server.bucket.0.lock().objects.values().map(|object| object.bytes.len()).sum();
    let wanted: usize =
        [100, 101].iter().map(|&day| log(Kind::Json, day, 20_000).iter().filter(|&&byte| byte == b'\n').count()).sum();
    for (line, printed) in [
        ("search * --count --since 2026-04-11 --until 2026-04-13", format!("{wanted}\n").into_bytes()),
        ("cat logs/day=007/app.json", log(Kind::Json, 7, 20_000)),
    ] {
        assert!(cli.ok(line).stdout.as_bytes() == printed);
        assert!(std::mem::take(&mut server.bucket.0.lock().bytes_sent) * 20 < stored);
    }
}
