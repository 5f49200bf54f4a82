//! `verify` and `rebuild`.

use std::fs;
use std::path::PathBuf;

use logbale_records::Container;

use crate::inputs::compress;
use crate::support::assert_same_tree;
use crate::support::cli::Cli;
use crate::support::s3_server::S3Server;

/// Three archives, of three objects each.
fn archived() -> (Cli, Vec<PathBuf>) {
    let cli = Cli::new();
    logbale_examples::write_tree(&cli.path("logs"), 3, 10_000).unwrap();
    cli.ok("compress logs --target-archive-size 35kB");
    let names = cli.archive_files().into_iter().filter(|name| name.ends_with(".bale"));
    let paths = names.map(|name| cli.path("home/archives/default").join(name)).collect();
    (cli, paths)
}

fn lose_catalog(cli: &mut Cli) {
    cli.database = crate::support::database::new_database();
    ["", "-wal", "-shm"].iter().for_each(|suffix| drop(fs::remove_file(cli.path(format!("home/catalog.db{suffix}")))));
}

#[test]
fn verify_names_what_is_damaged_cut_or_missing_and_it_can_be_archived_again() {
    let (cli, archives) = archived();
    cli.ok("compress logs/day-01 --dataset other");
    assert!(cli.ok("verify").stdout.starts_with("verified 4 archives, 12 objects"));
    let mut bytes = fs::read(&archives[0]).unwrap();
    bytes[20] ^= 4;
    fs::write(&archives[0], &bytes).unwrap();
    fs::write(&archives[1], &bytes[..100]).unwrap();
    fs::remove_file(&archives[2]).unwrap();
    let name = |index: usize| archives[index].file_name().unwrap().display().to_string();
    let ran = cli.run("verify").exited(1).said(&format!("{} is damaged: one of its blocks", name(0)));
    let ran =
        ran.said(&format!("{} is damaged: it does not end", name(1))).said(&format!("{}: it does not exist", name(2)));
    assert_eq!(ran.stdout.lines().filter(|line| line.starts_with("affected: ")).count(), 9);
    cli.run("verify --against logs").exited(1);
    cli.ok("verify --dataset other");

    assert_eq!(cli.run("verify --forget-lost --json").exited(1).json_lines().pop().unwrap()["objects_forgotten"], 9);
    assert_eq!(cli.ok("compress logs --json").counts(), [9, 0, 0]);
    cli.ok("verify --against logs");
}

#[test]
fn what_was_forgotten_while_a_disk_was_away_comes_back_by_rebuild() {
    let (cli, _) = archived();
    fs::rename(cli.path("home/archives"), cli.path("away")).unwrap();
    cli.run("verify --forget-lost").exited(1).said("9 objects forgotten");
    assert_eq!(cli.ok("rebuild away --json").json()["objects_added"], 9);
    cli.ok("verify --against logs");
}

#[test]
fn a_rebuild_prefers_the_archive_that_replaced_a_damaged_one_and_never_a_copy() {
    let (mut cli, archives) = archived();
    let mut bytes = fs::read(&archives[0]).unwrap();
    bytes[20] ^= 4;
    cli.write(PathBuf::from("backup").join(archives[0].file_name().unwrap()), &bytes);
    cli.ok("rebuild backup");
    cli.ok("verify");
    fs::write(&archives[0], bytes).unwrap();
    cli.run("verify --forget-lost").exited(1);
    cli.ok("compress logs");
    lose_catalog(&mut cli);
    assert_eq!(cli.ok("rebuild home/archives --json").json()["objects_added"], 9);
    cli.ok("verify --against logs");
}

#[test]
fn an_archive_that_was_padded_or_swapped_for_its_like_is_not_sound() {
    let cli = Cli::new();
    for (dataset, text) in [("default", "one"), ("defaulx", "two")] {
        cli.write("logs/x", text);
        cli.ok(&format!("compress logs --dataset {dataset}"));
    }
    let path = cli.path("home/archives/default").join(&cli.archive_files()[0]);
    let (own, other) = (fs::read(&path).unwrap(), cli.tree("home/archives/defaulx").pop_first().unwrap().1);
    fs::write(&path, [&own[..], b"\n"].concat()).unwrap();
    cli.run("verify").exited(1).said("other bytes follow its end");
    fs::write(&path, &other).unwrap();
    cli.run("verify").exited(1).said("is damaged");
}

#[test]
fn against_lists_the_sources_that_have_no_copy() {
    let (cli, _) = archived();
    cli.write("logs/old.gz", compress(Container::Gzip, b"old\n"));
    cli.ok("compress logs");
    let mut bytes = fs::read(cli.path("logs/day-01/access.log")).unwrap();
    cli.write("logs/day-01/access.log", &bytes);
    assert!(cli.ok("verify --against logs").stdout.contains("compared 10 source objects: each is archived"));
    bytes[0] ^= 1;
    cli.write("logs/day-01/access.log", &bytes);
    cli.write("logs/new", "");
    let problems = cli.run("verify --against logs --json").exited(1).json_lines();
    assert_eq!(
        [&problems[0]["problem"], &problems[1]["problem"], &problems[2]["sources_unmatched"]],
        [&"differs".into(), &"not archived".into(), &serde_json::json!(2)]
    );
    cli.run("verify --against nowhere").exited(1).said("there is nothing at");
}

#[test]
fn sha256_prints_what_sha256sum_would() {
    let cli = Cli::new();
    cli.write("logs/abc", "an older version");
    cli.ok("compress logs");
    cli.write("logs/abc", "abc");
    cli.write("logs/line\nfeed", "");
    cli.ok("compress logs");
    let mut lines: Vec<_> = cli.ok("verify --sha256 --prefix logs").stdout.lines().map(str::to_owned).collect();
    lines.sort();
    let wanted = [
        r"\e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855  line\nfeed",
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  abc",
    ];
    assert_eq!(lines, wanted);
}

#[tokio::test]
async fn a_lost_catalog_is_rebuilt_with_its_datasets_versions_and_times() {
    let (mut cli, _) = archived();
    cli.write(
        "logs/day-01/billing.log",
        [fs::read(cli.path("logs/day-01/billing.log")).unwrap(), b"grown\n".to_vec()].concat(),
    );
    cli.ok("compress logs");
    cli.ok("compress logs/day-02 --dataset other");
    let state =
        |cli: &Cli| ["ls", "datasets list", "grep order --count --until 2026-01-02"].map(|line| cli.ok(line).stdout);
    let before = state(&cli);
    lose_catalog(&mut cli);
    cli.run("rebuild logs").exited(1).said("there are no archives");
    assert_eq!(cli.ok("rebuild home/archives --json").json()["objects_added"], 13);
    assert_eq!(state(&cli), before);
    assert_eq!(cli.ok("rebuild home/archives --json").json()["archives_known"], 5);
    assert_eq!(cli.ok("compress logs --json").counts(), [0, 9, 0]);
    assert_same_tree(&cli.extracted("logs"), &cli.tree("logs"));
    cli.backdoor().await.assert_tidy().await;
}

#[test]
fn an_unmarked_archive_gives_only_what_is_held_nowhere_else() {
    let (mut cli, archives) = archived();
    let lines = cli.ok("grep . --count").stdout;
    archives.iter().for_each(|archive| fs::remove_file(archive.with_extension("bale.ok")).unwrap());
    lose_catalog(&mut cli);
    cli.ok("compress logs --include day-01|shop");
    lose_catalog(&mut cli);
    let rebuilt = cli.ok("rebuild home/archives --json").json();
    assert_eq!([&rebuilt["archives_added"], &rebuilt["archives_unneeded"], &rebuilt["objects_added"]], [3, 1, 9]);
    assert_eq!(cli.ok("grep . --count").stdout, lines);
    cli.ok("verify --against logs");
}

#[test]
fn rebuild_goes_on_past_a_damaged_archive_and_follows_archives_that_moved() {
    let server = S3Server::start();
    let (mut cli, archives) = archived();
    cli.endpoint = server.endpoint.clone();
    fs::write(&archives[0], "junk").unwrap();
    cli.tree("home/archives")
        .into_iter()
        .for_each(|(path, bytes)| server.bucket.put(&format!("moved/{}", path.display()), bytes));
    fs::remove_dir_all(cli.path("home/archives")).unwrap();
    assert_eq!(cli.run("rebuild s3://logs/moved --json").exited(1).said("is damaged").json()["archives_moved"], 2);
    assert_eq!(cli.run("verify --json").exited(1).json_lines().pop().unwrap()["objects_affected"], 3);
}

/// Makes `change` to an archive's manifest, with the same length and a right checksum.
fn rewrite_manifest(path: &std::path::Path, change: (&[u8], &[u8])) {
    let mut bytes = std::fs::read(path).unwrap();
    let summed = bytes.len() - 10;
    let start = summed - 4 - u32::from_le_bytes(bytes[summed - 4..summed].try_into().unwrap()) as usize;
    let at = bytes[..summed].windows(change.0.len()).rposition(|window| window == change.0).unwrap();
    bytes[at..at + change.1.len()].copy_from_slice(change.1);
    let sum = crc32fast::hash(&bytes[start..summed]).to_le_bytes();
    bytes[summed..summed + 4].copy_from_slice(&sum);
    std::fs::write(path, bytes).unwrap();
}

#[test]
fn j17_an_archive_from_a_newer_logbale_is_no_damage_and_nothing_is_forgotten_for_it() {
    // A block's codec, what it starts at, and a kind of store. `rebuild` decodes no block.
    for change in [(&b"\xa5codec"[..], &b"\xa5codec\x63"[..]), (b"\xa6object", b"\xa6column"), (b"local", b"novel")] {
        let cli = Cli::new();
        cli.write_old("logs/x", "line\n");
        cli.ok("compress logs --to out");
        rewrite_manifest(&cli.path("out/default").join(&cli.names("out/default")[0]), change);
        for (command, code) in
            [("verify --forget-lost", 1), ("grep line", 2), ("rebuild out", 1), ("compress logs --delete-sources", 1)]
                .into_iter()
                .filter(|(command, _)| !command.starts_with("rebuild") || !change.0.ends_with(b"codec"))
        {
            let ran = cli.run(command).exited(code).said("was written by a newer logbale");
            assert!(["damaged", "backup", "forgotten"].iter().all(|word| !ran.stderr.contains(word)), "{ran:?}");
        }
        assert_eq!((cli.ok("ls").stdout.lines().count(), cli.names("logs").len()), (1, 1));
    }
}
