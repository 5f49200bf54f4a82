//! Settles what dead attempts left in the store, and deletes what has a tombstone.
//!
//! This crate knows nothing of the codec.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use logbale_catalog::{Catalog, Result, Tombstone, UnsettledArchive};
use logbale_store::{Deletion, Stores};
use logbale_task_io::{ArchiveName, Location, StoreRef};
use parking_lot::Mutex;

/// What a cycle did. Whatever failed is tried again by the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub deleted: u64,
    pub markers_written: u64,
    /// Staged archives that have a marker: the catalog is older than their publication.
    pub spared: Vec<Location>,
    pub failed: u64,
    /// The stores that were left alone for the rest of the cycle.
    pub silent: HashSet<StoreRef>,
}

pub struct Cleaner {
    pub catalog: Catalog,
    pub stores: Arc<Stores>,
    /// A store that takes longer than this over one leftover waits for the next cycle, and holds up no other.
    pub patience: Duration,
}

enum Leftover<'a> {
    Archive(&'a UnsettledArchive),
    Tombstone(&'a Tombstone),
}

impl Cleaner {
    pub async fn run_cycle(&self) -> Result<Report> {
        let (report, mut archives) = (Mutex::default(), Vec::new());
        for archive in self.catalog.unsettled_archives().await? {
            if (archive.published && self.catalog.is_own(archive.owner)) || !self.catalog.is_alive(archive.owner)? {
                archives.push(archive);
            }
        }
        self.clear(archives.iter().map(|archive| (&archive.location, Leftover::Archive(archive))).collect(), &report)
            .await?;
        let mut page = self.catalog.tombstones(None).await?;
        while !page.is_empty() {
            self.clear(
                page.iter().map(|tombstone| (&tombstone.location, Leftover::Tombstone(tombstone))).collect(),
                &report,
            )
            .await?;
            page = self.catalog.tombstones(page.last()).await?;
        }
        self.catalog.forget_dead_owners()?;
        Ok(report.into_inner())
    }

    /// Works on all the stores at once.
    async fn clear(&self, leftovers: Vec<(&Location, Leftover<'_>)>, report: &Mutex<Report>) -> Result<()> {
        let mut by_store = BTreeMap::<_, Vec<_>>::new();
        leftovers.into_iter().for_each(|leftover| by_store.entry(&leftover.0.store).or_default().push(leftover));
        try_join_all(by_store.into_iter().map(|(store, leftovers)| self.clear_store(store, leftovers, report)))
            .await
            .map(drop)
    }

    async fn clear_store(
        &self,
        store: &StoreRef,
        leftovers: Vec<(&Location, Leftover<'_>)>,
        report: &Mutex<Report>,
    ) -> Result<()> {
        for (location, leftover) in leftovers {
            if report.lock().silent.contains(store) {
                report.lock().failed += 1;
                continue;
            }
            let cleared = async {
                match leftover {
                    Leftover::Archive(archive) => self.settle(archive, report).await,
                    Leftover::Tombstone(tombstone) => self.delete(tombstone, report).await,
                }
            };
            let cause = match tokio::time::timeout(self.patience, cleared).await {
                Ok(Ok(())) => continue,
                Ok(Err(logbale_worker::Error::Catalog(error))) => return Err(error),
                Ok(Err(error)) => error.to_string(),
                Err(_) => {
                    report.lock().silent.insert(store.clone());
                    "its store does not answer".to_owned()
                }
            };
            tracing::warn!("the leftover {location} stays until the next run: {cause}");
            report.lock().failed += 1;
        }
        Ok(())
    }

    async fn settle(&self, archive: &UnsettledArchive, report: &Mutex<Report>) -> logbale_worker::Result<()> {
        let store = self.stores.open(&archive.location.store).await?;
        if archive.published {
            logbale_worker::mark(&self.catalog, &*store, archive.name, &archive.location).await?;
            report.lock().markers_written += 1;
        } else if store.find(&archive.location.key.with_suffix(ArchiveName::MARKER_SUFFIX)).await?.is_some() {
            report.lock().spared.push(archive.location.clone());
        } else {
            self.catalog.abandon_unless_published(archive.name, &archive.location).await?;
        }
        Ok(())
    }

    /// The tombstone stays unless both the object and any half of it are gone.
    async fn delete(&self, tombstone: &Tombstone, report: &Mutex<Report>) -> logbale_worker::Result<()> {
        let (store, key) = (self.stores.open(&tombstone.location.store).await?, &tombstone.location.key);
        let aborted = store.abort_uploads(key).await;
        if let Some(Deletion::Failed(reason)) = store.delete(std::slice::from_ref(key)).await.pop() {
            return Err(logbale_store::Error::new(logbale_store::ErrorKind::Other, reason).into());
        }
        aborted?;
        self.catalog.retire_tombstones(std::slice::from_ref(tombstone)).await?;
        report.lock().deleted += 1;
        Ok(())
    }
}
