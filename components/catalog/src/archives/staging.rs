//! An archive's way into the catalog: staged, then published and marked, or else abandoned.

use logbale_archive::{Entry, Manifest};
use logbale_records::Summary;
use logbale_task_io::{ArchiveName, DatasetName, JobId, Key, Location, Message, ObjectId, Storage};
use sqlx::FromRow;

use crate::database::{BATCH, LocationRow, Named, Number, Row, Text, Tx};
use crate::objects::Place;
use crate::{Catalog, KeySpan, Owner, Placed, Result};

/// An archive that is durable in its store.
#[derive(Clone, Debug)]
pub struct ArchiveContents {
    pub name: ArchiveName,
    pub size: u64,
    /// What each of the manifest's objects took in its source.
    pub source_sizes: Vec<u64>,
    pub summaries: Vec<Summary>,
    pub keys: Option<KeySpan>,
    /// The objects that are to have their place in it.
    pub objects: Vec<Placed>,
}

impl ArchiveContents {
    /// `ids` are those of the manifest's objects, in order.
    pub fn new(name: ArchiveName, size: u64, manifest: &Manifest, ids: impl IntoIterator<Item = ObjectId>) -> Self {
        let place = |(ordinal, (entry, object)): (usize, (&Entry, ObjectId))| Placed {
            object,
            ordinal,
            content_size: entry.content_len(),
            hash: entry.hash,
            source_hash: entry.source.map(|source| source.hash),
        };

        Self {
            name,
            size,
            source_sizes: manifest.entries.iter().map(|entry| entry.meta.size).collect(),
            summaries: manifest.blocks.iter().map(|block| block.summary.clone()).collect(),
            keys: KeySpan::of(manifest),
            objects: manifest.entries.iter().zip(ids).enumerate().map(place).collect(),
        }
    }

    pub(crate) fn source_size(&self) -> u64 {
        self.objects.iter().map(|placed| self.source_sizes[placed.ordinal]).sum()
    }

    fn content_size(&self) -> u64 {
        self.objects.iter().map(|placed| placed.content_size).sum()
    }
}

/// An archive that is staged, or is published and has no marker yet.
#[derive(Clone, Debug, FromRow)]
pub struct UnsettledArchive {
    #[sqlx(try_from = "Text")]
    pub name: ArchiveName,
    #[sqlx(flatten, try_from = "LocationRow")]
    pub location: Location,
    #[sqlx(try_from = "Number")]
    pub published: bool,
    #[sqlx(try_from = "Text")]
    pub owner: Owner,
}

impl Catalog {
    /// Records an archive before its first byte is stored.
    pub async fn stage_archive(
        &self,
        name: ArchiveName,
        dataset: &DatasetName,
        location: &Location,
        storage: &Storage,
    ) -> Result<()> {
        let owner = self.register_owner().await?;
        self.transact(|mut tx| async {
            let dataset = tx.id_of(Named::Dataset, dataset).await?;
            tx.stage(name, dataset, location, owner).await?;
            if !storage.is_plain() {
                let (store, directory) = (tx.id_of(Named::Store, &location.store).await?, location.key.parent());
                let note =
                    "UPDATE directories SET storage = ? WHERE dataset_id = ? AND store_id = ? AND object_key = ?";
                tx.run(sql!(note, storage.to_msgpack(), dataset, store, &directory)).await?;
            }
            tx.finish(())
        })
        .await
    }

    /// How archives were last asked to be stored in the directory of `file`. Its other files need the same key.
    pub async fn storage_beside(&self, file: &Location) -> Result<Storage> {
        let select = "SELECT storage FROM directories
            WHERE store_id = (SELECT id FROM stores WHERE name = ?) AND object_key = ? AND storage IS NOT NULL";
        let read = |row: &Row| Ok(Storage::from_msgpack(&row.get::<Vec<u8>>()?)?);
        Ok(self.read(|| sql!(select, &file.store, &file.key.parent()), read).await?.pop().unwrap_or_default())
    }

    /// Notes that the archive's marker is in the store.
    pub async fn mark_if_published(&self, name: ArchiveName) -> Result<()> {
        self.write(|| sql!("UPDATE archives SET state = 'marked' WHERE name = ? AND state = 'published'", name))
            .await
            .map(drop)
    }

    /// Gives the archive a tombstone, after which it cannot be published. One that is published stays, and is left
    /// for the cleaner to mark.
    pub async fn abandon_unless_published(&self, name: ArchiveName, location: &Location) -> Result<()> {
        self.transact(|mut tx| async {
            tx.run(sql!("DELETE FROM archives WHERE name = ? AND state = 'staged'", name)).await?;
            if tx.number(sql!("SELECT id FROM archives WHERE name = ?", name)).await?.is_some() {
                tx.run(sql!(
                    "UPDATE archives SET owner = ? WHERE name = ? AND state = 'published'",
                    Owner::NOBODY,
                    name
                ))
                .await?;
                return tx.finish(());
            }
            let (store, id) = (tx.id_of(Named::Store, &location.store).await?, tx.tombstone_ids(1).await?);
            let insert = "INSERT INTO tombstones (id, kind, store_id, object_key, reason, due_ms)
                VALUES (?, 'leftover', ?, ?, 'it was never published', 0)";
            tx.run(sql!(insert, id, store, &location.key)).await?;
            tx.finish(())
        })
        .await
    }

    pub async fn unsettled_archives(&self) -> Result<Vec<UnsettledArchive>> {
        let select =
            "SELECT a.name, s.name AS store, a.object_key, CASE WHEN a.state = 'published' THEN 1 ELSE 0 END AS published, a.owner
            FROM archives a JOIN stores s ON s.id = a.store_id
            WHERE a.state IN ('staged', 'published') AND a.foreign_catalog IS NULL";
        self.read(|| sql!(select), Row::named).await
    }

    /// Those of `names` that the catalog has, or is about to delete.
    pub async fn known_archives(&self, names: &[ArchiveName]) -> Result<Vec<ArchiveName>> {
        let leftovers = || sql!("SELECT object_key FROM tombstones WHERE object_id = 0 AND archive_id = 0");
        let mut known = Vec::new();
        for batch in names.chunks(BATCH) {
            let select =
                || sql!("SELECT name FROM archives WHERE state <> 'deleted' AND name IN").list(batch.iter().copied());
            known.extend(self.read(select, Row::text::<ArchiveName>).await?);
        }
        let leftovers = self.read(leftovers, |row| Ok(ArchiveName::of_file(Key(row.get()?).file_name()))).await?;
        known.extend(leftovers.into_iter().flatten());
        Ok(known)
    }
}

impl Tx {
    /// Publishes the staged archive `id`.
    pub async fn publish(
        &mut self,
        id: i64,
        dataset: i64,
        job: JobId,
        archive: &ArchiveContents,
    ) -> Result<Vec<Place>> {
        self.run(sql!(
            "UPDATE archives SET state = 'published', object_count = ?, placed_count = ?, content_size = ?, size = ?,
                source_size = ?, published_ms = <now>
            WHERE id = ? AND state = 'staged'",
            archive.source_sizes.len(),
            archive.objects.len(),
            archive.content_size(),
            archive.size,
            archive.source_size(),
            id
        ))
        .await?;
        self.set_times(id, &archive.summaries).await?;
        if let Some(KeySpan { store, first, last }) = &archive.keys {
            self.run(sql!(
                "UPDATE archives SET source_store = ?, first_key = ?, last_key = ? WHERE id = ?",
                store,
                first,
                last,
                id
            ))
            .await?;
        }
        self.place(id, dataset, job, &archive.objects).await
    }

    pub async fn stage(&mut self, name: ArchiveName, dataset: i64, location: &Location, owner: Owner) -> Result<i64> {
        let (store, id) =
            (self.id_of(Named::Store, &location.store).await?, self.next_id("SELECT MAX(id) FROM archives").await?);
        let insert = "<insert unless present> INTO archives (id, name, dataset_id, store_id, object_key, state, owner)
            VALUES (?, ?, ?, ?, ?, 'staged', ?)";
        self.run(sql!(insert, id, name, dataset, store, &location.key, owner)).await?;
        let note = "<insert unless present> INTO directories (dataset_id, store_id, object_key) VALUES (?, ?, ?)";
        self.run(sql!(note, dataset, store, &location.key.parent())).await?;
        Ok(id)
    }
}
