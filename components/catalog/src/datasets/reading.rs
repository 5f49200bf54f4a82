//! A dataset's settings for reading its logs.

use std::sync::Arc;

use logbale_records::Rules;
use logbale_task_io::{DatasetName, Message, Reading};
use sqlx::FromRow;

use crate::database::{Bytes, Nullable, Row, Tx, unreadable};
use crate::{Catalog, Result};

#[derive(FromRow)]
pub(super) struct ReadingRow {
    #[sqlx(try_from = "Nullable<Bytes>")]
    reading: Option<Reading>,
}

impl From<ReadingRow> for Reading {
    fn from(row: ReadingRow) -> Self {
        row.reading.unwrap_or_default()
    }
}

impl Catalog {
    pub async fn rules(&self, dataset: &DatasetName) -> Result<Arc<Rules>> {
        let select = || sql!("SELECT reading FROM datasets WHERE name = ?", dataset);
        let reading = self.read(select, Row::by_way_of::<ReadingRow, Reading>).await?.pop().unwrap_or_default();
        Rules::new(&reading).map(Arc::new).map_err(unreadable)
    }
}

impl Tx {
    /// The fields that are known go with the old settings.
    pub(super) async fn set_reading(&mut self, dataset: i64, reading: &Reading) -> Result<()> {
        let stored = (*reading != Reading::default()).then(|| reading.to_msgpack());
        self.run(sql!("UPDATE datasets SET reading = ? WHERE id = ?", stored, dataset)).await?;
        self.run(sql!("UPDATE archives SET surveyed = 0 WHERE dataset_id = ?", dataset)).await?;
        self.run(sql!("DELETE FROM fields WHERE dataset_id = ?", dataset)).await.map(drop)
    }
}
