//! Brings the catalog into line with what a store holds.

use std::collections::{BTreeMap, HashSet};

use logbale_archive::Manifest;
use logbale_task_io::{ArchiveName, DatasetName, Location, StoreRef};
use sqlx::FromRow;

use crate::database::{BATCH, LocationRow, Named, Row, Text, Tx};
use crate::objects::{Claim, Entry, NO_JOB};
use crate::{ArchiveContents, Catalog, Result};

/// Stands for the catalog of an archive that names none.
pub const UNKNOWN_CATALOG: &str = "unknown";

/// An archive in a store, which the catalog may not know.
#[derive(Clone, Copy)]
pub struct FoundArchive<'a> {
    pub name: ArchiveName,
    pub location: &'a Location,
    pub size: u64,
    pub marked: bool,
    pub manifest: &'a Manifest,
    /// The catalog that it belongs to, if that is another.
    pub foreign_catalog: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    /// It gave this many objects that the catalog lacked.
    Added(u64),
    /// The catalog had it, and all its objects.
    Known,
    /// The same, but the catalog had it somewhere else.
    Moved,
    /// All its objects are held elsewhere, or it has a tombstone.
    Unneeded,
}

#[derive(FromRow)]
struct ForeignRow {
    foreign_catalog: String,
    #[sqlx(try_from = "Text")]
    name: ArchiveName,
}

impl Catalog {
    /// Where the published archive `name` is said to be.
    pub async fn location_of(&self, name: ArchiveName) -> Result<Option<Location>> {
        let select = "SELECT s.name AS store, a.object_key FROM archives a JOIN stores s ON s.id = a.store_id WHERE a.name = ? AND a.state <> 'staged'";
        Ok(self.read(|| sql!(select, name), Row::by_way_of::<LocationRow, _>).await?.pop())
    }

    pub async fn relocate(&self, name: ArchiveName, location: &Location) -> Result<()> {
        self.transact(|mut tx| async {
            let store = tx.id_of(Named::Store, &location.store).await?;
            let note = "<insert unless present> INTO directories (dataset_id, store_id, object_key)
                SELECT dataset_id, ?, ? FROM archives WHERE name = ?";
            tx.run(sql!(note, store, &location.key.parent(), name)).await?;
            tx.run(sql!("UPDATE archives SET store_id = ?, object_key = ? WHERE name = ?", store, &location.key, name))
                .await?;
            let follow = "UPDATE tombstones SET store_id = ?, object_key = ?
                WHERE object_id = 0 AND archive_id = (SELECT id FROM archives WHERE name = ?)";
            tx.run(sql!(follow, store, &location.key, name)).await?;
            tx.finish(())
        })
        .await
    }

    /// Takes in an archive for those of its objects that have no place. One that is new and marked also takes
    /// them from archives that were adopted before it, since it was made to replace those.
    /// It leaves an object to a job that has claimed it.
    pub async fn adopt_archive(&self, found: &FoundArchive<'_>) -> Result<Adoption> {
        let (FoundArchive { name, location, manifest, .. }, owner) = (*found, self.register_owner().await?);
        self.transact(|mut tx| async {
            let store = tx.id_of(Named::Store, &location.store).await?;
            let doomed = "SELECT 1 FROM tombstones WHERE object_id = 0 AND store_id = ? AND object_key = ?
                UNION SELECT 1 FROM archives WHERE name = ? AND state = 'expired'";
            if tx.number(sql!(doomed, store, &location.key, name)).await?.is_some() {
                return tx.finish(Adoption::Unneeded);
            }
            // This catalog made one that it has a row for, whatever the manifest says.
            let was_own = sql!("SELECT 1 FROM archives WHERE name = ? AND foreign_catalog IS NULL", name);
            let was_own = tx.number(was_own).await?.is_some();
            let foreign_catalog = found.foreign_catalog.filter(|_| !was_own).map(str::to_owned);
            // One that was deleted and is there again has been restored from a backup, on purpose.
            let restored = sql!("SELECT id FROM archives WHERE name = ? AND state = 'deleted'", name);
            if let Some(id) = tx.number(restored).await? {
                tx.unplace(id, |_| true).await?;
            }
            tx.run(sql!("DELETE FROM archives WHERE name = ? AND state IN ('staged', 'deleted')", name)).await?;
            let known = tx.number(sql!("SELECT id FROM archives WHERE name = ?", name)).await?;
            let dataset = tx.id_of(Named::Dataset, &manifest.header.dataset).await?;
            let entries = tx.register_manifest(manifest, known.is_none()).await?;
            if known.is_some() {
                tx.set_foreign(name, foreign_catalog.clone()).await?;
            }
            let places = || entries.iter().filter_map(|entry| entry.place_in(dataset));
            let (added, replaces) = ((entries.len() - places().count()) as u64, known.is_none() && found.marked);
            let mut held: HashSet<_> =
                places().filter(|place| !replaces || place.job != NO_JOB).map(|place| place.placed.object).collect();
            let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
            held.extend(tx.reader().claimed_in(manifest.header.dataset.as_str(), &ids).await?);
            let mut contents = ArchiveContents::new(name, found.size, manifest, ids);
            contents.objects.retain(|placed| held.insert(placed.object));
            match known {
                _ if contents.objects.is_empty() => {
                    return tx.finish(known.map_or(Adoption::Unneeded, |_| Adoption::Known));
                }
                Some(id) => {
                    tx.place(id, dataset, NO_JOB, &contents.objects).await?;
                    tx.recount(id).await?;
                }
                None => {
                    let id = tx.stage(name, dataset, location, owner).await?;
                    tx.publish(id, dataset, NO_JOB, &contents).await?;
                    tx.set_foreign(name, foreign_catalog).await?;
                    tx.run(sql!(
                        "UPDATE archives SET state = 'marked' WHERE id = ? AND state = 'published' AND ? = 1",
                        id,
                        found.marked
                    ))
                    .await?;
                }
            }
            tx.finish(Adoption::Added(added))
        })
        .await
    }

    /// Those of `names` that belong to other catalogs, by catalog.
    pub async fn foreign_archives(&self, names: &[ArchiveName]) -> Result<BTreeMap<String, Vec<ArchiveName>>> {
        let select = "SELECT foreign_catalog, name FROM archives WHERE foreign_catalog IS NOT NULL AND name IN";
        let mut foreign = BTreeMap::<_, Vec<_>>::new();
        for batch in names.chunks(BATCH) {
            for row in self.read(|| sql!(select).list(batch.iter().copied()), Row::named::<ForeignRow>).await? {
                foreign.entry(row.foreign_catalog).or_default().push(row.name);
            }
        }
        Ok(foreign)
    }

    /// Makes `archives` this catalog's own, on the user's word that their `catalog` is gone.
    /// It has left settings for the `datasets`, which this one's will replace.
    pub async fn take_over(&self, catalog: &str, archives: &[ArchiveName], datasets: &[&DatasetName]) -> Result<()> {
        self.transact(|mut tx| async {
            for dataset in datasets {
                tx.note_settings_change(dataset).await?;
            }
            if catalog != UNKNOWN_CATALOG {
                tx.run(sql!("<insert unless present> INTO predecessors (name) VALUES (?)", catalog)).await?;
            }
            for batch in archives.chunks(BATCH) {
                let names = || batch.iter().copied();
                let datasets = sql!(
                    "SELECT DISTINCT d.name FROM archives a JOIN datasets d ON d.id = a.dataset_id WHERE a.name IN"
                );
                for dataset in tx.all(datasets.list(names()), Row::text).await? {
                    tx.note_settings_change(&dataset).await?;
                }
                tx.run(sql!("UPDATE archives SET foreign_catalog = NULL WHERE name IN").list(names())).await?;
            }
            tx.finish(())
        })
        .await
    }

    /// The catalogs that this one has taken over from.
    pub async fn predecessors(&self) -> Result<Vec<String>> {
        self.read(|| sql!("SELECT name FROM predecessors ORDER BY name"), Row::get).await
    }

    /// Takes objects out of the archive `id`, so that they can be archived again.
    pub async fn forget_objects(&self, id: i64, ordinals: &[usize]) -> Result<()> {
        let ordinals: HashSet<_> = ordinals.iter().collect();
        self.transact(|mut tx| async {
            tx.unplace(id, |ordinal| ordinals.contains(&ordinal)).await?;
            tx.finish(())
        })
        .await
    }
}

impl Tx {
    async fn set_foreign(&mut self, name: ArchiveName, catalog: Option<String>) -> Result<()> {
        self.run(sql!("UPDATE archives SET foreign_catalog = ? WHERE name = ?", catalog, name)).await.map(drop)
    }

    /// Archives come oldest first, so one that `is_new` has the latest word on which machine a file is on.
    async fn register_manifest(&mut self, manifest: &Manifest, is_new: bool) -> Result<Vec<Entry>> {
        let batches: Vec<_> = manifest
            .entries
            .chunk_by(|left, right| left.store == right.store)
            .flat_map(|run| run.chunks(BATCH))
            .collect();
        let mut entries = Vec::new();
        for batch in batches {
            let (store, objects) = (&manifest.header.stores[batch[0].store], batch.iter().map(|entry| &entry.meta));
            let claim = if is_new && *store != StoreRef::Local { Claim::Move } else { Claim::Share };
            entries.extend(self.register(store, &objects.collect::<Vec<_>>(), claim).await?);
        }
        Ok(entries)
    }
}
