//! Opens the catalog, and runs statements and transactions on it.

use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use logbale_runtime::{Outages, joined};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{Any, AnyPool, Executor};
use tokio::sync::{Mutex, MutexGuard, watch};

use crate::owner::Owners;
use crate::sql::{Arg, Dialect, Row, Sql, sql};
use crate::{Error, Result};

static SQLITE_MIGRATIONS: Migrator = sqlx::migrate!("../../migrations/sqlite");

const CONNECTION_SETTINGS: &str = "PRAGMA fullfsync = ON";
/// If the connection is ever replaced, the file keeps its journal mode, and `FULL` is the default.
const FILE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 67108864";

struct Shared {
    pool: AnyPool,
    dialect: Dialect,
    outages: Outages,
    /// This process's writers queue here, which is fairer and quicker than in the database.
    writer: Mutex<()>,
    changes: watch::Sender<()>,
    owners: Owners,
}

/// A handle on the catalog. Its clones are one [`Owner`](crate::Owner).
#[derive(Clone)]
pub struct Catalog(Arc<Shared>);

impl Catalog {
    /// Opens the SQLite catalog at `path`, making or migrating it if need be.
    pub async fn open_sqlite(path: &Path, outages: Outages) -> Result<Self> {
        sqlx::any::install_default_drivers();
        // SQLite gives its other files this one's permissions. Closing a file drops a process's
        // locks on it, so one that exists is left alone.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
            made => drop(made),
        }
        let url =
            format!("sqlite:{}", percent_encode(std::path::absolute(path)?.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        // One connection keeps its pages and statements cached, and a second would cost a thread and its start.
        let pool =
            AnyPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None).test_before_acquire(false);
        let pool = pool.after_connect(|connection, _| {
            async move { connection.execute(CONNECTION_SETTINGS).await.map(drop) }.boxed()
        });
        let pool = pool.connect_lazy(&url)?;
        // The pool would retry a failure in its hook in silence, so what reads the file is left out of that.
        outages.outlast(|| async { Ok::<_, Error>(pool.execute(FILE_SETTINGS).await?) }).await?;
        let owners = Owners::new(path.with_extension("owners"));
        let (writer, changes) = Default::default();
        let catalog = Self(Arc::new(Shared { pool, dialect: Dialect::SQLITE, outages, writer, changes, owners }));
        catalog.outlast(|| catalog.migrate(&SQLITE_MIGRATIONS)).await?;
        Ok(catalog)
    }

    /// The outer transaction makes processes that start together take turns.
    fn migrate(&self, migrator: &'static Migrator) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let applied = self.fetch(sql!("SELECT MAX(version) FROM _sqlx_migrations"), Row::get::<i64>).await;
            if applied.is_ok_and(|applied| applied.first() == migrator.iter().map(|migration| &migration.version).max())
            {
                return Ok(());
            }
            let mut tx = self.begin().await?;
            migrator.run_direct(None, &mut *tx.inner, false).await.map_err(|error| match error {
                MigrateError::VersionMissing(_) => Error::TooNew,
                MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
                other => Error::Refused(other.to_string()),
            })?;
            tx.commit(()).await
        })
    }

    /// Waits for statements in flight, and leaves an SQLite catalog as one file.
    pub async fn close(&self) {
        self.0.pool.close().await;
    }

    /// Ticks whenever this handle or a clone commits. Other processes' commits must be polled for.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    pub fn outages(&self) -> &Outages {
        &self.0.outages
    }

    pub(crate) fn owners(&self) -> &Owners {
        &self.0.owners
    }

    pub(crate) async fn outlast<T, F: Future<Output = Result<T>>>(&self, work: impl FnMut() -> F) -> Result<T> {
        self.0.outages.outlast(work).await
    }

    pub(crate) async fn begin(&self) -> Result<Tx<'_>> {
        let turn = self.0.writer.lock().await;
        Ok(Tx { inner: self.0.pool.begin_with(self.0.dialect.begin).await?, shared: &self.0, _turn: turn })
    }

    async fn fetch<T>(&self, sql: Sql, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        // Spawned, so that a caller who stops polling for a while does not keep the connection.
        let (query, pool) = (sql.into_query(self.0.dialect), self.0.pool.clone());
        read_rows(joined(tokio::spawn(async move { query.fetch_all(&pool).await })).await?, read)
    }

    /// Runs a query outside any transaction.
    pub(crate) async fn read<T>(&self, sql: impl Fn() -> Sql, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        self.outlast(|| self.fetch(sql(), &read)).await
    }

    /// Runs one statement as a transaction, and gives how many rows it changed.
    pub(crate) async fn write(&self, sql: impl Fn() -> Sql) -> Result<u64> {
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            let changed = tx.run(sql()).await?;
            tx.commit(changed).await
        })
        .await
    }
}

fn read_rows<T>(rows: Vec<sqlx::any::AnyRow>, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
    rows.into_iter().map(|row| read(&mut Row::new(row))).collect()
}

/// A writing transaction, which is rolled back unless it is committed.
pub(crate) struct Tx<'a> {
    inner: sqlx::Transaction<'static, Any>,
    shared: &'a Shared,
    _turn: MutexGuard<'a, ()>,
}

impl Tx<'_> {
    /// Gives how many rows the statement changed.
    pub async fn run(&mut self, sql: Sql) -> Result<u64> {
        Ok(sql.into_query(self.shared.dialect).execute(&mut *self.inner).await?.rows_affected())
    }

    pub async fn all<T>(&mut self, sql: Sql, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        read_rows(sql.into_query(self.shared.dialect).fetch_all(&mut *self.inner).await?, read)
    }

    /// The first column of the first row, unless there is none or it is null.
    pub async fn number(&mut self, sql: Sql) -> Result<Option<i64>> {
        Ok(self.all(sql, Row::get::<Option<i64>>).await?.pop().flatten())
    }

    /// The id that follows the one that `highest` selects.
    pub async fn next_id(&mut self, highest: &'static str) -> Result<i64> {
        Ok(self.number(sql!(highest)).await?.unwrap_or(0) + 1)
    }

    /// The id of the store or dataset that `name` names. It is added if it is new.
    pub async fn id_of(&mut self, table: Named, name: impl Into<Arg> + Copy) -> Result<i64> {
        let (find, highest, add) = match table {
            Named::Store => (
                "SELECT id FROM stores WHERE name = ?",
                "SELECT MAX(id) FROM stores",
                "INSERT INTO stores (id, name) VALUES (?, ?)",
            ),
            Named::Dataset => (
                "SELECT id FROM datasets WHERE name = ?",
                "SELECT MAX(id) FROM datasets",
                "INSERT INTO datasets (id, name, created_ms) VALUES (?, ?, <now>)",
            ),
        };
        if let Some(id) = self.number(sql!(find, name.into())).await? {
            return Ok(id);
        }
        let id = self.next_id(highest).await?;
        self.run(sql!(add, id, name.into())).await?;
        Ok(id)
    }

    pub async fn commit<T>(self, result: T) -> Result<T> {
        self.inner.commit().await?;
        self.shared.changes.send_replace(());
        Ok(result)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Named {
    Store,
    Dataset,
}
