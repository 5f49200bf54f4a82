//! Settles what dead attempts left, and finds the archives that the catalog does not know.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::TryStreamExt;
use futures::future::try_join_all;
use logbale_catalog::{Result, UnsettledArchive};
use logbale_store::Listed;
use logbale_task_io::{ArchiveName, Location};
use parking_lot::Mutex;

use crate::{Cleaner, Report};

impl Cleaner {
    /// The unsettled archives that nobody else will settle.
    pub(crate) async fn orphans(&self) -> Result<Vec<UnsettledArchive>> {
        let mut orphans = Vec::new();
        for archive in self.catalog.unsettled_archives().await? {
            if (archive.published && self.catalog.is_own(archive.owner))
                || !self.catalog.is_alive(archive.owner).await?
            {
                orphans.push(archive);
            }
        }
        Ok(orphans)
    }

    /// Works on all the stores at once.
    pub(crate) async fn settle_archives(&self, report: &Mutex<Report>) -> Result<()> {
        let mut by_store = BTreeMap::<_, Vec<_>>::new();
        for archive in self.orphans().await? {
            by_store.entry(archive.location.store.clone()).or_default().push(archive);
        }
        let settle_all = |archives: Vec<UnsettledArchive>| async move {
            for archive in archives {
                match self.patiently(&archive.location.store, report, self.settle(&archive, report)).await {
                    Ok(()) => {}
                    Err(logbale_worker::Error::Catalog(error)) => return Err(error),
                    Err(error) => report.lock().fail(archive.location, error),
                }
            }
            Ok(())
        };
        try_join_all(by_store.into_values().map(settle_all)).await.map(drop)
    }

    async fn settle(&self, archive: &UnsettledArchive, report: &Mutex<Report>) -> logbale_worker::Result<()> {
        let storage = self.catalog.storage_beside(&archive.location).await?;
        let store = self.query.stores.open_as(&archive.location.store, &storage).await?;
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

    /// The archives that lie beside the catalog's own and are not in it, as after it was restored from a backup.
    pub async fn strays(&self, report: &Mutex<Report>) -> Result<Vec<Location>> {
        let directories: BTreeSet<_> =
            self.catalog.archive_directories().await?.into_iter().map(|(at, _)| at).collect();
        let mut strays = Vec::new();
        for Location { store: name, key } in &directories {
            // A store that cannot be listed has been reported, if there was anything to do in it.
            let Ok(store) = self.query.stores.open(name).await else { continue };
            let mut pages = store.list(key);
            while let Ok(Some(page)) = self.patiently(name, report, pages.try_next()).await {
                let archive = |listed| match listed {
                    Listed::Object(meta) if !meta.key.ends_with(ArchiveName::MARKER_SUFFIX.as_bytes()) => {
                        ArchiveName::of_file(meta.key.file_name()).map(|archive| (archive, meta.key))
                    }
                    _ => None,
                };
                let (names, keys): (Vec<_>, Vec<_>) = page.into_iter().filter_map(archive).unzip();
                let known: HashSet<_> = self.catalog.known_archives(&names).await?.into_iter().collect();
                let unknown = names.iter().zip(keys).filter(|(archive, _)| !known.contains(archive));
                strays.extend(unknown.map(|(_, key)| Location::new(name, &key)));
            }
        }
        Ok(strays)
    }
}
