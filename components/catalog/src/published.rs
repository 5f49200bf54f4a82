//! Reads what is published: archives, and the objects in them.

use logbale_archive::{Hash, Manifest};
use logbale_records::Times;
use logbale_task_io::{DatasetName, Key, Location, ObjectId, ObjectMeta, StoreRef};

use crate::sql::{BATCH, Row, Sql, sql};
use crate::{Catalog, Error, Result};

/// A listing's page. It is large because each is a round trip.
const OBJECT_PAGE: usize = 10_000;

/// A published archive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archive {
    pub id: i64,
    pub location: Location,
    pub size: u64,
    /// Its manifest's objects, and how many of them have their place in it.
    pub object_count: u64,
    pub placed_count: u64,
    pub content_size: u64,
    pub times: Times,
    /// Whether its fields have been recorded.
    pub surveyed: bool,
    pub published_ms: i64,
    /// The catalog that it belongs to, if that is another. Nothing deletes it then.
    pub foreign_catalog: Option<String>,
    /// Whether the catalog tells machines apart, and so may know a file's machine better than the manifest does.
    pub knows_machines: bool,
    pub keys: Option<KeySpan>,
}

/// Where all of an archive's objects came from. `Local` stands for the files of any machines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySpan {
    pub store: StoreRef,
    pub first: Key,
    pub last: Key,
}

impl KeySpan {
    pub(crate) fn of(manifest: &Manifest) -> Option<Self> {
        let store = match &manifest.header.stores[..] {
            stores if stores.iter().all(StoreRef::is_file_system) => StoreRef::Local,
            [store] => store.clone(),
            _ => return None,
        };
        let keys = || manifest.entries.iter().map(|entry| &entry.meta.key);
        Some(Self { store, first: keys().min()?.clone(), last: keys().max()?.clone() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchivedObject {
    pub id: ObjectId,
    pub store: StoreRef,
    pub meta: ObjectMeta,
    pub content_size: u64,
    /// An [`Archive::id`], and the object's place in that archive's manifest.
    pub archive: i64,
    pub ordinal: usize,
    pub content_hash: Hash,
    /// The hash of the source's own bytes. It differs from that of the content if they were compressed.
    pub source_hash: Hash,
}

impl ArchivedObject {
    pub fn location(&self) -> Location {
        Location::new(&self.store, &self.meta.key)
    }
}

/// Whether the content of `newer` begins with all of that of `older`.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub older: ObjectId,
    pub newer: ObjectId,
    pub grew: bool,
}

pub(crate) fn select_archives() -> Sql {
    sql!(
        "SELECT a.id, s.name, a.object_key, a.size, a.object_count, a.placed_count, a.content_size, a.first_time,
            a.last_time, a.times_floating, a.times_unknown, a.surveyed, a.published_ms, a.foreign_catalog,
            COALESCE((SELECT 1 FROM stores m WHERE m.name > 'local@' AND m.name < 'localA' LIMIT 1), 0),
            a.source_store, a.first_key, a.last_key
        FROM archives a JOIN stores s ON s.id = a.store_id WHERE a.state <> 'staged'"
    )
}

pub(crate) fn read_archive(row: &mut Row) -> Result<Archive> {
    Ok(Archive {
        id: row.get()?,
        location: row.location()?,
        size: row.count()?,
        object_count: row.count()?,
        placed_count: row.count()?,
        content_size: row.count()?,
        times: row.times()?,
        surveyed: row.flag()?,
        published_ms: row.get()?,
        foreign_catalog: row.get()?,
        knows_machines: row.flag()?,
        keys: match (row.get::<Option<String>>()?, row.get()?, row.get()?) {
            (Some(store), Some(first), Some(last)) => {
                StoreRef::try_from(store).ok().map(|store| KeySpan { store, first: Key(first), last: Key(last) })
            }
            _ => None,
        },
    })
}

/// `tables` joins objects as `o` and placements as `p`, with the one to go through first.
pub(crate) fn select_objects(tables: &'static str) -> Sql {
    sql!("SELECT o.id, s.name, o.object_key, o.version, o.size, o.modified_ns, p.content_size, p.archive_id, p.ordinal, p.hashes FROM")
        .and(tables, [])
        .and("CROSS JOIN stores s WHERE s.id = o.store_id AND p.object_id = o.id AND p.archive_id <> 0", [])
}

fn select_objects_of(dataset: &DatasetName) -> Sql {
    select_objects("objects o CROSS JOIN placements p")
        .and("AND p.expired = 0 AND p.dataset_id = (SELECT id FROM datasets WHERE name = ?)", [dataset.into()])
}

fn in_store(sql: Sql, store: &StoreRef) -> Sql {
    sql.and("AND o.store_id = (SELECT id FROM stores WHERE name = ?)", [store.into()])
}

pub(crate) fn read_object(row: &mut Row) -> Result<ArchivedObject> {
    let (id, store, meta, content_size) = (ObjectId(row.get()?), row.store()?, row.meta()?, row.count()?);
    let (archive, ordinal, hashes) = (row.get()?, row.count()? as usize, row.get::<Vec<u8>>()?);
    let (content, source) =
        hashes.first_chunk().zip(hashes.last_chunk()).ok_or(Error::Unreadable("a short hash".to_owned()))?;
    Ok(ArchivedObject {
        id,
        store,
        meta,
        content_size,
        archive,
        ordinal,
        content_hash: Hash(*content),
        source_hash: Hash(*source),
    })
}

impl Catalog {
    /// Every store that the catalog has heard of.
    pub async fn stores(&self) -> Result<Vec<StoreRef>> {
        self.read(|| sql!("SELECT name FROM stores ORDER BY name"), Row::store).await
    }

    /// One that has expired is given until it is deleted, for the sake of whoever was reading it.
    pub async fn archive(&self, id: i64) -> Result<Option<Archive>> {
        Ok(self
            .read(|| select_archives().and("AND a.state <> 'deleted' AND a.id = ?", [id.into()]), read_archive)
            .await?
            .pop())
    }

    /// A page of the dataset's archives whose ids are above `after`.
    pub async fn archives(&self, dataset: &DatasetName, after: i64) -> Result<Vec<Archive>> {
        let rest = "AND a.dataset_id = (SELECT id FROM datasets WHERE name = ?) AND a.id > ? AND a.placed_count > 0
            AND a.state NOT IN ('expired', 'deleted') ORDER BY a.id LIMIT ?";
        self.read(|| select_archives().and(rest, [dataset.into(), after.into(), BATCH.into()]), read_archive).await
    }

    /// The objects that have their place in the archive `id`, in its order.
    pub async fn objects_in(&self, id: i64) -> Result<Vec<ArchivedObject>> {
        let select = || {
            select_objects("placements p CROSS JOIN objects o")
                .and("AND p.archive_id = ? ORDER BY p.ordinal", [id.into()])
        };
        self.read(select, read_object).await
    }

    /// A page of the dataset's objects that `scope` covers, by key and then by version.
    pub async fn archived_objects(
        &self,
        dataset: &DatasetName,
        scope: &Location,
        after: Option<&ObjectMeta>,
    ) -> Result<Vec<ArchivedObject>> {
        self.objects_under(dataset, scope, after, OBJECT_PAGE).await
    }

    pub async fn has_objects_under(&self, dataset: &DatasetName, scope: &Location) -> Result<bool> {
        Ok(!self.objects_under(dataset, scope, None, 1).await?.is_empty())
    }

    async fn objects_under(
        &self,
        dataset: &DatasetName,
        scope: &Location,
        after: Option<&ObjectMeta>,
        limit: usize,
    ) -> Result<Vec<ArchivedObject>> {
        let directory = scope.key.as_directory();
        // In byte order, `0` follows `/`.
        let end = directory.split_last().map_or(vec![0xff; Key::MAX_LEN + 1], |(_, name)| [name, b"0"].concat());
        let (key, version) = after.map_or((&scope.key, ""), |meta| (&meta.key, &meta.version));
        let select = || {
            in_store(select_objects_of(dataset), &scope.store)
                .and("AND o.object_key >= ? AND o.object_key < ?", [key.into(), end.clone().into()])
                .and("AND (o.object_key > ? OR o.version > ?)", [key.into(), version.into()])
                .and("AND (o.object_key = ? OR o.object_key >= ?)", [(&scope.key).into(), (&directory).into()])
                .and("ORDER BY o.object_key, o.version LIMIT ?", [limit.into()])
        };
        self.read(select, read_object).await
    }

    /// Every version that the dataset has of `keys`.
    pub async fn versions_of(
        &self,
        dataset: &DatasetName,
        store: &StoreRef,
        keys: &[&Key],
    ) -> Result<Vec<ArchivedObject>> {
        let mut versions = Vec::new();
        for batch in keys.chunks(BATCH) {
            let select = || {
                in_store(select_objects_of(dataset), store).and("AND o.object_key IN", []).list(batch.iter().copied())
            };
            versions.extend(self.read(select, read_object).await?);
        }
        Ok(versions)
    }

    /// A page of the dataset's objects in `store` whose keys may have other versions, by key and then oldest first.
    pub async fn objects_with_siblings(
        &self,
        dataset: &DatasetName,
        store: &StoreRef,
        after: Option<&ArchivedObject>,
    ) -> Result<Vec<ArchivedObject>> {
        let (key, time, id) = after.map_or((Key::default(), i64::MIN, ObjectId(0)), |last| {
            (last.meta.key.clone(), last.meta.modified_ns, last.id)
        });
        let select = || {
            in_store(select_objects_of(dataset), store)
                .and("AND o.has_siblings = 1 AND o.object_key >= ?", [(&key).into()])
                .and("AND (o.object_key, o.modified_ns, o.id) > (?, ?, ?)", [(&key).into(), time.into(), id.into()])
                .and("ORDER BY o.object_key, o.modified_ns, o.id LIMIT ?", [OBJECT_PAGE.into()])
        };
        self.read(select, read_object).await
    }

    /// What is known of the versions that follow `older` ones.
    pub async fn growths(&self, older: &[ArchivedObject]) -> Result<Vec<Growth>> {
        let read =
            |row: &mut Row| Ok(Growth { older: ObjectId(row.get()?), newer: ObjectId(row.get()?), grew: row.flag()? });
        let mut growths = Vec::new();
        for batch in older.chunks(BATCH) {
            let select = || {
                sql!("SELECT older_id, newer_id, grew FROM growths WHERE older_id IN")
                    .list(batch.iter().map(|object| object.id))
            };
            growths.extend(self.read(select, read).await?);
        }
        Ok(growths)
    }

    pub async fn add_growths(&self, growths: &[Growth]) -> Result<()> {
        for batch in growths.chunks(BATCH) {
            let rows = || batch.iter().map(|growth| [growth.older.into(), growth.newer.into(), growth.grew.into()]);
            self.write(|| sql!("<insert unless present> INTO growths (older_id, newer_id, grew)").values(rows()))
                .await?;
        }
        Ok(())
    }
}
