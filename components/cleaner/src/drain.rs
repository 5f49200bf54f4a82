//! Sends batches of deletes to one store at the pace that it bears, and counts what becomes of them.

use std::sync::Arc;

use futures::stream::{self, StreamExt};
use logbale_store::{Deletion, Doomed, Store};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::pace::Pace;

/// Few, since a delete that queues behind others comes later after its look.
const LOOKS_AT_ONCE: usize = 2;

/// Keys by what became of them. One that is sent twice counts twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Those that were absent are among them.
    pub deleted: u64,
    pub changed: u64,
    pub throttled: u64,
    pub failed: u64,
}

#[derive(Default)]
pub struct Counts(Mutex<Tally>);

impl Counts {
    pub fn tally(&self) -> Tally {
        *self.0.lock()
    }

    pub(crate) fn add(&self, outcomes: &[Deletion]) {
        let mut tally = self.0.lock();
        outcomes.iter().for_each(|outcome| match outcome {
            Deletion::Deleted | Deletion::Absent => tally.deleted += 1,
            Deletion::Changed => tally.changed += 1,
            Deletion::Throttled => tally.throttled += 1,
            Deletion::Failed(_) => tally.failed += 1,
        });
    }
}

/// What is checked as each delete is sent, beyond the version that it names.
#[derive(Clone, Copy)]
pub enum Care {
    None,
    /// That no program has it open for writing.
    Unwritten,
    /// For a server that ignores conditions: that one more look shows the same version, from before this time.
    ModifiedBefore(i64),
}

pub struct Drain {
    pub store: Arc<dyn Store>,
    pace: Mutex<Pace>,
    /// Batches wait here in order, so that each gets its turn at the latest rate.
    line: tokio::sync::Mutex<()>,
    counts: Arc<Counts>,
}

impl Drain {
    pub fn new(store: Arc<dyn Store>, counts: Arc<Counts>) -> Self {
        Self { store, pace: Mutex::new(Pace::new()), line: Default::default(), counts }
    }

    /// Waits until a batch of `keys` may be sent.
    pub async fn wait_turn(&self, keys: usize) {
        if self.store.is_local() {
            return;
        }
        let _first_in_line = self.line.lock().await;
        let turn = self.pace.lock().next_turn();
        if turn > Instant::now() {
            tokio::time::sleep_until(turn).await;
        }
        self.pace.lock().sending(keys);
    }

    /// Gives each key's outcome, in order.
    pub async fn send(&self, batch: &[Doomed], care: Care) -> Vec<Deletion> {
        let sent = Instant::now();
        let outcomes = match care {
            Care::None => self.store.delete(batch).await,
            Care::Unwritten => self.store.delete_sources(batch).await,
            Care::ModifiedBefore(limit) => {
                let deletes: Vec<_> = batch.iter().map(|doomed| self.delete_if_old(doomed, limit)).collect();
                stream::iter(deletes).buffered(LOOKS_AT_ONCE).collect().await
            }
        };
        let throttled = outcomes.iter().filter(|outcome| **outcome == Deletion::Throttled).count();
        self.pace.lock().answered(sent, batch.len(), throttled);
        self.counts.add(&outcomes);
        outcomes
    }

    async fn delete_if_old(&self, doomed: &Doomed, modified_before_ns: i64) -> Deletion {
        match self.store.head(&doomed.key).await {
            Ok(found) if found.modified_ns >= modified_before_ns || Some(&found.version) != doomed.version.as_ref() => {
                Deletion::Changed
            }
            Ok(_) => self.store.delete(&[Doomed::any(doomed.key.clone())]).await.remove(0),
            Err(error) => Err(error).into(),
        }
    }
}
