//! Checks a request before anything is changed, and finds or makes its job.

use futures::TryStreamExt;
use logbale_catalog::{Catalog, Job};
use logbale_store::{ErrorKind, Stores};
use logbale_task_io::{ArchiveName, InputConfig, JobConfig, JobId, Location, OutputConfig, Selection, StoreRef};

use crate::filter::Filter;
use crate::{Error, Result};

/// A valid request to archive what some locations hold.
pub struct Request {
    config: JobConfig,
}

pub struct Opened {
    /// It belongs to this process, and is waiting to be listed.
    pub id: JobId,
    /// Whether it is an earlier run's unfinished job.
    pub resumed: bool,
    /// The other unfinished jobs that nothing is running.
    pub abandoned: Vec<Job>,
}

impl Request {
    pub fn new(mut selection: Selection, dataset: String, output: OutputConfig) -> Result<Self> {
        Filter::new(&selection)?;
        selection.sources.sort();
        selection.sources.dedup();
        let config = JobConfig { input: InputConfig::ObjectMetadata { listed_from: Some(selection) }, dataset, output };
        config.validate()?;
        Ok(Self { config })
    }

    /// Checks that each source exists, and that the destination could hold archives.
    pub async fn probe(&self, stores: &Stores) -> Result<()> {
        for source in self.config.selection().iter().flat_map(|selection| &selection.sources).collect::<Vec<_>>() {
            let exists = async {
                let store = stores.open(&source.store).await?;
                let lists_something = store.list(&source.key).try_next().await?.is_some_and(|page| !page.is_empty());
                // An empty directory lists nothing, and is there all the same.
                let is_directory =
                    async { store.head(&source.key).await.is_err_and(|error| error.kind == ErrorKind::Other) };
                Ok(lists_something || (source.store == StoreRef::Local && is_directory.await))
            };
            if !exists.await.map_err(|error| Error::List { location: source.clone(), error })? {
                return Err(Error::NoSuchSource(source.clone()));
            }
        }
        probe_destination(stores, &self.config.output.destination).await
    }

    /// Takes over an abandoned job with the same sources, dataset and options, or makes a new one.
    pub async fn open_job(&self, catalog: &Catalog) -> Result<Opened> {
        let (mut resumed, mut abandoned) = (None, Vec::new());
        for job in catalog.unfinished_jobs().await? {
            if !catalog.is_abandoned(&job)? {
                continue;
            }
            if resumed.is_none() && job.config == self.config && catalog.adopt_if_abandoned(job.id).await? {
                catalog.set_listed_if_unfinished(job.id, false).await?;
                resumed = Some(job.id);
            } else {
                abandoned.push(job);
            }
        }
        let id = match resumed {
            Some(id) => id,
            None => catalog.create_job(&self.config).await?,
        };
        Ok(Opened { id, resumed: resumed.is_some(), abandoned })
    }
}

async fn probe_destination(stores: &Stores, location: &Location) -> Result<()> {
    let refuse = |reason: String| Error::Destination { location: location.clone(), reason };
    let store = match &location.store {
        StoreRef::Local | StoreRef::S3 { .. } => {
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
