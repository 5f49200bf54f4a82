//! Moves the rows of a version 1 catalog into pages and sets, a batch in each transaction. Any process carries on
//! where another has stopped, and none uses the catalog until it is done.

use std::collections::HashMap;
use std::sync::Arc;

use logbale_archive::Hash;
use logbale_task_io::{JobId, Key, ObjectId, ObjectMeta, StoreRef};
use sqlx::FromRow;

use super::{Entry, Place, Placed, Standing};
use crate::database::{BATCH, Bytes, Number, Row, Text, Tx, unreadable};
use crate::{Catalog, Result};

/// Values of `counters.upgrade_step`. Between the first two, the objects are being moved.
const MOVING_JOBS: i64 = 0;
const DROPPING_TABLES: i64 = 2;
const DONE: i64 = 3;
const STEP: &str = "SELECT upgrade_step FROM counters";

#[derive(FromRow)]
struct MemberRow {
    #[sqlx(try_from = "Number")]
    job_id: JobId,
    sort_key: i64,
    #[sqlx(try_from = "Number")]
    object_id: ObjectId,
    #[sqlx(try_from = "Bytes")]
    object_key: Key,
    failures: i64,
    claims: i64,
}

#[derive(FromRow)]
struct ObjectRow {
    #[sqlx(try_from = "Number")]
    id: ObjectId,
    #[sqlx(try_from = "Text")]
    store: StoreRef,
    #[sqlx(try_from = "Bytes")]
    object_key: Key,
    version: String,
    #[sqlx(try_from = "Number")]
    size: u64,
    modified_ns: i64,
}

#[derive(FromRow)]
struct PlacementRow {
    dataset_id: i64,
    object_id: i64,
    job_id: i64,
    archive_id: i64,
    #[sqlx(try_from = "Number")]
    ordinal: usize,
    #[sqlx(try_from = "Number")]
    content_size: u64,
    hashes: Vec<u8>,
}

fn read_place(row: &Row) -> Result<Place> {
    let row: PlacementRow = row.named()?;
    let mut hashes = row.hashes.as_chunks().0.iter().copied().map(Hash);
    let placed = Placed {
        object: ObjectId(row.object_id),
        ordinal: row.ordinal,
        content_size: row.content_size,
        hash: hashes.next().ok_or_else(|| unreadable("a short hash"))?,
        source_hash: hashes.next(),
    };
    Ok(Place {
        dataset: row.dataset_id,
        job: JobId(row.job_id),
        archive: row.archive_id,
        placed,
        standing: Standing::Kept,
    })
}

impl Catalog {
    pub(crate) async fn finish_upgrade(&self) -> Result<()> {
        if self.number(|| sql!(STEP)).await? == Some(DONE) {
            return Ok(());
        }
        let go_on = |mut tx: Tx| async {
            let (mut step, mut has_moved) = (tx.number(sql!(STEP)).await?.unwrap_or(DONE), false);
            while step < DROPPING_TABLES && !has_moved {
                has_moved = if step == MOVING_JOBS { tx.move_members().await? } else { tx.move_objects().await? };
                step += i64::from(!has_moved);
            }
            tx.run(sql!("UPDATE counters SET upgrade_step = ?", step)).await?;
            tx.finish(has_moved)
        };
        let mut was_in_use = false;
        while self.transact(go_on).await? {
            was_in_use = true;
        }
        // MySQL ends a transaction at each drop, so nothing else may rest on being in this one.
        let drop_tables = |mut tx: Tx| async {
            for drop in [
                "DROP TABLE IF EXISTS old_job_objects",
                "DROP TABLE IF EXISTS old_placements",
                "DROP TABLE IF EXISTS old_objects",
            ] {
                tx.run(sql!(drop)).await?;
            }
            tx.run(sql!("UPDATE counters SET upgrade_step = ?", DONE)).await?;
            tx.finish(())
        };
        self.transact(drop_tables).await?;
        if was_in_use {
            self.shrink().await;
        }
        Ok(())
    }
}

impl Tx {
    /// Says whether there were any.
    async fn move_members(&mut self) -> Result<bool> {
        let select = "SELECT j.job_id, j.sort_key, j.object_id, (SELECT o.object_key FROM old_objects o WHERE o.id = j.object_id) AS object_key,
                (SELECT COUNT(*) FROM job_notes n WHERE n.job_id = j.job_id AND n.object_id = j.object_id AND n.failed = 1) AS failures,
                (SELECT COUNT(*) FROM datasets d CROSS JOIN old_placements p
                    WHERE p.dataset_id = d.id AND p.object_id = j.object_id AND p.job_id + 0 = j.job_id AND p.archive_id + 0 = 0) AS claims
            FROM old_job_objects j WHERE j.job_id = (SELECT MIN(job_id) FROM old_job_objects) ORDER BY j.sort_key LIMIT ?";
        let rows = self.all(sql!(select, BATCH), Row::named::<MemberRow>).await?;
        let Some(last) = rows.last() else { return Ok(false) };
        let ids: Vec<_> = rows.iter().map(|row| row.object_id).collect();
        let mut members = self.members_among(last.job_id, &ids).await?;
        for row in &rows {
            members.add(&row.object_key, row.object_id);
            if row.failures > 0 {
                members.fail(row.object_id);
            } else if row.claims > 0 {
                members.claim(row.object_id);
            }
        }
        self.save_members(members).await?;
        self.run(sql!("DELETE FROM old_job_objects WHERE job_id = ? AND sort_key <= ?", last.job_id, last.sort_key))
            .await?;
        Ok(true)
    }

    /// Says whether there were any.
    async fn move_objects(&mut self) -> Result<bool> {
        let select = "SELECT o.id, (SELECT s.name FROM stores s WHERE s.id = o.store_id) AS store, o.object_key, o.version, o.size, o.modified_ns
            FROM old_objects o WHERE o.store_id = (SELECT MIN(store_id) FROM old_objects) ORDER BY o.object_key, o.version LIMIT ?";
        let rows = self.all(sql!(select, BATCH), Row::named::<ObjectRow>).await?;
        let Some(store) = rows.first().map(|row| Arc::new(row.store.clone())) else { return Ok(false) };
        let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
        let select = "SELECT p.dataset_id, p.object_id, p.job_id, p.archive_id, p.ordinal, p.content_size, p.hashes
            FROM datasets d CROSS JOIN old_placements p WHERE p.dataset_id = d.id AND p.archive_id <> 0 AND p.object_id IN";
        let mut places = HashMap::<_, Vec<_>>::new();
        for place in self.all(sql!(select).list(ids.iter().copied()), read_place).await? {
            places.entry(place.placed.object).or_default().push(place);
        }
        let mut open = self.open_keys(&store, rows.iter().map(|row| &row.object_key).collect()).await?;
        for ObjectRow { id, object_key: key, version, size, modified_ns, .. } in rows {
            let entry = Entry::new(id, store.clone(), ObjectMeta { key, version, size, modified_ns });
            open.put(Entry { places: places.remove(&id).unwrap_or_default(), ..entry });
        }
        self.save_keys(open).await?;
        self.run(sql!("DELETE FROM old_objects WHERE id IN").list(ids)).await.map(|_| true)
    }
}
