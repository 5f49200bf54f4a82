//! Scans a registered source: for the keys after the last one, or in full.

use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use logbale_catalog::{ListedObject, Source};
use logbale_task_io::{Filter, Key, Location, Schedule, Service, StoreRef};

use crate::request::require_present;
use crate::{Error, Ingest, Result};

/// How far a store's times may lag behind this machine's.
const CLOCK_SLACK: Duration = Duration::from_secs(300);
const SILENCE_SHOWN: Duration = Duration::from_secs(10);
/// How many objects one commit adds.
const COMMIT_SIZE: usize = 5000;

/// Azure Monitor appends to a blob of this name for an hour, with gaps of any length.
const HOURLY_BLOB: &[u8] = b"PT1H.json";

fn nanoseconds(span: Duration) -> i64 {
    span.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl Ingest {
    /// Adds what is new to the source's backlog, and records how that went. Only a `full` scan is sure to find
    /// a key that sorts before one seen earlier, or is written again.
    pub async fn scan(&self, source: &Source, full: bool) -> Result<()> {
        let (mut last_key, started_ms) = (source.last_key.clone(), self.catalog.now_ms().await?);
        let (is_complete, error) = match self.gather_listing(source, full, &mut last_key).await {
            Ok(unreadable) => (true, unreadable),
            Err(error @ Error::Catalog(_)) => return Err(error),
            Err(error) => (false, Some(error.to_string())),
        };
        error
            .as_ref()
            .filter(|error| !source.errors.contains(error))
            .inspect(|error| tracing::warn!(source = source.id.0, "{error}"));
        if full && is_complete {
            self.catalog.review_deferred(source.id, started_ms).await?;
        }
        let last_key = if is_complete { &last_key } else { &source.last_key };
        Ok(self.catalog.note_scan(source.id, full && is_complete, last_key, error.as_deref()).await?)
    }

    /// Waits for `request`. If that takes long, the source says so meanwhile.
    async fn showing_silence<T>(&self, source: &Source, request: impl Future<Output = T>) -> Result<T> {
        let mut request = std::pin::pin!(request);
        if let Ok(answer) = tokio::time::timeout(SILENCE_SHOWN, &mut request).await {
            return Ok(answer);
        }
        self.catalog.set_scan_error(source.id, "its store is slow to list it, or does not answer").await?;
        Ok(request.await)
    }

    /// Gives a complaint if something could not be looked at.
    async fn gather_listing(&self, source: &Source, full: bool, last_key: &mut Key) -> Result<Option<String>> {
        let location = &source.config.location;
        let failed = |error| Error::List { location: location.clone(), error };
        let selection = source.config.selection();
        let store = self.stores.open_on(&location.store, selection.host.as_deref()).await.map_err(failed)?;
        let filter = Filter::new(&selection)?;
        let is_local = location.store == StoreRef::Local;
        let mut pages = if full || is_local {
            store.list(&location.key)
        } else {
            store.list_prefix(&location.key.as_directory(), Some(&source.last_key))
        };
        let listed_in = self.stores.as_listed(&location.store);
        let mut next_page = self.showing_silence(source, pages.try_next()).await?.map_err(failed)?;
        // A prefix in a bucket is not there while it has no objects, and that is no error.
        if is_local {
            require_present(&*store, location, next_page.as_deref()).await?;
        }
        let (now, since_scan) =
            (nanoseconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()), source.since_scan.unwrap_or_default());
        let (mut found, mut complaint, mut first_restless) = (Vec::new(), None, None::<Key>);
        while let Some(page) = next_page {
            for ListedObject { meta, failure } in
                page.into_iter().filter_map(|listed| self.admit(listed, location, &filter))
            {
                let (age, quiet_for) = (now.saturating_sub(meta.modified_ns), quiet_time(source, &meta.key));
                if let Some(cause) = failure {
                    complaint = Some(format!("cannot read {}: {cause}", Location::new(&location.store, &meta.key)));
                } else if !quiet_for.is_zero() && (-nanoseconds(CLOCK_SLACK)..nanoseconds(quiet_for)).contains(&age) {
                    first_restless = first_restless.into_iter().chain([meta.key]).min();
                } else if full || meta.key > source.last_key || age <= nanoseconds(since_scan + quiet_for + CLOCK_SLACK)
                {
                    // The last is for a store that cannot start after a key, and so lists everything.
                    *last_key = meta.key.clone().max(std::mem::take(last_key));
                    found.push(meta);
                }
            }
            if found.len() >= COMMIT_SIZE {
                self.catalog.gather(source, &listed_in, &std::mem::take(&mut found)).await?;
            }
            next_page = self.showing_silence(source, pages.try_next()).await?.map_err(failed)?;
        }
        self.catalog.gather(source, &listed_in, &found).await?;
        // The next scan must start before whatever this one has left for it.
        if let Some(restless) = first_restless.filter(|_| !is_local) {
            *last_key = restless.parent().min(std::mem::take(last_key)).max(source.last_key.clone());
        }
        Ok(complaint)
    }
}

/// How long the object at `key` must have gone unmodified. Only files and Azure's blobs can be appended to.
fn quiet_time(source: &Source, key: &Key) -> Duration {
    let quiet_for = source.config.schedule.quiet_for;
    match source.config.location.store {
        StoreRef::Bucket { service: Service::Azure, .. }
            if key.file_name() == HOURLY_BLOB && quiet_for == Schedule::default().quiet_for =>
        {
            Duration::from_hours(1)
        }
        StoreRef::Local | StoreRef::Bucket { service: Service::Azure, .. } => quiet_for,
        _ => Duration::ZERO,
    }
}
