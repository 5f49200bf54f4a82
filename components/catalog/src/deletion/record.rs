//! The record of deleted archives and sources.

use std::collections::{HashMap, HashSet};

use logbale_task_io::{DatasetName, Location, ObjectId};
use sqlx::FromRow;

use crate::database::{BATCH, LocationRow, Number, Row, Text, Tx};
use crate::{Catalog, Result, Tombstone, TombstoneKind};

#[derive(Clone, Debug, FromRow)]
pub struct DeletionRecord {
    pub id: i64,
    #[sqlx(try_from = "Text")]
    pub kind: TombstoneKind,
    #[sqlx(flatten, try_from = "LocationRow")]
    pub location: Location,
    pub reason: String,
    #[sqlx(try_from = "Number")]
    pub size: u64,
    #[sqlx(try_from = "Text")]
    pub dataset: DatasetName,
    pub deleted_ms: i64,
}

/// One writing of an object. One that is written again with the same content keeps its id, and can be deleted once more.
#[derive(PartialEq, Eq, Hash, FromRow)]
struct Writing {
    #[sqlx(try_from = "Number")]
    object_id: ObjectId,
    modified_ns: i64,
}

#[derive(FromRow)]
struct OwnerRow {
    id: i64,
    store_id: i64,
    dataset_id: i64,
    deleted_ms: i64,
}

impl Catalog {
    /// Up to `limit` records of deleted archives and sources, newest first, from the one that follows the id `before`.
    pub async fn deletions(
        &self,
        dataset: Option<&DatasetName>,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Vec<DeletionRecord>> {
        let select =
            "SELECT r.id, r.kind, s.name AS store, r.object_key, r.reason, r.size, d.name AS dataset, r.deleted_ms
            FROM deletions r CROSS JOIN stores s CROSS JOIN datasets d WHERE s.id = r.store_id AND d.id = r.dataset_id
                AND r.deleted_ms <= ? AND (r.deleted_ms < ? OR r.id < ?) AND ? IN ('', d.name)
            ORDER BY r.deleted_ms DESC, r.id DESC LIMIT ?";
        let (time, id) = match before {
            Some(id) => {
                (self.number(|| sql!("SELECT deleted_ms FROM deletions WHERE id = ?", id)).await?.unwrap_or(0), id)
            }
            None => (i64::MAX, 0),
        };

        self.read(|| sql!(select, time, time, id, dataset.map_or("", DatasetName::as_str), limit), Row::named).await
    }
}

impl Tx {
    /// Records that the archives or sources of tombstones are `gone`. Gives those that are news, since another
    /// tombstone may have taken the same source.
    pub(super) async fn record<'a>(
        &mut self,
        kind: TombstoneKind,
        gone: &[&'a Tombstone],
    ) -> Result<Vec<&'a Tombstone>> {
        let objects: Vec<_> = gone.iter().map(|tombstone| tombstone.object).collect();
        let entries = self.reader().entries(objects.clone()).await?;
        let writing = |tombstone: &Tombstone| Writing {
            object_id: tombstone.object,
            modified_ns: entries.get(&tombstone.object).map_or(0, |entry| entry.meta.modified_ns),
        };
        let mut news = gone.to_vec();
        if kind == TombstoneKind::Source {
            let select = sql!("SELECT object_id, modified_ns FROM deletions WHERE object_id IN").list(objects);
            let mut recorded: HashSet<Writing> = self.all(select, Row::named).await?.into_iter().collect();
            news.retain(|tombstone| recorded.insert(writing(tombstone)));
        }
        let select = sql!("SELECT id, store_id, dataset_id, <now> AS deleted_ms FROM tombstones WHERE id IN");
        let standing = self.all(select.list(gone.iter().map(|tombstone| tombstone.id)), Row::named::<OwnerRow>).await?;
        let standing: HashMap<_, _> = standing.into_iter().map(|row| (row.id, row)).collect();
        let (mut rows, mut by_job) = (Vec::new(), HashMap::<_, u64>::new());
        for tombstone in &news {
            let Some(&OwnerRow { id, store_id, dataset_id, deleted_ms }) = standing.get(&tombstone.id) else {
                continue;
            };
            let (Tombstone { key, reason, size, .. }, Writing { object_id, modified_ns }) =
                (tombstone, writing(tombstone));
            rows.push(row![
                id,
                kind.as_str(),
                store_id,
                key,
                reason.as_str(),
                *size,
                dataset_id,
                deleted_ms,
                object_id,
                modified_ns
            ]);
            *by_job.entry(tombstone.job).or_default() += 1;
        }
        let insert = "INSERT INTO deletions (id, kind, store_id, object_key, reason, size, dataset_id, deleted_ms, object_id, modified_ns)";
        self.insert(insert, rows, BATCH).await?;
        for (job, count) in by_job {
            self.run(sql!("UPDATE jobs SET sources_deleted = sources_deleted + ? WHERE id = ?", count, job)).await?;
        }
        Ok(news)
    }
}
