//! Archives, from staging to deletion.

use std::collections::HashSet;

use logbale_archive::Manifest;
use logbale_task_io::{ArchiveName, DatasetName, JobId, Location, ObjectId};

use crate::connection::{Named, Tx};
use crate::sql::{BATCH, Row, sql};
use crate::{ArchiveContents, Catalog, Owner, Result};

/// An archive in a store, which the catalog may not know.
#[derive(Clone, Copy)]
pub struct FoundArchive<'a> {
    pub name: ArchiveName,
    pub location: &'a Location,
    pub size: u64,
    pub marked: bool,
    pub manifest: &'a Manifest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    /// With this many objects.
    Added(u64),
    /// The catalog had it, and now has the place where it was found.
    Known,
    /// All its objects are held elsewhere, or it has a tombstone.
    Unneeded,
}

/// An archive that is staged, or is published and has no marker yet.
#[derive(Clone, Debug)]
pub struct UnsettledArchive {
    pub name: ArchiveName,
    pub location: Location,
    pub published: bool,
    pub owner: Owner,
}

/// Authorises deleting what is stored, or half stored, at a location.
#[derive(Clone, Debug)]
pub struct Tombstone {
    pub location: Location,
    token: String,
}

impl Catalog {
    /// Records an archive before its first byte is stored.
    pub async fn stage_archive(&self, name: ArchiveName, dataset: &DatasetName, location: &Location) -> Result<()> {
        let owner = self.owners().enlist()?;
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            let dataset = tx.id_of(Named::Dataset, dataset).await?;
            tx.stage(name, dataset, location, owner).await?;
            tx.commit(()).await
        })
        .await
    }

    /// Notes that the archive's marker is in the store.
    pub async fn mark_if_published(&self, name: ArchiveName) -> Result<()> {
        self.write(|| sql!("UPDATE archives SET state = 'marked' WHERE name = ? AND state = 'published'", name))
            .await
            .map(drop)
    }

    /// Gives the archive a tombstone, after which it cannot be published. One that is published stays.
    pub async fn abandon_unless_published(&self, name: ArchiveName, location: &Location) -> Result<()> {
        let token = &uuid::Uuid::new_v4().to_string();
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            tx.run(sql!("DELETE FROM archives WHERE name = ? AND state = 'staged'", name)).await?;
            if tx.number(sql!("SELECT id FROM archives WHERE name = ?", name)).await?.is_some() {
                return Ok(());
            }
            let store = tx.id_of(Named::Store, &location.store).await?;
            let insert = "INSERT INTO tombstones (store_id, object_key, token, created_ms) VALUES (?, ?, ?, <now>) <ignore duplicates>";
            tx.run(sql!(insert, store, &location.key, token.as_str())).await?;
            tx.commit(()).await
        })
        .await
    }

    pub async fn unsettled_archives(&self) -> Result<Vec<UnsettledArchive>> {
        let select =
            "SELECT a.name, s.name, a.object_key, a.state, a.owner FROM archives a JOIN stores s ON s.id = a.store_id
            WHERE a.state IN ('staged', 'published')";
        let read = |row: &mut Row| {
            let (name, location, published) = (row.parse()?, row.location()?, row.get::<String>()? == "published");
            Ok(UnsettledArchive { name, location, published, owner: row.parse()? })
        };
        self.read(|| sql!(select), read).await
    }

    /// A page of tombstones.
    pub async fn tombstones(&self, after: Option<&Tombstone>) -> Result<Vec<Tombstone>> {
        let select = "SELECT s.name, t.object_key, t.token FROM tombstones t JOIN stores s ON s.id = t.store_id
            WHERE t.token > ? ORDER BY t.token LIMIT ?";
        let after = after.map_or("", |tombstone| &tombstone.token);
        self.read(|| sql!(select, after, BATCH), |row| Ok(Tombstone { location: row.location()?, token: row.get()? }))
            .await
    }

    /// Drops tombstones, at most a page of them, whose deletes the store has confirmed.
    pub async fn retire_tombstones(&self, confirmed: &[Tombstone]) -> Result<()> {
        if confirmed.is_empty() {
            return Ok(());
        }
        let tokens = || confirmed.iter().map(|tombstone| tombstone.token.as_str());
        self.write(|| sql!("DELETE FROM tombstones WHERE token IN").list(tokens())).await.map(drop)
    }

    /// Takes in an archive that was found in a store, for those of its objects that have no place yet.
    /// No job may be running.
    pub async fn adopt_archive(&self, found: &FoundArchive<'_>) -> Result<Adoption> {
        let (FoundArchive { name, location, manifest, .. }, owner) = (*found, self.owners().enlist()?);
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            let store = tx.id_of(Named::Store, &location.store).await?;
            let doomed = sql!("SELECT 1 FROM tombstones WHERE store_id = ? AND object_key = ?", store, &location.key);
            if tx.number(doomed).await?.is_some() {
                return Ok(Adoption::Unneeded);
            }
            tx.run(sql!("DELETE FROM archives WHERE name = ? AND state = 'staged'", name)).await?;
            if tx.number(sql!("SELECT id FROM archives WHERE name = ?", name)).await?.is_some() {
                tx.run(sql!(
                    "UPDATE archives SET store_id = ?, object_key = ? WHERE name = ?",
                    store,
                    &location.key,
                    name
                ))
                .await?;
                return tx.commit(Adoption::Known).await;
            }
            let dataset = tx.id_of(Named::Dataset, &manifest.header.dataset).await?;
            let (mut ids, mut held) = (Vec::new(), HashSet::new());
            let runs: Vec<_> = manifest
                .entries
                .chunk_by(|left, right| left.store == right.store)
                .flat_map(|run| run.chunks(BATCH))
                .collect();
            for batch in runs {
                let source = tx.id_of(Named::Store, &manifest.header.stores[batch[0].store]).await?;
                let batch = tx.object_ids(source, &batch.iter().map(|entry| &entry.meta).collect::<Vec<_>>()).await?;
                let placed = sql!("SELECT object_id FROM placements WHERE dataset_id = ? AND object_id IN", dataset);
                held.extend(tx.all(placed.list(batch.iter().copied()), |row| row.get().map(ObjectId)).await?);
                ids.extend(batch);
            }
            let mut contents = ArchiveContents::new(name, found.size, manifest, ids);
            contents.objects.retain(|placed| held.insert(placed.object));
            if contents.objects.is_empty() {
                return Ok(Adoption::Unneeded);
            }
            let id = tx.stage(name, dataset, location, owner).await?;
            tx.publish(id, dataset, JobId(0), &contents).await?;
            if found.marked {
                tx.run(sql!("UPDATE archives SET state = 'marked' WHERE id = ? AND state = 'published'", id)).await?;
            }
            tx.commit(Adoption::Added(contents.objects.len() as u64)).await
        })
        .await
    }

    /// Takes objects out of the archive `id`, so that they can be archived again.
    pub async fn forget_objects(&self, id: i64, ordinals: &[usize]) -> Result<()> {
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            for batch in ordinals.chunks(BATCH) {
                tx.run(sql!("DELETE FROM placements WHERE archive_id = ? AND ordinal IN", id).list(batch.iter().copied())).await?;
            }
            let recount = "UPDATE archives SET placed_count = (SELECT COUNT(*) FROM placements WHERE archive_id = ?),
                content_size = (SELECT COALESCE(SUM(content_size), 0) FROM placements WHERE archive_id = ?) WHERE id = ?";
            tx.run(sql!(recount, id, id, id)).await?;
            tx.commit(()).await
        })
        .await
    }
}

impl Tx<'_> {
    async fn stage(&mut self, name: ArchiveName, dataset: i64, location: &Location, owner: Owner) -> Result<i64> {
        let (store, id) =
            (self.id_of(Named::Store, &location.store).await?, self.next_id("SELECT MAX(id) FROM archives").await?);
        let insert = "INSERT INTO archives (id, name, dataset_id, store_id, object_key, state, owner)
            VALUES (?, ?, ?, ?, ?, 'staged', ?) <ignore duplicates>";
        self.run(sql!(insert, id, name, dataset, store, &location.key, owner)).await?;
        Ok(id)
    }
}
