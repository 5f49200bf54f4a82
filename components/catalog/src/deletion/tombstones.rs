//! Tombstones, each of which authorises deleting one stored thing.

use std::collections::HashSet;
use std::time::Duration;

use logbale_task_io::{JobId, Key, ObjectId, StoreRef};
use sqlx::FromRow;

use crate::database::{Bytes, Number, Row, Sql, Text, Tx};
use crate::objects::Standing;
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

#[derive(Clone, Debug, FromRow)]
pub struct Tombstone {
    pub id: i64,
    /// For a marker, this is its archive's.
    #[sqlx(rename = "object_key", try_from = "Bytes")]
    pub key: Key,
    pub reason: String,
    #[sqlx(try_from = "Number")]
    pub size: u64,
    /// These four are a source's.
    #[sqlx(rename = "job_id", try_from = "Number")]
    pub job: JobId,
    #[sqlx(rename = "object_id", try_from = "Number")]
    pub object: ObjectId,
    #[sqlx(rename = "archive_id")]
    pub archive: i64,
    #[sqlx(try_from = "Number")]
    pub write_once: bool,
}

/// The tombstones of one kind in one store.
#[derive(Clone, Debug, FromRow)]
pub struct Queue {
    #[sqlx(try_from = "Text")]
    pub store: StoreRef,
    #[sqlx(try_from = "Text")]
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

#[derive(FromRow)]
struct StandingRow {
    standing: i64,
    #[sqlx(try_from = "Number")]
    tombstones: u64,
    #[sqlx(rename = "wait_ms", try_from = "Number")]
    wait: Duration,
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
        let select = "SELECT s.name AS store, q.kind FROM (SELECT DISTINCT store_id, kind FROM tombstones) q
            JOIN stores s ON s.id = q.store_id ORDER BY s.name";
        self.read(|| sql!(select), Row::named).await
    }

    /// Up to `limit` of a queue's tombstones whose ids are above `after`, and that are due and not held.
    pub async fn due_tombstones(&self, queue: &Queue, after: i64, limit: usize) -> Result<Vec<Tombstone>> {
        let select = "SELECT id, object_key, reason, size, job_id, object_id, archive_id, write_once FROM tombstones
            WHERE store_id = (SELECT id FROM stores WHERE name = ?) AND kind = ? AND id > ?";
        let select =
            || due(sql!(select, &queue.store, queue.kind.as_str(), after)).and("ORDER BY id LIMIT ?", [limit.into()]);
        self.read(select, Row::named).await
    }

    /// Gives the ids of those that may be sent now, and records that they are about to be. A hold that comes
    /// after this is too late for them. A source's tombstone is dropped if its archive no longer holds it, or is not to be kept.
    pub async fn authorise(&self, batch: &[&Tombstone]) -> Result<HashSet<i64>> {
        if batch.is_empty() {
            return Ok(HashSet::new());
        }
        self.transact(|mut tx| async {
            let objects: Vec<_> = batch.iter().map(|tombstone| tombstone.object).collect();
            let (held, entries) = (tx.reader().held(objects.clone()).await?, tx.reader().entries(objects).await?);
            let is_void = |tombstone: &&Tombstone| {
                let mut places = entries.get(&tombstone.object).into_iter().flat_map(|entry| &entry.places);
                tombstone.object.0 != 0
                    && !places.any(|place| place.archive == tombstone.archive && place.standing == Standing::Kept)
            };
            let void: Vec<_> = batch.iter().copied().filter(is_void).collect();
            if !void.is_empty() {
                tx.run(sql!("DELETE FROM tombstones WHERE id IN").list(ids(&void))).await?;
            }
            let due =
                tx.all(due(sql!("SELECT id FROM tombstones WHERE id IN").list(ids(batch))), Row::get::<i64>).await?;
            let mut authorised: HashSet<_> = due.into_iter().collect();
            for tombstone in batch.iter().filter(|tombstone| held.contains(&tombstone.object)) {
                authorised.remove(&tombstone.id);
            }
            if !authorised.is_empty() {
                tx.run(sql!("UPDATE tombstones SET sent = 1 WHERE id IN").list(authorised.iter().copied())).await?;
            }
            tx.finish(authorised)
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
            let news = match kind {
                _ if gone.is_empty() => Vec::new(),
                TombstoneKind::Leftover => gone.to_vec(),
                TombstoneKind::Marker => {
                    tx.run(sql!("UPDATE tombstones SET kind = 'archive' WHERE id IN").list(ids(gone))).await?;
                    gone.to_vec()
                }
                TombstoneKind::Archive => {
                    let delete = sql!("UPDATE archives SET state = 'deleted' WHERE state = 'expired' AND id IN");
                    tx.run(delete.list(gone.iter().map(|tombstone| tombstone.archive))).await?;
                    tx.record(kind, gone).await?
                }
                TombstoneKind::Source => tx.record(kind, gone).await?,
            };
            let drop = sql!("DELETE FROM tombstones WHERE kind = ? AND id IN", kind.as_str());
            tx.run(drop.list(ids(gone).chain(ids(spared)))).await?;
            tx.finish(news)
        })
        .await
    }

    /// Of one job's sources, or of everything.
    pub async fn backlog(&self, job: Option<JobId>) -> Result<Backlog> {
        let select = || {
            sql!("SELECT standing, COUNT(*) AS tombstones, MIN(due_ms) - <now> AS wait_ms FROM (SELECT due_ms, CASE WHEN").and(HELD, []).and(
                "THEN 2 WHEN due_ms > <now> THEN 1 ELSE 0 END AS standing FROM tombstones WHERE ? IN (0, job_id)) t GROUP BY standing",
                row![job.unwrap_or(JobId(0))],
            )
        };
        let mut backlog = Backlog::default();
        for StandingRow { standing, tombstones: count, wait } in self.read(select, Row::named).await? {
            match standing {
                0 => backlog.due = count,
                1 => (backlog.waiting, backlog.next_due) = (count, Some(wait)),
                _ => backlog.held = count,
            }
        }
        Ok(backlog)
    }
}

impl Tx {
    /// The first of `count` ids in a row for new tombstones.
    pub async fn tombstone_ids(&mut self, count: usize) -> Result<i64> {
        let first = self.next_id("SELECT last_tombstone FROM counters").await?;
        self.run(sql!("UPDATE counters SET last_tombstone = last_tombstone + ?", count)).await.map(|_| first)
    }
}
