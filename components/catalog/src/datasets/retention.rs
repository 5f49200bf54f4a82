//! Retention, legal holds and the deletion of datasets. Each turns archives into tombstones, or back.

use std::time::Duration;

use logbale_records::Rules;
use logbale_task_io::{DatasetName, Location, Reading, RetainBy};
use sqlx::FromRow;

use super::ReadingRow;
use crate::archives::select_archives;
use crate::database::{BATCH, LocationRow, Named, Nullable, Number, Row, Sql, Text, Tx, storable, unreadable};
use crate::{Archive, Catalog, Dataset, Error, Result};

const PAST_RETENTION: &str = "it was past its retention";
const DATASET_DELETED: &str = "its dataset was deleted";
const EXPIRED_AT_ONCE: usize = 64;
/// As the schema has it for a new dataset.
const FIRST_GRACE: Duration = Duration::from_secs(3600);

/// A longer span is as good as for ever, and could overflow in microseconds.
const LONGEST_SPAN: Duration = Duration::from_hours(24 * 365 * 10_000);
/// A time with no offset may be this many microseconds later than it seems.
const FARTHEST_ZONE: i64 = 16 * 3_600_000_000;

/// The start of 2001. A clock that was never set starts in 1970, 1980 or 2000.
const EARLIEST_SURE_TIME: i64 = 978_307_200_000_000;

/// Which archives a dataset keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub span: Duration,
    /// If it goes by event time: the version of the rules that an archive's times must have been read by.
    pub rules: Option<u32>,
}

impl Retention {
    pub fn new(span: Duration, by: RetainBy, reading: &Reading) -> Result<Self> {
        let rules = (by == RetainBy::EventTime).then(|| Rules::new(reading)).transpose().map_err(unreadable)?;
        Ok(Self { span: span.min(LONGEST_SPAN), rules: rules.map(|rules| rules.version) })
    }

    /// Adds the condition that the archive `a` is past it. Times that other rules have read say nothing.
    fn is_over(self, select: Sql) -> Sql {
        let Some(rules) = self.rules else { return select.and("(a.published_ms <= <now> - ?)", row![self.span]) };
        let condition = "((a.rules = ? OR a.content_size = 0) AND (a.last_time IS NULL OR a.last_time + a.times_floating * ? <= (<now> - ?) * 1000)
            AND (a.last_time IS NOT NULL AND a.last_time >= ? AND a.times_unknown = 0 OR a.published_ms <= <now> - ?))";
        select.and(condition, row![i64::from(rules), FARTHEST_ZONE, self.span, EARLIEST_SURE_TIME, self.span])
    }
}

impl Dataset {
    pub fn retention(&self) -> Result<Option<Retention>> {
        self.retain.map(|span| Retention::new(span, self.retain_by, &self.reading)).transpose()
    }
}

/// Selects the dataset's own live archives that are past `retention`.
fn older_than(select: Sql, dataset: &DatasetName, retention: Retention) -> Sql {
    let condition = "AND a.state IN ('published', 'marked') AND a.dataset_id = (SELECT id FROM datasets WHERE name = ?)
        AND a.foreign_catalog IS NULL AND";
    retention.is_over(select.and(condition, [dataset.into()]))
}

#[derive(FromRow)]
pub(super) struct RetainByRow {
    retains_by_events: i64,
}

impl From<RetainByRow> for RetainBy {
    fn from(row: RetainByRow) -> Self {
        if row.retains_by_events == 0 { Self::Publication } else { Self::EventTime }
    }
}

/// What is `None` stays as it is.
#[derive(Clone, Copy, Default)]
pub struct DatasetChange<'a> {
    pub zone: Option<&'a str>,
    pub retain: Option<Option<Duration>>,
    pub retain_by: Option<RetainBy>,
    pub grace: Option<Duration>,
    /// It must give valid [`Rules`].
    pub reading: Option<&'a Reading>,
}

#[derive(FromRow)]
struct RetentionRow {
    #[sqlx(try_from = "Text")]
    name: DatasetName,
    #[sqlx(rename = "retain_ms", try_from = "Number")]
    span: Duration,
    #[sqlx(flatten, try_from = "RetainByRow")]
    by: RetainBy,
    #[sqlx(flatten, try_from = "ReadingRow")]
    reading: Reading,
}

fn select_retentions() -> Sql {
    sql!(
        "SELECT name, retain_ms, retains_by_events, reading FROM datasets WHERE retain_ms IS NOT NULL AND hold_reason IS NULL"
    )
}

fn read_retention(row: &Row) -> Result<(DatasetName, Retention)> {
    let RetentionRow { name, span, by, reading } = row.named()?;
    Ok((name, Retention::new(span, by, &reading)?))
}

#[derive(Default, FromRow)]
struct CountsRow {
    #[sqlx(try_from = "Number")]
    archives: u64,
    #[sqlx(try_from = "Number")]
    objects: u64,
}

#[derive(FromRow)]
struct DirectoryRow {
    #[sqlx(flatten, try_from = "LocationRow")]
    directory: Location,
    #[sqlx(try_from = "Nullable<Text>")]
    held: Option<DatasetName>,
}

impl Catalog {
    /// A page of the archives, with ids above `after`, that keeping the dataset for `retain` would expire now.
    pub async fn expiring(&self, dataset: &DatasetName, retain: Retention, after: i64) -> Result<Vec<Archive>> {
        let page = || {
            older_than(select_archives(), dataset, retain).and("AND a.id > ? ORDER BY a.id LIMIT ?", row![after, BATCH])
        };
        self.read(page, Row::named).await
    }

    /// Whether going over to `retain` lowers a limit that the dataset has, starts to go by events, or would expire something now.
    pub async fn shortens(&self, dataset: &Dataset, retain: Retention) -> Result<bool> {
        match dataset.retention()? {
            before if retain.rules.is_some() && before.is_none_or(|before| before.rules.is_none()) => Ok(true),
            Some(before) if before.rules == retain.rules || retain.span < before.span => Ok(retain.span < before.span),
            _ => Ok(!self.expiring(&dataset.name, retain, 0).await?.is_empty()),
        }
    }

    /// How many archives, and objects in them, keeping the dataset for `retain` would expire now.
    pub async fn count_expiring(&self, dataset: &DatasetName, retain: Retention) -> Result<(u64, u64)> {
        let select = "SELECT COUNT(*) AS archives, CAST(COALESCE(SUM(a.placed_count), 0) AS <integer>) AS objects FROM archives a WHERE 1 = 1";
        let counts: CountsRow =
            self.read(|| older_than(sql!(select), dataset, retain), Row::named).await?.pop().unwrap_or_default();
        Ok((counts.archives, counts.objects))
    }

    /// How many archives would expire if they were this catalog's own.
    pub async fn count_foreign_past_retention(&self) -> Result<u64> {
        let count = "SELECT COUNT(*) FROM archives a WHERE a.dataset_id = (SELECT id FROM datasets WHERE name = ?)
            AND a.state IN ('published', 'marked') AND a.foreign_catalog IS NOT NULL AND";
        let mut total = 0;
        for (dataset, retention) in self.retentions().await? {
            total += self.number(|| retention.is_over(sql!(count, &dataset))).await?.unwrap_or(0) as u64;
        }
        Ok(total)
    }

    /// Those of the datasets that have one, and are not held.
    pub async fn retentions(&self) -> Result<Vec<(DatasetName, Retention)>> {
        self.read(select_retentions, read_retention).await
    }

    /// Changes the settings that are given. A `retain` of `Some(None)` keeps archives for ever. Expired ones
    /// that still have their markers come back if they are now to be kept.
    /// All change together, so that no archive expires by half of a change.
    pub async fn set_dataset(&self, dataset: &DatasetName, change: &DatasetChange<'_>) -> Result<()> {
        let &DatasetChange { zone, retain, retain_by, grace, reading } = change;
        let millis = |span: Option<Duration>| span.map(|span| span.as_millis() as i64);
        self.transact(|mut tx| async {
            let set = "UPDATE datasets SET zone = COALESCE(?, zone), grace_ms = COALESCE(?, grace_ms) WHERE name = ?";
            tx.run(sql!(set, zone.map(str::to_owned), millis(grace), dataset)).await?;
            if let Some(retain) = retain {
                tx.run(sql!("UPDATE datasets SET retain_ms = ? WHERE name = ?", millis(retain), dataset)).await?;
            }
            if let Some(by) = retain_by {
                tx.run(sql!(
                    "UPDATE datasets SET retains_by_events = ? WHERE name = ?",
                    by == RetainBy::EventTime,
                    dataset
                ))
                .await?;
            }
            if let Some(reading) = reading {
                let id = tx.id_of(Named::Dataset, dataset).await?;
                tx.set_reading(id, reading).await?;
            }
            if retain.is_some() || retain_by.is_some() || reading.is_some() {
                let retention = tx.retention(dataset).await?;
                tx.revive(dataset, retention).await?;
            }
            tx.note_settings_change(dataset).await?;
            tx.finish(())
        })
        .await
    }

    /// Puts a dataset under a legal hold for `reason`, or releases it. A hold brings back what has expired and is still there.
    pub async fn set_hold(&self, dataset: &DatasetName, reason: Option<&str>) -> Result<()> {
        self.transact(|mut tx| async {
            let set = sql!("UPDATE datasets SET hold_reason = ? WHERE name = ?", reason.map(storable), dataset);
            if tx.run(set).await? == 0 {
                return Err(Error::NoSuchDataset(dataset.clone()));
            }
            if reason.is_some() {
                tx.revive(dataset, None).await?;
            }
            tx.note_settings_change(dataset).await?;
            tx.finish(())
        })
        .await
    }

    /// Expires the archives that are past their dataset's retention, and gives how many.
    pub async fn expire_archives(&self) -> Result<u64> {
        let mut total = 0;
        for (dataset, _) in &self.retentions().await? {
            let expire_some = |mut tx: Tx| async {
                let Some(retention) = tx.retention(dataset).await? else {
                    return Ok(0);
                };
                let old = older_than(sql!("SELECT a.id FROM archives a WHERE 1 = 1"), dataset, retention);
                let old = tx.all(old.and("LIMIT ?", row![EXPIRED_AT_ONCE]), Row::get).await?;
                tx.expire(&old, PAST_RETENTION).await?;
                tx.finish(old.len() as u64)
            };
            while let expired @ 1.. = self.transact(expire_some).await? {
                total += expired;
            }
        }
        Ok(total)
    }

    /// Expires all of a dataset's archives, and forgets its objects and settings. It refuses one that is held or in use.
    /// Archives of another catalog are only forgotten.
    pub async fn delete_dataset(&self, dataset: &DatasetName) -> Result<()> {
        self.transact(|mut tx| async {
            let in_use = |why: String| Err(Error::DatasetInUse { dataset: dataset.clone(), why });
            if tx
                .number(sql!("SELECT 1 FROM datasets WHERE name = ? AND hold_reason IS NOT NULL", dataset))
                .await?
                .is_some()
            {
                return in_use("it is under a legal hold".to_owned());
            }
            let busy = sql!("SELECT MIN(id) FROM jobs WHERE status IN ('pending', 'running') AND dataset = ?", dataset);
            if let Some(job) = tx.number(busy).await? {
                return in_use(format!("its job {job} is unfinished"));
            }
            if let Some(source) =
                tx.sources().await?.iter().find(|source| source.config.job.dataset == dataset.as_str())
            {
                return in_use(format!("the source {} feeds it", source.id));
            }
            let Some(id) = tx.number(sql!("SELECT id FROM datasets WHERE name = ?", dataset)).await? else {
                return Err(Error::NoSuchDataset(dataset.clone()));
            };
            tx.run(sql!(
                "UPDATE archives SET state = 'deleted' WHERE dataset_id = ? AND foreign_catalog IS NOT NULL",
                id
            ))
            .await?;
            let live = sql!("SELECT id FROM archives WHERE dataset_id = ? AND state IN ('published', 'marked')", id);
            let live: Vec<i64> = tx.all(live, Row::get).await?;
            for forget in [
                "UPDATE archives SET is_forgotten = 1 WHERE dataset_id = ? AND state <> 'staged'",
                "DELETE FROM fields WHERE dataset_id = ?",
                "DELETE FROM tombstones WHERE dataset_id = ? AND kind = 'source'",
                "UPDATE datasets SET deleted = 1, retain_ms = NULL, retains_by_events = 0, zone = NULL, reading = NULL WHERE id = ?",
            ] {
                tx.run(sql!(forget, id)).await?;
            }
            if tx.number(sql!("SELECT 1 FROM datasets WHERE id = ? AND settings_version > 0", id)).await?.is_some() {
                tx.note_settings_change(dataset).await?;
            }
            tx.run(sql!("UPDATE tombstones SET reason = ? WHERE dataset_id = ?", DATASET_DELETED, id)).await?;
            tx.forget_ids();
            tx.expire(&live, DATASET_DELETED).await?;
            tx.run(sql!("UPDATE datasets SET grace_ms = ? WHERE id = ?", FIRST_GRACE, id)).await?;
            tx.finish(())
        })
        .await?;
        self.clear_forgotten_archives().await
    }

    /// Each directory that has had archives, with its dataset if that is under a legal hold.
    pub async fn archive_directories(&self) -> Result<Vec<(Location, Option<DatasetName>)>> {
        let select = "SELECT s.name AS store, r.object_key, CASE WHEN d.hold_reason IS NOT NULL THEN d.name END AS held
            FROM directories r JOIN datasets d ON d.id = r.dataset_id JOIN stores s ON s.id = r.store_id";
        self.read(|| sql!(select), |row| row.named().map(|DirectoryRow { directory, held }| (directory, held))).await
    }
}

impl Tx {
    /// The one in force, which a hold suspends.
    async fn retention(&mut self, dataset: &DatasetName) -> Result<Option<Retention>> {
        let select = select_retentions().and("AND name = ?", [dataset.into()]);
        Ok(self.all(select, read_retention).await?.pop().map(|(_, retention)| retention))
    }

    /// Hides archives from new searches, and gives each a tombstone that is due after its dataset's grace period.
    async fn expire(&mut self, archives: &[i64], reason: &str) -> Result<()> {
        let insert =
            "INSERT INTO tombstones (id, kind, store_id, object_key, reason, size, dataset_id, archive_id, due_ms)
            SELECT ?, 'marker', a.store_id, a.object_key, ?, a.size, d.id, a.id, <now> + d.grace_ms
            FROM archives a JOIN datasets d ON d.id = a.dataset_id WHERE a.id = ?";
        for (&archive, id) in archives.iter().zip(self.tombstone_ids(archives.len()).await?..) {
            self.run(sql!(insert, id, reason, archive)).await?;
            self.set_expired(archive, true).await?;
        }
        Ok(())
    }

    /// Takes back the tombstones that retention gave to archives that `retain` keeps, unless their markers are gone.
    pub async fn revive(&mut self, dataset: &DatasetName, retain: Option<Retention>) -> Result<()> {
        let select = "SELECT a.id FROM tombstones t JOIN archives a ON a.id = t.archive_id
            WHERE t.object_id = 0 AND t.kind = 'marker' AND t.reason = ?
                AND t.dataset_id = (SELECT id FROM datasets WHERE name = ?)";
        let select = retain
            .into_iter()
            .fold(sql!(select, PAST_RETENTION, dataset), |select, retain| retain.is_over(select.and("AND NOT", [])));
        for archive in self.all(select, Row::get).await? {
            self.run(sql!("DELETE FROM tombstones WHERE object_id = 0 AND archive_id = ?", archive)).await?;
            self.set_expired(archive, false).await?;
        }
        Ok(())
    }

    /// One that comes back counts as unmarked, since its marker may be gone. With no living owner, the cleaner marks it.
    async fn set_expired(&mut self, archive: i64, expired: bool) -> Result<()> {
        self.run(sql!(
            "UPDATE archives SET state = ?, owner = ? WHERE id = ?",
            if expired { "expired" } else { "published" },
            crate::Owner::NOBODY,
            archive
        ))
        .await
        .map(drop)
    }
}
