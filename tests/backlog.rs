//! A source's backlog and errors, and the history of jobs.

use std::time::Duration;

use logbale_catalog::{RunnerTask, Source};
use logbale_store::{Error, ErrorKind, Operation};
use logbale_task_io::{JobId, ObjectId, Schedule};

use crate::sources::add_source;
use crate::support::cli::Cli;
use crate::support::rig::Rig;
use crate::support::service::Service;
use crate::support::until;

async fn with_source(logs: u64) -> (Rig, Source) {
    let rig = Rig::with_logs(logs).await;
    let source = add_source(&rig, "default", Schedule { batch_age: Duration::ZERO, ..Schedule::default() }).await;
    (rig, source)
}

/// Gives the job that a full scan makes.
async fn rescan(rig: &Rig, source: &Source) -> Option<JobId> {
    // Times are in milliseconds.
    tokio::time::sleep(Duration::from_millis(2)).await;
    rig.ingest().scan(source, true).await.unwrap();
    rig.catalog.make_job_if_ripe(source).await.unwrap()
}

/// How many objects the source has yet to archive, how many of them a job has left, and why.
async fn backlog(rig: &Rig, source: &Source) -> (u64, u64, String) {
    let waiting = rig.catalog.source_backlog(source.id).await.unwrap();
    (waiting.objects, waiting.failing, waiting.first_failing.map(|(_, failure)| failure.cause).unwrap_or_default())
}

fn forbid(rig: &Rig, forbidden: &'static str) {
    rig.memory.inject(move |operation, key| match operation {
        Operation::Read(_) if **key == *forbidden.as_bytes() => Err(Error::new(ErrorKind::Denied, "forbidden")),
        _ => Ok(()),
    });
}

#[tokio::test]
async fn n6_what_a_cancelled_job_left_stays_in_the_backlog_until_a_retry_has_archived_it() {
    let (rig, source) = with_source(3).await;
    let job = rescan(&rig, &source).await.unwrap();
    rig.catalog.kill_if_unfinished(job).await.unwrap();
    assert_eq!(backlog(&rig, &source).await, (3, 3, "its job was cancelled".to_owned()));
    assert_eq!(rig.catalog.make_job_if_ripe(&source).await.unwrap(), None);
    rig.retry(job).await;
    assert_eq!(backlog(&rig, &source).await, (0, 0, String::new()));
}

#[tokio::test]
async fn j20_objects_whose_task_has_killed_its_process_are_parted_at_the_next_try() {
    let (rig, source) = with_source(32).await;
    let job = rescan(&rig, &source).await.unwrap();
    rig.catalog.fail_if_unfinished(job, &format!("{} 5 times", RunnerTask::DEADLY)).await.unwrap();
    let job = rescan(&rig, &source).await.unwrap();
    assert_eq!(rig.run(job).await.totals.objects_archived, 2);
    while let Some(job) = rig.catalog.make_job_if_ripe(&source).await.unwrap() {
        rig.run(job).await;
    }
    assert_eq!(backlog(&rig, &source).await.0, 0);
}

#[tokio::test]
async fn n6_an_error_goes_with_its_object() {
    let (rig, source) = with_source(2).await;
    forbid(&rig, "logs/1.log");
    rig.run(rescan(&rig, &source).await.unwrap()).await;
    assert_eq!(backlog(&rig, &source).await, (1, 1, "forbidden".to_owned()));
    rig.memory.remove(&"logs/1.log".into());
    assert_eq!((rescan(&rig, &source).await, backlog(&rig, &source).await.0), (None, 0));
}

#[tokio::test]
async fn n6_a_source_whose_directory_is_gone_says_so_until_it_is_back() {
    let cli = Cli::new();
    cli.write_old("logs/x", "x");
    cli.ok("sources add logs --scan-every 1s --batch-age 0s");
    let service = Service::start(&cli, "").await;
    service.until_archived("default", 1).await;
    std::fs::rename(cli.path("logs"), cli.path("away")).unwrap();
    until("the error shows", async || cli.ok("sources list").stdout.contains("there is nothing at")).await;
    assert!(service.text("/metrics").await.contains("logbale_ingestion_errors{source=\"1\"} 1"));
    std::fs::create_dir(cli.path("logs")).unwrap();
    until("the error goes", async || service.get("sources/1").await["last_error"].is_null()).await;
}

#[tokio::test]
async fn j19_an_object_that_always_fails_backs_off_and_is_listed_once() {
    let (rig, source) = with_source(2).await;
    forbid(&rig, "logs/1.log");
    let (mut backdoor, mut hours_with_jobs) = (rig.backdoor().await, Vec::new());
    for hour in 0..60 {
        if let Some(job) = rescan(&rig, &source).await {
            rig.run(job).await;
            hours_with_jobs.push(hour);
        }
        backdoor.run("UPDATE source_objects SET retry_ms = retry_ms - 3600000").await;
    }
    assert_eq!(hours_with_jobs, [0, 1, 2, 5, 12, 27, 51]);
    assert_eq!(backlog(&rig, &source).await, (1, 1, "forbidden".to_owned()));
    rig.memory.heal();
    rig.put("logs/1.log", "a new version does not wait");
    rig.run(rescan(&rig, &source).await.unwrap()).await;
    assert_eq!(backlog(&rig, &source).await.0, 0);
}

#[tokio::test]
async fn j19_old_jobs_are_forgotten_with_what_only_they_needed() {
    let mut rig = Rig::with_logs(3).await;
    forbid(&rig, "logs/0.log");
    rig.compress(&["logs"]).await;
    rig.cleanup = Some(Default::default());
    rig.catalog.set_hold(&Default::default(), Some("so that its deletes wait")).await.unwrap();
    rig.compress(&["logs/1.log"]).await;
    rig.cleanup = None;
    for _ in 0..2 {
        rig.compress(&["logs/2.log"]).await;
    }
    let mut backdoor = rig.backdoor().await;
    let mut left = async |change: &str| {
        backdoor.run(change).await;
        rig.clean().await;
        let ids: Vec<_> = rig.catalog.jobs(None, None, 10).await.unwrap().iter().map(|job| job.id.0).collect();
        let objects = rig.catalog.objects_by_id(&[1, 2, 3].map(ObjectId)).await.unwrap().len() as i64;
        (ids, objects + backdoor.count("job_members").await + backdoor.count("job_notes").await)
    };
    assert_eq!(left("UPDATE jobs SET finished_ms = finished_ms - 3600000").await, (vec![4, 3, 2, 1], 5));
    assert_eq!(left("UPDATE jobs SET id = 10001 WHERE id = 4").await, (vec![10_001, 3, 2], 2));
    assert_eq!(left("UPDATE jobs SET created_ms = 0, finished_ms = 0").await, (vec![10_001, 2], 2));
    assert_eq!(rig.archived().await.len(), 2);
}
