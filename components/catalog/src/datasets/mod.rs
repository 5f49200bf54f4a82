//! Datasets: their totals, settings and fields.

mod reading;
mod retention;
mod saved_settings;

use std::time::Duration;

use logbale_records::Times;
use logbale_task_io::{DatasetName, Reading, RetainBy};
use sqlx::FromRow;

use self::reading::ReadingRow;
use self::retention::RetainByRow;
pub use self::retention::{DatasetChange, Retention};
pub use self::saved_settings::{Restored, UnsavedSettings};
use crate::database::{BATCH, Named, Nullable, Number, Row, Text, TimesRow};
use crate::{Catalog, Error, Result};

/// Logs that use ids for keys have no end of fields. No archive adds to a dataset that has this many.
pub const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Debug, FromRow)]
pub struct Dataset {
    #[sqlx(try_from = "Text")]
    pub name: DatasetName,
    /// The zone of event times that have no offset.
    pub zone: Option<String>,
    /// How long an archive is kept. `None` is for ever.
    #[sqlx(rename = "retain_ms", try_from = "Nullable<Number>")]
    pub retain: Option<Duration>,
    #[sqlx(flatten, try_from = "RetainByRow")]
    pub retain_by: RetainBy,
    /// How long an expired archive stays in its store.
    #[sqlx(rename = "grace_ms", try_from = "Number")]
    pub grace: Duration,
    #[sqlx(flatten, try_from = "ReadingRow")]
    pub reading: Reading,
    /// Why it is under a legal hold, if it is.
    #[sqlx(rename = "hold_reason")]
    pub hold: Option<String>,
    #[sqlx(try_from = "Number")]
    pub archives: u64,
    /// Those among them that belong to another catalog.
    #[sqlx(try_from = "Number")]
    pub foreign_archives: u64,
    #[sqlx(try_from = "Number")]
    pub objects: u64,
    #[sqlx(try_from = "Number")]
    pub content_size: u64,
    /// What its objects took in their sources.
    #[sqlx(try_from = "Number")]
    pub source_size: u64,
    #[sqlx(try_from = "Number")]
    pub size: u64,
    #[sqlx(flatten, try_from = "TimesRow")]
    pub times: Times,
}

/// A path of keys, and one type that its values have had.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, FromRow)]
pub struct Field {
    pub path: Vec<u8>,
    pub kind: String,
}

impl Catalog {
    pub async fn dataset_names(&self) -> Result<Vec<DatasetName>> {
        self.read(|| sql!("SELECT name FROM datasets WHERE deleted = 0 ORDER BY name"), Row::text).await
    }

    pub async fn datasets(&self) -> Result<Vec<Dataset>> {
        let select = "SELECT d.name, d.zone, d.retain_ms, d.grace_ms, d.hold_reason, d.reading, COUNT(a.id) AS archives,
                COUNT(a.foreign_catalog) AS foreign_archives, CAST(COALESCE(SUM(a.placed_count), 0) AS <integer>) AS objects,
                CAST(COALESCE(SUM(a.content_size), 0) AS <integer>) AS content_size, CAST(COALESCE(SUM(a.size), 0) AS <integer>) AS size,
                CAST(COALESCE(SUM(a.source_size), 0) AS <integer>) AS source_size, d.retains_by_events,
                MIN(a.first_time) AS first_time, MAX(a.last_time) AS last_time,
                COALESCE(MAX(a.times_floating), 0) AS times_floating, COALESCE(MAX(a.times_unknown), 0) AS times_unknown
            FROM datasets d LEFT JOIN archives a ON a.dataset_id = d.id AND a.placed_count > 0 AND a.state NOT IN ('expired', 'deleted')
            WHERE d.deleted = 0 OR d.hold_reason IS NOT NULL
            GROUP BY d.name, d.zone, d.retain_ms, d.retains_by_events, d.grace_ms, d.hold_reason, d.reading ORDER BY d.name";
        self.read(|| sql!(select), Row::named).await
    }

    pub async fn dataset(&self, name: &DatasetName) -> Result<Dataset> {
        self.datasets()
            .await?
            .into_iter()
            .find(|dataset| dataset.name == *name)
            .ok_or_else(|| Error::NoSuchDataset(name.clone()))
    }

    /// One that matches nothing, if there is no such dataset.
    pub(crate) async fn dataset_id(&self, name: &str) -> Result<i64> {
        Ok(self.number(|| sql!("SELECT id FROM datasets WHERE name = ?", name)).await?.unwrap_or(0))
    }

    pub async fn zone(&self, dataset: &DatasetName) -> Result<Option<String>> {
        Ok(self
            .read(|| sql!("SELECT zone FROM datasets WHERE name = ?", dataset), Row::get::<Option<String>>)
            .await?
            .pop()
            .flatten())
    }

    pub async fn fields(&self, dataset: &DatasetName) -> Result<Vec<Field>> {
        let select = "SELECT path, kind FROM fields WHERE dataset_id = (SELECT id FROM datasets WHERE name = ?) ORDER BY path, kind";
        self.read(|| sql!(select, dataset), Row::named).await
    }

    /// Records the fields of the archive `id`.
    pub async fn add_fields(&self, dataset: &DatasetName, id: i64, fields: &[Field]) -> Result<()> {
        self.transact(|mut tx| async {
            let dataset = tx.id_of(Named::Dataset, dataset).await?;
            if tx.number(sql!("SELECT COUNT(*) FROM fields WHERE dataset_id = ?", dataset)).await?
                < Some(MAX_FIELDS as i64)
            {
                for batch in fields.chunks(BATCH) {
                    let rows = batch
                        .iter()
                        .map(|field| [dataset.into(), field.path.clone().into(), field.kind.as_str().into()]);
                    tx.run(sql!("<insert unless present> INTO fields (dataset_id, path, kind)").values(rows)).await?;
                }
            }
            tx.run(sql!("UPDATE archives SET surveyed = 1 WHERE id = ?", id)).await?;
            tx.finish(())
        })
        .await
    }
}
