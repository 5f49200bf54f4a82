//! Archives from staging to deletion, and the objects in them.

use logbale_task_io::{ArchiveName, DatasetName, Key, Location, ObjectId, ObjectMeta, StoreRef};

use crate::connection::Named;
use crate::sql::{BATCH, Row, sql};
use crate::{Catalog, Owner, Result};

/// A listing's page. It is large because each is a round trip.
const OBJECT_PAGE: usize = 10_000;

/// A published archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archive {
    pub id: i64,
    pub location: Location,
    pub size: u64,
    pub object_count: u64,
    pub content_size: u64,
}

/// An archive that is staged, or is published and has no marker yet.
#[derive(Clone, Debug)]
pub struct UnsettledArchive {
    pub name: ArchiveName,
    pub location: Location,
    pub published: bool,
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchivedObject {
    pub id: ObjectId,
    pub meta: ObjectMeta,
    pub content_size: u64,
    /// An [`Archive::id`], and the object's place in that archive's manifest.
    pub archive: i64,
    pub ordinal: usize,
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
            let (dataset, store) =
                (tx.id_of(Named::Dataset, dataset).await?, tx.id_of(Named::Store, &location.store).await?);
            let id = tx.next_id("SELECT MAX(id) FROM archives").await?;
            let insert = "INSERT INTO archives (id, name, dataset_id, store_id, object_key, state, owner)
                VALUES (?, ?, ?, ?, ?, 'staged', ?) <ignore duplicates>";
            tx.run(sql!(insert, id, name, dataset, store, &location.key, owner)).await?;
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

    pub async fn dataset_names(&self) -> Result<Vec<DatasetName>> {
        self.read(|| sql!("SELECT name FROM datasets ORDER BY name"), Row::parse).await
    }

    /// Every store that the catalog has heard of.
    pub async fn stores(&self) -> Result<Vec<StoreRef>> {
        self.read(|| sql!("SELECT name FROM stores ORDER BY name"), Row::store).await
    }

    pub async fn archive(&self, id: i64) -> Result<Option<Archive>> {
        let select = "SELECT a.id, s.name, a.object_key, a.size, a.object_count, a.content_size
            FROM archives a JOIN stores s ON s.id = a.store_id WHERE a.id = ? AND a.state <> 'staged'";
        let read = |row: &mut Row| {
            Ok(Archive {
                id: row.get()?,
                location: row.location()?,
                size: row.count()?,
                object_count: row.count()?,
                content_size: row.count()?,
            })
        };
        Ok(self.read(|| sql!(select, id), read).await?.pop())
    }

    /// A page of the dataset's objects that `scope` covers, by key and then by version.
    pub async fn archived_objects(
        &self,
        dataset: &DatasetName,
        scope: &Location,
        after: Option<&ObjectMeta>,
    ) -> Result<Vec<ArchivedObject>> {
        let directory = scope.key.as_directory();
        // In byte order, `0` follows `/`.
        let end = directory.split_last().map_or(vec![0xff; Key::MAX_LEN + 1], |(_, name)| [name, b"0"].concat());
        let select = || {
            let (key, version) = after.map_or((&scope.key, ""), |meta| (&meta.key, &meta.version));
            sql!(
                "SELECT o.id, o.object_key, o.version, o.size, o.modified_ns, p.content_size, p.archive_id, p.ordinal
                FROM objects o CROSS JOIN placements p
                WHERE o.store_id = (SELECT id FROM stores WHERE name = ?) AND o.object_key >= ? AND o.object_key < ?
                    AND (o.object_key > ? OR o.version > ?) AND (o.object_key = ? OR o.object_key >= ?)
                    AND p.dataset_id = (SELECT id FROM datasets WHERE name = ?) AND p.object_id = o.id AND p.archive_id <> 0
                ORDER BY o.object_key, o.version LIMIT ?",
                &scope.store,
                key,
                end.clone(),
                key,
                version,
                &scope.key,
                &directory,
                dataset,
                OBJECT_PAGE
            )
        };
        let read = |row: &mut Row| {
            let (id, meta, content_size) = (ObjectId(row.get()?), row.meta()?, row.count()?);
            Ok(ArchivedObject { id, meta, content_size, archive: row.get()?, ordinal: row.count()? as usize })
        };
        self.read(select, read).await
    }
}
