//! Opens what each released format version wrote. A directory in `frozen/` is never changed once it is released.
//!
//! With `FREEZE=NAME`, the first test writes `frozen/NAME` with today's formats.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::TryStreamExt;
use logbale_archive::Manifest;
use logbale_catalog::{Catalog, JobStatus};
use logbale_examples::{Kind, log};
use logbale_query::search::Search;
use logbale_query::{Scope, Versions};
use logbale_records::Container;
use logbale_store::{Error, ErrorKind, Operation, local_location};
use logbale_task_io::{
    DatasetName, ExecutionPolicy, Message, ObjectId, Schedule, Selection, SourceCleanup, StoreRef, TaskInput,
    TaskOutput,
};
use serde::{Deserialize, Serialize};

use crate::inputs::compress;
use crate::sources::add_source;
use crate::support::cli::Cli;
use crate::support::database::new_database;
use crate::support::rig::{Rig, in_memory};
use crate::support::{Backdoor, quick_outages, random_bytes, read_tree, until, write_file};

/// One of each kind of effort.
const LEVELS: [i64; 6] = [1, 2, 3, 9, 12, 19];
/// The sources of a job that is frozen in flight. They are written first, which gives them the same versions each time.
const IN_FLIGHT: [&str; 2] = ["pending/a", "pending/b"];
const SPENT: &str = "spent";
const FORMS: &str =
    "03:05:14,250 2015/05/19 03:05:14.123456789 at 0x00007f3a took -12.50 of 007 for 9f86d081-884c-7d65 DEADBEEF";

/// What a dataset gives back.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Expected {
    /// The BLAKE3 of each object's content.
    objects: BTreeMap<String, String>,
    errors_in_first_minute: u64,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/frozen")
}

fn versions() -> Vec<PathBuf> {
    let versions: Vec<_> = fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!versions.is_empty());
    versions
}

async fn read_back(rig: &Rig) -> BTreeMap<String, Expected> {
    let (query, mut found) = (rig.query(), BTreeMap::new());
    for dataset in LEVELS.map(|level| format!("level_{level}").parse::<DatasetName>().unwrap()) {
        let (scope, mut objects) = (Scope { dataset: dataset.clone(), ..Scope::default() }, BTreeMap::new());
        for object in query.objects(&scope).try_collect::<Vec<_>>().await.unwrap() {
            let content = query.content(&object).try_collect::<Vec<_>>().await.unwrap().concat();
            objects.insert(object.object.meta.key.to_string(), blake3::hash(&content).to_string());
        }
        let window = query
            .window(&dataset, ["2026-01-01T00:00Z", "2026-01-01T00:01Z"].map(Some), jiff::Timestamp::now())
            .await
            .unwrap();
        let (scope, search) =
            (Scope { versions: Versions::All, ..scope }, Search::new(crate::support::rig::kql("level: ERROR"), window));
        let mut results = query.search(&scope, search).await.unwrap();
        while results.next().await.unwrap().is_some() {}
        let errors_in_first_minute = results.finish().matches;
        assert!(errors_in_first_minute > 0);
        found.insert(dataset.to_string(), Expected { objects, errors_in_first_minute });
    }
    found
}

fn put_sources(rig: &Rig) {
    IN_FLIGHT.iter().chain([&SPENT]).for_each(|key| rig.put(key, *key));
}

/// Leaves a record of a deleted source, an expired archive in its grace period, and a source that is yet to go.
async fn freeze_deletes(rig: &mut Rig) {
    let (dataset, terms) = (std::mem::replace(&mut rig.dataset, "deleting".to_owned()), SourceCleanup::default());
    rig.cleanup = Some(SourceCleanup { accept_recompression: true, ..terms });
    rig.compress(&["noise"]).await;
    assert_eq!(rig.clean().await.sources_deleted, 1);
    let name = "deleting".parse().unwrap();
    rig.set_dataset(&name, None, Some(Some(Duration::ZERO)), None).await.unwrap();
    assert_eq!(rig.clean().await.archives_expired, 1);
    rig.dataset = "spending".to_owned();
    rig.compress(&[SPENT]).await;
    (rig.dataset, rig.cleanup) = (dataset, None);
}

async fn freeze(directory: &Path) {
    assert!(!directory.exists(), "it is frozen already");
    let mut rig = Rig::new().await;
    put_sources(&rig);
    for (name, kind) in [("json", Kind::Json), ("access", Kind::Access), ("java", Kind::Java)] {
        rig.put(&format!("logs/{name}"), log(kind, 0, 100_000));
    }
    let containers = [Container::Gzip, Container::Zstd, Container::Bzip2, Container::Xz];
    containers.into_iter().for_each(|kind| rig.put(&format!("logs/{kind:?}"), compress(kind, b"packed\r\n")));
    rig.put("logs/odd key%\u{e9}//", &b"\xff\x00no line feed"[..]);
    rig.put("logs/empty", "");
    // With this, the block is too large to be given the effort of a small one.
    rig.put("logs/forms", (0..12_000).map(|index| format!("{FORMS} {:x}\n", 0xabc0 + index / 7)).collect::<String>());
    rig.put("blocks/long", "the same line, until there are two blocks\n".repeat(220_000));
    rig.put("noise/random", random_bytes(1, 2000));
    rig.put("binary/repeats", random_bytes(2, 500).repeat(400));
    rig.output.target_archive_size = 1 << 30;
    for level in LEVELS {
        (rig.dataset, rig.output.compression_level) = (format!("level_{level}"), level);
        for source in &["logs", "blocks", "noise", "binary"][..if level == 1 { 4 } else { 1 }] {
            assert_eq!(rig.compress(&[source]).await.status, JobStatus::Succeeded);
        }
    }
    let held = "level_3".parse().unwrap();
    rig.set_dataset(&held, Some("Europe/Paris"), Some(Some(Duration::from_secs(86_400))), None).await.unwrap();
    rig.catalog.set_hold(&held, Some("a case")).await.unwrap();
    add_source(&rig, "level_1", Schedule::default()).await;
    write_file(&directory.join("expected.json"), serde_json::to_vec_pretty(&read_back(&rig).await).unwrap());

    rig.dataset = "default".to_owned();
    freeze_deletes(&mut rig).await;
    let silence = Error::new(ErrorKind::Unavailable, "silence");
    rig.memory
        .inject(move |operation, _| if let Operation::Read(_) = operation { Err(silence.clone()) } else { Ok(()) });
    let (id, mut backdoor) = (rig.listed_job(&["pending"]).await, rig.backdoor().await);
    let keep = async {
        until("its task has begun", async || backdoor.count("archives WHERE state = 'staged'").await == 1).await;
        backdoor.run(&format!("VACUUM INTO '{}'", rig.path("copy.db").display())).await;
        let attempt = rig.catalog.job(id).await.unwrap().attempt.unwrap();
        rig.catalog.planned_tasks(attempt.key, 0).await.unwrap().remove(0)
    };
    let task = tokio::select! {
        task = keep => task,
        job = rig.run(id) => panic!("it ended: {job:?}"),
    };
    let output = TaskOutput { objects_archived: 2, uncompressed_bytes: 18, ..TaskOutput::default() };
    write_file(&directory.join("task-input.msgpack"), task.input);
    write_file(&directory.join("task-policy.msgpack"), task.policy.to_msgpack());
    write_file(&directory.join("task-output.msgpack"), output.to_msgpack());
    write_file(
        &directory.join("catalog.db.zst"),
        zstd::bulk::compress(&fs::read(rig.path("copy.db")).unwrap(), 19).unwrap(),
    );
    rig.stored("archives/").into_iter().for_each(|(key, bytes)| write_file(&directory.join(key), bytes));
}

/// How many objects are added to a frozen catalog, so that its upgrade takes many transactions.
const PADDING: i64 = 12_000;

async fn start_upgrade_and_kill_it(home: &Path, database: Option<String>) {
    let mut old = Backdoor::open(None, &home.join("catalog.db")).await;
    old.run(&format!(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {PADDING})
        INSERT INTO objects SELECT 1000 + i, 1, CAST('padding/' || (i % 7000) AS BLOB), 'v' || i, i, i, 0 FROM n"
    ))
    .await;
    if let Some(url) = &database {
        let mut server = Backdoor::open(Some(url), home).await;
        server.copy_first_catalog(url, &mut old).await;
        old = server;
    }
    let (mut cli, all) = (Cli::new(), old.count("objects").await);
    cli.database = database;
    let running = cli.start(&format!("jobs list --home {}", home.display()));
    until("some objects have been moved", async || old.try_count("old_objects").await.is_ok_and(|left| left < all))
        .await;
    running.kill();
    assert!(old.count("old_objects").await > 0, "the upgrade was to be killed half way");
}

/// With the version's archives in its store, and its catalog or an empty one.
pub async fn thaw(version: &Path, with_catalog: bool) -> Rig {
    let (scratch, database) = (tempfile::tempdir().unwrap(), new_database());
    if with_catalog {
        let catalog = zstd::decode_all(&fs::read(version.join("catalog.db.zst")).unwrap()[..]).unwrap();
        write_file(&scratch.path().join("catalog.db"), catalog);
        start_upgrade_and_kill_it(scratch.path(), database.clone()).await;
    }
    let rig = Rig::in_directory(scratch, database).await;
    put_sources(&rig);
    for (path, bytes) in read_tree(&version.join("archives")) {
        rig.put(&format!("archives/{}", path.display()), bytes);
    }
    rig
}

fn expected(version: &Path) -> BTreeMap<String, Expected> {
    serde_json::from_slice(&fs::read(version.join("expected.json")).unwrap()).unwrap()
}

#[tokio::test]
async fn archives_of_every_codec_and_level_open_with_no_catalog() {
    if let Some(name) = std::env::var_os("FREEZE") {
        freeze(&root().join(name)).await;
    }
    for version in versions() {
        let rig = thaw(&version, false).await;
        let rebuilt = rig.query().rebuild(&in_memory("archives"), false, |_, adopted| assert!(adopted.is_ok())).await;
        assert_eq!(rebuilt.unwrap().foreign.values().map(Vec::len).collect::<Vec<_>>(), [11]);
        assert_eq!(read_back(&rig).await, expected(&version));
        let archives = rig.stored("archives/").into_values().filter(|bytes| bytes.ends_with(b"BALE"));
        let blocks = archives.flat_map(|bytes| Manifest::from_tail(&bytes, bytes.len() as u64).unwrap().blocks);
        assert!(blocks.map(|block| block.codec).collect::<BTreeSet<_>>().is_superset(&[0, 1, 2, 3].into()));
    }
}

#[tokio::test]
async fn a_catalog_opens_whole_and_its_job_in_flight_is_recovered() {
    for version in versions() {
        let rig = thaw(&version, true).await;
        assert_eq!(read_back(&rig).await, expected(&version));
        let padding: Vec<_> = (1..=PADDING).map(|index| ObjectId(1000 + index)).collect();
        let sizes =
            rig.catalog.objects_by_id(&padding).await.unwrap().into_iter().map(|object| object.meta.size as i64);
        assert!(sizes.eq(1..=PADDING));
        let archive =
            rig.query().archives(&"level_3".parse().unwrap()).try_collect::<Vec<_>>().await.unwrap().remove(0);
        assert_eq!(archive.rules, logbale_records::Rules::default().version, "a search has read its times anew");
        let held = rig.catalog.dataset(&"level_3".parse().unwrap()).await.unwrap();
        assert_eq!((held.hold.as_deref(), held.retain), (Some("a case"), Some(Duration::from_secs(86_400))));
        assert_eq!(rig.catalog.sources().await.unwrap()[0].config.location, in_memory("logs"));
        let jobs = rig.catalog.jobs(None, None, 100).await.unwrap();
        assert_eq!((jobs.len(), jobs[0].status, jobs[1].status), (12, JobStatus::Running, JobStatus::Succeeded));
        assert_eq!(rig.run(jobs[0].id).await.status, JobStatus::Succeeded);
        assert_eq!(rig.archived().await, rig.stored("pending/"));
        rig.backdoor().await.run("UPDATE tombstones SET due_ms = 0").await;
        let cleaned = rig.clean().await;
        assert_eq!((cleaned.leftovers_deleted, cleaned.sources_deleted, cleaned.archives_deleted), (1, 1, 1));
        assert_eq!(rig.catalog.deletions(None, None, 10).await.unwrap().len(), 3);
        let settings = rig.stored("archives/level_3/logbale-settings").into_values().next().unwrap();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&settings).unwrap()["hold"], "a case");
    }
}

#[tokio::test]
async fn a_new_sqlite_catalog_has_the_tables_of_a_migrated_one() {
    let (scratch, mut schemas) = (tempfile::tempdir().unwrap(), Vec::new());
    let catalog = zstd::decode_all(&fs::read(root().join("0.1.0/catalog.db.zst")).unwrap()[..]).unwrap();
    write_file(&scratch.path().join("old.db"), catalog);
    let layout = regex::Regex::new(r"--.*|\s").unwrap();
    for path in ["old.db", "new.db"].map(|name| scratch.path().join(name)) {
        Catalog::open_sqlite(&path, quick_outages()).await.unwrap().close().await;
        let all = "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL
            UNION SELECT version || hex(checksum) FROM _sqlx_migrations UNION SELECT 'at ' || upgrade_step FROM counters";
        let statements = Backdoor::open(None, &path).await.texts(all).await;
        schemas.push(statements.iter().map(|sql| layout.replace_all(sql, "").into_owned()).collect::<BTreeSet<_>>());
    }
    assert_eq!(schemas[0].symmetric_difference(&schemas[1]).collect::<Vec<_>>(), [""; 0], "mend new_sqlite.sql");
}

#[test]
fn task_messages_open() {
    for version in versions() {
        let read = |name: &str| fs::read(version.join(format!("task-{name}.msgpack"))).unwrap();
        let input = TaskInput::from_msgpack(&read("input")).unwrap();
        assert_eq!(
            input.objects.iter().map(|object| object.meta.key.to_string()).collect::<BTreeSet<_>>(),
            IN_FLIGHT.map(String::from).into()
        );
        assert_eq!((input.destination, input.options.compression_level), (in_memory("archives"), 19));
        assert_eq!(ExecutionPolicy::from_msgpack(&read("policy")).unwrap().retries, 3);
        assert_eq!(TaskOutput::from_msgpack(&read("output")).unwrap().uncompressed_bytes, 18);
    }
}

#[tokio::test]
async fn the_names_of_stores_selections_and_local_versions_stay_as_they_were_released() {
    for name in ["local", "home", "custom:x", "s3:b", "s3:b@http://h:1", "gs:b", "gs:b@http://h", "az:c@https://h/a"] {
        assert_eq!(String::from(StoreRef::try_from(name.to_owned()).unwrap()), name);
    }
    for reach in ["covered", "prefixed", "named"] {
        let stored =
            serde_json::json!({ "sources": [], "host": "h", "reach": reach, "include": ["a"], "exclude": ["b"] });
        assert_eq!(serde_json::to_value(serde_json::from_value::<Selection>(stored.clone()).unwrap()).unwrap(), stored);
    }
    let rig = Rig::new().await;
    write_file(&rig.path("x"), "12345");
    let (file, at) = (rig.path("x").metadata().unwrap(), local_location(&rig.path("x")).unwrap());
    let [modified, changed] =
        [(file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec())].map(|(s, ns)| s * 1_000_000_000 + ns);
    let found = rig.stores.open(&at.store).await.unwrap().head(&at.key).await.unwrap();
    assert_eq!(found.version, format!("5:{}:{modified}:{changed}", file.ino()));
}
