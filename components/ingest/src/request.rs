//! Checks a request before anything is changed, and finds or makes its job.

use futures::TryStreamExt;
use logbale_catalog::{Catalog, NewJob};
use logbale_records::has_compressed_name;
use logbale_store::{ErrorKind, Listed, Store, Stores};
use logbale_task_io::{
    ArchiveName, Filter, InputConfig, JobConfig, JobId, Location, OutputConfig, Reach, Schedule, Selection, Service,
    SourceCleanup, SourceConfig, StoreRef,
};

use crate::listing::pages_of;
use crate::{Error, Result};

/// A valid request to archive what some locations hold.
pub struct Request {
    config: JobConfig,
}

pub struct Opened {
    /// It belongs to this process.
    pub id: JobId,
    /// Whether it is an earlier run's unfinished job.
    pub resumed: bool,
    /// The other unfinished jobs that nothing is running.
    pub abandoned: Vec<JobId>,
}

impl Request {
    pub fn new(mut selection: Selection, dataset: String, output: OutputConfig) -> Result<Self> {
        Filter::new(&selection)?;
        selection.sources.sort();
        selection.sources.dedup();
        let input = InputConfig::ObjectMetadata { listed_from: Some(selection) };
        let config = JobConfig { input, dataset, output, cleanup: None };
        config.validate()?;
        Ok(Self { config })
    }

    /// Has each source deleted once it is archived.
    pub fn deleting_sources(mut self, terms: SourceCleanup, stores: &Stores) -> Result<Self> {
        self.config.cleanup = Some(terms);
        if let Some(source) = self.sources().first().filter(|_| self.config.output.storage.is_cold()) {
            let reason =
                "an archive in that storage class cannot be read back first; let a lifecycle rule move it there later";
            return Err(Error::Cleanup { location: source.clone(), reason: reason.to_owned() });
        }
        for source in self.sources() {
            let reason = match source.store {
                StoreRef::Bucket { service: Service::Gcs, .. } => {
                    "GCS keeps no condition on a delete that comes by its S3 API"
                }
                StoreRef::Bucket { .. } if stores.is_in_home(&self.config.output.destination) => {
                    "their only copy would be on this machine's disk; say where the archives go with --to"
                }
                _ => continue,
            };
            return Err(Error::Cleanup { location: source.clone(), reason: reason.to_owned() });
        }
        Ok(self)
    }

    /// For one that names its objects, so that no retry lists its sources.
    pub fn of_named_objects(mut self) -> Self {
        if let InputConfig::ObjectMetadata { listed_from: Some(selection) } = &mut self.config.input {
            selection.reach = Reach::Named;
        }
        self
    }

    pub fn config(&self) -> &JobConfig {
        &self.config
    }

    pub fn reach(&self) -> Reach {
        self.config.selection().map_or(Reach::Named, |selection| selection.reach)
    }

    /// The config of a source whose jobs are like this request.
    pub async fn into_source(self, stores: &Stores, queue: Option<String>, schedule: Schedule) -> Result<SourceConfig> {
        let invalid = |cause: &str| Err(Error::Invalid(cause.to_owned()));
        let [location] = self.sources() else {
            return invalid("a source has one location");
        };
        if [schedule.scan_every, schedule.rescan_every].iter().any(|span| span.as_secs() == 0) {
            return invalid("scans must be at least a second apart");
        }
        if let Some(url) = &queue {
            crate::queue::origin_of(url)?;
            if !matches!(location.store, StoreRef::Bucket { service: Service::S3, .. }) {
                return invalid("only an S3 location can have a queue");
            }
        }
        match self.find_sources(stores).await {
            // A prefix in a bucket is not there until its first object is.
            Err(Error::NoSuchSource(_)) if location.store != StoreRef::Local => {}
            found => drop(found?),
        }
        Ok(SourceConfig { location: location.clone(), job: self.config, queue, schedule })
    }

    pub fn sources(&self) -> &[Location] {
        self.config.selection().map_or(&[], |selection| &selection.sources)
    }

    /// Checks that the destination could hold archives, and that sources which are to be deleted can be, safely.
    pub async fn probe(&self, stores: &Stores) -> Result<()> {
        for source in self
            .sources()
            .iter()
            .filter(|_| self.config.cleanup.is_some_and(|terms| !terms.write_once))
            .collect::<Vec<_>>()
        {
            let guards = async {
                // The test writes an object, which a bucket may take only with its key.
                let output = &self.config.output;
                let storage = (source.store == output.destination.store).then(|| output.storage.clone());
                let store = stores.open_as(&source.store, &storage.unwrap_or_default()).await?;
                let is_object = self.reach() == Reach::Prefixed || store.head(&source.key).await.is_ok();
                store.guards_deletes(&if is_object { source.key.parent() } else { source.key.clone() }).await
            };
            let cause = match guards.await {
                Ok(true) => continue,
                Ok(false) => "its server ignores the conditions of deletes".to_owned(),
                Err(error) => format!("its server cannot be tested for the conditions of deletes ({error})"),
            };
            let reason = format!(
                "{cause}, so an object that is overwritten could be lost; turn on versioning for the bucket, \
                or give --write-once (write_once in the API) if no key is ever written twice"
            );
            return Err(Error::Cleanup { location: source.clone(), reason });
        }
        probe_destination(stores, &self.config.output.destination).await
    }

    /// Checks that each source can be listed, and that there is something at it. Gives a warning if their first pages
    /// show that the job will keep sources that it is asked to delete.
    pub async fn find_sources(&self, stores: &Stores) -> Result<Option<String>> {
        let (filter, mut kept) = (Filter::new(&self.config.selection().cloned().unwrap_or_default())?, None);
        for source in self.sources() {
            let failed = |error| Error::List { location: source.clone(), error };
            let store = stores.open(&source.store).await.map_err(failed)?;
            let first_page = pages_of(&*store, &source.key, self.reach()).try_next().await.map_err(failed)?;
            require_present(&*store, source, first_page.as_deref()).await?;
            kept = kept.or(first_page.into_iter().flatten().find_map(|listed| match listed {
                Listed::Object(meta) if has_compressed_name(&meta.key) && filter.wants(&source.key, &meta.key) => {
                    Some(Location::new(&source.store, &meta.key))
                }
                _ => None,
            }));
        }
        Ok(kept.filter(|_| self.config.cleanup.is_some_and(|terms| !terms.accept_recompression)).map(|first| {
            format!(
                "compressed sources such as {first} will be archived and not deleted, since only their content is kept exactly; \
                --accept-recompression (accept_recompression in the API) deletes them too"
            )
        }))
    }
}

/// Fails if the `first_page` of a source's listing shows that nothing is there, or nothing that can be read as a file.
pub(crate) async fn require_present(store: &dyn Store, source: &Location, first_page: Option<&[Listed]>) -> Result<()> {
    // An empty directory lists nothing, and is there all the same.
    let is_directory = async { store.head(&source.key).await.is_err_and(|error| error.kind == ErrorKind::Other) };
    match first_page {
        Some([Listed::Skipped { key, what }]) if *key == source.key => {
            Err(Error::NotAFile { location: source.clone(), what })
        }
        None if source.store != StoreRef::Local || !is_directory.await => Err(Error::NoSuchSource(source.clone())),
        _ => Ok(()),
    }
}

/// Takes over an abandoned job with the same sources, dataset and options as `new`, or makes that.
pub async fn open_job(catalog: &Catalog, new: &NewJob) -> Result<Opened> {
    let (mut resumed, mut abandoned) = (None, Vec::new());
    for job in catalog.unfinished_jobs().await? {
        if !catalog.is_abandoned(&job).await? {
            continue;
        }
        let is_the_same = !new.listed && job.config == new.config && job.source.is_none() && job.retry_of.is_none();
        if resumed.is_none() && is_the_same && catalog.adopt_if_abandoned(job.id).await? {
            catalog.set_listed_if_unfinished(job.id, false).await?;
            resumed = Some(job.id);
        } else {
            abandoned.push(job.id);
        }
    }
    let id = match resumed {
        Some(id) => id,
        None => catalog.create_job(new).await?,
    };
    Ok(Opened { id, resumed: resumed.is_some(), abandoned })
}

/// Checks that `location` could hold archives.
pub async fn probe_destination(stores: &Stores, location: &Location) -> Result<()> {
    let refuse = |reason: String| Error::Destination { location: location.clone(), reason };
    let store = match &location.store {
        StoreRef::Local | StoreRef::Machine(_) | StoreRef::Bucket { .. } => {
            stores.open(&location.store).await.map_err(|error| refuse(error.message))?
        }
        StoreRef::Home | StoreRef::Custom(_) => return Ok(()),
    };
    if location.store == StoreRef::Local && store.head(&location.key).await.is_ok() {
        return Err(refuse("it is a file, not a directory".to_owned()));
    }
    match store.list(&location.key.join(ArchiveName::random().file_name()).as_directory()).try_next().await {
        // A policy may allow writing where it denies listing.
        Err(error) if error.kind != ErrorKind::Denied || location.store == StoreRef::Local => {
            Err(refuse(error.message))
        }
        _ => Ok(()),
    }
}
