//! Registered sources, found by scans.

use std::time::Duration;

use logbale_catalog::Source;
use logbale_ingest::Request;
use logbale_task_io::{Schedule, Selection, SourceCleanup};

use crate::s3::start;
use crate::support::cli::Cli;
use crate::support::rig::{Rig, in_memory};
use crate::support::s3_server::Fault;
use crate::support::service::Service;
use crate::support::until;

const AT_ONCE: Duration = Duration::ZERO;

pub async fn add_source(rig: &Rig, dataset: &str, schedule: Schedule) -> Source {
    let selection =
        Selection { sources: vec![in_memory("logs")], exclude: vec!["tmp$".into()], ..Selection::default() };
    let request = Request::new(selection, dataset.to_owned(), rig.output.clone()).unwrap();
    let id = rig.catalog.add_source(&request.into_source(&rig.stores, None, schedule).await.unwrap()).await.unwrap();
    rig.catalog.source(id).await.unwrap()
}

/// Scans, runs the job that this makes if it makes one, and gives how many objects that had.
async fn scan(rig: &Rig, source: &Source, full: bool) -> u64 {
    rig.ingest().scan(&rig.catalog.source(source.id).await.unwrap(), full).await.unwrap();
    match rig.catalog.make_job_if_ripe(source).await.unwrap() {
        Some(job) => {
            Some(rig.run(job).await.totals).map(|totals| totals.objects_archived + totals.objects_skipped).unwrap()
        }
        None => 0,
    }
}

#[tokio::test]
async fn n1_a_full_rescan_finds_late_and_overwritten_keys() {
    let rig = Rig::with_logs(3).await;
    let source = add_source(&rig, "default", Schedule { batch_age: AT_ONCE, ..Schedule::default() }).await;
    assert_eq!(scan(&rig, &source, true).await, 3);
    ["logs/9.log", "logs/0-late.log", "logs/1.log"].iter().for_each(|key| rig.put(key, "new"));
    assert_eq!(scan(&rig, &source, false).await, 1);
    assert_eq!(scan(&rig, &source, true).await, 2);
    rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn n1_a_file_that_is_written_again_with_the_same_size_and_time_is_found() {
    let cli = Cli::new();
    cli.write_old("logs/x", "old");
    cli.ok("sources add logs --rescan-every 1s --batch-age 0s");
    let (service, modified) =
        (Service::start(&cli, "").await, cli.path("logs/x").metadata().unwrap().modified().unwrap());
    service.until_archived("default", 1).await;
    cli.write("logs/x", "new");
    std::fs::File::open(cli.path("logs/x")).unwrap().set_modified(modified).unwrap();
    service.until_archived("default", 2).await;
    assert_eq!(cli.ok("cat logs/x").stdout, "new");
}

#[tokio::test]
async fn n2_scans_that_repeat_or_overlap_a_job_make_one_copy() {
    let rig = Rig::with_logs(3).await;
    let source = add_source(&rig, "default", Schedule { batch_age: AT_ONCE, ..Schedule::default() }).await;
    rig.ingest().scan(&source, true).await.unwrap();
    let job = rig.catalog.make_job_if_ripe(&source).await.unwrap().unwrap();
    assert_eq!((scan(&rig, &source, true).await, rig.catalog.source_backlog(source.id).await.unwrap().objects), (0, 3));
    rig.run(job).await;
    for full in [false, true, false] {
        assert_eq!(scan(&rig, &source, full).await, 0);
    }
    assert_eq!(
        (rig.backdoor().await.count("jobs").await, rig.catalog.source_backlog(source.id).await.unwrap().objects),
        (1, 0)
    );
    rig.assert_all_archived_once().await;
}

#[tokio::test]
async fn objects_gather_until_a_size_or_an_age() {
    let rig = Rig::with_logs(2).await;
    let source = add_source(&rig, "default", Schedule { batch_size: 25_000, ..Schedule::default() }).await;
    rig.put("logs/excluded.tmp", vec![0; 25_000]);
    assert_eq!(scan(&rig, &source, true).await, 0);
    rig.put("logs/3", vec![b'x'; 10_000]);
    assert_eq!(scan(&rig, &source, false).await, 3);
    rig.put("logs/4", "x");
    assert_eq!(scan(&rig, &source, false).await, 0);
    rig.backdoor().await.run("UPDATE source_objects SET added_ms = added_ms - 300000").await;
    assert!(rig.catalog.source_backlog(source.id).await.unwrap().lag >= Duration::from_secs(300));
    assert_eq!(scan(&rig, &source, false).await, 1);
}

#[tokio::test]
async fn an_expired_object_is_not_taken_again() {
    let rig = Rig::with_logs(2).await;
    let source = add_source(&rig, "default", Schedule { batch_age: AT_ONCE, ..Schedule::default() }).await;
    scan(&rig, &source, true).await;
    rig.set_dataset(&Default::default(), None, Some(Some(AT_ONCE)), Some(AT_ONCE)).await.unwrap();
    assert_eq!((rig.clean().await.archives_deleted, scan(&rig, &source, true).await), (1, 0));
}

#[tokio::test]
async fn an_original_stays_until_a_source_for_another_dataset_has_it() {
    let mut rig = Rig::with_logs(2).await;
    rig.put("logs/unwanted.tmp", "x");
    let source = add_source(&rig, "other", Schedule { batch_age: AT_ONCE, ..Schedule::default() }).await;
    rig.cleanup = Some(SourceCleanup::default());
    rig.compress(&["logs"]).await;
    let report = rig.clean().await;
    assert_eq!((report.sources_deleted, report.sources_needed), (1, 2));
    assert_eq!((scan(&rig, &source, true).await, rig.clean().await.sources_deleted), (2, 2));
}

#[tokio::test]
async fn a_service_keeps_a_bucket_archived_and_shows_what_goes_wrong() {
    let (server, cli) = start();
    server.bucket.put("in/1", "first");
    let add = "sources add s3://logs/in --to s3://logs/out --scan-every 1s --batch-age 0s --delete-sources --json";
    assert_eq!(cli.ok(add).said("no service is running").json()["source_id"], 1);
    assert_eq!(cli.ok(add).json()["source_id"], 1);
    cli.run("sources add s3://logs/in").exited(1).said("remove it first");
    cli.run("datasets delete default --yes").exited(1).said("the source 1 feeds it");
    let service = Service::start(&cli, "").await;
    service.until_archived("default", 1).await;
    server.inject("GET", "list-type", Fault::Refuse(403, "AccessDenied"), usize::MAX);
    until("the error shows", async || cli.ok("sources list").stdout.contains("access is denied")).await;
    server.heal();
    server.bucket.put("in/2", "second");
    service.until_archived("default", 2).await;
    until("the originals go", async || server.bucket.keys("in/").is_empty()).await;
    assert!(service.get("sources/1").await["last_error"].is_null());
    assert!(server.take_requests().iter().any(|request| request.contains("start-after=in%2F1")));
    cli.ok("sources remove 1");
    cli.run("sources remove 1").exited(1).said("there is no source 1");
}

#[tokio::test]
async fn a_local_file_is_taken_once_it_is_quiet() {
    let cli = Cli::new();
    cli.write_old("logs/b-quiet", "old");
    cli.write("logs/a-busy", "new");
    cli.ok("sources add logs --scan-every 1s --batch-age 0s --quiet-for 1m");
    let service = Service::start(&cli, "").await;
    service.until_archived("default", 1).await;
    assert_eq!(cli.ok("ls").stdout.lines().count(), 1);
    let a_while_ago = std::time::SystemTime::now() - Duration::from_secs(61);
    std::fs::File::open(cli.path("logs/a-busy")).unwrap().set_modified(a_while_ago).unwrap();
    service.until_archived("default", 2).await;
}

#[tokio::test]
async fn files_of_another_machine_are_not_looked_for_on_this_one() {
    let rig = Rig::new().await;
    let stores = logbale_store::Stores::new(Default::default()).on_machine("here".to_owned());
    let sources = vec![logbale_store::local_location(&rig.path("")).unwrap()];
    let ingest = logbale_ingest::Ingest { stores: stores.into(), ..rig.ingest() };
    for (host, is_listed) in [(ingest.stores.host_of(&sources), true), (Some("elsewhere".to_owned()), false)] {
        let selection = Selection { sources: sources.clone(), host, ..Selection::default() };
        let request = Request::new(selection, rig.dataset.clone(), rig.output.clone()).unwrap();
        let id = rig.catalog.create_job(&ingest.new_job(&request, None).await.unwrap()).await.unwrap();
        assert_eq!(ingest.list(id).await.is_ok(), is_listed);
        let message = rig.catalog.job(id).await.unwrap().message;
        assert_eq!(message.is_some_and(|cause| cause.contains("on the machine elsewhere")), !is_listed);
    }
}
