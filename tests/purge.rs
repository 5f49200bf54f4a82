//! `logbale purge`.

use std::collections::BTreeSet;

use logbale_store::{Deletion, Directory, Doomed, Store};

use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::s3_server::Fault;

#[test]
fn d9_a_test_run_lists_exactly_what_the_real_run_deletes() {
    let keys = [
        "logs",
        "logs/a.log",
        "logs/b.tmp",
        "logs/sub/c.tmp",
        "logs/",
        "logs//d",
        "logs/e\n",
        "logs2/f.tmp",
        "logs.tmp",
        "x",
    ];
    for (flags, count) in [
        ("logs", 7),
        ("logs/", 6),
        ("logs --regex tmp$", 2),
        ("logs --regex ^logs/", 0),
        ("logs --raw-prefix", 9),
        ("log", 0),
    ] {
        let (server, cli) = start();
        keys.iter().for_each(|key| server.bucket.put(key, *key));
        let tested = cli.ok(&format!("purge s3://logs/{flags}")).said(&server.endpoint.url).said("mode      test");
        assert_eq!((server.bucket.keys("").len(), tested.stdout.lines().count()), (keys.len(), count), "{flags}");
        cli.ok(&format!("purge s3://logs/{flags} --mode delete"));
        let left = server.bucket.keys("");
        let gone = keys
            .iter()
            .filter(|key| !left.iter().any(|left| left == *key))
            .map(|key| format!("s3://logs/{}", key.escape_default()));
        assert_eq!(gone.collect::<BTreeSet<_>>(), tested.stdout.lines().map(str::to_owned).collect(), "{flags}");
    }
}

#[test]
fn d9_a_whole_bucket_and_archives_go_only_when_asked_for() {
    let (server, cli) = start();
    server.bucket.put("in/x", "x");
    cli.ok("compress s3://logs/in --to s3://logs/archives");
    for whole in ["s3://logs", "s3://logs/", "s3://logs/ --raw-prefix", "/"] {
        cli.run(&format!("purge {whole}")).exited(2).said("--whole-bucket");
    }
    cli.ok("purge s3://logs --whole-bucket --mode delete").printed("2 spared");
    assert_eq!(server.bucket.keys("archives/").len(), server.bucket.keys("").len());
    cli.ok("purge s3://logs --whole-bucket --include-archives --mode delete").printed("deleted 2 objects");
}

#[test]
fn d9_a_local_purge_keeps_to_its_scope_and_follows_no_symlink() {
    let cli = Cli::new();
    ["logs/old", "logs/sub/old", "logs2/old", "elsewhere/old"].iter().for_each(|name| cli.write_old(name, "x"));
    cli.write("logs/new", "x");
    std::os::unix::fs::symlink(cli.path("elsewhere"), cli.path("logs/link")).unwrap();
    std::os::unix::fs::symlink(cli.path("elsewhere"), cli.path("lo")).unwrap();
    assert_eq!(cli.ok("purge logs/ --raw-prefix").stdout.lines().count(), 3);
    assert_eq!(cli.ok("purge lo --raw-prefix").stdout.lines().count(), 4);
    cli.ok("purge logs --older-than 30d --mode delete").printed("deleted 2 objects");
    assert_eq!(cli.names("logs"), ["link/old", "new"]);
    cli.ok("compress logs2");
    cli.ok("purge . --mode delete");
    assert_eq!(cli.ok("cat logs2/old").stdout, "x");
}

#[tokio::test]
async fn d9_a_symlink_that_is_swapped_in_after_the_listing_is_not_followed() {
    let cli = Cli::new();
    cli.write("logs/sub/x", "x");
    let (store, key) = (Directory::new(cli.path("logs")), "sub/x".into());
    let version = Some(store.head(&key).await.unwrap().version);
    std::fs::rename(cli.path("logs/sub"), cli.path("elsewhere")).unwrap();
    std::os::unix::fs::symlink(cli.path("elsewhere"), cli.path("logs/sub")).unwrap();
    assert_eq!(
        store.delete(&[Doomed { key, version }]).await,
        [Deletion::Failed("sub on its path is a symlink".into())]
    );
    assert_eq!(cli.names("elsewhere"), ["x"]);
}

#[test]
fn a_delete_mode_that_is_not_typed_needs_a_yes() {
    let (server, cli) = start();
    ["in/a.tmp", "in/b"].iter().for_each(|key| server.bucket.put(key, "x"));
    cli.write(
        ".env",
        "LOGBALE_PURGE_MODE=delete\nLOGBALE_PURGE_REGEX=tmp\nLOGBALE_PURGE_CONCURRENCY=2\nLOGBALE_LOG_LEVEL=debug",
    );
    cli.run("purge s3://logs/in").exited(2).said("mode      delete").said("--yes");
    cli.ok("purge s3://logs/in --mode test");
    assert_eq!(server.bucket.keys("in/").len(), 2);
    cli.ok("purge s3://logs/in --yes").said("matching \"tmp\"").said("deleted s3://logs/in/a.tmp");
    assert_eq!(server.bucket.keys("in/"), ["b"]);
}

#[test]
fn d3_a_purge_halts_at_a_failure_or_goes_on_and_retries_after_its_first_pass() {
    let (server, cli) = start();
    (1000..3500).for_each(|index| server.bucket.put(&format!("in/{index}"), ""));
    server.bucket.0.lock().refuses_key = Some(Box::new(|key| (key == "in/1000").then_some("AccessDenied")));
    let halted = cli
        .run("purge s3://logs/in --mode delete --concurrency 1 --json")
        .exited(1)
        .said("in/1000: access is denied")
        .json();
    assert_eq!((&halted["deleted"], &halted["halted"]), (&999.into(), &true.into()));

    let sent = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let log = sent.clone();
    server.bucket.0.lock().refuses_key = Some(Box::new(move |key| {
        let is_first = !log.lock().iter().rev().take(1600).any(|earlier| earlier == key);
        log.lock().push(key.to_owned());
        (key == "in/1000" || (key == "in/3499" && is_first)).then_some("AccessDenied")
    }));
    let went_on = cli.run("purge s3://logs/in --mode delete --on-error continue --retries 2 --json").exited(1).json();
    assert_eq!((&went_on["deleted"], &went_on["failed"]), (&1500.into(), &1.into()));
    assert_eq!(sent.lock()[1501..].iter().filter(|key| *key == "in/1000").count(), 2);
    assert_eq!(server.bucket.keys("in/"), ["1000"]);
}

#[test]
fn d1_a_purge_outlasts_throttling_and_lost_replies_and_counts_them_apart() {
    let (server, cli) = start();
    (0..50).for_each(|index| server.bucket.put(&format!("in/{index}"), ""));
    server.inject("POST", "delete", Fault::Refuse(503, "SlowDown"), 2);
    server.inject("POST", "delete", Fault::LoseReply, 1);
    let totals = cli.ok("purge s3://logs/in --mode delete --retries 0 --json").json();
    assert_eq!([&totals["deleted"], &totals["throttled"], &totals["failed"]], [50, 100, 0]);
}

#[test]
fn d14_a_key_that_is_overwritten_after_the_listing_is_spared_whatever_the_server_does_with_conditions() {
    for (ignores_conditions, new_bytes) in [(false, "new"), (true, "new"), (true, "old")] {
        let (server, cli) = start();
        ["in/a", "in/b", "in/c"].iter().for_each(|key| server.bucket.put(key, "old"));
        server.bucket.0.lock().ignores_conditions = ignores_conditions;
        server.bucket.0.lock().overwrites_after_listing = Some(("in/b", new_bytes));
        let totals = cli.ok("purge s3://logs/in --older-than 30d --mode delete --json").json();
        assert_eq!((&totals["deleted"], &totals["changed"]), (&2.into(), &1.into()));
        assert_eq!(server.bucket.keys(""), ["in/b"]);
        assert_eq!(server.take_requests().contains(&"HEAD /logs/in/a".to_owned()), ignores_conditions);
    }
}
