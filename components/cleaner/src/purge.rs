//! Deletes everything under a prefix that passes some filters, or only lists it.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use logbale_query::settings_in;
use logbale_runtime::{Backoff, joined};
use logbale_store::{Conditions, Deletion, Doomed, Listed, Pages, Result, Store, is_written_by_logbale};
use logbale_task_io::{ArchiveName, Key, Location, ObjectMeta, SavedSettings};
use regex::bytes::Regex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::drain::{Care, Counts, Drain};

/// Failed keys wait in memory for their retry. Any past this many bytes of them get none.
const RETRY_BYTES: usize = 32 << 20;
/// A batch that is not full is sent once the listing has given nothing for this long.
const LULL: Duration = Duration::from_secs(1);
const RETRY_WAITS: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(10) };

pub struct Purge {
    pub scope: Location,
    /// Whether the scope's key is a plain prefix, and not an object or a directory.
    pub raw_prefix: bool,
    /// It sees a key from the scope down, so that where the scope lies cannot match.
    pub regex: Option<Regex>,
    pub modified_before_ns: Option<i64>,
    pub include_archives: bool,
    /// What is never purged.
    pub own_files: Vec<Location>,
    /// How many batches may be in flight.
    pub concurrency: NonZeroUsize,
    pub halt_on_error: bool,
    pub retries: u32,
    /// A batch fails once every key has been throttled for this long.
    pub patience: Duration,
}

#[derive(Default)]
pub struct PurgeProgress {
    pub listed: AtomicU64,
    pub matched: AtomicU64,
    pub matched_bytes: AtomicU64,
    /// Those that passed the filters, and are logbale's own.
    pub spared: AtomicU64,
    /// Those that have failed, and will not be tried again.
    pub failed: AtomicU64,
    pub halted: AtomicBool,
    pub sent: Arc<Counts>,
}

pub enum PurgeEvent<'a> {
    /// It would be deleted.
    Matched(&'a ObjectMeta),
    Deleted(&'a Key),
    Failed(&'a Key, &'a str),
}

struct Run<'a, F> {
    purge: &'a Purge,
    progress: &'a PurgeProgress,
    tell: F,
    drain: Arc<Drain>,
    care: Care,
    batches: JoinSet<Vec<(Doomed, Deletion)>>,
    /// `None` in the last pass.
    to_retry: Option<Vec<Doomed>>,
    retry_bytes: usize,
}

impl Purge {
    fn pages<'a>(&self, store: &'a dyn Store) -> Pages<'a> {
        if self.raw_prefix { store.list_prefix(&self.scope.key, None) } else { store.list(&self.scope.key) }
    }

    /// A copy of some dataset's settings that has a hold, if the purge could take archives beside it.
    /// It may be any catalog's, and is found with no catalog.
    pub async fn hold_in_the_way(&self, store: &dyn Store) -> logbale_query::Result<Option<(Location, SavedSettings)>> {
        if !self.include_archives {
            return Ok(None);
        }
        let mut pages = self.pages(store);
        // The scope may be some of a dataset's archives.
        if self.raw_prefix || ArchiveName::of_file(self.scope.key.file_name()).is_some() {
            pages = pages.chain(store.list_prefix(&self.scope.key.parent().join(SavedSettings::PREFIX), None)).boxed();
        }
        Ok(settings_in(store, &self.scope, pages).await?.into_iter().find(|(_, copy)| copy.hold.is_some()))
    }

    /// The objects of a page that are to go. Both modes choose here.
    fn choose(
        &self,
        page: Vec<Listed>,
        progress: &PurgeProgress,
        tell: &mut impl FnMut(PurgeEvent<'_>),
    ) -> Vec<ObjectMeta> {
        let base = if self.raw_prefix { self.scope.key.parent() } else { self.scope.key.clone() };
        progress.listed.fetch_add(page.len() as u64, Relaxed);
        let mut chosen = Vec::with_capacity(page.len());
        for listed in page {
            match listed {
                Listed::Object(object) => chosen.push(object),
                Listed::Unreadable { key, reason } => self.fail(&key, &reason, progress, tell),
                Listed::Skipped { .. } => {}
            }
        }
        // An object whose store gives it no time is not known to be old.
        chosen.retain(|object| {
            self.regex.as_ref().is_none_or(|regex| regex.is_match(object.key.relative_to(&base)))
                && self.modified_before_ns.is_none_or(|limit| object.modified_ns != 0 && object.modified_ns < limit)
        });
        let passed = chosen.len();
        chosen.retain(|ObjectMeta { key, .. }| {
            (self.include_archives || !is_written_by_logbale(key))
                && !self.own_files.iter().any(|own| own.covers(&self.scope.store, key))
        });
        progress.spared.fetch_add((passed - chosen.len()) as u64, Relaxed);
        progress.matched.fetch_add(chosen.len() as u64, Relaxed);
        progress.matched_bytes.fetch_add(chosen.iter().map(|object| object.size).sum(), Relaxed);
        chosen
    }

    fn fail(&self, key: &Key, cause: &str, progress: &PurgeProgress, tell: &mut impl FnMut(PurgeEvent<'_>)) {
        progress.failed.fetch_add(1, Relaxed);
        progress.halted.fetch_or(self.halt_on_error, Relaxed);
        tell(PurgeEvent::Failed(key, cause));
    }

    /// Tells of each object that [`delete`](Self::delete) would take. Setting `halted` stops either.
    pub async fn test(
        &self,
        store: &dyn Store,
        progress: &PurgeProgress,
        mut tell: impl FnMut(PurgeEvent<'_>),
    ) -> Result<()> {
        let mut pages = self.pages(store);
        while !progress.halted.load(Relaxed)
            && let Some(page) = pages.try_next().await?
        {
            self.choose(page, progress, &mut tell).iter().for_each(|object| tell(PurgeEvent::Matched(object)));
        }
        Ok(())
    }

    /// An object that is written again after it was listed is no longer old. A server that cannot be tested for
    /// its conditions is taken to ignore them.
    async fn care(&self, store: &dyn Store) -> Care {
        let Some(limit) = self.modified_before_ns else { return Care::None };
        let directory = if self.raw_prefix { self.scope.key.parent() } else { self.scope.key.clone() };
        let is_one_object = store.conditions() == Conditions::Costly && store.head(&self.scope.key).await.is_ok();
        if !is_one_object && store.keeps_conditions(&directory).await.unwrap_or(false) {
            Care::None
        } else {
            Care::ModifiedBefore(limit)
        }
    }

    /// The error is the listing's. Whatever ends it, every batch in flight is waited for and counted.
    pub async fn delete(
        &self,
        store: Arc<dyn Store>,
        progress: &PurgeProgress,
        tell: impl FnMut(PurgeEvent<'_>),
    ) -> Result<()> {
        let drain = Arc::new(Drain::new(store.clone(), progress.sent.clone()));
        let may_retry = |pass| (pass < self.retries && !self.halt_on_error).then(Vec::new);
        let care = self.care(&*store).await;
        let mut run = Run {
            purge: self,
            progress,
            tell,
            drain,
            care,
            batches: JoinSet::new(),
            to_retry: may_retry(0),
            retry_bytes: 0,
        };
        let listed = run.first_pass(&*store).await;
        run.wait_until_in_flight(0).await;
        let mut next_wait = RETRY_WAITS.waits();
        for pass in 1..=self.retries {
            let failed = std::mem::replace(&mut run.to_retry, may_retry(pass)).unwrap_or_default();
            if failed.is_empty() {
                break;
            }
            run.retry_bytes = 0;
            tokio::time::sleep(next_wait()).await;
            for batch in failed.chunks(store.batch_size()) {
                run.start(batch.to_vec()).await;
            }
            run.wait_until_in_flight(0).await;
        }
        listed
    }
}

impl<F: FnMut(PurgeEvent<'_>)> Run<'_, F> {
    async fn first_pass(&mut self, store: &dyn Store) -> Result<()> {
        let (mut pages, mut batch) = (self.purge.pages(store), Vec::new());
        let names_versions = self.purge.modified_before_ns.is_some() || store.conditions() == Conditions::Free;
        while !self.progress.halted.load(Relaxed) {
            let page = tokio::select! {
                page = pages.try_next() => page?,
                Some(done) = self.batches.join_next() => {
                    self.record(joined(async { done }).await);
                    continue;
                }
                () = tokio::time::sleep(LULL), if !batch.is_empty() => {
                    self.start(std::mem::take(&mut batch)).await;
                    continue;
                }
            };
            let Some(page) = page else { break };
            for ObjectMeta { key, version, .. } in self.purge.choose(page, self.progress, &mut self.tell) {
                batch.push(Doomed { key, version: names_versions.then_some(version) });
                if batch.len() == store.batch_size() {
                    self.start(std::mem::take(&mut batch)).await;
                }
            }
        }
        self.start(batch).await;
        Ok(())
    }

    /// Waits for room, so that the listing runs only a little ahead of the deletes.
    async fn start(&mut self, batch: Vec<Doomed>) {
        self.wait_until_in_flight(self.purge.concurrency.get() - 1).await;
        if batch.is_empty() {
            return;
        }
        self.drain.wait_turn(batch.len()).await;
        while let Some(done) = self.batches.try_join_next() {
            self.record(joined(async { done }).await);
        }
        if !self.progress.halted.load(Relaxed) {
            self.batches.spawn(send_through_throttling(self.drain.clone(), batch, self.care, self.purge.patience));
        }
    }

    async fn wait_until_in_flight(&mut self, at_most: usize) {
        while self.batches.len() > at_most
            && let Some(done) = self.batches.join_next().await
        {
            self.record(joined(async { done }).await);
        }
    }

    fn record(&mut self, outcomes: Vec<(Doomed, Deletion)>) {
        for (doomed, outcome) in outcomes {
            let cause = match &outcome {
                Deletion::Deleted | Deletion::Absent => {
                    (self.tell)(PurgeEvent::Deleted(&doomed.key));
                    continue;
                }
                Deletion::Changed => continue,
                Deletion::Throttled => "the store goes on throttling it",
                Deletion::Failed(cause) => cause,
            };
            match self.to_retry.as_mut().filter(|_| self.retry_bytes < RETRY_BYTES) {
                Some(to_retry) => {
                    self.retry_bytes +=
                        size_of::<Doomed>() + doomed.key.len() + doomed.version.as_ref().map_or(0, String::len);
                    to_retry.push(doomed);
                }
                None => self.purge.fail(&doomed.key, cause, self.progress, &mut self.tell),
            }
        }
    }
}

/// Sends `batch`, whose turn it is, and then its throttled keys again in their turn.
async fn send_through_throttling(
    drain: Arc<Drain>,
    mut batch: Vec<Doomed>,
    care: Care,
    patience: Duration,
) -> Vec<(Doomed, Deletion)> {
    let (mut done, mut progressed, mut next_wait) = (Vec::new(), Instant::now(), RETRY_WAITS.waits());
    loop {
        let (outcomes, sent) = (drain.send(&batch, care).await, batch.len());
        let may_wait = progressed.elapsed() < patience;
        let (throttled, settled): (Vec<_>, Vec<_>) =
            batch.into_iter().zip(outcomes).partition(|(_, outcome)| may_wait && *outcome == Deletion::Throttled);
        done.extend(settled);
        batch = throttled.into_iter().map(|(doomed, _)| doomed).collect();
        match batch.len() {
            0 => return done,
            left if left < sent => (progressed, next_wait) = (Instant::now(), RETRY_WAITS.waits()),
            _ => tokio::time::sleep(next_wait()).await,
        }
        drain.wait_turn(batch.len()).await;
    }
}
