//! Reads the archives that are published.

use logbale_archive::Manifest;
use logbale_records::Times;
use logbale_task_io::{DatasetName, Key, Location, StoreRef};
use sqlx::FromRow;

use crate::database::{BATCH, Bytes, LocationRow, Nullable, Number, Row, Sql, Text, TimesRow};
use crate::{Catalog, Result};

/// A published archive.
#[derive(Clone, Debug, PartialEq, Eq, FromRow)]
pub struct Archive {
    pub id: i64,
    #[sqlx(flatten, try_from = "LocationRow")]
    pub location: Location,
    #[sqlx(try_from = "Number")]
    pub size: u64,
    /// Its manifest's objects, and how many of them have their place in it.
    #[sqlx(try_from = "Number")]
    pub object_count: u64,
    #[sqlx(try_from = "Number")]
    pub placed_count: u64,
    #[sqlx(try_from = "Number")]
    pub content_size: u64,
    /// What those objects took in their source.
    #[sqlx(try_from = "Number")]
    pub source_size: u64,
    #[sqlx(flatten, try_from = "TimesRow")]
    pub times: Times,
    /// The version of the rules that those were read by.
    #[sqlx(try_from = "Number")]
    pub rules: u32,
    /// Whether its fields have been recorded.
    #[sqlx(try_from = "Number")]
    pub surveyed: bool,
    pub published_ms: i64,
    /// The catalog that it belongs to, if that is another. Nothing deletes it then.
    pub foreign_catalog: Option<String>,
    /// Whether the catalog tells machines apart, and so may know a file's machine better than the manifest does.
    #[sqlx(try_from = "Number")]
    pub knows_machines: bool,
    #[sqlx(flatten, try_from = "KeySpanRow")]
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

#[derive(FromRow)]
struct KeySpanRow {
    #[sqlx(try_from = "Nullable<Text>")]
    source_store: Option<StoreRef>,
    #[sqlx(try_from = "Nullable<Bytes>")]
    first_key: Option<Key>,
    #[sqlx(try_from = "Nullable<Bytes>")]
    last_key: Option<Key>,
}

impl From<KeySpanRow> for Option<KeySpan> {
    fn from(row: KeySpanRow) -> Self {
        Some(KeySpan { store: row.source_store?, first: row.first_key?, last: row.last_key? })
    }
}

pub(crate) fn select_archives() -> Sql {
    sql!(
        "SELECT a.id, s.name AS store, a.object_key, a.size, a.object_count, a.placed_count, a.content_size, a.source_size, a.first_time,
            a.last_time, a.times_floating, a.times_unknown, a.rules, a.surveyed, a.published_ms, a.foreign_catalog,
            COALESCE((SELECT 1 FROM stores m WHERE m.name > 'local@' AND m.name < 'localA' LIMIT 1), 0) AS knows_machines,
            a.source_store, a.first_key, a.last_key
        FROM archives a JOIN stores s ON s.id = a.store_id WHERE a.state <> 'staged'"
    )
}

impl Catalog {
    /// One that has expired is given until it is deleted, for the sake of whoever was reading it.
    pub async fn archive(&self, id: i64) -> Result<Option<Archive>> {
        Ok(self
            .read(|| select_archives().and("AND a.state <> 'deleted' AND a.id = ?", [id.into()]), Row::named)
            .await?
            .pop())
    }

    /// The dataset's archives whose times were not read by the version `rules`.
    pub async fn archives_read_otherwise(&self, dataset: &DatasetName, rules: u32) -> Result<Vec<Archive>> {
        let rest = "AND a.dataset_id = (SELECT id FROM datasets WHERE name = ?) AND a.state IN ('published', 'marked')
            AND a.rules <> ? AND a.content_size > 0 ORDER BY a.id";
        self.read(|| select_archives().and(rest, row![dataset, i64::from(rules)]), Row::named).await
    }

    /// A page of the dataset's archives whose ids are above `after`.
    pub async fn archives(&self, dataset: &DatasetName, after: i64) -> Result<Vec<Archive>> {
        let rest = "AND a.dataset_id = (SELECT id FROM datasets WHERE name = ?) AND a.id > ? AND a.placed_count > 0
            AND a.state NOT IN ('expired', 'deleted') ORDER BY a.id LIMIT ?";
        self.read(|| select_archives().and(rest, [dataset.into(), after.into(), BATCH.into()]), Row::named).await
    }
}
