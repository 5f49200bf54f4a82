//! Restores a catalog from the archives alone.

use std::collections::{BTreeMap, HashSet};

use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::{Adoption, FoundArchive, Restored, UNKNOWN_CATALOG};
use logbale_runtime::spawned;
use logbale_store::{ErrorKind, Listed};
use logbale_task_io::{ArchiveName, Location, ObjectMeta, SavedSettings};

use crate::{Error, Query, Result, read_settings};

const ARCHIVES_AHEAD: usize = 64;

/// What a rebuild found beside the archives.
#[derive(Debug, Default)]
pub struct Rebuilt {
    /// The settings of each dataset, as each catalog had them, and what was taken from them.
    pub settings: Vec<(SavedSettings, Restored)>,
    /// The archives that belong to other catalogs, by catalog.
    pub foreign: BTreeMap<String, Vec<ArchiveName>>,
    /// Those that were taken in though they have no marker.
    pub unmarked: Vec<Location>,
}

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
    ) -> Result<Rebuilt> {
        if let Some(job) = self.catalog.unfinished_jobs().await?.first() {
            return Err(Error::Unfinished(job.id));
        }
        let failed = |location: &Location, error| Error::List { location: location.clone(), error };
        let store = self.stores.open(&root.store).await.map_err(|error| failed(root, error))?;
        let (mut pages, mut archives, mut markers) = (store.list(&root.key), Vec::new(), HashSet::new());
        let mut copies = Vec::new();
        while let Some(page) = pages.try_next().await.map_err(|error| failed(root, error))? {
            for listed in page {
                match listed {
                    Listed::Object(meta) => match ArchiveName::of_file(meta.key.file_name()) {
                        Some(_) if meta.key.ends_with(ArchiveName::MARKER_SUFFIX.as_bytes()) => {
                            markers.extend([meta.key]);
                        }
                        Some(name) => archives.push((name, meta)),
                        None if SavedSettings::is_file_name(meta.key.file_name()) => {
                            // They may have a hold, so no archive is taken in without them.
                            copies.push(read_settings(&*store, Location::new(&root.store, &meta.key), &meta).await?);
                        }
                        None => {}
                    },
                    Listed::Unreadable { key, reason } => {
                        let location = Location::new(&root.store, &key);
                        report(&location, Err(failed(&location, logbale_store::Error::new(ErrorKind::Other, reason))));
                    }
                    Listed::Skipped { key, what } if SavedSettings::is_file_name(key.file_name()) => {
                        return Err(Error::Settings {
                            file: Location::new(&root.store, &key),
                            cause: format!("it is {what}"),
                        });
                    }
                    Listed::Skipped { .. } => {}
                }
            }
        }
        let (settings, names) =
            (self.restore_settings(&copies).await?, archives.iter().map(|(name, _)| *name).collect::<Vec<_>>());
        let mut own = self.catalog.predecessors().await?;
        own.push(self.catalog.identity().await?.to_owned());
        let mut archives: Vec<_> = archives
            .into_iter()
            .map(|(name, meta)| (markers.remove(&meta.key.with_suffix(ArchiveName::MARKER_SUFFIX)), name, meta))
            .collect();
        archives.sort_by_key(|(marked, name, _)| (!marked, *name));
        for marker in markers {
            let marker = Location::new(&root.store, &marker);
            report(&marker, Err(Error::LoneMarker(marker.clone())));
        }
        let open = |(marked, name, meta): (bool, ArchiveName, ObjectMeta)| {
            let (location, query) = (Location::new(&root.store, &meta.key), self.clone());
            spawned(async move {
                let open = async { query.open_blocks(location.clone(), meta.size).await?.with_objects().await };
                (open.await, location, meta.size, marked, name)
            })
        };
        let mut taken_unmarked = Vec::new();
        let mut opened = stream::iter(archives).map(open).buffered(ARCHIVES_AHEAD);
        while let Some((archive, location, size, marked, name)) = opened.next().await {
            let adoption = match archive {
                Ok(archive) => {
                    let (manifest, maker) =
                        (&archive.manifest, archive.manifest.header.catalog.as_deref().unwrap_or(UNKNOWN_CATALOG));
                    let heir = settings.iter().find(|(copy, _)| copy.replaces.iter().any(|gone| gone == maker));
                    let owner = heir.map_or(maker, |(copy, _)| &copy.catalog);
                    let foreign_catalog = Some(owner).filter(|owner| own.iter().all(|own| own != owner));
                    Ok(self
                        .adopt(
                            &FoundArchive { name, location: &location, size, marked, manifest, foreign_catalog },
                            moved,
                        )
                        .await?)
                }
                Err(error) => Err(error),
            };
            report(
                &location,
                adoption.inspect(|adoption| {
                    taken_unmarked.extend((!marked && matches!(adoption, Adoption::Added(_))).then(|| location.clone()))
                }),
            );
        }
        Ok(Rebuilt { settings, unmarked: taken_unmarked, foreign: self.catalog.foreign_archives(&names).await? })
    }

    /// Takes what it can from each of this catalog's own `copies`, and from the newest of each other catalog's,
    /// unless that is gone and replaced.
    async fn restore_settings(&self, copies: &[SavedSettings]) -> Result<Vec<(SavedSettings, Restored)>> {
        let (own, mut restored) = (self.catalog.identity().await?, Vec::new());
        let mut current: Vec<_> = copies.iter().filter(|copy| !copy.is_replaced_among(copies)).collect();
        current.sort_by_key(|copy| (&copy.catalog, copy.dataset.as_str(), copy.version));
        current.dedup();
        for all in current.chunk_by(|left, right| (&left.catalog, &left.dataset) == (&right.catalog, &right.dataset)) {
            for &copy in if all[0].catalog == own { all } else { &all[all.len() - 1..] } {
                restored.push((copy.clone(), self.catalog.restore_settings(copy).await?));
            }
        }
        Ok(restored)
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
