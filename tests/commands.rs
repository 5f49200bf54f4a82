//! The commands, as a user runs them on local files.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use crate::support::cli::Cli;
use crate::support::{assert_same_tree, read_tree};

fn with_samples() -> Cli {
    let cli = Cli::new();
    logbale_examples::write_tree(&cli.path("logs"), 3, 100_000).unwrap();
    cli
}

fn write_dated(cli: &Cli, path: &str, text: &str, seconds: u64) {
    cli.write(path, text);
    File::open(cli.path(path)).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

#[tokio::test]
async fn logs_are_archived_once_and_come_back() {
    let cli = with_samples();
    let first = cli.ok("compress logs --json");
    let stored: usize = cli.tree("home/archives").values().map(Vec::len).sum();
    let logs: usize = cli.tree("logs").values().map(Vec::len).sum();
    assert_eq!(
        (first.counts(), &first.json()["status"], &first.json()["job_id"]),
        ([9, 0, 0], &"succeeded".into(), &1.into())
    );
    assert_eq!([&first.json()["uncompressed_bytes"], &first.json()["compressed_bytes"]], [logs, stored]);
    assert!(stored * 20 < logs);

    assert_eq!(cli.ok("compress ./logs/../logs/ logs/day-01 --json").counts(), [0, 9, 0]);
    assert_same_tree(&cli.extracted("logs"), &cli.tree("logs"));
    assert_same_tree(&cli.extracted("logs/day-02/"), &cli.tree("logs/day-02"));
    assert_eq!(
        cli.extracted("logs/day-02/access.log").into_keys().collect::<Vec<_>>(),
        ["access.log"].map(std::path::PathBuf::from)
    );
    assert_eq!(
        cli.ok("cat logs/day-01/shop.jsonl").stdout.as_bytes(),
        fs::read(cli.path("logs/day-01/shop.jsonl")).unwrap()
    );
    let mut backdoor = cli.backdoor().await;
    backdoor.assert_tidy().await;
    backdoor.assert_stored(cli.archive_files()).await;
}

#[test]
fn a_home_can_be_moved_and_outlives_its_sources() {
    let cli = with_samples();
    let (wanted, summary) = (cli.tree("logs"), cli.ok("compress logs").stdout);
    assert!(
        summary.contains("9 objects archived")
            && summary.contains("ratio")
            && summary.contains("home/archives/default")
    );
    fs::remove_dir_all(cli.path("logs")).unwrap();
    fs::rename(cli.path("home"), cli.path("a home?#%")).unwrap();
    let ran = crate::support::cli::Running::of(cli.command("extract --to all").env("LOGBALE_HOME", "a home?#%")).wait();
    ran.exited(0);
    assert_same_tree(&read_tree(&cli.path("all").join(cli.path("logs").strip_prefix("/").unwrap())), &wanted);
}

#[test]
fn the_newest_version_is_by_the_sources_time_and_older_ones_stay() {
    let cli = Cli::new();
    for (text, seconds) in [("second", 2000), ("third", 3000), ("first", 1000)] {
        write_dated(&cli, "logs/app.log", text, seconds);
        assert_eq!(cli.ok("compress logs --json").counts(), [1, 0, 0]);
    }
    assert_eq!(cli.ok("cat logs/app.log").stdout, "third");
    assert_eq!(cli.ok("ls --json").json()["modified"], "1970-01-01T00:50:00Z");
    let versions = cli.ok("ls logs --all-versions --json").json_lines();
    let texts: Vec<_> =
        versions.iter().map(|row| cli.ok(&format!("cat logs/app.log --version {}", row["version"])).stdout).collect();
    assert_eq!(texts, ["first", "second", "third"]);
    cli.ok(&format!("extract logs --to out --version {}", versions[1]["version"]));
    assert_eq!(
        fs::metadata(cli.path("out/app.log")).unwrap().modified().unwrap(),
        SystemTime::UNIX_EPOCH + Duration::from_secs(2000)
    );
    cli.run("cat logs/app.log --version 99").exited(1).said("no version 99");
}

#[test]
fn a_prefix_is_a_directory_and_datasets_are_apart() {
    let cli = Cli::new();
    ["logs/x", "logs2/x", "logs.txt", "logs-old/x"].iter().for_each(|path| cli.write(path, path));
    cli.ok("compress logs logs2 logs.txt logs-old");
    assert_eq!(cli.ok("ls logs --json").json()["object"], cli.path("logs/x").to_str().unwrap());
    cli.run("ls log").exited(1).said("has nothing from");
    cli.run("cat logs").exited(1).said("is a directory");
    cli.run("extract --to out --dataset other").exited(1).said("give --dataset one of: default");
    assert_eq!(cli.ok("compress logs --dataset other --json").counts(), [1, 0, 0]);
    assert_eq!(cli.ok("ls --dataset other").stdout.lines().count(), 1);
}

#[test]
fn filters_see_the_path_below_the_source() {
    let cli = with_samples();
    assert_eq!(
        cli.ok(r"compress logs --include \.log$ --exclude ^day-01/ --exclude billing --exclude logs --json").counts(),
        [2, 0, 0]
    );
}

#[test]
fn extract_replaces_a_differing_file_only_when_told_and_follows_no_symlink() {
    let cli = with_samples();
    cli.ok("compress logs");
    cli.write("out/day-01/access.log", "mine");
    cli.write("elsewhere/keep", "");
    symlink(cli.path("elsewhere"), cli.path("out/day-02")).unwrap();
    let ran = cli
        .run("extract logs --to out --json")
        .exited(1)
        .said("exists and differs")
        .said("is a symlink")
        .said("--overwrite");
    assert_eq!([&ran.json()["objects_extracted"], &ran.json()["objects_failed"]], [5, 4]);
    assert_eq!(fs::read(cli.path("out/day-01/access.log")).unwrap(), b"mine");
    cli.run("extract logs --to out --overwrite").exited(1);
    assert_eq!(cli.tree("elsewhere").len(), 1);
    fs::remove_file(cli.path("out/day-02")).unwrap();
    assert_eq!(cli.ok("extract logs --to out --json").json()["objects_already_there"], 6);
    assert_same_tree(&cli.tree("out"), &cli.tree("logs"));
}

#[test]
fn a_damaged_or_missing_archive_is_named_and_the_others_are_extracted() {
    let cli = with_samples();
    cli.ok("compress logs --target-archive-size 350kB");
    let names: Vec<_> = cli.archive_files().into_iter().filter(|name| name.ends_with(".bale")).collect();
    let path = |index: usize| cli.path("home/archives/default").join(&names[index]);
    let mut bytes = fs::read(path(0)).unwrap();
    bytes[100] ^= 1;
    fs::write(path(0), bytes).unwrap();
    fs::remove_file(path(1)).unwrap();
    let ran =
        cli.run("extract logs --to out --json").exited(1).said(&format!("{} is damaged", names[0])).said(&names[1]);
    assert_eq!([&ran.json()["objects_extracted"], &ran.json()["objects_failed"]], [3, 6]);
    assert!(cli.tree("out").iter().all(|(path, bytes)| cli.tree("logs")[path] == *bytes));
}

#[test]
fn everything_written_is_its_owners_alone() {
    let cli = with_samples();
    cli.ok("compress logs");
    cli.ok("extract logs --to out");
    for root in ["home", "out"] {
        for file in cli.tree(root).into_keys() {
            for path in file.ancestors().map(|path| cli.path(root).join(path)) {
                assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
            }
        }
    }
}

#[test]
fn j14_archives_and_the_home_inside_a_source_are_never_ingested() {
    let cli = with_samples();
    cli.write("home/logbale.toml", "level = 2");
    cli.write(".env", "APP_NAME=My App\nAWS_SESSION_TOKEN=secret\nLOGBALE_LEVLE=1");
    cli.ok("jobs list").said("LOGBALE_LEVLE is not one");
    assert_eq!(cli.ok("compress . --json").counts(), [9, 0, 0]);
    assert_eq!(cli.ok("compress . --to logs --dataset other --json").counts(), [9, 0, 0]);
    assert_eq!(cli.ok("compress . --json").counts(), [0, 9, 0]);
}

#[tokio::test]
async fn j5_overlapping_commands_on_a_new_home_keep_one_copy() {
    let cli = with_samples();
    let options = "--target-archive-size 100kB --json";
    let runs = ["logs/day-01 logs/day-02", "logs/day-02 logs/day-03", "logs/day-02 logs/day-03"];
    let counts = runs
        .map(|sources| cli.start(&format!("compress {sources} {options}")))
        .map(|run| run.wait().exited(0).counts());
    assert!(counts.iter().all(|[archived, skipped, _]| archived + skipped == 6));
    assert_eq!(counts.iter().map(|counts| counts[0]).sum::<u64>(), 9);
    assert_same_tree(&cli.extracted("logs"), &cli.tree("logs"));
    cli.backdoor().await.assert_stored(cli.archive_files()).await;
}

#[test]
fn jobs_are_listed_and_shown_and_an_ended_one_stays_ended() {
    let cli = with_samples();
    assert_eq!(cli.ok("jobs list").stdout, "");
    cli.ok("compress logs/day-01");
    cli.ok("compress logs --level 1");
    assert_eq!(cli.ok("jobs list --json").json_lines().iter().map(|job| &job["job_id"]).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(cli.ok("jobs list --limit 1").stdout.lines().count(), 2);
    assert!(cli.ok("jobs show 2").stdout.contains("6 objects archived, 3 already archived"));
    assert_eq!(cli.ok("jobs wait 2 --json").counts(), [6, 3, 0]);
    cli.run("jobs cancel 2").exited(1).said("has already succeeded");
    cli.run("jobs retry 2").exited(1).said("nothing to retry");
    cli.run("jobs show 3").exited(1).said("there is no job 3");
}

#[tokio::test]
async fn a_catalog_from_a_newer_logbale_is_refused() {
    let cli = with_samples();
    cli.ok("compress logs");
    let add = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (9999, '', 1, x'', 0)";
    cli.backdoor().await.run(add).await;
    cli.run("ls").exited(1).said("written by a newer logbale");
}

#[test]
fn completions_know_the_commands_and_each_command_has_an_example() {
    let cli = Cli::new();
    for shell in ["bash", "zsh", "fish"] {
        cli.ok(&format!("completions {shell}")).printed("delete-sources");
    }
    let help = cli.ok("--help").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.len() > 15);
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        cli.ok(&format!("{command} --help")).printed("Example");
    }
    assert!(!cli.path("home").exists());
}
