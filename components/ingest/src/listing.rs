//! Fills a job with objects: from its sources, or from what an earlier job left.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, FutureExt};
use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::{Catalog, Job, JobObject, JobStatus, ListedObject, NewJob, Wait};
use logbale_runtime::spawned;
use logbale_store::{Listed, Pages, Store, Stores, is_written_by_logbale};
use logbale_task_io::{Filter, JobId, Key, Location, ObjectMeta, Reach, Selection, StoreRef};

use crate::{Error, Result};

/// The version of something that could not be looked at.
const UNSEEN: &str = "unseen";
const OWN_FILE: &str = "one of logbale's own files";
/// How many objects one commit adds.
const COMMIT_SIZE: usize = 2000;
const WAIT_SHOWN: Duration = Duration::from_secs(2);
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
            return self.list_retry(&job, old).await;
        }
        let listed = async {
            let selection = job.config.selection().cloned().unwrap_or_default();
            for source in &selection.sources {
                self.list_scope(&job, &selection, source).await?;
            }
            Ok(())
        };
        self.close(id, listed.await).await
    }

    /// Shows `visit` each page of the objects that a job for `selection` would have. It changes nothing.
    pub async fn each_page(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&StoreRef, Vec<ObjectMeta>),
    ) -> Result<()> {
        let filter = Filter::new(selection)?;
        for (index, source) in selection.sources.iter().enumerate() {
            let failed = |error| Error::List { location: source.clone(), error };
            let store = self.stores.open(&source.store).await.map_err(failed)?;
            let is_listed =
                |key: &Key| selection.sources[..index].iter().any(|earlier| earlier.covers(&source.store, key));
            let mut pages = pages_of(&*store, &source.key, selection.reach);
            while let Some(page) = pages.try_next().await.map_err(failed)? {
                let objects = page.into_iter().filter_map(|listed| self.admit(listed, source, &filter));
                let objects = objects.filter(|object| object.failure.is_none() && !is_listed(&object.meta.key));
                visit(&source.store, objects.map(|object| object.meta).collect());
            }
        }
        Ok(())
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
    async fn list_retry(&self, job: &Job, old: Job) -> Result<()> {
        let (id, selection) = (job.id, old.config.selection().cloned().unwrap_or_default());
        let listed = async {
            let mut after = None;
            loop {
                let page = self.catalog.unarchived_objects(old.id, after).await?;
                let Some((last, _)) = page.last() else {
                    return Ok(());
                };
                let store = last.store.clone();
                after = Some(last.position);
                let (unseen, seen): (Vec<_>, Vec<_>) =
                    page.into_iter().partition(|(object, _)| object.meta.version == UNSEEN);
                for (object, _) in unseen {
                    self.list_scope(
                        job,
                        &selection,
                        &self.stores.as_typed(&Location::new(&object.store, &object.meta.key)),
                    )
                    .await?;
                }
                let looks = stream::iter(seen).map(|(object, failed)| self.look_again(object, failed));
                let seen: Vec<_> = self.showing_wait(id, &store, looks.buffered(CONCURRENT_HEADS).collect()).await?;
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
            && self.stores.piped(&object.meta).is_none()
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

    async fn list_scope(&self, job: &Job, selection: &Selection, scope: &Location) -> Result<()> {
        let id = job.id;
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
        let (mut gave_any, mut first_skipped, mut first_own, mut others) = (false, None, None, 0);
        let listed_in = self.stores.as_listed(&scope.store);
        // One commit runs while the next one's objects are listed. It says whether the job still takes any.
        let mut last_commit = future::ok(true).boxed();
        while let Some(page) = self.showing_wait(id, &scope.store, pages.try_next()).await?.map_err(failed)? {
            others += page.len();
            for judged in page.into_iter().filter_map(|listed| self.judge(listed, source, &filter)) {
                match judged {
                    Ok(object) => objects.push(object),
                    // Nothing is lost with an archive, say, that happens to lie in a source.
                    Err(skipped) if skipped.what == OWN_FILE && skipped.location != *scope => {
                        (first_own, others) = (first_own.or(Some(skipped)), others - 1);
                    }
                    Err(skipped) => first_skipped = first_skipped.or(Some(skipped)),
                }
            }
            gave_any |= !objects.is_empty();
            if let Some(takes_more) = (&mut last_commit).now_or_never() {
                if !takes_more? {
                    return Ok(());
                }
                last_commit = future::ok(true).boxed();
            }
            if objects.len() >= COMMIT_SIZE {
                if !last_commit.await? {
                    return Ok(());
                }
                let (catalog, store, objects) = (self.catalog.clone(), listed_in.clone(), std::mem::take(&mut objects));
                last_commit = spawned(async move { catalog.add_objects(id, &store, &objects).await });
            }
        }
        last_commit.await?;
        if let Some(skipped) = first_skipped.or(first_own.filter(|_| others == 0)).filter(|_| !gave_any) {
            objects.extend(self.failure_for(job, scope, skipped).await?);
        }
        if !objects.is_empty() {
            self.catalog.add_objects(id, &listed_in, &objects).await?;
        }
        Ok(())
    }

    /// Waits for `request`. If that takes long, the job says so meanwhile.
    async fn showing_wait<T>(&self, job: JobId, store: &StoreRef, request: impl Future<Output = T>) -> Result<T> {
        let mut request = std::pin::pin!(request);
        if let Ok(answer) = tokio::time::timeout(WAIT_SHOWN, &mut request).await {
            return Ok(answer);
        }
        self.catalog.set_wait(job, Some(&Wait::Store(store.clone()))).await?;
        let answer = request.await;
        self.catalog.set_wait(job, None).await?;
        Ok(answer)
    }

    /// The failure of a source that has given nothing, since `skipped` and its like are all that it holds.
    /// A directory that the dataset has objects from is no failure, as when its logs have all been deleted.
    async fn failure_for(&self, job: &Job, scope: &Location, skipped: Skipped) -> Result<Option<ListedObject>> {
        let Skipped { location, what } = skipped;
        if location == *scope {
            return Ok(Some(unseen(location.key, format!("it is {what}"))));
        }
        let listed = Location::new(&self.stores.as_listed(&scope.store), &scope.key);
        let has_had_some = self.catalog.has_objects_under(&job.config.dataset.parse()?, &listed).await?;
        let reason = format!("all that it holds was skipped, such as {location}, which is {what}");
        Ok((!has_had_some).then(|| unseen(scope.key.clone(), reason)))
    }

    /// The object that `listed` is, if it is to be archived or to fail.
    pub(crate) fn admit(&self, listed: Listed, source: &Location, filter: &Filter) -> Option<ListedObject> {
        self.judge(listed, source, filter)?.ok()
    }

    /// `None` means that the filters leave it out.
    fn judge(
        &self,
        listed: Listed,
        source: &Location,
        filter: &Filter,
    ) -> Option<std::result::Result<ListedObject, Skipped>> {
        let skip = |key, what| {
            let skipped = Skipped { location: Location { store: source.store.clone(), key }, what };
            (self.on_skip)(skipped.clone());
            Some(Err(skipped))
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
            Listed::Unreadable { key, reason } => Some(Ok(unseen(key, reason))),
            Listed::Object(meta) if self.is_own(source, &meta.key) => skip(meta.key, OWN_FILE),
            Listed::Object(meta) if meta.key.len() > Key::MAX_LEN => {
                Some(Ok(unseen(meta.key, format!("its path is longer than {} bytes", Key::MAX_LEN))))
            }
            Listed::Object(meta) => Some(Ok(ListedObject { meta, failure: None })),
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
