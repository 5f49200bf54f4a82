//! Tombstones, each of which authorises deleting one stored thing, and the record of those deletes.

use std::collections::HashSet;
use std::time::Duration;

use logbale_task_io::{DatasetName, JobId, Key, Location, ObjectId, StoreRef};

use crate::retention::IS_KEPT;
use crate::sql::{Row, Sql, sql};
use crate::transaction::Tx;
use crate::{Catalog, Result};

/// What a tombstone is for. They drain in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TombstoneKind {
    /// An archive that was never published, or half of one.
    Leftover,
    Source,
    /// An expired archive's marker. Once that is gone, the tombstone is the archive's.
    Marker,
    Archive,
}

impl TombstoneKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug)]
pub struct Tombstone {
    pub id: i64,
    /// For a marker, this is its archive's.
    pub key: Key,
    pub reason: String,
    pub size: u64,
    /// These four are a source's.
    pub job: JobId,
    pub object: ObjectId,
    pub archive: i64,
    pub write_once: bool,
}

/// The tombstones of one kind in one store.
#[derive(Clone, Debug)]
pub struct Queue {
    pub store: StoreRef,
    pub kind: TombstoneKind,
}

/// How many tombstones there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub due: u64,
    /// In a grace period, or for a file that has not been quiet for long enough.
    pub waiting: u64,
    pub held: u64,
    /// How long it is until the first of those that wait is due.
    pub next_due: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct DeletionRecord {
    pub id: i64,
    pub kind: TombstoneKind,
    pub location: Location,
    pub reason: String,
    pub size: u64,
    pub dataset: DatasetName,
    pub deleted_ms: i64,
}

const HELD: &str = "dataset_id IN (SELECT id FROM datasets WHERE hold_reason IS NOT NULL)";

fn ids(batch: &[&Tombstone]) -> impl Iterator<Item = i64> {
    batch.iter().map(|tombstone| tombstone.id)
}

fn due(select: Sql) -> Sql {
    select.and("AND due_ms <= <now> AND NOT", []).and(HELD, [])
}

impl Catalog {
    /// The queues that have a tombstone, by store.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        let select = "SELECT s.name, q.kind FROM (SELECT DISTINCT store_id, kind FROM tombstones) q
            JOIN stores s ON s.id = q.store_id ORDER BY s.name";
        self.read(|| sql!(select), |row| Ok(Queue { store: row.store()?, kind: row.parse()? })).await
    }

    /// Up to `limit` of a queue's tombstones whose ids are above `after`, and that are due and not held.
    pub async fn due_tombstones(&self, queue: &Queue, after: i64, limit: usize) -> Result<Vec<Tombstone>> {
        let select = "SELECT id, object_key, reason, size, job_id, object_id, archive_id, write_once FROM tombstones
            WHERE store_id = (SELECT id FROM stores WHERE name = ?) AND kind = ? AND id > ?";
        let select =
            || due(sql!(select, &queue.store, queue.kind.as_str(), after)).and("ORDER BY id LIMIT ?", [limit.into()]);
        let read = |row: &mut Row| {
            let (id, key, reason, size) = (row.get()?, Key(row.get()?), row.get()?, row.count()?);
            Ok(Tombstone {
                id,
                key,
                reason,
                size,
                job: JobId(row.get()?),
                object: ObjectId(row.get()?),
                archive: row.get()?,
                write_once: row.flag()?,
            })
        };
        self.read(select, read).await
    }

    /// Gives the ids of those that may be sent now, and records that they are about to be. A hold that comes
    /// after this is too late for them. A source's tombstone is dropped if its archive no longer holds it, or is not to be kept.
    pub async fn authorise(&self, batch: &[&Tombstone]) -> Result<HashSet<i64>> {
        if batch.is_empty() {
            return Ok(HashSet::new());
        }
        self.transact(|mut tx| async {
            let void = "DELETE FROM tombstones WHERE object_id <> 0 AND NOT EXISTS (SELECT 1 FROM placements p
                WHERE p.dataset_id = tombstones.dataset_id AND p.object_id = tombstones.object_id
                    AND p.archive_id = tombstones.archive_id";
            tx.run(sql!(void).and(IS_KEPT, []).and(") AND id IN", []).list(ids(batch))).await?;
            let select = due(sql!("SELECT id FROM tombstones WHERE id IN").list(ids(batch)));
            let unheld = "AND NOT EXISTS (SELECT 1 FROM datasets d CROSS JOIN placements p
                WHERE d.hold_reason IS NOT NULL AND p.dataset_id = d.id AND p.object_id = tombstones.object_id)";
            let authorised: Vec<i64> = tx.all(select.and(unheld, []), Row::get).await?;
            if !authorised.is_empty() {
                tx.run(sql!("UPDATE tombstones SET sent = 1 WHERE id IN").list(authorised.iter().copied())).await?;
            }
            tx.finish(authorised.into_iter().collect())
        })
        .await
    }

    /// Retires tombstones of `kind` whose keys the store has confirmed as `gone`, or as changed and so `spared`.
    /// Gives those of `gone` that are news, since another tombstone may have taken the same source.
    pub async fn retire<'a>(
        &self,
        kind: TombstoneKind,
        gone: &[&'a Tombstone],
        spared: &[&Tombstone],
    ) -> Result<Vec<&'a Tombstone>> {
        if gone.is_empty() && spared.is_empty() {
            return Ok(Vec::new());
        }
        self.transact(|mut tx| async {
            let news = tx.unrecorded(kind, gone).await?;
            if !news.is_empty() {
                tx.note_gone(kind, &news).await?;
            }
            let drop = sql!("DELETE FROM tombstones WHERE kind = ? AND id IN", kind.as_str());
            tx.run(drop.list(ids(gone).chain(ids(spared)))).await?;
            tx.finish(news)
        })
        .await
    }

    /// Of one job's sources, or of everything.
    pub async fn backlog(&self, job: Option<JobId>) -> Result<Backlog> {
        let select = || {
            sql!("SELECT standing, COUNT(*), MIN(due_ms) - <now> FROM (SELECT due_ms, CASE WHEN").and(HELD, []).and(
                "THEN 2 WHEN due_ms > <now> THEN 1 ELSE 0 END AS standing FROM tombstones WHERE ? IN (0, job_id)) t GROUP BY standing",
                row![job.unwrap_or(JobId(0))],
            )
        };
        let mut backlog = Backlog::default();
        for (standing, count, wait) in
            self.read(select, |row| Ok((row.count()?, row.count()?, row.get::<i64>()?))).await?
        {
            match standing {
                0 => backlog.due = count,
                1 => (backlog.waiting, backlog.next_due) = (count, Some(Duration::from_millis(wait.max(0) as u64))),
                _ => backlog.held = count,
            }
        }
        Ok(backlog)
    }

    /// Up to `limit` records of deleted archives and sources, newest first, from the one that follows the id `before`.
    pub async fn deletions(
        &self,
        dataset: Option<&DatasetName>,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<DeletionRecord>> {
        let select = "SELECT r.id, r.kind, s.name, r.object_key, r.reason, r.size, d.name, r.deleted_ms
            FROM deletions r CROSS JOIN stores s CROSS JOIN datasets d WHERE s.id = r.store_id AND d.id = r.dataset_id
                AND r.deleted_ms <= ? AND (r.deleted_ms < ? OR r.id < ?) AND ? IN ('', d.name)
            ORDER BY r.deleted_ms DESC, r.id DESC LIMIT ?";
        let (time, id) = match before {
            Some(id) => {
                (self.number(|| sql!("SELECT deleted_ms FROM deletions WHERE id = ?", id)).await?.unwrap_or(0), id)
            }
            None => (i64::MAX, 0),
        };
        let read = |row: &mut Row| {
            let (id, kind, location, reason) = (row.get()?, row.parse()?, row.location()?, row.get()?);
            Ok(DeletionRecord {
                id,
                kind,
                location,
                reason,
                size: row.count()?,
                dataset: row.parse()?,
                deleted_ms: row.get()?,
            })
        };
        self.read(|| sql!(select, time, time, id, dataset.map_or("", DatasetName::as_str), limit), read).await
    }
}

impl Tx {
    /// The first of `count` ids in a row for new tombstones.
    pub async fn tombstone_ids(&mut self, count: usize) -> Result<i64> {
        let first = self.next_id("SELECT last_tombstone FROM counters").await?;
        self.run(sql!("UPDATE counters SET last_tombstone = last_tombstone + ?", count)).await.map(|_| first)
    }

    /// Those of `gone` whose objects have no other record of their deletion. An object that is written
    /// again with the same content keeps its id, and can be deleted once more.
    async fn unrecorded<'a>(&mut self, kind: TombstoneKind, gone: &[&'a Tombstone]) -> Result<Vec<&'a Tombstone>> {
        if kind != TombstoneKind::Source || gone.is_empty() {
            return Ok(gone.to_vec());
        }
        let select = "SELECT o.id FROM objects o CROSS JOIN deletions r
            WHERE r.object_id = o.id AND r.modified_ns = o.modified_ns AND o.id IN";
        let recorded = self.all(sql!(select).list(gone.iter().map(|tombstone| tombstone.object)), Row::get).await?;
        let mut recorded: HashSet<i64> = recorded.into_iter().collect();
        Ok(gone.iter().copied().filter(|tombstone| recorded.insert(tombstone.object.0)).collect())
    }

    async fn note_gone(&mut self, kind: TombstoneKind, gone: &[&Tombstone]) -> Result<()> {
        let record = "INSERT INTO deletions (id, kind, store_id, object_key, reason, size, dataset_id, deleted_ms, object_id, modified_ns)
            SELECT id, kind, store_id, object_key, reason, size, dataset_id, <now>, object_id,
                COALESCE((SELECT o.modified_ns FROM objects o WHERE o.id = tombstones.object_id), 0)
            FROM tombstones WHERE id IN";
        match kind {
            TombstoneKind::Leftover => return Ok(()),
            TombstoneKind::Marker => {
                return self
                    .run(sql!("UPDATE tombstones SET kind = 'archive' WHERE id IN").list(ids(gone)))
                    .await
                    .map(drop);
            }
            TombstoneKind::Archive => {
                let archives = gone.iter().map(|tombstone| tombstone.archive);
                self.run(
                    sql!("UPDATE archives SET state = 'deleted' WHERE state = 'expired' AND id IN").list(archives),
                )
                .await?;
            }
            TombstoneKind::Source => {
                let by_job = sql!("SELECT job_id, COUNT(*) FROM tombstones WHERE id IN")
                    .list(ids(gone))
                    .and("GROUP BY job_id", []);
                for (job, count) in self.all(by_job, |row| Ok((row.get::<i64>()?, row.count()?))).await? {
                    self.run(sql!("UPDATE jobs SET sources_deleted = sources_deleted + ? WHERE id = ?", count, job))
                        .await?;
                }
            }
        }
        self.run(sql!(record).list(ids(gone))).await.map(drop)
    }
}
