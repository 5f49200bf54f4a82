//! Seeded runs that mix jobs, cancels, deletes, crashes and store faults, and then check the invariants.
//!
//! A seed fixes what is done and which faults strike. How threads interleave is left to the machine.
//! `CHAOS_SEEDS=FIRST..END` runs other seeds than the usual few.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use futures::TryStreamExt;
use logbale_catalog::JobStatus;
use logbale_query::{Scope, Versions};
use logbale_store::{Error, ErrorKind, Memory, Operation, Stores};
use logbale_task_io::{DatasetName, SourceCleanup};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::support::rig::Rig;
use crate::support::until;

const ROUNDS: usize = 4;
/// Sources are deleted only for `default`. This one is deleted, held and expired at random.
const SCRATCH: &str = "scratch";
const PREFIXES: [&str; 3] = ["logs", "logs/a", "logs/b"];

/// Writes the sources, and remembers every content that each key has had.
#[derive(Clone)]
struct Writer {
    memory: Memory,
    written: Arc<Mutex<BTreeMap<String, Vec<Bytes>>>>,
}

impl Writer {
    fn write(&self, key: &str, rng: &mut Rng) {
        let content = Bytes::from(format!("{key} {}\n", rng.u64(..)).repeat(rng.usize(1..30)));
        let mut written = self.written.lock();
        written.entry(key.to_owned()).or_default().push(content.clone());
        self.memory.insert(key.into(), content);
    }

    fn write_some(&self, rng: &mut Rng) {
        (0..rng.usize(2..6)).for_each(|_| self.write(&format!("{}/{}", PREFIXES[rng.usize(1..3)], rng.u8(..5)), rng));
    }
}

/// Has the store fail at random, overwrite sources under their readers and deleters, and call for crashes.
fn inject_faults(writer: &Writer, rng: Rng, crash: Arc<Notify>) {
    let (rng, overwriter) = (Mutex::new(rng), writer.clone());
    writer.memory.inject(move |operation, key| {
        let (mut rng, key) = (rng.lock(), key.to_string());
        let is_source = key.starts_with("logs/") && matches!(operation, Operation::Read(_) | Operation::Delete);
        match rng.u8(..100) {
            0..8 => return Err(Error::new(ErrorKind::Unavailable, "silence")),
            8..12 if *operation != Operation::List => return Err(Error::new(ErrorKind::Denied, "denied")),
            12..18 if is_source => overwriter.write(&key, &mut rng),
            18..22 => crash.notify_one(),
            _ => {}
        }
        Ok(())
    });
}

async fn run_unfinished(rig: &Rig) {
    for job in rig.catalog.unfinished_jobs().await.unwrap() {
        let (runner, ingest) = (rig.runner(), rig.ingest());
        if rig.catalog.adopt_if_abandoned(job.id).await.unwrap() {
            if !job.listed {
                ingest.list(job.id).await.unwrap();
            }
            rig.coordinator(runner.clone()).run_job(job.id).await.unwrap();
            runner.drain().await;
        }
    }
}

/// One thing that a process might do.
async fn act(rig: &mut Rig, rng: &mut Rng) {
    let scratch: DatasetName = SCRATCH.parse().unwrap();
    match rng.u8(..12) {
        choice @ 0..6 => {
            rig.dataset = if choice == 0 { SCRATCH } else { "default" }.to_owned();
            rig.cleanup = (choice > 2).then(SourceCleanup::default);
            rig.compress(&[PREFIXES[rng.usize(..3)]]).await;
        }
        6 | 7 => {
            tokio::time::sleep(Duration::from_millis(rng.u64(..20))).await;
            for job in rig.catalog.unfinished_jobs().await.unwrap().iter().filter(|_| rng.bool()) {
                rig.coordinator(rig.runner()).cancel(job.id).await.unwrap();
                rig.catalog.cancel_deletes(job.id).await.unwrap();
            }
        }
        8 => run_unfinished(rig).await,
        // Each is refused if the dataset is absent, held or in use.
        9 => match rng.u8(..4) {
            0 => drop(rig.catalog.delete_dataset(&scratch).await),
            1 => drop(rig.catalog.set_hold(&scratch, rng.bool().then_some("a case")).await),
            _ => drop(rig.set_dataset(&scratch, None, Some(Some(Duration::ZERO)), Some(Duration::ZERO)).await),
        },
        _ => drop(rig.clean().await),
    }
}

/// A process is a runtime with a catalog handle of its own. It crashes by dropping both, with no clean-up.
/// The stores that it gives last as long as any of its threads.
fn process(first: &Rig, mut rng: Rng, crash: &Notify) -> Weak<Stores> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut rig = first.sibling().await;
        rig.output.target_archive_size = 1024;
        let stores = Arc::downgrade(&rig.stores);
        // Few crashes would fall between the catalog's transactions if only the store called for them.
        let lifetime = Duration::from_micros(if rng.u8(..3) == 0 { rng.u64(..40_000) } else { 2_000_000 });
        let work = async {
            for _ in 0..3 {
                act(&mut rig, &mut rng).await;
            }
        };
        tokio::select! {
            () = work => {}
            () = crash.notified() => {}
            () = tokio::time::sleep(lifetime) => {}
        }
        stores
    })
}

async fn contents(rig: &Rig, dataset: &str) -> Vec<(String, Bytes)> {
    let scope = Scope { dataset: dataset.parse().unwrap(), source: None, versions: Versions::All };
    let (query, mut contents) = (rig.query(), Vec::new());
    for found in query.objects(&scope).try_collect::<Vec<_>>().await.unwrap() {
        let parts: Vec<_> = query.content(&found).try_collect().await.unwrap();
        contents.push((found.object.meta.key.to_string(), parts.concat().into()));
    }
    contents
}

async fn check_invariants(rig: &Rig, writer: &Writer) {
    let (written, stored) = (writer.written.lock().clone(), rig.stored("logs/"));
    for dataset in ["default", SCRATCH] {
        let archived = contents(rig, dataset).await;
        assert!(archived.iter().all(|(key, content)| written[key].contains(content)), "an archive has mixed bytes");
        assert_eq!(archived.iter().collect::<BTreeSet<_>>().len(), archived.len(), "a version is archived twice");
    }
    let archived = contents(rig, "default").await;
    for (key, contents) in written {
        let last = contents.last().unwrap().clone();
        assert!(stored.get(&key) == Some(&last) || archived.contains(&(key.clone(), last)), "{key} is lost");
    }
}

async fn run(seed: u64) {
    let (rig, mut rng) = (Rig::new().await, Rng::with_seed(seed));
    let (writer, scratch) = (Writer { memory: rig.memory.clone(), written: Arc::default() }, SCRATCH.parse().unwrap());
    for _ in 0..ROUNDS {
        let crash = Arc::<Notify>::default();
        writer.write_some(&mut rng);
        inject_faults(&writer, rng.fork(), crash.clone());
        let leftovers = std::thread::scope(|threads| {
            let processes = [rng.fork(), rng.fork()].map(|rng| threads.spawn(|| process(&rig, rng, &crash)));
            processes.map(|process| process.join().unwrap())
        });
        // Unlike in a real crash, a packer's thread outlives its runtime for a moment, and holds the catalog meanwhile.
        until("the processes are gone", async || leftovers.iter().all(|stores| stores.strong_count() == 0)).await;
        rig.memory.heal();
        check_invariants(&rig, &writer).await;
    }
    run_unfinished(&rig).await;
    assert_eq!(rig.compress(&["logs"]).await.status, JobStatus::Succeeded);
    rig.coordinator(rig.runner()).sweep().await.unwrap();
    if rig.catalog.set_hold(&scratch, None).await.is_ok() {
        rig.catalog.delete_dataset(&scratch).await.unwrap();
    }
    rig.backdoor().await.run("UPDATE tombstones SET due_ms = 0").await;
    rig.assert_tidy().await;
    check_invariants(&rig, &writer).await;
    let archived = rig.archived().await;
    assert!(rig.stored("logs/").iter().all(|(key, content)| archived[key] == content), "a source is left out");
    assert_eq!(rig.backdoor().await.count("archives WHERE placed_count <> object_count").await, 0);
}

#[test]
fn the_invariants_hold_after_jobs_cancels_deletes_crashes_and_store_faults() {
    let seeds = std::env::var("CHAOS_SEEDS").unwrap_or("0..25".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| runtime.block_on(run(seed))));
        assert!(outcome.is_ok(), "the seed {seed} failed");
    }
}
