//! What the tests share.

pub mod cli;
pub mod rig;
pub mod s3_bucket;
pub mod s3_server;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use logbale_runtime::{Backoff, Outages};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

pub const QUICK: Backoff = Backoff { first: Duration::from_millis(1), longest: Duration::from_millis(10) };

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

/// A connection of the test's own to a catalog, to look into it and to plant faults.
pub struct Backdoor(SqliteConnection);

impl Backdoor {
    pub async fn open(catalog: &Path) -> Self {
        Self(SqliteConnection::connect(&format!("sqlite:{}", catalog.display())).await.unwrap())
    }

    pub async fn run(&mut self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(&mut self.0).await.unwrap();
    }

    /// How many rows `from` has. It may end in a condition.
    pub async fn count(&mut self, from: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {from}"))).fetch_one(&mut self.0).await.unwrap()
    }

    pub async fn texts(&mut self, select: &str) -> Vec<String> {
        sqlx::query_scalar(AssertSqlSafe(select.to_owned())).fetch_all(&mut self.0).await.unwrap()
    }

    /// Makes the catalog refuse the statements that `event` describes, as in `INSERT ON jobs`.
    pub async fn refuse(&mut self, event: &str, message: &str) {
        self.run(&format!("CREATE TRIGGER \"{message}\" BEFORE {event} BEGIN SELECT RAISE(ABORT, '{message}'); END"))
            .await;
    }

    /// Checks that every attempt has been cleared away, and that no archive is unsettled.
    pub async fn assert_tidy(&mut self) {
        for from in [
            "tasks",
            "task_inputs",
            "runner_tasks",
            "tombstones",
            "runner_jobs WHERE state = 'open'",
            "placements WHERE archive_id NOT IN (SELECT id FROM archives)",
            "archives WHERE state <> 'marked'",
            "archives a WHERE placed_count <> (SELECT COUNT(*) FROM placements WHERE archive_id = a.id)",
        ] {
            assert_eq!(self.count(from).await, 0, "rows are left in {from}");
        }
    }

    /// Checks that `file_names` are the catalog's archives and their markers, and nothing else.
    pub async fn assert_stored(&mut self, file_names: impl IntoIterator<Item = String>) {
        let mut found: Vec<_> = file_names.into_iter().collect();
        found.sort();
        let wanted = "SELECT name || '.bale' FROM archives UNION SELECT name || '.bale.ok' FROM archives ORDER BY 1";
        assert_eq!(found, self.texts(wanted).await);
    }
}
