//! The places in which tasks run. A task whose store is away gives its place up, and no more start on that store.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use logbale_catalog::{Catalog, RunnerTask, Wait};
use logbale_task_io::{RunnerJobId, StoreRef};
use logbale_worker::Control;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::Execute;

/// A place has this many shares. A small task takes one, and any other takes them all.
const SHARES: u32 = 32;
/// A task that has seen this many deaths runs alone, so that the next shows whose fault they were.
const SUSPECT_DEATHS: u32 = 2;
/// Another task of the same job may have said that its own wait is over.
const SAY_AGAIN: Duration = Duration::from_secs(10);

/// Shared by all of a process's jobs.
pub struct Places {
    catalog: Catalog,
    executor: Arc<dyn Execute>,
    all_shares: u32,
    running: Arc<Semaphore>,
    /// For tasks that have given up their places, and still hold their memory.
    spare: Arc<Semaphore>,
    /// How many shares' worth of tasks wait for each store.
    stalled: watch::Sender<HashMap<StoreRef, u32>>,
}

pub struct Place {
    places: Arc<Places>,
    job: RunnerJobId,
    shares: u32,
    permit: OwnedSemaphorePermit,
    is_spare: bool,
    has_waited: CancellationToken,
}

struct Stall<'a>(&'a Places, &'a StoreRef, u32);

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.0.stalled.send_modify(|stalled| *stalled.entry(self.1.clone()).or_default() -= self.2);
    }
}

async fn acquire(semaphore: &Arc<Semaphore>, shares: u32) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_many_owned(shares).await.expect("it is never closed")
}

impl Places {
    pub fn new(catalog: Catalog, executor: Arc<dyn Execute>) -> Arc<Self> {
        let all_shares = executor.concurrency() as u32 * SHARES;
        let spare = Arc::new(Semaphore::new(executor.waiting_tasks() * SHARES as usize));
        let running = Arc::new(Semaphore::new(all_shares as usize));
        Arc::new(Self { catalog, executor, all_shares, running, spare, stalled: watch::Sender::default() })
    }

    /// Waits for a place for `task`. `has_waited` is set when the task first waits for a store, now or later.
    pub async fn take(self: &Arc<Self>, job: &RunnerJobId, task: &RunnerTask, has_waited: CancellationToken) -> Place {
        let shares = if self.executor.is_small(&task.task) { 1 } else { SHARES };
        let needed = if task.deaths >= SUSPECT_DEATHS { self.all_shares } else { shares };
        loop {
            while let Some(store) = self.store_away(task) {
                has_waited.cancel();
                let mut stalled = self.stalled.subscribe();
                let is_back = async { drop(stalled.wait_for(|stalled| !self.is_away(stalled, &store)).await) };
                self.saying_so(job, &store, is_back).await;
            }
            let permit = acquire(&self.running, needed).await;
            if self.store_away(task).is_none() {
                return Place { places: self.clone(), job: job.clone(), shares, permit, is_spare: false, has_waited };
            }
        }
    }

    /// A store is taken to be away once enough tasks wait for it to fill every place.
    fn is_away(&self, stalled: &HashMap<StoreRef, u32>, store: &StoreRef) -> bool {
        stalled.get(store).is_some_and(|&shares| shares >= self.all_shares)
    }

    fn store_away(&self, task: &RunnerTask) -> Option<StoreRef> {
        let stalled = self.stalled.borrow().clone();
        // Finding a task's stores takes a moment, and there is seldom a need.
        let is_any_away = stalled.keys().any(|store| self.is_away(&stalled, store));
        is_any_away.then(|| self.executor.stores(&task.task))?.into_iter().find(|store| self.is_away(&stalled, store))
    }

    /// Has the job say that it waits for `store` until `wait` ends. That is only advice, so a failure to is ignored.
    async fn saying_so(&self, job: &RunnerJobId, store: &StoreRef, wait: impl Future<Output = ()>) {
        let Ok(attempt) = job.0.parse() else { return wait.await };
        let mut wait = std::pin::pin!(wait);
        // The write is never dropped half way, which would roll back those that share its commit.
        let (cause, mut is_over) = (Wait::Store(store.clone()), false);
        while !is_over {
            let say = self.catalog.set_wait_of_attempt(attempt, Some(&cause));
            is_over = tokio::join!(say, tokio::time::timeout(SAY_AGAIN, &mut wait)).1.is_ok();
        }
        let _ = self.catalog.set_wait_of_attempt(attempt, None).await;
    }
}

impl Place {
    /// Follows the task's stalls until it has `ended`. At the first, the task moves to a spare place for good.
    pub(crate) async fn follow(&mut self, control: &Control, ended: &CancellationToken) {
        let (places, job) = (self.places.clone(), self.job.clone());
        while let Some(store) = ended.run_until_cancelled(control.stalled()).await {
            places.stalled.send_modify(|stalled| *stalled.entry(store.clone()).or_default() += self.shares);
            let stall = Stall(&places, &store, self.shares);
            let make_room = async {
                if !self.is_spare {
                    (self.permit, self.is_spare) = (acquire(&places.spare, self.shares).await, true);
                    self.has_waited.cancel();
                }
                std::future::pending().await
            };
            let wait = async {
                let _stall = stall;
                tokio::select! {
                    () = control.unstalled() => {}
                    never = make_room => never,
                }
            };
            places.saying_so(&job, &store, wait).await;
        }
    }
}
