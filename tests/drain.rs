//! The cleaner's drain, under throttling and replies that cannot be trusted.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use logbale_cleaner::{Chores, Cleaner, Report};
use logbale_store::{Error, ErrorKind, Operation};
use logbale_task_io::SourceCleanup;
use parking_lot::Mutex;

use crate::s3::start;
use crate::support::rig::Rig;
use crate::support::s3_server::Fault;
use crate::support::until;

const COMPRESS: &str = "compress s3://logs/in --to s3://logs/archives --delete-sources --json";

/// A rig whose job has archived `count` sources, and has yet to delete them.
async fn with_spent_sources(count: usize) -> Rig {
    let mut rig = Rig::new().await;
    (0..count).for_each(|index| rig.put(&format!("logs/{index}"), "x"));
    rig.cleanup = Some(SourceCleanup::default());
    rig.compress(&["logs"]).await;
    rig
}

async fn cycle(cleaner: &Cleaner) -> Report {
    let report = Mutex::default();
    cleaner.run_cycle(Chores::Everything, &report).await.unwrap();
    report.into_inner()
}

#[tokio::test]
async fn d1_under_throttling_the_backlog_only_shrinks_and_no_confirmed_key_is_sent_again() {
    let (rig, share) = (with_spent_sources(200).await, Arc::new(Mutex::new(0.3)));
    let (random, confirmed, throttles) =
        (Mutex::new(fastrand::Rng::with_seed(1)), Mutex::new(HashSet::new()), share.clone());
    rig.memory.inject(move |operation, key| match operation {
        Operation::Delete if random.lock().f64() < *throttles.lock() => {
            Err(Error::new(ErrorKind::Throttled, "SlowDown"))
        }
        Operation::Delete => {
            assert!(confirmed.lock().insert(key.clone()), "{key} was sent again");
            Ok(())
        }
        _ => Ok(()),
    });
    let (cleaner, mut backlog, mut throttled) = (rig.cleaner(), 200, 0);
    for round in 0.. {
        *share.lock() = if (1..5).contains(&round) { 1.0 } else { 0.3 };
        let report = cycle(&cleaner).await;
        assert_eq!((report.sources_deleted + report.throttled, report.failed), (backlog, 0));
        (backlog, throttled) = (backlog - report.sources_deleted, throttled + report.throttled);
        assert_eq!(
            (rig.catalog.backlog(None).await.unwrap().due, rig.stored("logs/").len() as u64),
            (backlog, backlog)
        );
        if backlog == 0 {
            break;
        }
    }
    let tally = cleaner.counts().tally();
    assert!((tally.deleted, tally.throttled, tally.failed) == (200, throttled, 0) && throttled > 200, "{tally:?}");
}

#[test]
fn d1_slow_downs_inside_a_reply_and_as_whole_replies_only_delay() {
    let (server, cli) = start();
    (0..40).for_each(|index| server.bucket.put(&format!("in/{index}"), index.to_string()));
    let mut random = fastrand::Rng::with_seed(1);
    server.bucket.0.lock().refuses_key =
        Some(Box::new(move |key| (random.f64() < 0.3 && !key.contains("partial")).then_some("SlowDown")));
    server.inject_at("POST", "delete", Fault::Refuse(503, "SlowDown"), 2..4);
    assert_eq!(cli.ok(COMPRESS).json()["sources_deleted"], 40);
    assert!(server.bucket.keys("in/").is_empty());
}

#[tokio::test]
async fn a_service_backs_off_while_its_cycles_drain_nothing() {
    let (rig, sent) = (with_spent_sources(1).await, Arc::new(Mutex::new(Vec::new())));
    let times = sent.clone();
    rig.memory.inject(move |operation, _| match operation {
        Operation::Delete => {
            times.lock().push(std::time::Instant::now());
            Err(Error::new(ErrorKind::Throttled, "SlowDown"))
        }
        _ => Ok(()),
    });
    let cleaner = rig.cleaner();
    tokio::select! {
        ended = cleaner.serve(Duration::from_millis(1)) => panic!("{ended:?}"),
        () = until("it tries a second time", async || sent.lock().len() == 2) => {}
    }
    let sent = sent.lock();
    assert!(sent[1] - sent[0] >= Duration::from_secs(1));
}

#[tokio::test]
async fn d2_only_the_keys_that_a_reply_confirms_are_dropped() {
    let (server, cli) = start();
    (0..6).for_each(|index| server.bucket.put(&format!("in/{index}"), index.to_string()));
    server.bucket.0.lock().refuses_key = Some(Box::new(|key| (key == "in/0").then_some("AccessDenied")));
    server.bucket.0.lock().garbles_reply = Some(|deleted| {
        deleted.reverse();
        deleted
            .iter_mut()
            .filter(|object| object.key.as_deref() == Some("in/3"))
            .for_each(|object| object.key = Some("invented".into()));
        deleted.retain(|object| object.key.as_deref() != Some("in/4"));
    });
    let ran = cli.run(COMPRESS).exited(1).said("in/4 stays: the server's reply left it out");
    assert_eq!((&ran.json()["sources_deleted"], &ran.json()["cleanup"]["failed"]), (&3.into(), &3.into()));
    let left = cli.backdoor().await.texts("SELECT object_key FROM tombstones ORDER BY 1").await;
    assert_eq!(left, ["in/0", "in/3", "in/4"]);
}

#[tokio::test]
async fn d3_a_key_that_is_denied_for_good_blocks_no_other() {
    let rig = with_spent_sources(2500).await;
    rig.memory.inject(|operation, key| match (operation, key.file_name()) {
        (Operation::Delete, b"0") => Err(Error::new(ErrorKind::Denied, "access is denied")),
        _ => Ok(()),
    });
    for deleted in [2499, 0] {
        let report = rig.clean().await;
        assert_eq!((report.sources_deleted, report.failed, report.throttled), (deleted, 1, 0));
        assert_eq!(
            (report.problems[0].0.key.to_string().as_str(), report.problems[0].1.as_str()),
            ("logs/0", "access is denied")
        );
    }
    rig.memory.heal();
    rig.assert_tidy().await;
}

#[tokio::test]
async fn d4_a_replay_after_a_kill_spares_the_new_object() {
    let (server, cli) = start();
    ["again", "gone"].iter().for_each(|name| server.bucket.put(&format!("in/{name}"), "old"));
    // The first two batches are the test of the server's conditions.
    let strikes = server.inject_at("POST", "delete", Fault::ApplyAndHang, 2..3);
    let running = cli.start(COMPRESS);
    until("the delete is applied", async || strikes.load(std::sync::atomic::Ordering::SeqCst) > 0).await;
    running.kill();
    assert!(server.bucket.keys("in/").is_empty());
    server.bucket.put("in/again", "new");
    let cleaned = cli.ok("clean --json").json();
    assert_eq!((&cleaned["sources_deleted"], &cleaned["sources_changed"]), (&1.into(), &1.into()));
    assert_eq!(server.bucket.keys("in/"), ["again"]);
    cli.backdoor().await.assert_tidy().await;
}

#[tokio::test]
async fn a_missing_bucket_confirms_nothing() {
    let (server, cli) = start();
    server.bucket.put("in/x", "x");
    server.inject_at("POST", "delete", Fault::Refuse(404, "NoSuchBucket"), 2..3);
    cli.run(COMPRESS).exited(1).said("the bucket logs does not exist");
    assert_eq!(cli.backdoor().await.count("tombstones").await, 1);
}
