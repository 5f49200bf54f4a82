//! What the tests share.

pub mod cli;
pub mod database;
pub mod rig;
pub mod s3_bucket;
pub mod s3_server;
pub mod servers;
pub mod service;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use database::Backdoor;
use logbale_runtime::{Backoff, Outages};

pub const QUICK: Backoff = Backoff { first: Duration::from_millis(1), longest: Duration::from_millis(10) };

/// A timeout that is never meant to be reached.
pub const PATIENT: Duration = Duration::from_secs(60);

pub fn quick_outages() -> Outages {
    Outages::new(QUICK)
}

pub type Tree = BTreeMap<PathBuf, Vec<u8>>;

/// Every file under `root`, by its path from there.
pub fn read_tree(root: &Path) -> Tree {
    let (mut tree, mut directories) = (Tree::new(), vec![root.to_owned()]);
    while let Some(directory) = directories.pop() {
        for path in fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                directories.push(path);
            } else {
                tree.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).unwrap());
            }
        }
    }
    tree
}

pub fn write_file(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Compares without printing megabytes.
#[track_caller]
pub fn assert_same_tree(found: &Tree, wanted: &Tree) {
    assert_eq!(found.keys().collect::<Vec<_>>(), wanted.keys().collect::<Vec<_>>());
    for (path, bytes) in wanted {
        assert!(found[path] == *bytes, "{} differs", path.display());
    }
}

pub fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// Waits for what another process or task brings about. The limit only keeps a failure from hanging.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened that {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
