//! The directory store on a disk that fills up, fails to sync, and loses what was not synced.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logbale_catalog::JobStatus;
use logbale_store::{Directory, Disk, Store};
use logbale_task_io::{Location, StoreRef};
use parking_lot::Mutex;

use crate::support::read_tree;
use crate::support::rig::Rig;

#[derive(Default)]
struct State {
    syncs: Vec<PathBuf>,
    /// The names that a synced directory held.
    synced_entries: HashSet<PathBuf>,
    full: bool,
    /// Fails the next sync of a directory if `true`, or every sync of a file if `false`.
    failing_sync: Option<bool>,
    /// Every sync after this many fails, as on a disk that has lost power.
    syncs_left: Option<usize>,
}

#[derive(Default)]
struct FlakyDisk(Mutex<State>);

impl Disk for FlakyDisk {
    fn write(&self, mut file: &File, bytes: &[u8]) -> io::Result<()> {
        if self.0.lock().full { Err(rustix::io::Errno::NOSPC.into()) } else { file.write_all(bytes) }
    }

    fn sync(&self, _: &File, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        if state.failing_sync == Some(path.is_dir()) || state.syncs_left == Some(0) {
            state.failing_sync.take_if(|directory| *directory);
            return Err(rustix::io::Errno::IO.into());
        }
        state.syncs_left = state.syncs_left.map(|left| left - 1);
        state.syncs.push(path.to_owned());
        state.synced_entries.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
        Ok(())
    }
}

impl FlakyDisk {
    /// Removes each file under `root` whose bytes or whose path were never synced.
    fn cut_power(&self, root: &Path) {
        let state = self.0.lock();
        for path in read_tree(root).into_keys().map(|path| root.join(path)) {
            let reachable = path
                .ancestors()
                .take_while(|above| above.starts_with(root))
                .all(|above| state.synced_entries.contains(above));
            if !reachable || !state.syncs.contains(&path) {
                fs::remove_file(path).unwrap();
            }
        }
    }

    fn take_syncs(&self, root: &Path) -> Vec<String> {
        let syncs = std::mem::take(&mut self.0.lock().syncs);
        let mut inside: Vec<_> =
            syncs.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.display().to_string())).collect();
        inside.sort();
        inside
    }
}

/// Sends the rig's archives to a new directory store, as after a restart, and gives its disk.
fn mount(rig: &mut Rig) -> Arc<FlakyDisk> {
    let (disk, store) = (Arc::<FlakyDisk>::default(), StoreRef::Custom("disk".to_owned()));
    rig.stores.register(store.clone(), Arc::new(Directory::on_disk(rig.path("disk"), disk.clone())));
    rig.output.destination = Location { store, key: "deep/archives".into() };
    disk
}

async fn assert_next_run_completes(rig: &mut Rig) {
    mount(rig);
    assert_eq!(rig.compress(&["logs"]).await.status, JobStatus::Succeeded);
    assert_eq!(rig.clean().await.failed, 0);
    assert!(rig.archived().await == rig.stored("logs/"));
    let (mut backdoor, files) = (rig.backdoor().await, read_tree(&rig.path("disk/deep/archives/default")));
    backdoor.assert_tidy().await;
    backdoor.assert_stored(files.into_keys().map(|path| path.display().to_string())).await;
}

#[tokio::test]
async fn directories_cost_no_sync_until_a_commit_and_then_one_each() {
    let (scratch, disk) = (tempfile::tempdir().unwrap(), Arc::<FlakyDisk>::default());
    let root = scratch.path().canonicalize().unwrap();
    let store = Directory::on_disk(root.clone(), disk.clone());
    for key in ["a/b/1", "a/b/2", "a/c/3"] {
        store.put(&key.into(), "x".into()).await.unwrap();
    }
    assert_eq!(disk.take_syncs(&root), ["a/b/1", "a/b/2", "a/c/3"]);
    store.sync().await.unwrap();
    assert_eq!(disk.take_syncs(&root), ["", "a", "a/b", "a/c"]);

    store.put(&"a/b/4".into(), "x".into()).await.unwrap();
    store.sync().await.unwrap();
    assert_eq!(disk.take_syncs(&root), ["a/b", "a/b/4"]);

    let restarted = Directory::on_disk(root.clone(), disk.clone());
    restarted.put(&"a/b/5".into(), "x".into()).await.unwrap();
    restarted.sync().await.unwrap();
    assert_eq!(disk.take_syncs(&root), ["", "a", "a/b", "a/b/5"]);
}

#[tokio::test]
async fn j12_a_full_disk_commits_nothing_and_the_next_run_completes() {
    let mut rig = Rig::with_logs(4).await;
    mount(&mut rig).0.lock().full = true;
    let job = rig.compress(&["logs"]).await;
    assert_eq!((job.status, job.totals.objects_archived, job.totals.objects_failed), (JobStatus::Failed, 0, 4));
    assert!(job.message.unwrap().contains("No space left on device"));
    assert_next_run_completes(&mut rig).await;
}

#[tokio::test]
async fn j12_a_failed_sync_is_never_retried_into_a_success() {
    for of_directory in [true, false] {
        let mut rig = Rig::with_logs(2).await;
        mount(&mut rig).0.lock().failing_sync = Some(of_directory);
        let job = rig.compress(&["logs"]).await;
        assert_eq!((job.status, job.totals.objects_archived), (JobStatus::Failed, 0));
        assert!(job.message.unwrap().contains("cannot sync"));
        assert_next_run_completes(&mut rig).await;
    }
}

#[tokio::test]
async fn j12_a_power_cut_at_any_sync_takes_no_committed_archive() {
    for syncs in 0.. {
        let mut rig = Rig::with_logs(4).await;
        rig.options.policy.retries = 0;
        let disk = mount(&mut rig);
        disk.0.lock().syncs_left = Some(syncs);
        let job = rig.compress(&["logs"]).await;
        disk.cut_power(&rig.path("disk"));
        assert_eq!(rig.archived().await.len() as u64, job.totals.objects_archived);
        assert_next_run_completes(&mut rig).await;
        if disk.0.lock().syncs_left > Some(0) {
            assert_eq!(job.status, JobStatus::Succeeded);
            return;
        }
    }
}

#[test]
#[ignore = "needs strace: run `task test-servers`"]
fn extract_syncs_a_shared_parent_once_and_says_nothing_before_its_syncs() {
    let cli = crate::support::cli::Cli::new();
    (0..2000).for_each(|index| cli.write(format!("logs/{index}/file"), "x"));
    cli.ok("compress logs");
    let (extract, mut traced) = (cli.command("extract logs --to out"), std::process::Command::new("strace"));
    traced
        .args("-f -y -o trace -e trace=fsync,fdatasync,syncfs,linkat,write".split(' '))
        .arg(extract.get_program())
        .args(extract.get_args());
    traced.envs(extract.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir(cli.path(""));
    assert!(traced.output().unwrap().status.success());
    let trace = fs::read_to_string(cli.path("trace")).unwrap();
    let (before, after) = trace.split_once("extracted 2000 objects").unwrap();
    let syncs_of = |end: &str| {
        before.lines().filter(|line| line.contains("fsync(") && line.contains("/out") && line.contains(end)).count()
    };
    assert_eq!((syncs_of("/out>"), syncs_of(">")), (1, 2001));
    let (unsynced, synced) = before.split_once("syncfs(").unwrap();
    assert_eq!([unsynced, synced].map(|calls| calls.matches("linkat(").count()), [0, 2000]);
    assert!(synced.rfind("syncfs(") > synced.rfind("linkat("));
    assert!(!after.contains("/out"));
}
