//! Transactions, which take turns on one connection and share their commits.
//!
//! Those that queue up together run inside one transaction of the database, a group, and each waits
//! for its commit. If one fails or is dropped half way, the group is rolled back and the others run again.

use std::sync::Arc;

use logbale_task_io::JobId;
use sqlx::{AnyConnection, Executor};
use tokio::sync::{OwnedMutexGuard, watch};

use super::connection::Shared;
use super::rows::read_rows;
use super::{Arg, Row, Sql};
use crate::{Catalog, Error, Result};

type Outcome = Option<Result<()>>;

#[derive(Default)]
pub(crate) struct Writer {
    /// It is out of here during each statement, so one that is abandoned takes the connection with it.
    pub connection: Option<AnyConnection>,
    group: Option<Group>,
}

#[derive(Default)]
struct Group {
    outcome: watch::Sender<Outcome>,
    /// Whether a member has changed rows, and has not said that it is done.
    half_done: bool,
    touched: Vec<JobId>,
    /// The ids of the stores and datasets that its members have looked up. Nobody else can write while it lasts.
    ids: Vec<(Named, Arg, i64)>,
}

impl Writer {
    pub fn is_idle(&self) -> bool {
        self.group.is_none()
    }

    pub async fn take_connection(&mut self, shared: &Shared) -> Result<AnyConnection> {
        match self.connection.take() {
            Some(connection) => Ok(connection),
            None => shared.connect().await,
        }
    }

    /// Closing its connection rolls a group back.
    fn drop_group_if_spoiled(&mut self) {
        if let Some(group) = self.group.take_if(|group| group.half_done || self.connection.is_none()) {
            self.connection = None;
            group.outcome.send_replace(Some(Err(Error::Unavailable("a transaction was rolled back".to_owned()))));
        }
    }
}

/// Queues behind the group's members, and commits.
async fn commit_group(shared: Arc<Shared>) {
    let mut writer = shared.writer.lock().await;
    writer.drop_group_if_spoiled();
    let Some((group, mut connection)) = writer.group.take().and_then(|group| Some((group, writer.connection.take()?)))
    else {
        return;
    };
    let committed = shared.in_time(connection.execute("COMMIT")).await.map(drop);
    writer.connection = committed.is_ok().then_some(connection);
    group.outcome.send_replace(Some(committed));
    group.touched.into_iter().for_each(|job| shared.announce(job));
}

impl Catalog {
    /// Runs `work` until it is answered. What it has read or written is durable when this returns.
    /// If it changes a row, it must end in [`Tx::finish`] or in an error.
    pub(crate) async fn transact<T, F: Future<Output = Result<T>>>(&self, work: impl Fn(Tx) -> F) -> Result<T> {
        let once = || async {
            let (tx, mut outcome) = self.begin().await?;
            let result = work(tx).await?;
            let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
            outcome.unwrap_or(Err(Error::timed_out())).map(|()| result)
        };
        self.outages().until_answered(once).await
    }

    async fn begin(&self) -> Result<(Tx, watch::Receiver<Outcome>)> {
        let (shared, mut writer) = (self.shared.clone(), self.shared.writer.clone().lock_owned().await);
        writer.drop_group_if_spoiled();
        if writer.is_idle() {
            let mut connection = writer.take_connection(&shared).await?;
            shared.in_time(connection.execute(shared.dialect.begin())).await?;
            writer.connection = Some(connection);
            tokio::spawn(commit_group(shared.clone()));
        }
        let outcome = writer.group.get_or_insert_default().outcome.subscribe();
        Ok((Tx { writer, shared }, outcome))
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader::Catalog(self)
    }

    /// Runs one statement as a transaction, and gives how many rows it changed.
    pub(crate) async fn write(&self, sql: impl Fn() -> Sql) -> Result<u64> {
        self.transact(|mut tx| async {
            let changed = tx.run(sql()).await?;
            tx.finish(changed)
        })
        .await
    }
}

pub(crate) struct Tx {
    writer: OwnedMutexGuard<Writer>,
    shared: Arc<Shared>,
}

/// For what is read both inside transactions and outside them.
pub(crate) enum Reader<'a> {
    Catalog(&'a Catalog),
    Tx(&'a mut Tx),
}

impl Reader<'_> {
    pub async fn all<T>(&mut self, sql: Sql, read: fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        match self {
            Self::Catalog(catalog) => catalog.read(|| sql.clone(), read).await,
            Self::Tx(tx) => tx.all(sql, read).await,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Named {
    Store,
    Dataset,
}

impl Tx {
    fn group(&mut self) -> &mut Group {
        self.writer.group.get_or_insert_default()
    }

    pub fn reader(&mut self) -> Reader<'_> {
        Reader::Tx(self)
    }

    fn take_connection(&mut self) -> Result<AnyConnection> {
        self.writer.connection.take().ok_or_else(Error::timed_out)
    }

    /// Gives how many rows the statement changed.
    pub async fn run(&mut self, sql: Sql) -> Result<u64> {
        let (query, mut connection) = (sql.into_query(self.shared.dialect), self.take_connection()?);
        let changed = self.shared.in_time(query.execute(&mut connection)).await?.rows_affected();
        self.writer.connection = Some(connection);
        self.group().half_done |= changed > 0;
        Ok(changed)
    }

    /// Adds `rows`, so many `at_once`, and gives how many were new.
    pub async fn insert<const N: usize>(
        &mut self,
        into: &'static str,
        rows: Vec<[Arg; N]>,
        at_once: usize,
    ) -> Result<u64> {
        let (mut rows, mut added) = (rows.into_iter(), 0);
        while rows.len() > 0 {
            added += self.run(sql!(into).values(rows.by_ref().take(at_once))).await?;
        }
        Ok(added)
    }

    pub async fn all<T>(&mut self, sql: Sql, read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        let (query, mut connection) = (sql.into_query(self.shared.dialect), self.take_connection()?);
        let rows = self.shared.in_time(query.fetch_all(&mut connection)).await?;
        self.writer.connection = Some(connection);
        read_rows(rows, read)
    }

    /// The first column of the first row, unless there is none or it is null.
    pub async fn number(&mut self, sql: Sql) -> Result<Option<i64>> {
        Ok(self.all(sql, Row::get::<Option<i64>>).await?.pop().flatten())
    }

    /// The id that follows the one that `highest` selects.
    pub async fn next_id(&mut self, highest: &'static str) -> Result<i64> {
        Ok(self.number(sql!(highest)).await?.unwrap_or(0) + 1)
    }

    /// The id of the store or dataset that `name` names, if there is one.
    pub async fn find_id(&mut self, table: Named, name: impl Into<Arg> + Copy) -> Result<Option<i64>> {
        let wanted = name.into();
        if let Some(&(.., id)) = self.group().ids.iter().find(|(kind, known, _)| (kind, known) == (&table, &wanted)) {
            return Ok(Some(id));
        }
        let find = match table {
            Named::Store => "SELECT id FROM stores WHERE name = ?",
            Named::Dataset => "SELECT id FROM datasets WHERE name = ? AND deleted = 0",
        };
        let found = self.number(sql!(find, name.into())).await?;
        self.group().ids.extend(found.map(|id| (table, wanted, id)));
        Ok(found)
    }

    /// As [`find_id`](Self::find_id), but one that is new is added.
    pub async fn id_of(&mut self, table: Named, name: impl Into<Arg> + Copy) -> Result<i64> {
        if let Some(id) = self.find_id(table, name).await? {
            return Ok(id);
        }
        let (highest, add) = match table {
            Named::Store => ("SELECT MAX(id) FROM stores", "INSERT INTO stores (id, name) VALUES (?, ?)"),
            Named::Dataset => (
                "SELECT MAX(id) FROM datasets",
                "<insert unless present> INTO datasets (id, name, created_ms) VALUES (?, ?, <now>)",
            ),
        };
        let id = self.next_id(highest).await?;
        if self.run(sql!(add, id, name.into())).await? == 1 {
            return Ok(id);
        }
        self.run(sql!("UPDATE datasets SET deleted = 0 WHERE name = ?", name.into())).await?;
        Ok(self.find_id(table, name).await?.unwrap_or(id))
    }

    /// For when a dataset is deleted.
    pub fn forget_ids(&mut self) {
        self.group().ids.clear();
    }

    /// Has the commit wake those who watch `job`.
    pub fn touch(&mut self, job: JobId) {
        self.group().touched.push(job);
    }

    /// Says that this transaction is whole, so that its group may commit.
    pub fn finish<T>(mut self, result: T) -> Result<T> {
        self.group().half_done = false;
        Ok(result)
    }
}
