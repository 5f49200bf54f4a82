//! Machines that share a catalog, and have different files at the same paths.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use logbale_catalog::{NewJob, Totals};
use logbale_ingest::Request;
use logbale_query::search::{GrepOptions, Search, Window};
use logbale_query::{Scope, Versions};
use logbale_store::{Directory, Stores};
use logbale_task_io::{Location, Selection, SourceCleanup, StoreRef};

use crate::support::cli::Cli;
use crate::support::database::create_database;
use crate::support::rig::{Rig, in_memory};
use crate::support::servers::Server;
use crate::support::{quick_outages, write_file};

const LOG: &str = "var/log/app.log";

/// A process on the machine whose files are under `disk`. One with no `name` does not tell machines apart.
async fn process(rig: &Rig, disk: &str, name: Option<&str>) -> Rig {
    let stores = name.into_iter().fold(Stores::new(quick_outages()), |stores, name| stores.on_machine(name.to_owned()));
    stores.register(StoreRef::Local, Arc::new(Directory::new(rig.path(disk))));
    stores.register(in_memory("").store, Arc::new(rig.memory.clone()));
    let mut process = rig.sibling().await;
    process.stores = stores.into();
    process
}

async fn compress(rig: &Rig) -> Totals {
    let sources = vec![Location::new(&StoreRef::Local, &"var/log".into())];
    let selection = Selection { host: rig.stores.host_of(&sources), sources, ..Selection::default() };
    let request = Request::new(selection, rig.dataset.clone(), rig.output.clone()).unwrap();
    let config = logbale_task_io::JobConfig { cleanup: rig.cleanup, ..request.config().clone() };
    let id = rig.catalog.create_job(&NewJob::new(config)).await.unwrap();
    rig.ingest().list(id).await.unwrap();
    rig.run(id).await.totals
}

fn append(rig: &Rig, disk: &str, text: &str) {
    File::options().append(true).open(rig.path(disk).join(LOG)).unwrap().write_all(text.as_bytes()).unwrap();
}

/// Every line that a search finds, after its object's name.
async fn lines(rig: &Rig) -> Vec<String> {
    let (rows, _) =
        rig.search(Search::new(crate::support::rig::lines_with(".", GrepOptions::default()), Window::ALWAYS)).await;
    let mut found: Vec<_> =
        rows.iter().map(|row| format!("{} {}", row.origin.location, row.text.escape_ascii())).collect();
    found.sort();
    found
}

async fn two_disks() -> Rig {
    let rig = Rig::new().await;
    write_file(&rig.path("a").join(LOG), "started\n");
    write_file(&rig.path("b").join(LOG), "started\nb\n");
    rig
}

#[tokio::test]
async fn d16_two_machines_files_at_one_path_are_kept_apart_and_each_deletes_only_its_own() {
    let rig = two_disks().await;
    let (mut a, mut b) = (process(&rig, "a", Some("a")).await, process(&rig, "b", Some("b")).await);
    let terms = Some(SourceCleanup { quiet_for: Duration::ZERO, ..SourceCleanup::default() });
    (a.cleanup, b.cleanup) = (terms, terms);
    assert_eq!([compress(&a).await.objects_archived, compress(&b).await.objects_archived], [1, 1]);
    assert_eq!(
        lines(&a).await,
        ["/var/log/app.log started", "file://b/var/log/app.log b", "file://b/var/log/app.log started"]
    );
    let scope = Scope {
        source: Some(Location::new(&StoreRef::Local, &LOG.into())),
        versions: Versions::Newest,
        ..Scope::default()
    };
    assert_eq!(a.query().objects(&scope).try_collect::<Vec<_>>().await.unwrap().len(), 2);
    assert_eq!(b.query().object(&scope, None).await.unwrap().unwrap().object.content_size, 10);
    assert!(rig.query().object(&scope, None).await.unwrap_err().to_string().contains("file://a/var/log/app.log"));

    let report = a.clean().await;
    assert_eq!((report.sources_deleted, report.failed, report.other_machines), (1, 0, ["b".to_owned()].into()));
    assert!(rig.path("b").join(LOG).exists());
    assert_eq!(b.clean().await.sources_deleted, 1);
}

#[tokio::test]
async fn d16_files_that_were_archived_under_no_name_or_another_are_not_archived_again() {
    let rig = two_disks().await;
    for disk in ["a", "b"] {
        compress(&process(&rig, disk, None).await).await;
    }
    let (a, b) = (process(&rig, "a", Some("a")).await, process(&rig, "b", Some("b")).await);
    assert_eq!(compress(&a).await.objects_archived, 0);
    append(&rig, "b", "grown\n");
    assert_eq!(compress(&b).await.objects_archived, 1);
    let of_b = ["b", "grown", "started"].map(|line| format!("file://b/var/log/app.log {line}"));
    assert_eq!(lines(&a).await[1..], of_b);

    // A container that has a new name, and then one whose files are said to be shared.
    for name in [Some("b2"), None] {
        let renamed = process(&rig, "b", name).await;
        assert_eq!((compress(&renamed).await.objects_archived, lines(&renamed).await.len()), (0, 4));
    }
}

#[tokio::test]
async fn d16_a_queued_job_waits_for_its_own_machine() {
    let rig = Rig::new().await;
    let selection = Selection { host: Some("a".to_owned()), ..Selection::default() };
    let request = Request::new(selection, rig.dataset.clone(), rig.output.clone()).unwrap();
    let id = rig.catalog.queue_job(&NewJob::new(request.config().clone())).await.unwrap();
    assert_eq!(rig.catalog.adopt_free_jobs(9, &["b".to_owned()]).await.unwrap(), []);
    assert_eq!(rig.catalog.adopt_free_jobs(9, &["a".to_owned()]).await.unwrap(), [id]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and namespaces: run `task test-servers`"]
async fn a_home_keeps_its_machines_name_and_extracts_each_machines_files_apart() {
    let ((_server, url), mut cli) = (Server::postgres().await, Cli::new());
    cli.database = Some(create_database(&url).await);
    cli.write("a/app.log", "of a\n");
    cli.write("b/app.log", "of b\n");
    std::fs::create_dir(cli.path("logs")).unwrap();
    let on = |disk: &str, host: &str, command: &str| {
        let script = format!("hostname {host}; mount --bind {disk} logs; logbale --home home-{disk} {command}");
        cli.script("unshare --map-root-user --uts --mount", &script).exited(0)
    };
    on("a", "first", "compress logs --to out").printed("1 object archived");
    on("b", "second", "compress logs --to out").printed("1 object archived");
    cli.write("a/app.log", "of a\nmore\n");
    on("a", "renamed", "compress logs --to out").printed("1 object archived");
    assert_eq!(on("a", "renamed", "grep -c .").stdout, "3\n");
    let listed = on("b", "second", "ls logs").printed("file://first").stdout;
    let of_a = listed.split_whitespace().find(|word| word.starts_with("file://")).unwrap();
    assert_eq!(on("b", "second", &format!("cat {of_a}")).stdout, "of a\nmore\n");
    assert_eq!(on("b", "second", "cat logs/app.log").stdout, "of b\n");
    on("b", "second", "extract logs --to back").printed("2 objects");
    assert_eq!(cli.tree("back").into_values().collect::<Vec<_>>(), [&b"of b\n"[..], b"of a\nmore\n"]);
}
