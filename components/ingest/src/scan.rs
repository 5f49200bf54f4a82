//! Scans a registered source: for the keys after the last one, or in full.

use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use logbale_catalog::{ListedObject, Source};
use logbale_task_io::{Filter, Key, Location, ObjectMeta, StoreRef};

use crate::{Error, Ingest, Result};

/// How far a store's times may lag behind this machine's.
const CLOCK_SLACK: Duration = Duration::from_secs(300);
const SILENCE_SHOWN: Duration = Duration::from_secs(10);
/// How many objects one commit adds.
const COMMIT_SIZE: usize = 5000;

fn nanoseconds_ago(span: Duration) -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(span).as_nanos() as i64
}

impl Ingest {
    /// Adds what is new to the source's backlog, and records how that went. Only a `full` scan is sure to find
    /// a key that sorts before one seen earlier, or is written again.
    pub async fn scan(&self, source: &Source, full: bool) -> Result<()> {
        let mut last_key = source.last_key.clone();
        let (is_complete, error) = match self.gather_listing(source, full, &mut last_key).await {
            Ok(unreadable) => (true, unreadable),
            Err(error @ Error::Catalog(_)) => return Err(error),
            Err(error) => (false, Some(error.to_string())),
        };
        error
            .as_ref()
            .filter(|error| !source.errors.contains(error))
            .inspect(|error| tracing::warn!(source = source.id.0, "{error}"));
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
        let (location, quiet_for) = (&source.config.location, source.config.schedule.quiet_for);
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
        // A store that cannot start after a key lists everything, and then the times tell what is new.
        let recent = nanoseconds_ago(source.since_scan.unwrap_or_default() + quiet_for + CLOCK_SLACK);
        let restless = nanoseconds_ago(quiet_for)..nanoseconds_ago(Duration::ZERO) + CLOCK_SLACK.as_nanos() as i64;
        let is_due = |meta: &ObjectMeta| {
            (full || meta.key > source.last_key || meta.modified_ns >= recent)
                && !(is_local && !quiet_for.is_zero() && restless.contains(&meta.modified_ns))
        };
        let (mut found, mut complaint) = (Vec::new(), None);
        while let Some(page) = self.showing_silence(source, pages.try_next()).await?.map_err(failed)? {
            for ListedObject { meta, failure } in
                page.into_iter().filter_map(|listed| self.admit(listed, location, &filter))
            {
                if let Some(cause) = failure {
                    complaint = Some(format!("cannot read {}: {cause}", Location::new(&location.store, &meta.key)));
                } else if is_due(&meta) {
                    *last_key = meta.key.clone().max(std::mem::take(last_key));
                    found.push(meta);
                }
            }
            if found.len() >= COMMIT_SIZE {
                self.catalog.gather(source, &std::mem::take(&mut found)).await?;
            }
        }
        self.catalog.gather(source, &found).await?;
        Ok(complaint)
    }
}
