//! Keeps track of the copies of datasets' settings that lie beside their archives, and takes settings back from them.

use std::time::Duration;

use logbale_records::Rules;
use logbale_task_io::{DatasetName, Location, Reading, RetainBy, SavedSettings};
use sqlx::FromRow;

use super::{ReadingRow, RetainByRow};
use crate::database::{LocationRow, Named, Nullable, Number, Row, Sql, Text, Tx, storable};
use crate::{Catalog, Result};

/// A directory whose copy of a dataset's settings is out of date.
#[derive(Clone, Debug)]
pub struct UnsavedSettings {
    pub directory: Location,
    pub settings: SavedSettings,
    /// Whether the dataset is deleted, so that the copy is to go.
    pub is_void: bool,
}

/// Which settings were taken from a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Restored {
    pub hold: bool,
    pub zone: bool,
    /// Whether the copy has a retention that is not in force.
    pub leaves_retention: bool,
}

#[derive(Default, FromRow)]
struct SettingsRow {
    hold_reason: Option<String>,
    zone: Option<String>,
    #[sqlx(rename = "retain_ms", try_from = "Nullable<Number>")]
    retain: Option<Duration>,
    #[sqlx(flatten, try_from = "RetainByRow")]
    retain_by: RetainBy,
    #[sqlx(flatten, try_from = "ReadingRow")]
    reading: Reading,
}

#[derive(FromRow)]
struct DirectoryRow {
    #[sqlx(flatten, try_from = "LocationRow")]
    directory: Location,
    #[sqlx(try_from = "Text")]
    name: DatasetName,
    settings_version: i64,
    #[sqlx(flatten)]
    settings: SettingsRow,
    #[sqlx(rename = "grace_ms", try_from = "Number")]
    grace: Duration,
    deleted: i64,
}

fn in_directory(sql: Sql, dataset: &DatasetName, directory: &Location) -> Sql {
    let condition = "r.dataset_id = (SELECT id FROM datasets WHERE name = ?)
        AND r.store_id = (SELECT id FROM stores WHERE name = ?) AND r.object_key = ?";
    sql.and(condition, row![dataset, &directory.store, &directory.key])
}

impl Catalog {
    /// Directories that have no archives any more are left alone, since their stores may be long gone.
    pub async fn unsaved_settings(&self) -> Result<Vec<UnsavedSettings>> {
        let condition = "r.saved_version <> d.settings_version AND (d.deleted = 1 AND r.saved_version > 0 OR EXISTS (
            SELECT 1 FROM archives a WHERE a.dataset_id = d.id AND a.store_id = r.store_id AND a.state <> 'deleted'
                AND SUBSTR(a.object_key, 1, LENGTH(r.object_key)) = r.object_key))";
        self.settings_where(|select| select.and(condition, [])).await
    }

    /// Records that `saved` is in its directory. Gives the settings anew if they have changed meanwhile,
    /// since this write may have landed after that of the change.
    pub async fn note_settings_saved(&self, saved: &UnsavedSettings) -> Result<Option<UnsavedSettings>> {
        let (directory, SavedSettings { dataset, version, .. }) = (&saved.directory, &saved.settings);
        let note = || sql!("UPDATE directories AS r SET saved_version = ? WHERE", *version);
        self.write(|| in_directory(note(), dataset, directory)).await?;
        let mut now = self.settings_where(|select| in_directory(select, dataset, directory)).await?;
        Ok(now.pop().filter(|now| now.settings.version != *version))
    }

    async fn settings_where(&self, condition: impl Fn(Sql) -> Sql) -> Result<Vec<UnsavedSettings>> {
        let select = "SELECT s.name AS store, r.object_key, d.name, d.settings_version, d.hold_reason, d.zone, d.retain_ms, d.retains_by_events, d.reading, d.grace_ms, d.deleted
            FROM directories r JOIN datasets d ON d.id = r.dataset_id JOIN stores s ON s.id = r.store_id WHERE";
        let read = |row: &Row| {
            let row: DirectoryRow = row.named()?;
            let settings = SavedSettings {
                catalog: String::new(),
                replaces: Vec::new(),
                dataset: row.name,
                version: row.settings_version,
                hold: row.settings.hold_reason,
                zone: row.settings.zone,
                retain_seconds: row.settings.retain.map(|span| span.as_secs()),
                retain_by: row.settings.retain_by,
                grace_seconds: row.grace.as_secs(),
                reading: row.settings.reading,
            };
            Ok(UnsavedSettings {
                directory: row.directory,
                is_void: row.deleted != 0 && settings.hold.is_none(),
                settings,
            })
        };
        let mut found = self.read(|| condition(sql!(select)), read).await?;
        for UnsavedSettings { settings, is_void, .. } in &mut found {
            (settings.catalog, settings.replaces) = (self.identity().await?.to_owned(), self.predecessors().await?);
            // Without it, a predecessor's copy would count again.
            *is_void &= settings.replaces.is_empty();
        }
        Ok(found)
    }

    /// Whether this catalog has no record of its own `copy`, as after it was restored from a backup.
    pub async fn has_missed(&self, copy: &SavedSettings) -> Result<bool> {
        let known = "SELECT 1 FROM settings_versions v JOIN datasets d ON d.id = v.dataset_id WHERE d.name = ? AND v.version = ?";
        Ok(self.number(|| sql!(known, &copy.dataset, copy.version)).await?.is_none())
    }

    /// Takes the hold, the zone and the way of reading from a copy: from another catalog's where the dataset has none, and from
    /// its own if it has missed that. No hold is ever lifted, and a retention that is in doubt is turned off.
    pub async fn restore_settings(&self, copy: &SavedSettings) -> Result<Restored> {
        let (name, is_own) = (&copy.dataset, copy.catalog == self.identity().await?);
        if is_own && !self.has_missed(copy).await? {
            return Ok(Restored::default());
        }
        self.transact(|mut tx| async {
            let id = tx.id_of(Named::Dataset, name).await?;
            let select =
                sql!("SELECT hold_reason, zone, retain_ms, retains_by_events, reading FROM datasets WHERE id = ?", id);
            let SettingsRow { hold_reason: hold, zone, retain, retain_by, reading } =
                tx.all(select, Row::named).await?.pop().unwrap_or_default();
            let keeps_as_long = retain.map(|span| span.as_secs()) == copy.retain_seconds
                && (retain.is_none() || retain_by == copy.retain_by);
            let restored = Restored {
                hold: hold.is_none() && copy.hold.is_some(),
                zone: copy.zone.is_some() && copy.zone != zone && (is_own || zone.is_none()),
                leaves_retention: copy.retain_seconds.is_some() && !keeps_as_long,
            };
            if restored.hold {
                tx.run(sql!(
                    "UPDATE datasets SET hold_reason = ? WHERE id = ?",
                    copy.hold.as_deref().map(storable),
                    id
                ))
                .await?;
            }
            if restored.zone {
                tx.run(sql!("UPDATE datasets SET zone = ? WHERE id = ?", copy.zone.clone(), id)).await?;
            }
            if copy.reading != reading && (is_own || reading == Reading::default()) && Rules::new(&copy.reading).is_ok()
            {
                tx.set_reading(id, &copy.reading).await?;
            }
            if is_own {
                let catch_up =
                    "UPDATE datasets SET grace_ms = ?, retain_ms = CASE WHEN ? = 1 THEN retain_ms END WHERE id = ?";
                tx.run(sql!(catch_up, Duration::from_secs(copy.grace_seconds), keeps_as_long, id)).await?;
                let note = "<insert unless present> INTO settings_versions (dataset_id, version) VALUES (?, ?)";
                tx.run(sql!(note, id, copy.version)).await?;
                for gone in &copy.replaces {
                    tx.run(sql!("<insert unless present> INTO predecessors (name) VALUES (?)", gone.as_str())).await?;
                }
            }
            let is_heir =
                tx.number(sql!("SELECT 1 FROM predecessors WHERE name = ?", copy.catalog.as_str())).await?.is_some();
            if is_own || is_heir {
                tx.note_settings_change(name).await?;
            }
            if restored.hold || (is_own && !keeps_as_long) {
                tx.revive(name, None).await?;
            }
            tx.finish(restored)
        })
        .await
    }
}

impl Tx {
    /// Versions go by the clock, so that a catalog and its restored backup do not choose the same.
    pub async fn note_settings_change(&mut self, dataset: &DatasetName) -> Result<()> {
        let raise = "UPDATE datasets SET settings_version = CASE WHEN settings_version < <now> THEN <now> ELSE settings_version + 1 END
            WHERE name = ?";
        self.run(sql!(raise, dataset)).await?;
        let note = "<insert unless present> INTO settings_versions (dataset_id, version) SELECT id, settings_version FROM datasets WHERE name = ?";
        self.run(sql!(note, dataset)).await.map(drop)
    }
}
