//! Coordinators that serve: limits, recovery, cancels and shutdown.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use logbale_catalog::JobStatus;
use logbale_store::{Error, ErrorKind, Operation};
use logbale_task_io::JobId;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::support::rig::Rig;
use crate::support::until;

struct Serving {
    shutdown: CancellationToken,
    task: JoinHandle<()>,
}

impl Serving {
    fn start(rig: &Rig, max_jobs: usize) -> Self {
        let (runner, shutdown) = (rig.runner(), CancellationToken::new());
        let (coordinator, token) = (rig.coordinator(runner.clone()), shutdown.clone());
        let task = tokio::spawn(async move {
            coordinator.serve(max_jobs.try_into().unwrap(), &token).await.unwrap();
            runner.drain().await;
        });
        Self { shutdown, task }
    }

    async fn stop(self) {
        self.shutdown.cancel();
        self.task.await.unwrap();
    }
}

/// Makes reads wait, as in an outage. The flag is set once one does.
fn hold_reads(rig: &Rig) -> Arc<AtomicBool> {
    let held = Arc::<AtomicBool>::default();
    let flag = held.clone();
    rig.memory.inject(move |operation, _| match operation {
        Operation::Read(_) => {
            flag.store(true, Ordering::SeqCst);
            Err(Error::new(ErrorKind::Unavailable, "held"))
        }
        _ => Ok(()),
    });
    held
}

async fn status(rig: &Rig, id: JobId) -> JobStatus {
    rig.catalog.job(id).await.unwrap().status
}

async fn until_status(rig: &Rig, id: JobId, wanted: JobStatus) {
    until(&format!("job {id} is {wanted}"), async || status(rig, id).await == wanted).await;
}

#[tokio::test]
async fn recovered_jobs_count_toward_the_limit() {
    let rig = Rig::with_logs(3).await;
    hold_reads(&rig);
    let (first, second) = (rig.listed_job(&["logs/0.log"]).await, rig.listed_job(&["logs/1.log"]).await);
    let serving = Serving::start(&rig, 2);
    until_status(&rig, first, JobStatus::Running).await;
    until_status(&rig, second, JobStatus::Running).await;
    serving.stop().await;

    let restarted = rig.sibling().await;
    let (third, serving) = (restarted.listed_job(&["logs/2.log"]).await, Serving::start(&restarted, 1));
    for id in [first, second] {
        until("both are recovered", async || rig.catalog.job(id).await.unwrap().owner.is_some()).await;
    }
    rig.coordinator(rig.runner()).cancel(first).await.unwrap();
    assert_eq!(rig.catalog.job(third).await.unwrap().attempt, None);

    rig.memory.heal();
    until_status(&rig, third, JobStatus::Succeeded).await;
    serving.stop().await;
    let (second, third) = (rig.catalog.job(second).await.unwrap(), rig.catalog.job(third).await.unwrap());
    assert!(second.status == JobStatus::Succeeded && second.finished_ms <= third.finished_ms);
    assert_eq!(rig.backdoor().await.count("runner_jobs").await, 3);
    rig.assert_tidy().await;
}

#[tokio::test]
async fn a_job_is_recovered_while_serving_once_its_owner_dies() {
    let rig = Rig::with_logs(4).await;
    let doomed = rig.sibling().await;
    let (id, serving) = (doomed.listed_job(&["logs"]).await, Serving::start(&rig, 2));
    rig.put("other/x", "x");
    until_status(&rig, rig.listed_job(&["other"]).await, JobStatus::Succeeded).await;
    assert_eq!(status(&rig, id).await, JobStatus::Pending);
    drop(doomed);
    until_status(&rig, id, JobStatus::Succeeded).await;
    serving.stop().await;
}

#[tokio::test]
async fn a_cancel_from_another_process_is_durable_and_stops_the_tasks() {
    let rig = Rig::with_logs(4).await;
    let (held, id, other) = (hold_reads(&rig), rig.listed_job(&["logs"]).await, rig.sibling().await);
    let cancel = async {
        until("a task reads", async || held.load(Ordering::SeqCst)).await;
        other.catalog.kill_if_unfinished(id).await.unwrap();
    };
    assert_eq!(tokio::join!(rig.run(id), cancel).0.status, JobStatus::Killed);
    assert_eq!(other.catalog.fail_if_unfinished(id, "too late").await.unwrap().status, JobStatus::Killed);
    rig.assert_tidy().await;
    rig.memory.heal();
    assert_eq!(rig.retry(id).await.totals.objects_archived, 4);
    rig.assert_all_archived_once().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn j5_three_coordinators_archive_overlapping_jobs_once() {
    let rig = Rig::with_logs(12).await;
    let mut ids = Vec::new();
    for first in 0..6 {
        let sources: Vec<_> = (first..first + 7).map(|index| format!("logs/{index}.log")).collect();
        ids.push(rig.listed_job(&sources.iter().map(String::as_str).collect::<Vec<_>>()).await);
        rig.catalog.disown_all().await.unwrap();
    }
    let others = [rig.sibling().await, rig.sibling().await, rig.sibling().await];
    let serving = others.each_ref().map(|other| Serving::start(other, 2));
    let mut archived = 0;
    for id in ids {
        until_status(&rig, id, JobStatus::Succeeded).await;
        let totals = rig.catalog.job(id).await.unwrap().totals;
        assert_eq!(totals.objects_archived + totals.objects_skipped, 7);
        archived += totals.objects_archived;
    }
    futures::future::join_all(serving.map(Serving::stop)).await;
    assert_eq!(archived, 12);
    rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn j5_a_job_waits_for_anothers_claims_and_takes_them_once_it_is_abandoned() {
    let rig = Rig::with_logs(4).await;
    let (held, other) = (hold_reads(&rig), rig.sibling().await);
    let (holder, serving) = (other.listed_job(&["logs/0.log", "logs/1.log"]).await, Serving::start(&other, 1));
    until("the holder reads", async || held.load(Ordering::SeqCst)).await;
    rig.memory.inject(|operation, key| match (operation, key.file_name()) {
        (Operation::Read(_), b"0.log" | b"1.log") => Err(Error::new(ErrorKind::Unavailable, "held")),
        _ => Ok(()),
    });
    let id = rig.listed_job(&["logs"]).await;
    let abandon = async {
        until("the free objects are done", async || rig.catalog.job(id).await.unwrap().totals.objects_archived == 2)
            .await;
        assert_eq!(status(&rig, id).await, JobStatus::Running);
        serving.stop().await;
        rig.memory.heal();
    };
    assert_eq!(tokio::join!(rig.run(id), abandon).0.totals.objects_archived, 4);
    assert_eq!(rig.run(holder).await.totals.objects_skipped, 2);
    rig.assert_all_archived_once().await;
}
