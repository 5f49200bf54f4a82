//! Archives, from staging to deletion.

use logbale_task_io::{ArchiveName, DatasetName, Key, Location};

use crate::sql::{BATCH, Row, sql};
use crate::transaction::{Named, Tx};
use crate::{Catalog, Owner, Result};

/// An archive that is staged, or is published and has no marker yet.
#[derive(Clone, Debug)]
pub struct UnsettledArchive {
    pub name: ArchiveName,
    pub location: Location,
    pub published: bool,
    pub owner: Owner,
}

impl Catalog {
    /// Records an archive before its first byte is stored.
    pub async fn stage_archive(&self, name: ArchiveName, dataset: &DatasetName, location: &Location) -> Result<()> {
        let owner = self.register_owner().await?;
        self.transact(|mut tx| async {
            let dataset = tx.id_of(Named::Dataset, dataset).await?;
            tx.stage(name, dataset, location, owner).await?;
            tx.finish(())
        })
        .await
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
            "SELECT a.name, s.name, a.object_key, a.state, a.owner FROM archives a JOIN stores s ON s.id = a.store_id
            WHERE a.state IN ('staged', 'published') AND a.foreign_catalog IS NULL";
        let read = |row: &mut Row| {
            let (name, location, published) = (row.parse()?, row.location()?, row.get::<String>()? == "published");
            Ok(UnsettledArchive { name, location, published, owner: row.parse()? })
        };
        self.read(|| sql!(select), read).await
    }

    /// Those of `names` that the catalog has, or is about to delete.
    pub async fn known_archives(&self, names: &[ArchiveName]) -> Result<Vec<ArchiveName>> {
        let leftovers = || sql!("SELECT object_key FROM tombstones WHERE object_id = 0 AND archive_id = 0");
        let mut known = Vec::new();
        for batch in names.chunks(BATCH) {
            let select =
                || sql!("SELECT name FROM archives WHERE state <> 'deleted' AND name IN").list(batch.iter().copied());
            known.extend(self.read(select, Row::parse::<ArchiveName>).await?);
        }
        let leftovers = self.read(leftovers, |row| Ok(ArchiveName::of_file(Key(row.get()?).file_name()))).await?;
        known.extend(leftovers.into_iter().flatten());
        Ok(known)
    }
}

impl Tx {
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
