//! Adds objects to the catalog, gives them places, and takes both away again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use logbale_task_io::{JobId, ObjectId, ObjectMeta, StoreRef};

use super::{Claim, Entry, NO_JOB, Place, Placed, Standing, Term};
use crate::database::{BATCH, Row, Tx};
use crate::{Catalog, Error, Result};

/// Pages that one transaction clears of a forgotten archive. It is few, since the disk may be nearly full.
const CLEARED_AT_ONCE: usize = 16;

impl Tx {
    /// The entry of each of `objects`, in order. Those that are new are added.
    pub async fn register(&mut self, store: &StoreRef, objects: &[&ObjectMeta], claim: Claim) -> Result<Vec<Entry>> {
        let mut open = self.open_keys(store, objects.iter().map(|meta| &meta.key).collect()).await?;
        let store = Arc::new(store.clone());
        let shared = self.find_elsewhere(&store, &mut open, objects, claim).await?;
        let first_new = self.next_id("SELECT last_object FROM counters").await?;
        let (mut entries, mut next) = (Vec::new(), first_new);
        for &meta in objects {
            let elsewhere = shared.get(&meta.key).into_iter().flatten();
            let known =
                open.versions(&meta.key).chain(elsewhere).find(|entry| entry.meta.version == meta.version).cloned();
            let entry = match known {
                Some(entry) if entry.meta.modified_ns >= meta.modified_ns || entry.store != store => {
                    entries.push(entry);
                    continue;
                }
                // Content that is written again keeps its ETag, and is the newest version once more.
                Some(entry) => Entry { meta: meta.clone(), ..entry },
                None => {
                    next += 1;
                    Entry::new(ObjectId(next - 1), store.clone(), meta.clone())
                }
            };
            open.put(entry.clone());
            entries.push(entry);
        }
        if next > first_new {
            self.run(sql!("UPDATE counters SET last_object = ?", next - 1)).await?;
        }
        self.save_keys(open).await.map(|()| entries)
    }

    /// Gives `objects` their places in the published `archive`. Only an archive of no job may take them from another.
    pub async fn place(&mut self, archive: i64, dataset: i64, job: JobId, objects: &[Placed]) -> Result<Vec<Place>> {
        let places: Vec<_> =
            objects.iter().map(|&placed| Place { dataset, job, archive, placed, standing: Standing::Kept }).collect();
        let mut unplaced: HashMap<_, _> = places.iter().map(|place| (place.placed.object, place)).collect();
        let mut losers = BTreeSet::new();
        let edit = |entries: &mut Vec<Entry>| {
            let before = unplaced.len();
            for entry in entries {
                if let Some(&place) = unplaced.remove(&entry.id) {
                    losers.extend(entry.places.extract_if(.., |old| old.dataset == dataset).map(|old| old.archive));
                    entry.places.push(place);
                }
            }
            unplaced.len() < before
        };
        let terms: Vec<_> = objects.iter().map(|placed| Term::of_object(placed.object)).collect();
        let pages = self.pages_with(terms, usize::MAX).await?;
        self.edit_pages(&pages, edit).await?;
        if job != NO_JOB && !losers.is_empty() {
            return Err(Error::Refused("an object of the task is in another archive already".to_owned()));
        }
        if let Some(id) = unplaced.into_keys().next() {
            return Err(Error::no_object(id));
        }
        for loser in losers {
            self.recount(loser).await?;
        }
        Ok(places)
    }

    /// Takes away the places in `archive` whose ordinals are `unwanted`.
    pub async fn unplace(&mut self, archive: i64, unwanted: impl Fn(usize) -> bool) -> Result<()> {
        let keeps = |place: &Place| place.archive != archive || !unwanted(place.placed.ordinal);
        let edit = |entries: &mut Vec<Entry>| {
            entries.iter_mut().for_each(|entry| entry.places.retain(keeps));
            true
        };
        let pages = self.pages_with([Term::of_archive(archive)], usize::MAX).await?;
        self.edit_pages(&pages, edit).await?;
        self.recount(archive).await
    }

    pub async fn recount(&mut self, archive: i64) -> Result<()> {
        let entries = self.reader().entries_in(archive).await?;
        let places = entries.iter().flat_map(|entry| &entry.places).filter(|place| place.archive == archive);
        let size: u64 = places.map(|place| place.placed.content_size).sum();
        let recount = "UPDATE archives SET placed_count = ?, content_size = ?, source_size = ? WHERE id = ?";
        let source_size: u64 = entries.iter().map(|entry| entry.meta.size).sum();
        self.run(sql!(recount, entries.len(), size, source_size, archive)).await.map(drop)
    }

    /// Forgets those of `objects` that have no place, and that no job or source refers to.
    pub async fn forget_unused(&mut self, objects: &[ObjectId]) -> Result<()> {
        let pages =
            self.pages_with(objects.iter().copied().map(Term::of_object).collect::<Vec<_>>(), usize::MAX).await?;
        self.forget_unused_in(&pages, objects).await
    }

    async fn forget_unused_in(&mut self, pages: &[i64], objects: &[ObjectId]) -> Result<()> {
        let mut unused: HashSet<_> = objects.iter().copied().collect();
        for users in [
            "SELECT w.object_id FROM sources s CROSS JOIN source_objects w WHERE w.source_id = s.id AND w.object_id IN",
            "SELECT object_id FROM job_notes WHERE object_id IN",
        ] {
            for batch in objects.chunks(BATCH) {
                for used in self.all(sql!(users).list(batch.iter().copied()), Row::number).await? {
                    unused.remove(&used);
                }
            }
        }
        for used in self.reader().members_of_any_job(objects).await? {
            unused.remove(&used);
        }

        let edit = |entries: &mut Vec<Entry>| {
            entries.extract_if(.., |entry| entry.places.is_empty() && unused.contains(&entry.id)).count() > 0
        };
        self.edit_pages(pages, edit).await
    }
}

impl Catalog {
    /// Clears the pages of their void places, and of the objects that had no other. A full disk puts it off.
    pub(crate) async fn clear_forgotten_archives(&self) -> Result<()> {
        for archive in self.read(|| sql!("SELECT id FROM archives WHERE is_forgotten = 1"), Row::get::<i64>).await? {
            let clear_some = |mut tx: Tx| async {
                if tx.number(sql!("SELECT 1 FROM archives WHERE id = ? AND is_forgotten = 1", archive)).await?.is_none()
                {
                    return Ok(false);
                }
                let mut unplaced = Vec::new();
                let note = |entries: &mut Vec<Entry>| {
                    unplaced.extend(entries.iter().filter(|entry| entry.places.is_empty()).map(|entry| entry.id));
                    true
                };
                let pages = tx.pages_with([Term::of_archive(archive)], CLEARED_AT_ONCE).await?;
                tx.edit_pages(&pages, note).await?;
                tx.forget_unused_in(&pages, &unplaced).await?;
                let has_more = pages.len() == CLEARED_AT_ONCE;
                if !has_more {
                    tx.run(sql!("DELETE FROM archives WHERE id = ? AND foreign_catalog IS NOT NULL", archive)).await?;
                    tx.run(sql!("UPDATE archives SET is_forgotten = 0 WHERE id = ?", archive)).await?;
                }
                tx.finish(has_more)
            };
            loop {
                match self.transact(clear_some).await {
                    Ok(true) => {}
                    Ok(false) => break,
                    Err(Error::DiskFull) => return Ok(()),
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }
}
