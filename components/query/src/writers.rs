//! Keeps a bounded number of restores going. Tiny objects go to a local store in batches.

use std::sync::Arc;

use logbale_runtime::joined;
use logbale_store::Store;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::contents::Part;
use crate::restore::Restore;
use crate::{Extracted, Outcome};

/// Each holds a part of its object until that is sent.
const CONCURRENT_WRITES: usize = 16;
/// Small objects are mostly waiting, so more of them go at once.
const CONCURRENT_SMALL_WRITES: usize = 64;
const SMALL: u64 = 1 << 20;
const CONCURRENT_BATCHES: usize = 2;
const BATCH_OBJECTS: usize = 4096;
const BATCH_BYTES: u64 = 16 << 20;
/// So that a batch has enough objects to be worth its sync.
const TINY: u64 = BATCH_BYTES / 128;

/// Objects, each with all of its content.
type Batch = Vec<(Restore, Part)>;

pub struct Writers<F> {
    store: Arc<dyn Store>,
    report: F,
    singles: JoinSet<Extracted>,
    /// Each gives its objects back, and says which are written.
    batches: JoinSet<(Batch, Vec<bool>)>,
    gathered: Batch,
    /// Where they start in the archive's content. They keep their blocks in memory, so a batch spans only so much of it.
    gathered_from: u64,
}

impl<F: Fn(Extracted)> Writers<F> {
    pub fn new(store: Arc<dyn Store>, report: F) -> Self {
        Self { store, report, singles: JoinSet::new(), batches: JoinSet::new(), gathered: Vec::new(), gathered_from: 0 }
    }

    /// Gives where to send the object's parts.
    pub async fn start(&mut self, restore: Restore) -> mpsc::Sender<Part> {
        let most = if restore.entry.content_len() < SMALL { CONCURRENT_SMALL_WRITES } else { CONCURRENT_WRITES };
        self.wait_for_singles(most - 1).await;
        let (sender, receiver) = mpsc::channel(1);
        self.singles.spawn(restore.run(receiver));
        sender
    }

    /// For an object that has only this one part.
    pub async fn write_whole(&mut self, restore: Restore, part: Part) {
        if !self.store.is_local() || restore.entry.content_len() > TINY || part.bytes.is_err() {
            return self.write_single(restore, part).await;
        }
        if self.gathered.len() == BATCH_OBJECTS || restore.entry.content.end - self.gathered_from > BATCH_BYTES {
            self.send_batch().await;
            self.gathered_from = restore.entry.content.start;
        }
        self.gathered.push((restore, part));
    }

    pub async fn finish(mut self) {
        self.send_batch().await;
        self.wait_for_batches(0).await;
        self.wait_for_singles(0).await;
    }

    async fn write_single(&mut self, restore: Restore, part: Part) {
        // A writer that has failed takes nothing, and reports why.
        let _ = self.start(restore).await.send(part).await;
    }

    async fn send_batch(&mut self) {
        let (batch, store) = (std::mem::take(&mut self.gathered), self.store.clone());
        let Some(cores) = batch.first().map(|(restore, _)| restore.cores.clone()) else { return };
        self.wait_for_batches(CONCURRENT_BATCHES - 1).await;
        self.batches.spawn(async move {
            let whole = |(restore, part): &(Restore, Part)| restore.whole(part.bytes.as_ref().ok()?).ok();
            let (objects, batch) = cores.run(move || (batch.iter().map(whole).collect::<Option<_>>(), batch)).await;
            let written = match objects {
                Some(objects) => store.put_new(objects).await,
                None => vec![false; batch.len()],
            };
            (batch, written)
        });
    }

    async fn wait_for_batches(&mut self, left: usize) {
        while self.batches.len() > left
            && let Some(ended) = self.batches.join_next().await
        {
            let (batch, written) = joined(async { ended }).await;
            for ((restore, part), is_written) in batch.into_iter().zip(written) {
                if is_written {
                    (self.report)(restore.ended(Ok(Outcome::Written)));
                } else {
                    self.write_single(restore, part).await;
                }
            }
        }
    }

    async fn wait_for_singles(&mut self, left: usize) {
        while self.singles.len() > left
            && let Some(ended) = self.singles.join_next().await
        {
            (self.report)(joined(async { ended }).await);
        }
    }
}
