//! Archives, from staging to deletion.

use logbale_task_io::{ArchiveName, DatasetName, Location};

use crate::connection::{Named, Tx};
use crate::sql::{BATCH, Row, sql};
use crate::{Catalog, Owner, Result};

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
}

impl Tx<'_> {
    pub async fn stage(&mut self, name: ArchiveName, dataset: i64, location: &Location, owner: Owner) -> Result<i64> {
        let (store, id) =
            (self.id_of(Named::Store, &location.store).await?, self.next_id("SELECT MAX(id) FROM archives").await?);
        let insert = "INSERT INTO archives (id, name, dataset_id, store_id, object_key, state, owner)
            VALUES (?, ?, ?, ?, ?, 'staged', ?) <ignore duplicates>";
        self.run(sql!(insert, id, name, dataset, store, &location.key, owner)).await?;
        Ok(id)
    }
}
