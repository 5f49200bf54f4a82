//! Settles what dead attempts left in the store, and deletes what has a tombstone.
//!
//! This crate knows nothing of the codec.

use std::sync::Arc;

use logbale_catalog::{Catalog, Result, Tombstone, UnsettledArchive};
use logbale_store::{Deletion, Stores};
use logbale_task_io::{ArchiveName, Location};

/// What a cycle did. Whatever failed is tried again by the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub deleted: u64,
    pub markers_written: u64,
    /// Staged archives that have a marker: the catalog is older than their publication.
    pub spared: Vec<Location>,
    pub failed: u64,
}

pub struct Cleaner {
    pub catalog: Catalog,
    pub stores: Arc<Stores>,
}

impl Cleaner {
    pub async fn run_cycle(&self) -> Result<Report> {
        let mut report = Report::default();
        for archive in self.catalog.unsettled_archives().await? {
            let is_ours_to_mark = archive.published && self.catalog.is_own(archive.owner);
            if (is_ours_to_mark || !self.catalog.is_alive(archive.owner)?)
                && let Err(error) = self.settle(&archive, &mut report).await
            {
                tracing::warn!("cannot tidy up {}: {error}", archive.location);
                report.failed += 1;
            }
        }
        let mut page = self.catalog.tombstones(None).await?;
        while !page.is_empty() {
            self.drain(&page, &mut report).await?;
            page = self.catalog.tombstones(page.last()).await?;
        }
        self.catalog.forget_dead_owners()?;
        Ok(report)
    }

    async fn settle(&self, archive: &UnsettledArchive, report: &mut Report) -> logbale_worker::Result<()> {
        let store = self.stores.open(&archive.location.store).await?;
        if archive.published {
            logbale_worker::mark(&self.catalog, &*store, archive.name, &archive.location).await?;
            report.markers_written += 1;
        } else if store.find(&archive.location.key.with_suffix(ArchiveName::MARKER_SUFFIX)).await?.is_some() {
            report.spared.push(archive.location.clone());
        } else {
            self.catalog.abandon_unless_published(archive.name, &archive.location).await?;
        }
        Ok(())
    }

    async fn drain(&self, tombstones: &[Tombstone], report: &mut Report) -> Result<()> {
        let mut confirmed = Vec::new();
        for tombstone in tombstones {
            match self.delete(&tombstone.location).await.unwrap_or_else(|error| Deletion::Failed(error.message)) {
                Deletion::Gone => confirmed.push(tombstone.clone()),
                Deletion::Failed(reason) => {
                    tracing::warn!("cannot delete the leftover {}: {reason}", tombstone.location);
                    report.failed += 1;
                }
            }
        }
        report.deleted += confirmed.len() as u64;
        self.catalog.retire_tombstones(&confirmed).await
    }

    async fn delete(&self, location: &Location) -> logbale_store::Result<Deletion> {
        let store = self.stores.open(&location.store).await?;
        store.abort_uploads(&location.key).await?;
        let outcome = store.delete(std::slice::from_ref(&location.key)).await.pop();
        Ok(outcome.unwrap_or(Deletion::Failed("the store did not confirm it".to_owned())))
    }
}
