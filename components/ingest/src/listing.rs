//! Fills a job with objects: from its sources, or from what an earlier job left.

use std::sync::Arc;

use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::{Catalog, Job, JobObject, JobStatus, ListedObject, NewJob, Position};
use logbale_store::{Listed, Pages, Store, Stores, is_written_by_logbale};
use logbale_task_io::{Filter, JobId, Key, Location, ObjectMeta, Reach, Selection};

use crate::{Error, Result};

/// The version of something that could not be looked at.
const UNSEEN: &str = "unseen";
/// How many objects one commit adds.
const COMMIT_SIZE: usize = 10_000;
pub(crate) const CONCURRENT_HEADS: usize = 32;

/// Something in a source that is not archived, and is no failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub location: Location,
    pub what: &'static str,
}

#[derive(Clone)]
pub struct Ingest {
    pub catalog: Catalog,
    pub stores: Arc<Stores>,
    /// logbale's own files, which are never archived. Archives are known by their names.
    pub own_files: Vec<Location>,
    pub on_skip: Arc<dyn Fn(Skipped) + Send + Sync>,
}

impl Ingest {
    /// Fills a job, and marks it listed: from its sources, or from what the job that it retries left.
    /// A listing that fails, fails the job.
    pub async fn list(&self, id: JobId) -> Result<()> {
        let job = self.catalog.job(id).await?;
        if let Some(old) = self.listed_origin(job.retry_of).await? {
            return self.list_retry(id, old).await;
        }
        let listed = async {
            let selection = job.config.selection().cloned().unwrap_or_default();
            for source in &selection.sources {
                self.list_scope(id, &selection, source).await?;
            }
            Ok(())
        };
        self.close(id, listed.await).await
    }

    /// The latest job that was listed in full, of `retried` and those that it retries in turn.
    pub async fn listed_origin(&self, mut retried: Option<JobId>) -> Result<Option<Job>> {
        while let Some(id) = retried {
            let job = self.catalog.job(id).await?;
            if job.listed {
                return Ok(Some(job));
            }
            retried = job.retry_of;
        }
        Ok(None)
    }

    /// A job, yet to be made and listed, over what the ended job `old` left.
    pub async fn retry_of(&self, old: JobId) -> Result<NewJob> {
        let job = self.catalog.job(old).await?;
        match job.status {
            JobStatus::Pending | JobStatus::Running => Err(Error::Unfinished(old)),
            JobStatus::Succeeded => Err(Error::NothingToRetry(old)),
            JobStatus::Failed | JobStatus::Killed => Ok(NewJob { retry_of: Some(old), ..NewJob::new(job.config) }),
        }
    }

    /// Objects that failed are taken as they are now.
    async fn list_retry(&self, id: JobId, old: Job) -> Result<()> {
        let selection = old.config.selection().cloned().unwrap_or_default();
        let listed = async {
            let mut after = Position::default();
            loop {
                let page = self.catalog.unarchived_objects(old.id, after).await?;
                let Some((last, _)) = page.last() else {
                    return Ok(());
                };
                after = last.position;
                let (unseen, seen): (Vec<_>, Vec<_>) =
                    page.into_iter().partition(|(object, _)| object.meta.version == UNSEEN);
                for (object, _) in unseen {
                    self.list_scope(id, &selection, &Location::new(&object.store, &object.meta.key)).await?;
                }
                let looks = stream::iter(seen).map(|(object, failed)| self.look_again(object, failed));
                let seen: Vec<_> = looks.buffered(CONCURRENT_HEADS).collect().await;
                for run in seen.chunk_by(|left, right| left.store == right.store) {
                    let objects: Vec<_> =
                        run.iter().map(|object| ListedObject { meta: object.meta.clone(), failure: None }).collect();
                    self.catalog.add_objects(id, &run[0].store, &objects).await?;
                }
            }
        };
        self.close(id, listed.await).await
    }

    /// An object that cannot be found is kept as it was, and fails again with the reason.
    async fn look_again(&self, object: JobObject, failed: bool) -> JobObject {
        if failed
            && let Ok(store) = self.stores.open(&object.store).await
            && let Ok(meta) = store.head(&object.meta.key).await
        {
            return JobObject { meta, ..object };
        }
        object
    }

    async fn close(&self, id: JobId, listed: Result<()>) -> Result<()> {
        match &listed {
            Ok(()) => self.catalog.set_listed_if_unfinished(id, true).await?,
            // The listing's error says more than a failure to record it would.
            Err(error) => drop(self.catalog.fail_if_unfinished(id, &error.to_string()).await),
        }
        listed
    }

    async fn list_scope(&self, id: JobId, selection: &Selection, scope: &Location) -> Result<()> {
        let failed = |error| Error::List { location: scope.clone(), error };
        let covers = |source: &&Location| source.covers(&scope.store, &scope.key);
        let source = if selection.sources.contains(scope) {
            scope
        } else {
            selection.sources.iter().find(covers).unwrap_or(scope)
        };
        let filter = Filter::new(selection)?;
        let store = self.stores.open_on(&scope.store, selection.host.as_deref()).await.map_err(failed)?;
        let (mut pages, mut objects) = (pages_of(&*store, &scope.key, selection.reach), Vec::new());
        while let Some(page) = pages.try_next().await.map_err(failed)? {
            objects.extend(page.into_iter().filter_map(|listed| self.admit(listed, source, &filter)));
            if objects.len() >= COMMIT_SIZE
                && !self.catalog.add_objects(id, &scope.store, &std::mem::take(&mut objects)).await?
            {
                return Ok(());
            }
        }
        if !objects.is_empty() {
            self.catalog.add_objects(id, &scope.store, &objects).await?;
        }
        Ok(())
    }

    pub(crate) fn admit(&self, listed: Listed, source: &Location, filter: &Filter) -> Option<ListedObject> {
        let skip = |key, what| {
            (self.on_skip)(Skipped { location: Location { store: source.store.clone(), key }, what });
            None
        };
        match listed {
            Listed::Object(ObjectMeta { key, .. }) | Listed::Skipped { key, .. }
                if !filter.wants(&source.key, &key) =>
            {
                None
            }
            Listed::Skipped { key, what } => skip(key, what),
            Listed::Unreadable { key, .. }
                if filter.excludes(&source.key, &key) || filter.excludes(&source.key, &key.as_directory()) =>
            {
                None
            }
            Listed::Unreadable { key, reason } => Some(unseen(key, reason)),
            Listed::Object(meta) if self.is_own(source, &meta.key) => skip(meta.key, "one of logbale's own files"),
            Listed::Object(meta) if meta.key.len() > Key::MAX_LEN => {
                Some(unseen(meta.key, format!("its path is longer than {} bytes", Key::MAX_LEN)))
            }
            Listed::Object(meta) => Some(ListedObject { meta, failure: None }),
        }
    }

    pub(crate) fn is_own(&self, source: &Location, key: &Key) -> bool {
        is_written_by_logbale(key) || self.own_files.iter().any(|own| own.covers(&source.store, key))
    }
}

pub(crate) fn pages_of<'a>(store: &'a dyn Store, source: &Key, reach: Reach) -> Pages<'a> {
    if reach == Reach::Prefixed { store.list_prefix(source, None) } else { store.list(source) }
}

/// A failed object for `key`. One that is too long is recorded by the directory that it is in.
fn unseen(mut key: Key, reason: String) -> ListedObject {
    if key.len() > Key::MAX_LEN {
        key.0.truncate(key[..=Key::MAX_LEN].iter().rposition(|&byte| byte == b'/').unwrap_or(Key::MAX_LEN));
    }
    ListedObject {
        meta: ObjectMeta { key, version: UNSEEN.to_owned(), size: 0, modified_ns: 0 },
        failure: Some(reason),
    }
}
