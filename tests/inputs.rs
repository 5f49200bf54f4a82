//! Inputs of the kinds that break log archivers, through the binary and back.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use logbale_examples::{Kind, log};
use logbale_records::{Container, Recompressor};

use crate::support::cli::Cli;
use crate::support::{assert_same_tree, random_bytes};

const CONTAINERS: [Container; 4] = [Container::Gzip, Container::Zstd, Container::Bzip2, Container::Xz];

pub fn compress(container: Container, content: &[u8]) -> Vec<u8> {
    let mut encoder = Recompressor::new(container).unwrap();
    [encoder.write(content).unwrap(), encoder.finish().unwrap()].concat()
}

/// Each input goes into an archive of its own, and then all go into one, with a log between each two.
#[track_caller]
fn assert_round_trip(inputs: &[&[u8]]) {
    let cli = Cli::new();
    for (index, input) in inputs.iter().enumerate() {
        cli.write(format!("logs/{index}/0"), input);
        cli.write(format!("logs/{index}/1"), log(Kind::Json, index as u64, 70_000));
    }
    for options in ["--dataset apart --target-archive-size 1KiB", "--dataset together"] {
        cli.ok(&format!("compress logs {options}"));
        assert_same_tree(
            &cli.extracted(&format!("logs {}", &options[..options.find(" --t").unwrap_or(options.len())])),
            &cli.tree("logs"),
        );
    }
    assert_grep_equals_a_scan(
        &cli,
        "--dataset together",
        &["1", "a", "^.?$", r"(?-u:\xff|\x00)", "[0-9]{4}-13", "INFO.*cart", r"\At|\d\z"],
    );
}

/// Compares the numbers of the lines that `grep` finds with those that a plain scan of the files does.
#[track_caller]
fn assert_grep_equals_a_scan(cli: &Cli, options: &str, patterns: &[&str]) {
    for pattern in patterns {
        let (regex, mut wanted) = (regex::bytes::Regex::new(pattern).unwrap(), Vec::new());
        for (path, bytes) in cli.tree("logs") {
            let text = match &bytes[..] {
                [0xff, 0xfe, units @ ..] => String::from_utf16le_lossy(units).into_bytes(),
                bytes => bytes.to_vec(),
            };
            let lines = text
                .split_inclusive(|&byte| byte == b'\n')
                .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
                .zip(1..);
            wanted.extend(
                lines
                    .filter(|(line, _)| regex.is_match(line))
                    .map(|(_, number)| format!("{}:{number}", cli.path("logs").join(&path).display())),
            );
        }
        let ran = cli.run(&format!("grep {options} -e {pattern}")).exited(wanted.is_empty().into());
        let mut found: Vec<_> = ran
            .stdout
            .split_terminator('\n')
            .map(|line| line.splitn(3, ':').take(2).collect::<Vec<_>>().join(":"))
            .collect();
        found.sort();
        wanted.sort();
        assert!(found == wanted, "{pattern}: {} lines found and {} wanted", found.len(), wanted.len());
    }
}

const I1: [&[u8]; 8] = [
    b"one 1\r\ntwo 2\r\n",
    b"one 1\rtwo 2\r",
    b"no final newline 3",
    b"\xef\xbb\xbf{\"bom\":1}\n",
    b"\xff\xfeU\0T\0F\0-\x001\x006\0\n\0",
    b"invalid \xff\xc0\x80 \xe2\x82 7\n",
    b"\0nul\0\0 5\0\n\0",
    b"",
];

#[test]
fn i1_line_ends_encodings_and_binary() {
    assert_round_trip(&[&I1[..], &[&random_bytes(1, 300_000)]].concat());
}

const I2: [&[u8]; 4] = [
    b"{ \"a\" :\t1 ,\"b\":  [ 1 ,2 ] }  \n",
    br#"{"e":"\u00e9\/\"\\\n\ud83d\ude00\ud800","k":1,"k":2}"#,
    br#"{"n":[-0,1e3,1E+3,0.10,-0.0,NaN,-Infinity,007,1.,.5,18446744073709551615,-9223372036854775808]}"#,
    br#"{"big":123456789012345678901234567890,"fine":0.000000000000000000000000000001}"#,
];

#[test]
fn i2_json_spelled_oddly() {
    assert_round_trip(&I2);
}

const I3: [&[u8]; 6] = [
    b"{\"a\":1}\nplain text 2\n{\"a\":3}\n",
    b"{\"a\":1}\n{\"a\":\"cut he",
    br#"{"a":1}{"a":2}{"a":3}"#,
    b"{\n  \"a\": {\n    \"b\": [\n      1\n    ]\n  }\n}\n",
    br#"[{"a":1},{"a":2}]"#,
    br#"{"Records":[{"eventName":"Get","n":1},{"eventName":"Put","n":2}]}"#,
];

#[test]
fn i3_records_in_every_arrangement() {
    assert_round_trip(&I3);
}

#[test]
fn i4_extremes_of_length_depth_and_variety() {
    let cli = Cli::new();
    // The line has no place to cut, so block edges fall inside its three-byte characters.
    cli.write("logs/line", format!("x{}", "€".repeat(100_000_000 / 3)));
    cli.write("logs/deep", ["{\"a\":[".repeat(100_000), "]}".repeat(100_000)].concat());
    let word = |index: u32| index.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    cli.write(
        "logs/keys",
        (0..1_000_000).map(|index| format!("{{\"{}\":{index}}}\n", word(index))).collect::<String>(),
    );
    cli.ok("compress logs --target-archive-size 1MB");
    assert_eq!(cli.ok("grep --count -e ^x€ -e €$ -e :999999}").stdout, "2\n");
    assert_eq!(cli.run("search *:7 --count --prefix logs/deep").exited(2).said("nested too deep").stdout, "0\n");
    assert_same_tree(&cli.extracted("logs"), &cli.tree("logs"));
}

const I5: &[u8] = b"2026-01-02T03:04:05Z a\n2026-01-02 03:04:05,678 b\n2026/01/02 03:04:05.123456789+05:30 c
Jan  2 03:04:05 d\n[02/Jan/2026:03:04:05 -0800] e\n1970-01-01T00:00:00Z f\n3924-12-31T23:59:60Z g
2026-13-45T99:99:99 h\n2026-02-30T00:00:00 i\n1767323045 j\n1767323045.678 k\n1767323045678901234 l\n0000-00-00 00:00:00 m\n";

#[test]
fn i5_timestamps_in_many_spellings() {
    assert_round_trip(&[I5, &I5.repeat(1000)]);
}

#[test]
fn i6_compressed_sources_are_held_by_their_content() {
    let (cli, first, second) = (Cli::new(), log(Kind::Json, 1, 40_000), log(Kind::Java, 2, 40_000));
    for container in CONTAINERS {
        cli.write(
            format!("logs/{}-members", container.name()),
            [compress(container, &first), compress(container, &second)].concat(),
        );
        cli.write(format!("plain/{}-members", container.name()), [&first[..], &second].concat());
        cli.write(format!("logs/empty.{}", container.name()), compress(container, b""));
        cli.write(format!("plain/empty.{}", container.name()), "");
    }
    for directory in ["logs", "plain"] {
        cli.write(format!("{directory}/text.gz"), &first);
    }
    assert!(cli.ok("compress logs").stdout.contains("8 compressed objects: the content is kept exactly"));
    assert_same_tree(&cli.extracted("logs --decoded"), &cli.tree("plain"));
    for (path, bytes) in cli.extracted("logs") {
        let (container, mut content) = (Container::detect(&bytes), Vec::new());
        assert_eq!(container, Container::detect(&cli.tree("logs")[&path]));
        match container {
            Some(container) => {
                container.decode(&bytes[..], 1, |part| std::io::Write::write_all(&mut content, part)).unwrap()
            }
            None => content = bytes,
        }
        assert!(content == cli.tree("plain")[&path]);
    }
    assert_eq!(cli.ok("extract logs --to logs --json").json()["objects_already_there"], 9);
}

#[test]
fn i6_a_source_that_does_not_decode_cleanly_is_kept_as_it_is() {
    let (cli, text) = (Cli::new(), log(Kind::Json, 1, 40_000));
    for container in CONTAINERS {
        let whole = compress(container, &text);
        cli.write(format!("logs/cut.{}", container.name()), &whole[..whole.len() - 3]);
        cli.write(format!("logs/trailing.{}", container.name()), [&whole[..], b"trailing bytes"].concat());
    }
    cli.write("logs/large-and-cut.zst", &compress(Container::Zstd, &random_bytes(1, 6 << 20))[..5 << 20]);
    cli.write("logs/vast.zst", compress(Container::Zstd, &vec![0; 1 << 20]).repeat(200));
    let ran = cli.ok("compress logs --json").said("vast.zst: it is stored as it is").said("over 1000 times its size");
    assert_eq!((ran.counts(), &ran.json()["objects_decoded"]), ([10, 0, 0], &0.into()));
    assert_eq!(cli.ok("jobs show 1 --json").json()["notes"].as_array().unwrap().len(), 10);
    assert_same_tree(&cli.extracted("logs"), &cli.tree("logs"));
}

#[test]
#[cfg(target_os = "linux")]
fn i7_odd_local_names_come_back_and_what_is_no_file_is_reported() {
    let cli = Cli::new();
    for name in
        [&b"a b+%?#=:"[..], b"line\nfeed", b"not \xff utf-8", b"A", b"a", b"-dash", &[b'n'; 255], "コード".as_bytes()]
    {
        cli.write(std::path::Path::new("logs").join(OsStr::from_bytes(name)), name);
    }
    let wanted = cli.tree("logs");
    symlink("loop", cli.path("logs/loop")).unwrap();
    symlink("..", cli.path("logs/up")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, cli.path("logs/fifo"), 0o600.into()).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(cli.path("logs/socket")).unwrap();
    let ran = cli.ok("compress logs --json").said("loop: it is a symlink").said("up: it is a symlink");
    assert_eq!(ran.said("fifo: it is a FIFO").said("socket: it is a socket").counts(), [8, 0, 0]);
    assert_same_tree(&cli.extracted("logs"), &wanted);
}

#[test]
fn j16_a_source_that_gives_nothing_because_it_is_skipped_is_an_error() {
    let cli = Cli::new();
    cli.write("elsewhere/app.log", "line\n");
    cli.script("", "mkfifo fifo; ln -s nowhere dangling; mkdir links; ln -s ../elsewhere/app.log links/app.log")
        .exited(0);
    cli.script("", "cat elsewhere/app.log | logbale compress /dev/stdin").exited(1).said("it is a FIFO or pipe");
    for (source, what) in [("elsewhere fifo", "a FIFO"), ("/dev/null", "a device"), ("dangling", "a symlink")] {
        cli.run(&format!("compress {source}")).exited(1).said(&format!("it is {what}"));
    }
    cli.run("sources add fifo").exited(1).said("it is a FIFO");
    assert!(!cli.path("home").exists());
    cli.run("compress links").exited(1).said("all that it holds was skipped").printed("1 failed");
    cli.run("compress home/catalog.db").exited(1).said("it is one of logbale's own files");
    cli.run("compress /proc/version").exited(1).said("it has content but no size");
    // Once a directory has given logs, it is no error that only links are left.
    cli.write_old("links/real.log", "line\n");
    cli.ok("compress links --delete-sources").printed("deleted 1 source");
    cli.ok("compress links --delete-sources");
}

#[test]
fn many_tiny_objects_are_extracted_whole_and_spare_what_is_there() {
    let cli = Cli::new();
    (0..300).for_each(|index| {
        cli.write_old(&format!("logs/{}/{index}", index % 7), format!("line {index}\n").repeat(index))
    });
    cli.write("logs/packed.gz", compress(Container::Gzip, b"packed\n"));
    cli.ok("compress logs");
    cli.write("out/1/1", "mine");
    cli.write("out/2/2", "line 2\n".repeat(2));
    let tally = cli.run("extract logs --to out --json").exited(1).json();
    assert_eq!(["objects_extracted", "objects_already_there", "objects_failed"].map(|key| &tally[key]), [299, 1, 1]);
    assert_eq!(std::fs::read(cli.path("out/1/1")).unwrap(), b"mine");
    cli.ok("extract logs --to out --overwrite");
    assert_eq!(cli.tree("out"), cli.tree("logs"));
    let modified = |root: &str| cli.path(root).join("3/3").metadata().unwrap().modified().unwrap();
    cli.ok("extract logs --to again");
    assert_eq!((cli.tree("again"), modified("again")), (cli.tree("logs"), modified("logs")));
}
