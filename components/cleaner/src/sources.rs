//! Decides which archived sources may go: once when their job ends, and again as each delete is sent.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use logbale_catalog::{Archive, ArchivedObject, CleanupGroup, Result, Tombstone};
use logbale_query::hash_of;
use logbale_store::{Deletion, Doomed, ErrorKind, Store, Writers};
use logbale_task_io::{Filter, JobConfig, JobId, ObjectId, Service, SourceCleanup, StoreRef};
use parking_lot::Mutex;

use crate::queue::Verdict;
use crate::{Cleaner, Report};

/// Reading an archive back may take the cleaner's patience for each this many bytes of its logs.
const READ_IN_PATIENCE: u64 = 256 << 20;

/// How much longer `object` must stay as it is. Files, and Azure's blobs, can be appended to.
fn wait_for(object: &ArchivedObject, terms: SourceCleanup) -> Duration {
    let modified = SystemTime::UNIX_EPOCH + Duration::from_nanos(object.meta.modified_ns.max(0) as u64);
    match object.store {
        StoreRef::Local | StoreRef::Machine(_) | StoreRef::Bucket { service: Service::Azure, .. } => {
            terms.quiet_for.saturating_sub(modified.elapsed().unwrap_or_default())
        }
        _ => Duration::ZERO,
    }
}

impl Cleaner {
    pub(crate) fn time_to_read(&self, archive: &logbale_catalog::Archive) -> std::time::Duration {
        self.patience * (1 + archive.content_size / READ_IN_PATIENCE) as u32
    }

    /// Reads back the archives of ended jobs' sources, and gives a tombstone to each source that is sound there.
    pub(crate) async fn tombstone_sources(&self, report: &Mutex<Report>) -> Result<()> {
        let mut after = CleanupGroup::default();
        while let Some(group) = self.catalog.next_cleanup_group(after).await? {
            after = group;
            let job = self.catalog.job(JobId(group.job)).await?;
            let terms = job.config.cleanup.unwrap_or_default();
            let (objects, compressed): (Vec<_>, Vec<_>) = (self.catalog.sources_to_clean_up(group).await?)
                .into_iter()
                .partition(|object| terms.accept_recompression || object.source_hash == object.content_hash);
            if let Some(sound) = self.read_back(group, objects, report).await? {
                let waits: Vec<_> = sound.iter().map(|object| (object, wait_for(object, terms))).collect();
                self.catalog.tombstone_sources(group, &job, &waits, compressed.len()).await?;
                report.lock().sources_compressed += compressed.len() as u64;
            }
        }
        Ok(())
    }

    /// Those of `objects` that their archive gives back whole. `None` means that it is out of reach for now.
    async fn read_back(
        &self,
        group: CleanupGroup,
        mut objects: Vec<ArchivedObject>,
        report: &Mutex<Report>,
    ) -> Result<Option<Vec<ArchivedObject>>> {
        let Some(archive) = self.catalog.archive(group.archive).await?.filter(|_| !objects.is_empty()) else {
            return Ok(Some(Vec::new()));
        };
        let (location, limit) = (archive.location.clone(), self.time_to_read(&archive));
        if self.query.stores.is_in_home(&location)
            && objects.iter().any(|object| matches!(object.store, StoreRef::Bucket { .. }))
        {
            let location = self.query.stores.as_typed(&location);
            report.lock().unsound.push(format!(
                "the archive {location} is in the home, and would be the only copy of objects from a bucket"
            ));
            return Ok(Some(Vec::new()));
        }
        if let Some(catalog) = &archive.foreign_catalog {
            report.lock().unsound.push(format!(
                "the archive {} belongs to the catalog {catalog}, which may delete it (see `logbale rebuild --take-over`)",
                self.query.stores.as_typed(&location)
            ));
            return Ok(Some(Vec::new()));
        }
        let read = async {
            self.stored_size(&archive, report).await.map_err(|error| error.message)?.ok_or("it is not there")?;
            let verify =
                self.query.verify_archive(archive, objects.iter().map(|object| object.ordinal).collect(), false);
            tokio::time::timeout(limit, verify).await.map_err(|_| "its store is too slow".to_owned())
        };
        let verified = match read.await {
            Ok(verified) => verified?,
            Err(cause) => {
                report.lock().fail(location, format!("it cannot be read back, so its sources stay: {cause}"));
                return Ok(None);
            }
        };
        if let Some(fault) = &verified.fault {
            report.lock().unsound.push(fault.to_string());
            objects.clear();
        }
        Ok(Some(objects))
    }

    async fn stored_size(&self, archive: &Archive, report: &Mutex<Report>) -> logbale_store::Result<Option<u64>> {
        let look = async { self.query.stores.open(&archive.location.store).await?.find(&archive.location.key).await };
        Ok(self.patiently(&archive.location.store, report, look).await?.map(|found| found.size))
    }

    /// Days can pass between reading an archive back and deleting its sources. This says why any is in doubt now.
    async fn doubts(&self, batch: &[Tombstone], report: &Mutex<Report>) -> Result<HashMap<i64, String>> {
        let mut doubts = HashMap::new();
        for id in batch.iter().map(|tombstone| tombstone.archive).collect::<HashSet<_>>() {
            let Some(archive) = self.catalog.archive(id).await? else { continue };
            let doubt = match self.stored_size(&archive, report).await {
                Ok(Some(size)) if size == archive.size => continue,
                Ok(_) => "is missing or has changed; see `logbale verify`".to_owned(),
                Err(error) => format!("cannot be looked at: {error}"),
            };
            doubts.insert(id, format!("its archive {} {doubt}", self.query.stores.as_typed(&archive.location)));
        }
        Ok(doubts)
    }

    pub(crate) async fn judge_sources(
        &self,
        name: &StoreRef,
        store: &dyn Store,
        batch: &[Tombstone],
        report: &Mutex<Report>,
    ) -> Result<Vec<Verdict>> {
        let (objects, mut elsewhere) = (self.catalog.tombstoned_objects(batch).await?, HashSet::new());
        for job in batch.iter().map(|tombstone| tombstone.job).collect::<HashSet<_>>() {
            let host = self.catalog.job(job).await?.config.selection().and_then(|selection| selection.host.clone());
            // The cleaner on that machine takes them.
            if name.is_file_system() && !self.query.stores.reaches(host.as_deref()) {
                report.lock().other_machines.extend(host);
                elsewhere.insert(job);
            }
        }
        let (needed, doubts) = (self.needed(&objects).await?, self.doubts(batch, report).await?);
        let objects: HashMap<_, _> = objects.iter().map(|object| ((object.id, object.archive), object)).collect();
        let guarded = match batch.iter().find(|tombstone| !tombstone.write_once) {
            Some(first) => {
                // The test writes an object, which a bucket may take only with its key.
                let output = self.catalog.job(first.job).await?.config.output;
                let keyed = (output.destination.store == *name).then(|| store.storing_as(&output.storage)).flatten();
                self.patiently(name, report, keyed.as_deref().unwrap_or(store).guards_deletes(&first.key.parent()))
                    .await
            }
            None => Ok(true),
        };

        let mut verdicts = Vec::new();
        for tombstone in batch {
            let object = objects.get(&(tombstone.object, tombstone.archive));
            verdicts.push(match (object, &guarded) {
                _ if elsewhere.contains(&tombstone.job) => Verdict::Wait,
                // The dataset no longer holds it, so the tombstone is void.
                (None, _) => Verdict::Settled(Deletion::Changed),
                (Some(object), _) if doubts.contains_key(&object.archive) => {
                    Verdict::Settled(Deletion::Failed(doubts[&object.archive].clone()))
                }
                _ if needed.contains(&tombstone.object) => {
                    report.lock().sources_needed += 1;
                    Verdict::Wait
                }

                (_, Ok(false)) if !tombstone.write_once => {
                    Verdict::Settled(Deletion::Failed("its server ignores the conditions of deletes".to_owned()))
                }
                (_, Err(error)) if !tombstone.write_once => Verdict::Settled(Deletion::Failed(error.to_string())),
                (Some(object), _) => last_look(store, object, tombstone.write_once, report).await,
            });
        }
        Ok(verdicts)
    }

    /// Those of `objects` that an unfinished job or a registered source has yet to archive into its own dataset,
    /// or that a held dataset has.
    async fn needed(&self, objects: &[ArchivedObject]) -> Result<HashSet<ObjectId>> {
        let mut needed = HashSet::new();
        if objects.is_empty() {
            return Ok(needed);
        }
        needed.extend(self.catalog.held(objects).await?);
        let mut wishes: Vec<JobConfig> =
            self.catalog.sources().await?.into_iter().map(|source| source.config.job).collect();
        wishes.extend(self.catalog.unlisted_jobs().await?.into_iter().map(|job| job.config));
        for wish in wishes {
            let Some(Ok(filter)) = wish.selection().map(Filter::new) else { continue };
            let is_here = self.query.stores.reaches(wish.selection().and_then(|selection| selection.host.as_deref()));
            let selects = |object: &ArchivedObject| match &object.store {
                store if store.is_file_system() => is_here && filter.selects(&StoreRef::Local, &object.meta.key),
                store => filter.selects(store, &object.meta.key),
            };
            if objects.iter().any(selects) {
                let lacking = self.catalog.lacking(&wish.dataset, objects).await?;
                needed.extend(lacking.into_iter().filter(|object| selects(object)).map(|object| object.id));
            }
        }
        for dataset in self.catalog.busy_datasets().await? {
            let lacking = self.catalog.lacking(&dataset, objects).await?;
            if !lacking.is_empty() {
                needed.extend(self.catalog.listed_for(&dataset, &lacking).await?);
            }
        }
        Ok(needed)
    }
}

/// A logger can be silent for hours, so a file goes only if it has no writer. `write_once` is the user's word for that,
/// where nobody can have a proof. A file's times can miss a write, so it is hashed again.
async fn last_look(store: &dyn Store, object: &ArchivedObject, write_once: bool, report: &Mutex<Report>) -> Verdict {
    let wait = |count: fn(&mut Report) -> &mut u64| {
        *count(&mut report.lock()) += 1;
        Verdict::Wait
    };
    match store.writers(&object.meta.key).await {
        Ok(Writers::Some) => return wait(|report| &mut report.sources_open),
        Ok(Writers::NotOwner) => return wait(|report| &mut report.sources_not_owned),
        Ok(Writers::Unknown) if !write_once => return wait(|report| &mut report.sources_unprovable),
        Err(error) if error.kind != ErrorKind::NotFound => return Verdict::Settled(Err(error).into()),
        _ => {}
    }
    let hash = if store.is_local() { hash_of(store, &object.meta).await } else { Ok(object.source_hash) };
    match hash {
        Ok(hash) if hash != object.source_hash => Verdict::Settled(Deletion::Changed),
        Err(error) if error.kind != ErrorKind::NotFound => Verdict::Settled(Err(error).into()),
        _ => Verdict::Send(Doomed { key: object.meta.key.clone(), version: Some(object.meta.version.clone()) }),
    }
}
