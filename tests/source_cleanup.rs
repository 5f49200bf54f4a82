//! `compress --delete-sources`: when a source goes, and when it stays.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::sync::atomic::Ordering;

use logbale_records::Container;
use logbale_task_io::SourceCleanup;
use rustix::process::Signal;

use crate::inputs::compress;
use crate::s3::start;
use crate::support::cli::{BINARY, Cli, Running};
use crate::support::rig::Rig;
use crate::support::s3_server::Fault;
use crate::support::servers::NOBODY;
use crate::support::{assert_same_tree, until};

const FROM_S3: &str = "compress s3://logs/in --to s3://logs/archives --delete-sources";

#[test]
fn quiet_local_sources_go_and_can_be_restored() {
    let cli = Cli::new();
    ["logs/a", "logs/sub/b", "logs/kept.txt", "logs2/c"].iter().for_each(|name| cli.write_old(name, name));
    let before = cli.tree("logs");
    cli.ok("compress logs");
    assert_eq!(cli.tree("logs"), before);
    cli.ok("compress logs --exclude txt --delete-sources").printed("deleted 2 sources");
    assert_eq!((cli.names("logs"), cli.names("logs2")), (vec!["kept.txt".to_owned()], vec!["c".to_owned()]));
    assert_same_tree(&cli.extracted("logs"), &before);
    let record = cli.ok("deletions --json").json_lines();
    assert!(
        record.len() == 2 && record.iter().all(|row| row["kind"] == "source" && row["reason"] == "job 2 archived it")
    );
}

#[tokio::test]
async fn d5_a_local_file_stays_until_it_is_quiet_and_closed_and_for_good_if_it_grows() {
    let cli = Cli::new();
    ["logs/fresh", "logs/grows"].iter().for_each(|name| cli.write(name, "line\n"));
    cli.write_old("logs/open", "line\n");
    let append = |name| std::fs::OpenOptions::new().append(true).open(cli.path(name)).unwrap();
    let logger = append("logs/open");
    cli.ok("compress logs --delete-sources")
        .printed("deleted 0 sources")
        .printed("1 stay while a program has them open");
    append("logs/grows").write_all(b"more\n").unwrap();
    drop(logger);
    until("the closed file goes", async || cli.ok("clean --json").json()["sources_deleted"] == 1).await;
    assert_eq!(cli.names("logs"), ["fresh", "grows"]);
    cli.backdoor().await.run("UPDATE tombstones SET due_ms = 0").await;
    cli.ok("clean").printed("1 kept, since they are no longer what was archived");
    assert_eq!(std::fs::read(cli.path("logs/grows")).unwrap(), b"line\nmore\n");
    assert_eq!(cli.names("logs"), ["grows"]);
}

#[tokio::test]
async fn a_local_file_is_hashed_again_before_it_is_unlinked() {
    let cli = Cli::new();
    cli.write("logs/x", "content");
    cli.ok("compress logs --delete-sources");
    // As if its bytes had changed and its times had not.
    let (mut backdoor, hash) = (cli.backdoor().await, blake3::hash(b"content"));
    let mut page = backdoor.bytes("SELECT entries FROM object_pages").await;
    let at = page.windows(16).position(|part| part == &hash.as_bytes()[..16]).unwrap();
    page[at] ^= 1;
    backdoor.run_with("UPDATE object_pages SET entries = ?", page).await;
    backdoor.run("UPDATE tombstones SET due_ms = 0").await;
    assert_eq!(cli.ok("clean --json").json()["sources_changed"], 1);
    assert_eq!(cli.names("logs"), ["x"]);
}

#[test]
fn a_remote_source_needs_a_destination_and_a_compressed_one_needs_consent() {
    let (server, cli) = start();
    server.bucket.put("in/plain", "text");
    server.bucket.put("in/packed", compress(Container::Gzip, b"text"));
    cli.run("compress s3://logs/in --delete-sources").exited(2).said("--to");
    cli.ok(FROM_S3).printed("deleted 1 source").printed("--accept-recompression");
    assert_eq!(server.bucket.keys("in/"), ["packed"]);
    cli.ok(&format!("{FROM_S3} --accept-recompression")).printed("deleted 1 source");
    cli.ok(FROM_S3).printed("deleted 0 sources");
    assert_eq!(cli.ok("cat s3://logs/in/packed").stdout, "text");
}

#[test]
fn d6_a_server_that_ignores_conditions_is_refused_unless_its_keys_are_write_once() {
    let (server, cli) = start();
    server.bucket.put("in/x", "x");
    server.bucket.0.lock().ignores_conditions = true;
    cli.run(FROM_S3).exited(1).said("ignores the conditions of deletes").said("--write-once");
    assert!(server.bucket.keys("") == ["in/x"] && !cli.path("home").exists());
    cli.ok(&format!("{FROM_S3} --write-once")).printed("deleted 1 source");
}

#[test]
fn a_source_stays_if_its_archive_does_not_read_back() {
    let cli = Cli::new();
    cli.write_old("logs/x", "the only good copy\n");
    cli.ok("compress logs");
    let archive = cli.path("home/archives/default").join(&cli.archive_files()[0]);
    let mut bytes = std::fs::read(&archive).unwrap();
    bytes[0] ^= 1;
    std::fs::write(&archive, bytes).unwrap();
    cli.run("compress logs --delete-sources").exited(1).said("is damaged").said("its sources are kept");
    std::fs::remove_file(archive).unwrap();
    cli.run("compress logs --delete-sources").exited(1).said("its sources stay");
    cli.ok("jobs cancel 3");
    cli.ok("clean");
    assert_eq!(cli.names("logs"), ["x"]);
}

#[tokio::test]
async fn a_source_stays_while_a_job_for_another_dataset_needs_it() {
    let mut rig = Rig::with_logs(3).await;
    rig.dataset = "other".to_owned();
    let waiting = rig.listed_job(&["logs/0.log"]).await;
    (rig.dataset, rig.cleanup) = ("default".to_owned(), Some(SourceCleanup::default()));
    rig.compress(&["logs"]).await;
    let report = rig.clean().await;
    assert_eq!((report.sources_deleted, report.sources_needed), (2, 1));
    assert_eq!(rig.run(waiting).await.totals.objects_archived, 1);
    assert_eq!(rig.clean().await.sources_deleted, 1);
}

#[tokio::test]
async fn ctrl_c_cancels_the_deletes_that_have_not_been_sent() {
    let (server, cli) = start();
    server.bucket.put("in/x", "x");
    let (strikes, running) = (server.inject("GET", ".bale?x-id", Fault::Hang, 1), cli.start(FROM_S3));
    until("the archive is being read back", async || strikes.load(Ordering::SeqCst) > 0).await;
    running.signal(Signal::INT);
    running.wait().exited(1).said("are cancelled");
    cli.ok("clean");
    assert_eq!(server.bucket.keys("in/"), ["x"]);
}

#[tokio::test]
async fn a_source_stays_if_its_archive_has_gone_or_is_past_its_retention_by_the_time_of_the_delete() {
    let cli = Cli::new();
    cli.write("logs/x", "x");
    cli.ok("compress logs --to out --delete-sources");
    std::fs::rename(cli.path("out"), cli.path("away")).unwrap();
    cli.backdoor().await.run("UPDATE tombstones SET due_ms = 0").await;
    cli.run("clean").exited(1).said("is missing or has changed");

    std::fs::rename(cli.path("away"), cli.path("out")).unwrap();
    cli.ok("datasets set --retain 1d");
    cli.backdoor().await.run("UPDATE archives SET published_ms = 0").await;
    cli.ok("compress logs --to out --delete-sources --quiet-for 0s").printed("deleted 0 sources");
    assert_eq!(cli.names("logs"), ["x"]);
}

#[test]
fn an_archive_in_the_home_never_becomes_the_only_copy_of_a_remote_source() {
    let (server, cli) = start();
    server.bucket.put("in/x", "x");
    cli.ok("compress s3://logs/in");
    cli.run(FROM_S3).exited(1).said("is in the home");
    assert_eq!(server.bucket.keys("in/"), ["x"]);
}

#[test]
fn every_name_of_a_hard_linked_file_goes() {
    let cli = Cli::new();
    cli.write_old("logs/a", "x");
    std::fs::hard_link(cli.path("logs/a"), cli.path("logs/b")).unwrap();
    cli.ok("compress logs --delete-sources").printed("deleted 2 sources");
}

#[test]
fn a_hold_keeps_its_sources_from_the_jobs_of_other_datasets() {
    let cli = Cli::new();
    cli.write_old("logs/x", "x");
    cli.ok("compress logs --dataset held");
    cli.ok("datasets hold held");
    cli.ok("compress logs --delete-sources").printed("deleted 0 sources");
    cli.ok("datasets release held");
    assert_eq!(cli.ok("clean --json").json()["sources_deleted"], 1);
}

#[test]
#[ignore = "needs root, to run as another user: run `task test-servers`"]
fn d13_a_file_stays_unless_it_is_proven_to_have_no_writer() {
    let cli = Cli::new();
    ["logs/roots", "logs/open", "logs/closed"].iter().for_each(|name| cli.write_old(name, "line\n"));
    std::fs::copy(BINARY, cli.path("logbale")).unwrap();
    for path in ["", "logs", "logs/open", "logs/closed"] {
        std::os::unix::fs::chown(cli.path(path), Some(NOBODY), None).unwrap();
    }
    let run =
        |line: &str| Running::of(cli.program(cli.path("logbale")).args(line.split(' ')).uid(NOBODY)).wait().exited(0);
    let _loggers =
        ["logs/roots", "logs/open"].map(|name| std::fs::File::options().append(true).open(cli.path(name)).unwrap());
    run("compress logs --delete-sources")
        .printed("deleted 1 source")
        .printed("1 stay while a program has them open")
        .printed("1 stay, since they are another user's");
    assert_eq!(run("clean --json").json()["sources_maybe_open"], 1);
    assert_eq!(cli.names("logs"), ["open", "roots"]);
}

#[tokio::test]
#[ignore = "needs strace: run `task test-servers`"]
async fn d13_a_writer_who_comes_during_the_delete_gets_the_file_back() {
    let cli = Cli::new();
    cli.write("logs/x", "first\n");
    cli.ok("compress logs --delete-sources");
    cli.backdoor().await.run("UPDATE tombstones SET due_ms = 0").await;
    let delay = "-f -o trace -e trace=renameat2 -e inject=renameat2:delay_enter=2000000:when=2";
    let cleaning = Running::of(cli.program("/usr/bin/strace").args(delay.split(' ')).args([BINARY, "clean"]));
    until("it is about to go", async || {
        std::fs::read_to_string(cli.path("trace")).is_ok_and(|trace| trace.matches("\"x\"").count() > 1)
    })
    .await;
    std::fs::File::options().append(true).open(cli.path("logs/x")).unwrap().write_all(b"second\n").unwrap();
    cleaning.wait();
    assert_eq!(cli.tree("logs").into_values().collect::<Vec<_>>(), [b"first\nsecond\n"]);
}

#[tokio::test]
async fn d4_a_source_with_two_tombstones_is_recorded_once() {
    let cli = Cli::new();
    cli.write("logs/x", "x");
    cli.ok("compress logs --delete-sources");
    cli.ok("compress logs --delete-sources --dataset other");
    let mut backdoor = cli.backdoor().await;
    backdoor.run("UPDATE tombstones SET due_ms = 0 WHERE job_id = 1").await;
    assert_eq!(cli.ok("clean --json").json()["sources_deleted"], 1);
    backdoor.run("UPDATE tombstones SET due_ms = 0").await;
    assert_eq!(cli.ok("clean --json").json()["sources_deleted"], 0);
    assert_eq!((cli.ok("deletions").stdout.lines().count(), backdoor.count("tombstones").await), (1, 0));
}

#[test]
fn d4_the_same_bytes_that_are_written_and_deleted_again_are_recorded_again() {
    let (server, cli) = start();
    for _ in 0..2 {
        server.bucket.put("in/x", "x");
        cli.ok(FROM_S3).printed("deleted 1 source");
    }
    assert_eq!(cli.ok("deletions").stdout.lines().count(), 2);
}
