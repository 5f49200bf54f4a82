//! Jobs over a store that misbehaves, and commits that race.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use async_trait::async_trait;
use logbale_catalog::{ArchiveContents, Commit, JobStatus, TaskResult};
use logbale_examples::{Kind, log};
use logbale_runner_embedded::{EmbeddedRunner, Execute, TaskError};
use logbale_store::{Error, ErrorKind, Operation};
use logbale_task_io::{Message, PlannedTask, TaskInput};
use logbale_worker::Control;

use crate::support::rig::Rig;
use crate::support::{QUICK, random_bytes, until};

fn silence() -> Error {
    Error::new(ErrorKind::Unavailable, "silence")
}

/// Holds every write of an archive until the store is healed. The flag is set once one is stored.
fn hold_write_replies(rig: &Rig) -> Arc<AtomicBool> {
    let stored = Arc::<AtomicBool>::default();
    let flag = stored.clone();
    rig.memory.inject(move |operation, _| {
        flag.fetch_or(*operation == Operation::WriteReply, Ordering::SeqCst);
        if *operation == Operation::WriteReply { Err(silence()) } else { Ok(()) }
    });
    stored
}

/// Runs each task, sends its commit a second time, and the first time reports that it failed.
struct LosesReplies(Arc<Rig>, AtomicU32);

#[async_trait]
impl Execute for LosesReplies {
    fn concurrency(&self) -> usize {
        1
    }

    async fn execute(&self, task: &PlannedTask, control: &Control) -> Result<(), TaskError> {
        let input = Arc::new(TaskInput::from_msgpack(&task.input).unwrap());
        let output = self.0.worker().run(input.clone(), &task.policy, control).await.unwrap().unwrap();
        let name = output.archive.unwrap();
        let stored = self.0.stored(&format!("archives/default/{name}")).pop_first().unwrap().1;
        let manifest = logbale_archive::Manifest::from_tail(&stored, stored.len() as u64).unwrap();
        let archive =
            ArchiveContents::new(name, stored.len() as u64, &manifest, input.objects.iter().map(|object| object.id));
        let again =
            self.0.catalog.commit_if_open(&input, &TaskResult { archive: Some(archive), notes: Vec::new() }).await;
        assert_eq!(again.unwrap(), Commit::Won(output));
        if self.1.fetch_add(1, Ordering::SeqCst).is_multiple_of(2) {
            Err(TaskError::Failed("no reply".into()))
        } else {
            Ok(())
        }
    }
}

#[tokio::test]
async fn j3_a_commit_whose_reply_is_lost_counts_once() {
    let mut rig = Rig::with_logs(4).await;
    rig.options.policy.retries = 1;
    let rig = Arc::new(rig);
    let runner = Arc::new(EmbeddedRunner::new(rig.catalog.clone(), LosesReplies(rig.clone(), 0.into()), QUICK));
    let job = rig.coordinator(runner).run_job(rig.listed_job(&["logs"]).await).await.unwrap();
    assert_eq!((job.status, job.totals.objects_archived), (JobStatus::Succeeded, 4));
    assert_eq!(rig.backdoor().await.count("runner_jobs WHERE state = 'completed'").await, 1);
    rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn j4_a_store_or_sqlite_catalog_that_is_away_only_delays() {
    let mut rig = Rig::with_logs(4).await;
    rig.options.policy.retries = 0;
    let calls = AtomicU32::new(0);
    rig.memory.inject(move |_, _| if calls.fetch_add(1, Ordering::SeqCst) < 200 { Err(silence()) } else { Ok(()) });
    let (id, mut backdoor) = (rig.listed_job(&["logs"]).await, rig.backdoor().await);
    backdoor.run("BEGIN IMMEDIATE").await;
    let release = async {
        rig.catalog.outages().lasting(std::time::Duration::ZERO).await;
        backdoor.run("COMMIT").await;
    };
    assert_eq!(tokio::join!(rig.run(id), release).0.status, JobStatus::Succeeded);
    rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn j7_a_cancel_that_beats_the_commit_leaves_nothing() {
    let mut rig = Rig::with_logs(2).await;
    // The handle is slow to notice, so it is the commit that finds the job killed.
    rig.options.poll.first = std::time::Duration::from_secs(600);
    rig.options.poll.longest = rig.options.poll.first;
    let (stored, id, other) = (hold_write_replies(&rig), rig.listed_job(&["logs"]).await, rig.sibling().await);
    let cancel = async {
        until("the archive is stored", async || stored.load(Ordering::SeqCst)).await;
        other.catalog.kill_if_unfinished(id).await.unwrap();
        rig.memory.heal();
    };
    let job = tokio::join!(rig.run(id), cancel).0;
    assert_eq!((job.status, job.totals.objects_archived), (JobStatus::Killed, 0));
    assert_eq!(rig.clean().await.leftovers_deleted, 1);
    rig.assert_tidy().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn j7_a_cancel_at_any_commit_keeps_exactly_what_was_published() {
    for commits in (0..60).step_by(3) {
        let rig = Rig::with_logs(6).await;
        let id = rig.listed_job(&["logs"]).await;
        let cancel = async {
            // Each of these transactions takes its turn among the job's.
            for _ in 0..commits {
                rig.catalog.set_listed_if_unfinished(id, true).await.unwrap();
            }
            rig.catalog.kill_if_unfinished(id).await.unwrap()
        };
        let (ended, cancelled) = tokio::join!(rig.run(id), cancel);
        assert_eq!((ended.status, ended.totals), (cancelled.status, cancelled.totals));
        assert_eq!(rig.archived().await.len() as u64, ended.totals.objects_archived);
        rig.assert_tidy().await;
    }
}

#[tokio::test]
async fn j7_an_archive_collected_before_its_slow_commit_is_made_again() {
    let rig = Rig::with_logs(2).await;
    let (stored, id) = (hold_write_replies(&rig), rig.listed_job(&["logs"]).await);
    let collect = async {
        until("the archive is stored", async || stored.load(Ordering::SeqCst)).await;
        assert_eq!(rig.sibling().await.clean().await.leftovers_deleted, 0, "its owner is alive");
        let staged = rig.catalog.unsettled_archives().await.unwrap().remove(0);
        rig.catalog.abandon_unless_published(staged.name, &staged.location).await.unwrap();
        assert_eq!(rig.clean().await.leftovers_deleted, 1);
        rig.memory.heal();
    };
    assert_eq!(tokio::join!(rig.run(id), collect).0.status, JobStatus::Succeeded);
    rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn a_marked_archive_is_spared_by_a_catalog_that_thinks_it_staged() {
    let rig = Rig::with_logs(2).await;
    let dead = rig.sibling().await;
    dead.compress(&["logs"]).await;
    drop(dead);
    rig.backdoor().await.run("UPDATE archives SET state = 'staged'").await;
    until("its owner is gone", async || rig.clean().await.spared.len() == 1).await;
    assert_eq!(rig.stored("archives/").len(), 2);
}

#[tokio::test]
async fn j9_objects_that_change_after_listing_fail_alone_and_a_retry_takes_them_as_they_are() {
    let rig = Rig::with_logs(5).await;
    let id = rig.listed_job(&["logs"]).await;
    rig.memory.remove(&"logs/0.log".into());
    rig.put("logs/1.log", "overwritten");
    rig.put("logs/2.log", log(Kind::Java, 2, 20_000));
    let job = rig.run(id).await;
    assert_eq!((job.status, job.totals.objects_archived, job.totals.objects_failed), (JobStatus::Failed, 2, 3));
    let reasons: Vec<_> = rig.failures(id).await.into_values().collect();
    assert_eq!(reasons, ["it does not exist", "it changed after it was listed", "it changed after it was listed"]);

    let retried = rig.retry(id).await;
    assert_eq!((retried.totals.objects_archived, retried.totals.objects_failed), (2, 1));
    rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn j9_an_object_overwritten_during_its_read_leaves_none_of_its_bytes() {
    // The larger has reached a block by the time that its last part is read.
    for len in [6 << 20, 60 << 20] {
        let mut rig = Rig::with_logs(3).await;
        rig.output.target_archive_size = 1 << 30;
        rig.put("logs/1.log", random_bytes(1, len));
        let memory = rig.memory.clone();
        rig.memory.inject(move |operation, key| {
            if matches!(operation, Operation::Read(range) if range.end == len as u64) {
                memory.insert(key.clone(), "new".into());
            }
            Ok(())
        });
        let job = rig.compress(&["logs"]).await;
        assert_eq!(rig.failures(job.id).await.into_keys().collect::<Vec<_>>(), ["logs/1.log"]);
        assert!(job.totals.objects_archived == 2 && job.totals.compressed_bytes < 20_000);
        rig.memory.heal();
        assert_eq!(rig.retry(job.id).await.status, JobStatus::Succeeded);
        rig.assert_all_archived_once().await;
    }
}

#[tokio::test]
async fn listings_and_extraction_page_through_many_objects_and_versions() {
    let mut rig = Rig::new().await;
    rig.output.target_archive_size = 1 << 30;
    (0..20_500).for_each(|index| rig.put(&format!("logs/{index:05}"), index.to_string()));
    assert_eq!(rig.compress(&["logs"]).await.totals.objects_archived, 20_500);
    assert_eq!(rig.backdoor().await.count("archives").await, 2);
    // These two versions fall on either side of the end of a page.
    rig.put("logs/09999", "newer");
    assert_eq!(rig.compress(&["logs/09999"]).await.totals.objects_archived, 1);
    let target = crate::support::rig::in_memory("out");
    let extract = rig.query().plan_extract(&Default::default(), target).await.unwrap();
    extract.run(Arc::new(rig.memory.clone()), drop, |extracted| assert!(extracted.outcome.is_ok())).await.unwrap();
    assert!(rig.stored("out/logs/").into_values().eq(rig.stored("logs/").into_values()));
}
