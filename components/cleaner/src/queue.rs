//! Drains a store's tombstones, a batch at a time. Each batch's outcome is recorded as soon as it is known.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::stream::{self, TryStreamExt};
use logbale_catalog::{Queue, Result, Tombstone, TombstoneKind};
use logbale_store::{Deletion, Doomed, ErrorKind};
use logbale_task_io::{ArchiveName, Location, StoreRef};
use parking_lot::Mutex;

use crate::drain::{Care, Drain};
use crate::{Cleaner, Report};

const BATCHES_AT_ONCE: usize = 4;

/// What is to be done about one tombstone.
pub(crate) enum Verdict {
    Send(Doomed),
    /// Its outcome is known without a delete.
    Settled(Deletion),
    Wait,
}

impl Cleaner {
    /// Runs a request to `store`, unless that has been silent in this cycle or now is.
    pub(crate) async fn patiently<T, E: From<logbale_store::Error>>(
        &self,
        store: &StoreRef,
        report: &Mutex<Report>,
        request: impl Future<Output = std::result::Result<T, E>>,
    ) -> std::result::Result<T, E> {
        if !report.lock().silent.contains(store)
            && let Ok(answer) = tokio::time::timeout(self.patience, request).await
        {
            return answer;
        }
        report.lock().silent.insert(store.clone());
        Err(logbale_store::Error::new(ErrorKind::Unavailable, "its store does not answer").into())
    }

    pub(crate) async fn drain_store(
        &self,
        store: StoreRef,
        mut kinds: Vec<TombstoneKind>,
        report: &Mutex<Report>,
    ) -> Result<()> {
        if let Some(machine) = self.query.stores.other_machine(&store) {
            report.lock().other_machines.insert(machine.to_owned());
            return Ok(());
        }
        let drain = match self.query.stores.open(&store).await {
            Ok(opened) => {
                let new = || Arc::new(Drain::new(opened, self.counts.clone()));
                self.drains.lock().entry(store.clone()).or_insert_with(new).clone()
            }
            Err(error) => {
                report.lock().fail(Location { store, key: Default::default() }, error);
                return Ok(());
            }
        };
        kinds.extend(kinds.contains(&TombstoneKind::Marker).then_some(TombstoneKind::Archive));
        for kind in BTreeSet::from_iter(kinds) {
            self.drain_queue(&Queue { store: store.clone(), kind }, &drain, report).await?;
        }
        Ok(())
    }

    async fn drain_queue(&self, queue: &Queue, drain: &Drain, report: &Mutex<Report>) -> Result<()> {
        // Once a whole batch is throttled, the rest of the queue would fare no better.
        let overwhelmed = &AtomicBool::new(false);
        let next_batch = |after| async move {
            if after > 0 && (overwhelmed.load(Ordering::Relaxed) || report.lock().silent.contains(&queue.store)) {
                return Ok(None);
            }
            let batch = self.catalog.due_tombstones(queue, after, drain.store.batch_size()).await?;
            Ok(batch.last().map(|last| last.id).map(|last| (batch, last)))
        };
        let batches = stream::try_unfold(0, next_batch);
        let send = |batch: Vec<Tombstone>| async move {
            let outcomes = self.send_batch(queue, drain, &batch, report).await?;
            let throttled = outcomes.iter().filter(|(_, outcome)| *outcome == Deletion::Throttled).count();
            overwhelmed.fetch_or(throttled == batch.len(), Ordering::Relaxed);
            self.record(queue, outcomes, report).await
        };
        batches.try_for_each_concurrent(BATCHES_AT_ONCE, send).await
    }

    /// Gives the outcome of each tombstone that is not to wait.
    async fn send_batch<'a>(
        &self,
        queue: &Queue,
        drain: &Drain,
        batch: &'a [Tombstone],
        report: &Mutex<Report>,
    ) -> Result<Vec<(&'a Tombstone, Deletion)>> {
        drain.wait_turn(batch.len()).await;
        let verdicts = self.judge(queue, drain, batch, report).await?;
        let (mut outcomes, mut sendable) = (Vec::new(), Vec::new());
        for (tombstone, verdict) in batch.iter().zip(verdicts) {
            match verdict {
                Verdict::Send(doomed) => sendable.push((tombstone, doomed)),
                Verdict::Settled(outcome) => outcomes.push((tombstone, outcome)),
                Verdict::Wait => {}
            }
        }
        let authorised =
            self.catalog.authorise(&sendable.iter().map(|(tombstone, _)| *tombstone).collect::<Vec<_>>()).await?;
        let sendable = sendable.into_iter().filter(|(tombstone, _)| authorised.contains(&tombstone.id));
        let (sent, doomed): (Vec<_>, Vec<_>) = sendable.unzip();
        if !sent.is_empty() {
            let care = if queue.kind == TombstoneKind::Source { Care::Unwritten } else { Care::None };
            let send = async { Ok(drain.send(&doomed, care).await) };
            let answers =
                self.patiently(&queue.store, report, send).await.unwrap_or_else(|error: logbale_store::Error| {
                    let unanswered = vec![Deletion::Failed(error.message); doomed.len()];
                    self.counts.add(&unanswered);
                    unanswered
                });
            outcomes.extend(sent.into_iter().zip(answers));
        }
        Ok(outcomes)
    }

    async fn judge(
        &self,
        queue: &Queue,
        drain: &Drain,
        batch: &[Tombstone],
        report: &Mutex<Report>,
    ) -> Result<Vec<Verdict>> {
        if queue.kind == TombstoneKind::Source {
            return self.judge_sources(&queue.store, &*drain.store, batch, report).await;
        }
        let (mut verdicts, mut doubts) = (Vec::new(), HashMap::new());
        for Tombstone { key, .. } in batch {
            let directory = Location::new(&queue.store, &key.parent());
            if queue.kind != TombstoneKind::Leftover && !doubts.contains_key(&directory) {
                doubts.insert(directory.clone(), self.doubt_of_settings(&directory, report).await);
            }
            let send = |suffix| Verdict::Send(Doomed::any(key.with_suffix(suffix)));
            verdicts.push(match queue.kind {
                _ if let Some(Some(doubt)) = doubts.get(&directory) => {
                    Verdict::Settled(Deletion::Failed(doubt.clone()))
                }
                // A disk that is not mounted must not pass for one from which the archive is gone.
                TombstoneKind::Marker | TombstoneKind::Archive
                    if drain.store.is_local() && drain.store.find(&key.directory()).await.is_ok() =>
                {
                    Verdict::Settled(Deletion::Failed(
                        "its directory is not there; if that is for good, make an empty one".to_owned(),
                    ))
                }
                TombstoneKind::Marker => send(ArchiveName::MARKER_SUFFIX),
                TombstoneKind::Leftover => {
                    match self.patiently(&queue.store, report, drain.store.abort_uploads(key)).await {
                        Ok(()) => send(""),
                        Err(error) => Verdict::Settled(Deletion::Failed(error.message)),
                    }
                }
                _ => send(""),
            });
        }
        Ok(verdicts)
    }

    async fn record(&self, queue: &Queue, outcomes: Vec<(&Tombstone, Deletion)>, report: &Mutex<Report>) -> Result<()> {
        let (mut gone, mut spared) = (Vec::new(), Vec::new());
        for (tombstone, outcome) in outcomes {
            match outcome {
                Deletion::Deleted | Deletion::Absent => gone.push(tombstone),
                Deletion::Changed => spared.push(tombstone),
                Deletion::Throttled => report.lock().throttled += 1,
                Deletion::Failed(cause) => report.lock().fail(Location::new(&queue.store, &tombstone.key), cause),
            }
        }
        let retired = gone.len() + spared.len();
        let gone = self.catalog.retire(queue.kind, &gone, &spared).await?;
        let (mut report, count) = (report.lock(), gone.len() as u64);
        report.drained += retired as u64;
        report.sources_changed += spared.len() as u64;
        match queue.kind {
            TombstoneKind::Marker => return Ok(()),
            TombstoneKind::Leftover => report.leftovers_deleted += count,
            TombstoneKind::Source => report.sources_deleted += count,
            TombstoneKind::Archive => report.archives_deleted += count,
        }
        report.bytes_deleted += gone.iter().map(|tombstone| tombstone.size).sum::<u64>();
        Ok(())
    }
}
