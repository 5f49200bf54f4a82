//! Restores a catalog from the archives alone.

use std::collections::HashSet;

use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::{Adoption, FoundArchive};
use logbale_store::{ErrorKind, Listed};
use logbale_task_io::{ArchiveName, Location, ObjectMeta};

use crate::{Error, Query, Result};

const ARCHIVES_AHEAD: usize = 16;

impl Query {
    /// Takes the archives under `root` into the catalog, and reports on each.
    ///
    /// Marked archives go first, oldest first by their names, which a copy keeps. So an unmarked one, which was perhaps never
    /// published, gives only the objects that are held nowhere else.
    ///
    /// An archive that the catalog has elsewhere is recorded here if it is no longer there, or if it is said to have `moved`.
    pub async fn rebuild(
        &self,
        root: &Location,
        moved: bool,
        mut report: impl FnMut(&Location, Result<Adoption>),
    ) -> Result<()> {
        if let Some(job) = self.catalog.unfinished_jobs().await?.first() {
            return Err(Error::Unfinished(job.id));
        }
        let failed = |location: &Location, error| Error::List { location: location.clone(), error };
        let store = self.stores.open(&root.store).await.map_err(|error| failed(root, error))?;
        let (mut pages, mut archives, mut markers) = (store.list(&root.key), Vec::new(), HashSet::new());
        while let Some(page) = pages.try_next().await.map_err(|error| failed(root, error))? {
            for listed in page {
                match listed {
                    Listed::Object(meta) => match ArchiveName::of_file(meta.key.file_name()) {
                        Some(_) if meta.key.ends_with(ArchiveName::MARKER_SUFFIX.as_bytes()) => {
                            markers.extend([meta.key]);
                        }
                        Some(name) => archives.push((name, meta)),
                        None => {}
                    },
                    Listed::Unreadable { key, reason } => {
                        let location = Location::new(&root.store, &key);
                        report(&location, Err(failed(&location, logbale_store::Error::new(ErrorKind::Other, reason))));
                    }
                    Listed::Skipped { .. } => {}
                }
            }
        }
        let mut archives: Vec<_> = archives
            .into_iter()
            .map(|(name, meta)| (markers.remove(&meta.key.with_suffix(ArchiveName::MARKER_SUFFIX)), name, meta))
            .collect();
        archives.sort_by_key(|(marked, name, _)| (!marked, *name));
        for marker in markers {
            let marker = Location::new(&root.store, &marker);
            report(&marker, Err(Error::LoneMarker(marker.clone())));
        }
        let open = async |(marked, name, meta): (bool, ArchiveName, ObjectMeta)| {
            let location = Location::new(&root.store, &meta.key);
            (self.open_at(location.clone(), meta.size).await, location, meta.size, marked, name)
        };
        let mut opened = stream::iter(archives).map(open).buffered(ARCHIVES_AHEAD);
        while let Some((archive, location, size, marked, name)) = opened.next().await {
            report(
                &location,
                match archive {
                    Ok(archive) => Ok(self
                        .adopt(
                            &FoundArchive { name, location: &location, size, marked, manifest: &archive.manifest },
                            moved,
                        )
                        .await?),
                    Err(error) => Err(error),
                },
            );
        }
        Ok(())
    }

    /// A copy may be worse than the archive, and a backup must not be what retention deletes.
    async fn adopt(&self, found: &FoundArchive<'_>, moved: bool) -> Result<Adoption> {
        let Some(known) = self.catalog.location_of(found.name).await?.filter(|known| known != found.location) else {
            return Ok(self.catalog.adopt_archive(found).await?);
        };
        let is_gone = async {
            let there = async { self.stores.open(&known.store).await?.find(&known.key).await };
            let there = there.await.map_err(|error| Error::Unreadable { archive: known.clone(), error })?;
            Result::Ok(there.is_none_or(|there| there.size != found.size))
        };
        let moves = moved || is_gone.await?;
        if moves {
            self.catalog.relocate(found.name, found.location).await?;
        }
        let adoption = self.catalog.adopt_archive(found).await?;
        Ok(if moves && adoption == Adoption::Known { Adoption::Moved } else { adoption })
    }
}
