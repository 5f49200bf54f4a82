//! Datasets: their totals, settings and fields.

use logbale_archive::events::Times;
use logbale_task_io::DatasetName;

use crate::connection::Named;
use crate::sql::{BATCH, Row, sql};
use crate::{Catalog, Result};

/// Logs that use ids for keys have no end of fields. No archive adds to a dataset that has this many.
pub const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Dataset {
    pub name: DatasetName,
    /// The zone of event times that have no offset.
    pub zone: Option<String>,
    pub archives: u64,
    pub objects: u64,
    pub content_size: u64,
    pub size: u64,
    pub times: Times,
}

/// A path of JSON keys, and one type that its values have had.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub path: Vec<u8>,
    pub kind: String,
}

impl Catalog {
    pub async fn dataset_names(&self) -> Result<Vec<DatasetName>> {
        self.read(|| sql!("SELECT name FROM datasets ORDER BY name"), Row::parse).await
    }

    pub async fn datasets(&self) -> Result<Vec<Dataset>> {
        let select = "SELECT d.name, d.zone, COUNT(a.id), CAST(COALESCE(SUM(a.placed_count), 0) AS <integer>),
                CAST(COALESCE(SUM(a.content_size), 0) AS <integer>), CAST(COALESCE(SUM(a.size), 0) AS <integer>),
                MIN(a.first_time), MAX(a.last_time), COALESCE(MAX(a.times_floating), 0), COALESCE(MAX(a.times_unknown), 0)
            FROM datasets d LEFT JOIN archives a ON a.dataset_id = d.id AND a.placed_count > 0
            GROUP BY d.name, d.zone ORDER BY d.name";
        let read = |row: &mut Row| {
            let (name, zone, archives, objects) = (row.parse()?, row.get()?, row.count()?, row.count()?);
            Ok(Dataset {
                name,
                zone,
                archives,
                objects,
                content_size: row.count()?,
                size: row.count()?,
                times: row.times()?,
            })
        };
        self.read(|| sql!(select), read).await
    }

    pub async fn zone(&self, dataset: &DatasetName) -> Result<Option<String>> {
        Ok(self
            .read(|| sql!("SELECT zone FROM datasets WHERE name = ?", dataset), Row::get::<Option<String>>)
            .await?
            .pop()
            .flatten())
    }

    pub async fn set_zone(&self, dataset: &DatasetName, zone: &str) -> Result<()> {
        self.write(|| sql!("UPDATE datasets SET zone = ? WHERE name = ?", zone, dataset)).await.map(drop)
    }

    pub async fn fields(&self, dataset: &DatasetName) -> Result<Vec<Field>> {
        let select = "SELECT path, kind FROM fields WHERE dataset_id = (SELECT id FROM datasets WHERE name = ?) ORDER BY path, kind";
        self.read(|| sql!(select, dataset), |row| Ok(Field { path: row.get()?, kind: row.get()? })).await
    }

    /// Records the fields of the archive `id`.
    pub async fn add_fields(&self, dataset: &DatasetName, id: i64, fields: &[Field]) -> Result<()> {
        self.outlast(|| async {
            let mut tx = self.begin().await?;
            let dataset = tx.id_of(Named::Dataset, dataset).await?;
            if tx.number(sql!("SELECT COUNT(*) FROM fields WHERE dataset_id = ?", dataset)).await?
                < Some(MAX_FIELDS as i64)
            {
                for batch in fields.chunks(BATCH) {
                    let rows = batch
                        .iter()
                        .map(|field| [dataset.into(), field.path.clone().into(), field.kind.as_str().into()]);
                    tx.run(
                        sql!("INSERT INTO fields (dataset_id, path, kind)").values(rows).and("<ignore duplicates>", []),
                    )
                    .await?;
                }
            }
            tx.run(sql!("UPDATE archives SET surveyed = 1 WHERE id = ?", id)).await?;
            tx.commit(()).await
        })
        .await
    }
}
