//! Audits: reads archives to their last byte, and compares sources with what is archived.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_archive::Damage;
use logbale_catalog::{Archive, ArchivedObject};
use logbale_runtime::blocking;
use logbale_store::{ErrorKind, Listed, Store, is_written_by_logbale};
use logbale_task_io::{DatasetName, Location, ObjectMeta};
use sha2::{Digest, Sha256};

use crate::contents::contents;
use crate::reader::OpenArchive;
use crate::restore::hash_of;
use crate::{Error, Query, Result, Scope};

const CONCURRENT_ARCHIVES: usize = 3;
const CONCURRENT_SOURCES: usize = 32;

/// What reading one archive showed.
pub struct Verified {
    pub archive: Archive,
    /// How many objects were looked at, and the size of those that are sound.
    pub objects: u64,
    pub sound_bytes: u64,
    /// The first thing found wrong.
    pub fault: Option<Error>,
    /// The objects that cannot be restored, and why.
    pub affected: Vec<(ArchivedObject, Error)>,
    pub digests: Vec<Sha256Of>,
}

/// The SHA-256 of a sound object's content.
pub struct Sha256Of {
    pub object: Location,
    pub digest: [u8; 32],
    /// Whether the content came in a compressed container.
    pub decoded: bool,
}

impl Verified {
    pub fn is_newer(&self) -> bool {
        self.affected.iter().any(|(_, error)| matches!(error, Error::Newer { .. }))
    }

    /// The ordinals of the affected objects that are gone from the archive, and not just out of reach.
    pub fn lost(&self) -> Vec<usize> {
        let is_lost = |error: &Error| match error {
            Error::Damaged { .. } => true,
            Error::Unreadable { error, .. } => error.kind == ErrorKind::NotFound,
            _ => false,
        };
        // What a later release wrote may only look damaged.
        if self.is_newer() {
            return Vec::new();
        }
        self.affected.iter().filter(|(_, error)| is_lost(error)).map(|(object, _)| object.ordinal).collect()
    }
}

/// How a source object stands to the dataset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Some archived version has the same bytes.
    Archived,
    NotArchived,
    Differs,
    Unreadable(String),
}

impl Query {
    /// Checks every checksum of the objects in `scope`, and reports on each archive that has some.
    pub async fn verify<'a>(&'a self, scope: &'a Scope, sha256: bool) -> Result<BoxStream<'a, Result<Verified>>> {
        let selection = Arc::new(self.select(scope).await?);
        let verify = move |archive: Archive| {
            let selection = selection.clone();
            async move {
                let ordinals = self.ordinals(&archive, Option::as_ref(&selection)).await?;
                if ordinals.is_empty() {
                    Ok(None)
                } else {
                    Ok(Some(self.verify_archive(archive, ordinals, sha256).await?))
                }
            }
        };
        let verified = self.archives(&scope.dataset).map_ok(verify).try_buffered(CONCURRENT_ARCHIVES);
        Ok(verified.try_filter_map(|verified| std::future::ready(Ok(verified))).boxed())
    }

    /// Reads the objects at `ordinals`, which rise, from the store.
    pub async fn verify_archive(
        &self,
        archive: Archive,
        ordinals: Vec<usize>,
        sha256: bool,
    ) -> logbale_catalog::Result<Verified> {
        let mut objects = self.catalog.objects_in(archive.id).await?;
        objects.retain(|object| ordinals.binary_search(&object.ordinal).is_ok());
        let is_as_recorded = |opened: &Arc<OpenArchive>| {
            objects.iter().all(|object| {
                opened.manifest.entries.get(object.ordinal).is_some_and(|entry| entry.hash == object.content_hash)
            })
        };
        let opened = self.open(&archive).await.and_then(|opened| {
            if is_as_recorded(&opened) { Ok(opened) } else { Err(opened.damaged(Damage::Replaced)) }
        });
        let mut verified = Verified {
            archive,
            objects: ordinals.len() as u64,
            sound_bytes: 0,
            fault: None,
            affected: Vec::new(),
            digests: Vec::new(),
        };
        let mut unsound = match opened {
            Ok(opened) => {
                let checked = async {
                    opened.check_size(verified.archive.size).await?;
                    opened.check_indexes().await
                };
                verified.fault = checked.await.err();
                read_all(opened, ordinals, sha256, &mut verified).await
            }
            Err(error) => ordinals.into_iter().map(|ordinal| (ordinal, error.clone())).collect(),
        };
        verified.affected = objects
            .into_iter()
            .filter_map(|object| {
                unsound
                    .remove(&object.ordinal)
                    .map(|error| (ArchivedObject { store: self.stores.as_seen_here(&object.store), ..object }, error))
            })
            .collect();
        verified.fault = verified.affected.first().map(|(_, error)| error.clone()).or(verified.fault);
        Ok(verified)
    }

    /// Reads each object under `source`, and reports whether the dataset holds its bytes.
    pub async fn compare_source(
        &self,
        dataset: &DatasetName,
        source: &Location,
        mut report: impl FnMut(Location, Standing),
    ) -> Result<()> {
        let failed = |error| Error::List { location: source.clone(), error };
        let store = self.stores.open(&source.store).await.map_err(failed)?;
        let roots = self.roots(&Scope { source: Some(source.clone()), ..Scope::default() }).await?;
        let mut pages = store.list(&source.key);
        while let Some(page) = pages.try_next().await.map_err(failed)? {
            let mut objects = Vec::new();
            for listed in page {
                match listed {
                    Listed::Object(meta) if is_written_by_logbale(&meta.key) => {}
                    Listed::Object(meta) => objects.push(meta),
                    Listed::Unreadable { key, reason } => {
                        report(Location::new(&source.store, &key), Standing::Unreadable(reason))
                    }
                    Listed::Skipped { .. } => {}
                }
            }
            let mut versions = HashMap::<_, Vec<_>>::new();
            let keys: Vec<_> = objects.iter().map(|meta| &meta.key).collect();
            for root in &roots {
                for version in self.catalog.versions_of(dataset, &root.store, &keys).await? {
                    versions.entry(version.meta.key.clone()).or_default().push(version);
                }
            }
            let compare = async |meta: &ObjectMeta| {
                standing(&*store, meta, versions.get(&meta.key).map_or(&[], Vec::as_slice)).await
            };
            let standings: Vec<_> = stream::iter(&objects).map(compare).buffered(CONCURRENT_SOURCES).collect().await;
            objects
                .iter()
                .zip(standings)
                .for_each(|(meta, standing)| report(Location::new(&source.store, &meta.key), standing));
        }
        Ok(())
    }
}

/// Gives what is wrong with each object that is not sound.
async fn read_all(
    archive: Arc<OpenArchive>,
    ordinals: Vec<usize>,
    sha256: bool,
    verified: &mut Verified,
) -> HashMap<usize, Error> {
    let (mut parts, mut hasher, mut unsound) = (contents(archive.clone(), ordinals), Sha256::new(), HashMap::new());
    while let Some(part) = parts.next().await {
        let entry = &archive.manifest.entries[part.ordinal];
        match part.bytes {
            Ok(bytes) if sha256 => hasher = blocking(move || hasher.chain_update(bytes)).await,
            Ok(_) => {}
            Err(error) => {
                unsound.insert(part.ordinal, error);
                hasher = Sha256::new();
                continue;
            }
        }
        if part.last {
            let (object, digest) = (archive.manifest.location_of(entry), std::mem::take(&mut hasher).finalize().into());
            verified.digests.extend(sha256.then_some(Sha256Of { object, digest, decoded: entry.source.is_some() }));
            verified.sound_bytes += entry.content_len();
        }
    }
    unsound
}

async fn standing(store: &dyn Store, source: &ObjectMeta, versions: &[ArchivedObject]) -> Standing {
    if versions.iter().all(|version| version.meta.size != source.size) {
        return if versions.is_empty() { Standing::NotArchived } else { Standing::Differs };
    }
    match hash_of(store, source).await {
        Ok(hash) if versions.iter().any(|version| version.source_hash == hash) => Standing::Archived,
        Ok(_) => Standing::Differs,
        Err(error) => Standing::Unreadable(error.message),
    }
}
