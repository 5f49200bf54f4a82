//! Restores many objects: archive by archive, so that each block is decoded once.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::ArchivedObject;
use logbale_store::Store;
use logbale_task_io::{Location, ObjectId, StoreRef};

use crate::contents::contents;
use crate::paths::Paths;
use crate::restore::Restore;
use crate::selection::{Ordinals, Selection};
use crate::writers::Writers;
use crate::{Error, Found, Query, Result, Scope, Versions};

/// The next archive opens while this one's last blocks are written.
const CONCURRENT_ARCHIVES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Written,
    /// The target already had the same bytes.
    AlreadyThere,
}

/// What became of one object, or of all the wanted objects of an archive that does not open.
#[derive(Clone, Debug)]
pub struct Extracted {
    pub source: Option<Location>,
    /// Where it went, if its key could not be a path.
    pub escaped_to: Option<Location>,
    pub objects: u64,
    pub content_bytes: u64,
    /// Whether it was put into a new container.
    pub recompressed: bool,
    /// Whether it is plain content under a name such as `.gz`.
    pub is_misnamed: bool,
    pub outcome: Result<Outcome>,
}

/// An extraction that has been planned, and has written nothing yet.
pub struct Extract {
    query: Query,
    archives: Selection,
    paths: Paths,
    /// By archive and ordinal: the ids of the versions that are restored beside newer ones.
    older: HashMap<(i64, usize), ObjectId>,
    target: Location,
    pub objects: u64,
    pub content_bytes: u64,
    /// Those that newer versions keep out.
    pub older_versions: u64,
    /// Gives the plain content of compressed sources.
    pub decoded: bool,
    /// Replaces files that differ.
    pub overwrite: bool,
}

impl Query {
    /// Plans to restore the objects in `scope` under `target`.
    pub async fn plan_extract(&self, scope: &Scope, target: Location) -> Result<Extract> {
        let (mut archives, mut paths) =
            (Selection::default(), Paths::new(scope.source.as_ref(), matches!(target.store, StoreRef::Bucket { .. })));
        let (mut found, mut objects, mut content_bytes, mut older_versions) = (self.objects(scope), 0, 0, 0);
        let (mut older, mut before) = (HashMap::new(), None::<ArchivedObject>);
        while let Some(found) = found.try_next().await? {
            paths.observe(&found.object.store, &found.object.meta.key);
            archives.insert(&found.object);
            objects += 1;
            older_versions += found.passed_over;
            content_bytes += found.object.content_size;
            let same = before
                .filter(|before| (&before.store, &before.meta.key) == (&found.object.store, &found.object.meta.key));
            older.extend(same.map(|object| ((object.archive, object.ordinal), object.id)));
            before = Some(found.object);
        }
        Ok(Extract {
            query: self.clone(),
            archives,
            paths,
            older,
            target,
            objects,
            content_bytes,
            older_versions,
            decoded: false,
            overwrite: false,
        })
    }

    /// How many older versions in `scope` have content that no other object repeats, and how much they have.
    pub async fn only_in_older_versions(&self, scope: &Scope) -> Result<(u64, u64)> {
        let all = Scope { versions: Versions::All, ..scope.clone() };
        let (newest, within) = (self.select(scope).await?.unwrap_or_default(), self.select(&all).await?);
        let repeated = self.repeated(&all, within.as_ref(), &self.catalog.rules(&scope.dataset).await?).await?;
        let add = |(count, bytes), Found { object, .. }| {
            let is_kept = [&newest, &repeated].iter().any(|some| some.contains(object.archive, object.ordinal));
            let own = if is_kept { 0 } else { object.content_size };
            std::future::ready(Ok((count + u64::from(own > 0), bytes + own)))
        };
        self.objects(&all).try_fold((0, 0), add).await
    }
}

impl Extract {
    /// Writes to `store`, which holds the target. An object that fails does not stop the others.
    /// `progress` hears of content bytes as they are decoded.
    pub async fn run(&self, store: Arc<dyn Store>, progress: impl Fn(u64), report: impl Fn(Extracted)) -> Result<()> {
        let extract = |(&id, wanted)| self.extract_archive(id, wanted, &store, &progress, &report);
        let archives: Vec<_> = self.archives.0.iter().map(extract).collect();
        stream::iter(archives).buffer_unordered(CONCURRENT_ARCHIVES).collect::<()>().await;
        store.sync().await.map_err(|error| Error::Write { location: self.target.clone(), error })
    }

    async fn extract_archive(
        &self,
        id: i64,
        wanted: &Ordinals,
        store: &Arc<dyn Store>,
        progress: impl Fn(u64),
        report: impl Fn(Extracted),
    ) {
        let ordinals = wanted.to_vec();
        let archive = match self.query.open_archive(id).await {
            Ok(archive) => archive,
            Err(error) => {
                let (objects, content_bytes) = (ordinals.len() as u64, 0);
                return report(Extracted {
                    source: None,
                    escaped_to: None,
                    objects,
                    content_bytes,
                    recompressed: false,
                    is_misnamed: false,
                    outcome: Err(error),
                });
            }
        };
        let restore = |ordinal: usize| {
            let entry = archive.manifest.entries[ordinal].clone();
            let source = archive.manifest.location_of(&entry);
            let older = self.older.get(&(id, ordinal)).copied();
            let ((path, is_escaped), cores) = (self.paths.path_of(&source, older), self.query.cores.clone());
            let (target, store) = (self.target.join(&*path), store.clone());
            Restore {
                entry,
                source,
                is_escaped,
                target,
                store,
                cores,
                decoded: self.decoded,
                overwrite: self.overwrite,
            }
        };
        let (mut parts, mut writers) = (contents(archive.clone(), ordinals), Writers::new(store.clone(), report));
        let mut current = None;
        while let Some(part) = parts.next().await {
            progress(part.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64));
            let sender = match current.take() {
                Some(sender) => sender,
                None if part.last => {
                    writers.write_whole(restore(part.ordinal), part).await;
                    continue;
                }
                None => writers.start(restore(part.ordinal)).await,
            };
            let last = part.last;
            // A writer that has failed takes no more, and reports why.
            let _ = sender.send(part).await;
            current = (!last).then_some(sender);
        }
        writers.finish().await;
    }
}
