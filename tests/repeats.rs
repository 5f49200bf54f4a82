//! Each event counts once, through growth, rotation and compression.

use logbale_records::Container;

use crate::inputs::compress;
use crate::support::cli::Cli;

fn day(number: usize, lines: usize) -> String {
    (0..lines).map(|line| format!("2026-01-0{number}T10:00:00Z ERROR job {line}\n")).collect()
}

/// Archives each set of files in turn, as the whole of one directory.
fn after(runs: &[Vec<(&str, String)>]) -> Cli {
    let cli = Cli::new();
    for files in runs {
        let _ = std::fs::remove_dir_all(cli.path("logs"));
        for (name, text) in files {
            let bytes = if name.ends_with(".gz") {
                compress(Container::Gzip, text.as_bytes())
            } else {
                text.clone().into_bytes()
            };
            cli.write(format!("logs/{name}"), bytes);
        }
        cli.ok("compress logs");
    }
    cli
}

fn errors(cli: &Cli, options: &str) -> usize {
    cli.ok(format!("grep ERROR --count {options}").trim()).stdout.trim().parse().unwrap()
}

#[test]
fn a_rotated_log_counts_once_in_whatever_order_it_was_archived() {
    for [first, second] in
        [["app.log.1", "app.log.2.gz"], ["app.log-20260102", "app.log-20260102.gz"], ["app.1.log", "app.1.log.gz"]]
    {
        let mut runs = vec![
            vec![("app.log", day(1, 150))],
            vec![("app.log", day(2, 3)), (first, day(1, 200))],
            vec![("app.log", "\0".repeat(500) + &day(3, 10)), ("app.log.old", day(2, 20)), (second, day(1, 200))],
            vec![("app.log.gz", day(3, 10))],
        ];
        for _ in 0..2 {
            let cli = after(&runs);
            assert_eq!(
                [errors(&cli, ""), errors(&cli, ""), errors(&cli, "--prefix logs/app.log")],
                [230, 230, 163],
                "{first}"
            );
            runs.reverse();
        }
    }
}

#[test]
fn equal_lines_of_other_hosts_and_logs_count_each_time() {
    let names = [
        "a/app.log",
        "b/app.log",
        "b/web.log",
        "syslog-10.0.0.1",
        "syslog-10.0.0.2",
        "node.1",
        "node.2",
        "x.log-20260101",
        "x.log-20260102",
    ];
    assert_eq!(errors(&after(&[names.map(|name| (name, day(1, 2))).to_vec()]), ""), 2 * names.len());
}

#[test]
fn logs_that_start_alike_and_then_differ_both_count() {
    let ending = |last: &str| day(1, 200) + last;
    let runs = [
        vec![("app.log", ending("ERROR a\n"))],
        vec![("app.log", ending("ERROR bb\n")), ("app.log.1", ending("ERROR a\nERROR c\n"))],
    ];
    assert_eq!(errors(&after(&runs), ""), 201 + 202);
}

#[test]
fn a_newer_file_that_starts_as_an_older_one_did_hides_nothing() {
    let runs = [
        vec![("a.log.1", day(1, 1)), ("b.log-20260101", day(1, 1)), ("b.log-20260102", day(1, 1))],
        vec![("a.log", day(1, 2)), ("b.log", day(1, 2))],
    ];
    assert_eq!(errors(&after(&runs), ""), 7);
}

#[test]
fn an_array_whose_end_moves_counts_once() {
    let version = |count: usize| {
        vec![("PT1H.json", format!("{{\"records\": [\n{}\n]}}\n", vec![r#"{"level":"ERROR"}"#; count].join("\n,")))]
    };
    assert_eq!(after(&[1, 2, 5].map(version)).ok("search level:ERROR --count").stdout, "5\n");
}
