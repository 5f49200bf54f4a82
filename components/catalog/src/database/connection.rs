//! Opens the catalog, and reads from it.

use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use logbale_runtime::{Outages, joined};
use logbale_task_io::JobId;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Connection, Executor};
use tokio::sync::{Mutex, OnceCell, watch};

use super::dialect::Dialect;
use super::migrate::migrate;
use super::owner::Owners;
use super::rows::read_rows;
use super::transaction::Writer;
use super::{Row, Sql};
use crate::{Error, Reserve, Result};

/// Connections beside the writer's. They are opened when a read finds that one busy.
const READERS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that takes this long over a statement is taken to be gone.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(900);
/// Jobs share this many channels, so that a change to one wakes few who watch others.
const JOB_CHANNELS: usize = 256;

/// How much room the disk had when the catalog was opened.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Room {
    Enough,
    /// SQLite's log is kept short.
    Little,
    /// Not even for the file through which SQLite's connections share the log. So there is only one.
    None,
}

pub(crate) struct Shared {
    pub(super) dialect: Dialect,
    options: AnyConnectOptions,
    room: Room,
    reserve: Option<Reserve>,
    identity: OnceCell<String>,
    /// Whether this process has said that it runs some task.
    pub has_run_tasks: AtomicBool,
    pub readers: AnyPool,
    pub(super) writer: Arc<Mutex<Writer>>,
    pub outages: Outages,
    any_change: watch::Sender<()>,
    job_changes: Vec<watch::Sender<()>>,
}

/// A handle on the catalog. Its clones are one [`Owner`](crate::Owner).
#[derive(Clone)]
pub struct Catalog {
    pub(crate) shared: Arc<Shared>,
    pub(super) owners: Arc<Owners>,
}

impl Shared {
    pub async fn connect(&self) -> Result<AnyConnection> {
        let connect = async {
            let mut connection = AnyConnection::connect_with(&self.options).await?;
            let for_room = match self.room {
                Room::Enough => "",
                Room::Little => "PRAGMA wal_autocheckpoint = 16;",
                Room::None => "PRAGMA locking_mode = EXCLUSIVE;",
            };
            connection
                .execute(AssertSqlSafe([for_room, self.dialect.session_settings()].concat()))
                .await
                .map(|_| connection)
        };
        Ok(tokio::time::timeout(CONNECT_TIMEOUT, connect).await.map_err(|_| Error::timed_out())??)
    }

    pub async fn in_time<T>(&self, statement: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        if self.dialect == Dialect::Sqlite {
            return Ok(statement.await?);
        }
        Ok(tokio::time::timeout(STATEMENT_TIMEOUT, statement).await.map_err(|_| Error::timed_out())??)
    }

    fn channel(&self, job: JobId) -> &watch::Sender<()> {
        &self.job_changes[job.0 as usize % JOB_CHANNELS]
    }

    pub fn announce(&self, job: JobId) {
        self.channel(job).send_replace(());
        self.any_change.send_replace(());
    }
}

impl Catalog {
    /// Opens the SQLite catalog at `path`, making or migrating it if need be.
    pub async fn open_sqlite(path: &Path, outages: Outages) -> Result<Self> {
        // SQLite gives its other files this one's permissions. Closing a file drops a process's
        // locks on it, so one that exists is left alone.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
            made => drop(made),
        }
        let url =
            format!("sqlite:{}", percent_encode(std::path::absolute(path)?.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        let reserve = Reserve::beside(path);
        let open = |room| {
            let owners = Owners::by_locks(path.with_extension("owners"));
            Self::open(&url, Dialect::Sqlite, owners, outages.clone(), room, Some(reserve.clone()))
        };
        match open(if reserve.is_disk_within(8) { Room::Little } else { Room::Enough }).await {
            // Only a migration writes.
            Err(Error::DiskFull) => open(Room::None).await.map_err(|error| match error {
                Error::DiskFull => Error::NoRoomToMigrate,
                other => other,
            }),
            opened => opened,
        }
    }

    /// An empty one that lasts as long as its handles, and that no other process sees.
    pub async fn in_memory() -> Result<Self> {
        Self::open("sqlite::memory:", Dialect::Sqlite, Owners::alone(), Outages::default(), Room::None, None).await
    }

    /// Opens the catalog in a PostgreSQL, MySQL or MariaDB database, and makes or migrates its tables if need be.
    /// Others take this process for dead once it has been silent for `lease`.
    pub async fn open_server(url: &str, lease: Duration, outages: Outages) -> Result<Self> {
        Self::open(
            url,
            Dialect::of_url(url).ok_or(Error::BadUrl)?,
            Owners::by_leases(lease),
            outages,
            Room::Enough,
            None,
        )
        .await
    }

    async fn open(
        url: &str,
        dialect: Dialect,
        owners: Owners,
        outages: Outages,
        room: Room,
        reserve: Option<Reserve>,
    ) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let options: AnyConnectOptions = url.parse().map_err(|_| Error::BadUrl)?;
        let readers = AnyPoolOptions::new().max_connections(READERS).acquire_timeout(CONNECT_TIMEOUT);
        let readers = readers.test_before_acquire(false).after_connect(move |connection, _| {
            async move { connection.execute(dialect.session_settings()).await.map(drop) }.boxed()
        });
        let shared = Shared {
            dialect,
            readers: readers.connect_lazy_with(options.clone()),
            options,
            room,
            reserve,
            identity: OnceCell::new(),
            has_run_tasks: AtomicBool::new(false),
            writer: Arc::default(),
            outages,
            any_change: watch::Sender::default(),
            job_changes: std::iter::repeat_with(watch::Sender::default).take(JOB_CHANNELS).collect(),
        };
        let catalog = Self { shared: Arc::new(shared), owners: Arc::new(owners) };
        catalog.outages().until_answered(|| catalog.migrate()).await?;
        catalog.finish_upgrade().await?;
        Ok(catalog)
    }

    fn migrate(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let mut connection = self.shared.connect().await?;
            migrate(&mut connection, self.shared.dialect).await?;
            self.shared.writer.lock().await.connection = Some(connection);
            Ok(())
        })
    }

    /// Makes an SQLite file that has never given back its free pages do so from now on.
    pub(crate) async fn shrink(&self) {
        if self.shared.dialect == Dialect::Sqlite
            && let Some(connection) = &mut self.shared.writer.lock().await.connection
        {
            // It takes room for a copy. Without that, the free pages are used again by later jobs.
            let _ = connection.execute("PRAGMA auto_vacuum = FULL; VACUUM").await;
        }
    }

    /// Waits for statements in flight, gives up this process's lease, and leaves an SQLite catalog as one file.
    pub async fn close(&self) {
        self.put_down_tasks().await;
        self.resign().await;
        self.shared.readers.close().await;
        if let Some(connection) = self.shared.writer.lock().await.connection.take() {
            // Everything has been committed, so there is nothing to report.
            let _ = connection.close().await;
        }
        self.reclaim_reserve();
    }

    /// Ticks when this process has made, listed, freed or ended `job`, or any job, or ended an attempt at it.
    /// Other processes' changes must be polled for.
    pub fn changes(&self, job: Option<JobId>) -> watch::Receiver<()> {
        job.map_or(&self.shared.any_change, |job| self.shared.channel(job)).subscribe()
    }

    pub fn outages(&self) -> &Outages {
        &self.shared.outages
    }

    /// Whether processes on other machines can share it.
    pub fn is_on_server(&self) -> bool {
        self.shared.dialect != Dialect::Sqlite
    }

    /// A random name that the catalog keeps for good.
    pub async fn identity(&self) -> Result<&str> {
        let read = || async {
            let name = self.read(|| sql!("SELECT catalog_name FROM counters"), Row::get::<Option<String>>).await?;
            Result::Ok(name.into_iter().flatten().next())
        };
        let read_or_choose = || async {
            if let Some(name) = read().await? {
                return Result::Ok(name);
            }
            let new = uuid::Uuid::new_v4().simple().to_string();
            self.write(|| sql!("UPDATE counters SET catalog_name = ? WHERE catalog_name IS NULL", new.as_str()))
                .await?;
            Ok(read().await?.unwrap_or(new))
        };
        Ok(self.shared.identity.get_or_try_init(read_or_choose).await?)
    }

    /// Sets aside the space that cleaning will need if the disk fills.
    pub fn keep_reserve(&self) {
        self.shared.reserve.iter().for_each(Reserve::keep);
    }

    pub fn reclaim_reserve(&self) {
        self.shared.reserve.iter().for_each(Reserve::reclaim);
    }

    /// Then not even an error can be recorded.
    pub fn is_disk_full(&self) -> bool {
        self.shared.reserve.as_ref().is_some_and(Reserve::is_disk_full)
    }

    pub fn release_reserve_if_needed(&self) {
        self.shared.reserve.iter().for_each(Reserve::release_if_needed);
    }

    /// Whether the disk was so full that this process has the catalog to itself.
    pub fn shuts_others_out(&self) -> bool {
        self.shared.room == Room::None
    }

    /// The database's clock, in milliseconds since 1970.
    pub async fn now_ms(&self) -> Result<i64> {
        Ok(self.number(|| sql!("SELECT <now>")).await?.unwrap_or(0))
    }

    async fn fetch<T>(&self, sql: Sql, read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        let (query, shared) = (sql.into_query(self.shared.dialect), self.shared.clone());
        // Spawned, so that a caller who stops polling for a while does not keep the connection.
        let rows = tokio::spawn(async move {
            // The writer's connection has its pages cached, and a short command never needs another.
            let mut idle = shared.writer.try_lock().ok().filter(|writer| writer.is_idle());
            while idle.is_none() && shared.room == Room::None {
                tokio::task::yield_now().await;
                idle = Some(shared.writer.lock().await).filter(|writer| writer.is_idle());
            }
            if let Some(mut writer) = idle {
                let mut connection = writer.take_connection(&shared).await?;
                let rows = shared.in_time(query.fetch_all(&mut connection)).await?;
                writer.connection = Some(connection);
                return Ok(rows);
            }
            shared.in_time(query.fetch_all(&shared.readers)).await
        });
        read_rows(joined(rows).await?, read)
    }

    /// Runs a query outside any transaction.
    pub(crate) async fn read<T>(&self, sql: impl Fn() -> Sql, read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.outages().until_answered(|| self.fetch(sql(), &read)).await
    }

    /// The first column of a query's row, unless there is none or it is null.
    pub(crate) async fn number(&self, sql: impl Fn() -> Sql) -> Result<Option<i64>> {
        Ok(self.read(sql, Row::get::<Option<i64>>).await?.pop().flatten())
    }
}
