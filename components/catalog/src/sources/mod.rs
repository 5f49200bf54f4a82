//! Registered sources, and how their scans and queues fare.

mod backlog;

use std::time::Duration;

use logbale_task_io::{Key, Message, SourceConfig, SourceId};
use sqlx::FromRow;

pub use self::backlog::{Failure, Waiting};
use crate::database::{Bytes, Named, Nullable, Number, Row, Sql, Tx, storable};
use crate::{Catalog, Error, Result};

#[derive(Clone, Debug, FromRow)]
pub struct Source {
    #[sqlx(try_from = "Number")]
    pub id: SourceId,
    #[sqlx(try_from = "Bytes")]
    pub config: SourceConfig,
    /// The greatest key that a scan has seen.
    #[sqlx(try_from = "Bytes")]
    pub last_key: Key,
    /// How long ago the last scan ended, and the last full one.
    #[sqlx(try_from = "Nullable<Number>")]
    pub since_scan: Option<Duration>,
    #[sqlx(try_from = "Nullable<Number>")]
    pub since_rescan: Option<Duration>,
    /// What has gone wrong with its scans or its queue, and has not been put right since.
    #[sqlx(flatten, try_from = "ErrorsRow")]
    pub errors: Vec<String>,
}

fn select_sources() -> Sql {
    sql!(
        "SELECT id, config, last_key, <now> - scanned_ms AS since_scan, <now> - rescanned_ms AS since_rescan, scan_error, queue_error
        FROM sources WHERE removed = 0 ORDER BY id"
    )
}

#[derive(FromRow)]
struct ErrorsRow {
    scan_error: Option<String>,
    queue_error: Option<String>,
}

impl From<ErrorsRow> for Vec<String> {
    fn from(row: ErrorsRow) -> Self {
        row.scan_error.into_iter().chain(row.queue_error).collect()
    }
}

impl Catalog {
    /// Registers a source. One with the same config is the same source, and one that only differs in its options is refused.
    pub async fn add_source(&self, config: &SourceConfig) -> Result<SourceId> {
        self.transact(|mut tx| async {
            let is_alike = |source: &Source| {
                source.config.selection() == config.selection() && source.config.job.dataset == config.job.dataset
            };
            match tx.sources().await?.into_iter().find(is_alike) {
                Some(source) if source.config == *config => return Ok(source.id),
                Some(source) => return Err(Error::SourceExists(source.id)),
                None => {}
            }
            let id = SourceId(tx.next_id("SELECT MAX(id) FROM sources").await?);
            tx.id_of(Named::Dataset, config.job.dataset.as_str()).await?;
            tx.run(sql!(
                "INSERT INTO sources (id, config, last_key) VALUES (?, ?, ?)",
                id,
                config.to_msgpack(),
                Vec::new()
            ))
            .await?;
            tx.finish(id)
        })
        .await
    }

    /// Forgets a source and the objects that are gathering for it. Its jobs go on.
    pub async fn remove_source(&self, id: SourceId) -> Result<()> {
        self.source(id).await?;
        self.transact(|mut tx| async {
            tx.run(sql!("UPDATE sources SET removed = 1 WHERE id = ?", id)).await?;
            tx.run(sql!("DELETE FROM source_objects WHERE source_id = ?", id)).await?;
            tx.finish(())
        })
        .await
    }

    pub async fn sources(&self) -> Result<Vec<Source>> {
        let mut sources = self.read(select_sources, Row::named::<Source>).await?;
        if self.is_disk_full() {
            sources.iter_mut().for_each(|source| source.errors.push(Error::DiskFull.to_string()));
        }
        Ok(sources)
    }

    pub async fn source(&self, id: SourceId) -> Result<Source> {
        self.sources().await?.into_iter().find(|source| source.id == id).ok_or(Error::NoSuchSource(id))
    }

    /// Records the end of a scan, and the greatest key so far.
    pub async fn note_scan(&self, id: SourceId, full: bool, last_key: &Key, error: Option<&str>) -> Result<()> {
        let update =
            "UPDATE sources SET scanned_ms = <now>, rescanned_ms = CASE WHEN ? = 1 THEN <now> ELSE rescanned_ms END,
            last_key = ?, scan_error = ? WHERE id = ?";
        self.write(|| sql!(update, full, last_key, error.map(storable), id)).await.map(drop)
    }

    /// Shows what holds up a scan that has not ended.
    pub async fn set_scan_error(&self, id: SourceId, error: &str) -> Result<()> {
        self.write(|| sql!("UPDATE sources SET scan_error = ? WHERE id = ?", storable(error), id)).await.map(drop)
    }

    pub async fn set_queue_error(&self, id: SourceId, error: Option<&str>) -> Result<()> {
        self.write(|| sql!("UPDATE sources SET queue_error = ? WHERE id = ?", error.map(storable), id)).await.map(drop)
    }
}

impl Tx {
    pub async fn sources(&mut self) -> Result<Vec<Source>> {
        self.all(select_sources(), Row::named).await
    }
}
