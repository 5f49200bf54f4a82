//! A runner's hold on one run of a task.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use logbale_task_io::StoreRef;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A task has stalled once a request to a store has taken this long.
const STALL: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Control {
    /// Makes the task stop soon, and give up its upload.
    pub interrupt: CancellationToken,
    beats: Arc<AtomicU64>,
    /// The store of each request that has stalled.
    stalls: watch::Sender<Vec<StoreRef>>,
}

struct Stall<'a>(&'a Control, &'a StoreRef);

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.0
            .stalls
            .send_modify(|stalls| drop(stalls.iter().position(|store| store == self.1).map(|at| stalls.remove(at))));
    }
}

impl Control {
    pub fn new(interrupt: CancellationToken) -> Self {
        Self { interrupt, ..Self::default() }
    }

    /// The same hold, but for an interruption of its own.
    pub(crate) fn child(&self) -> Self {
        Self { interrupt: self.interrupt.child_token(), ..self.clone() }
    }

    /// Notes that the task has made progress.
    pub fn beat(&self) {
        self.beats.fetch_add(1, Ordering::Relaxed);
    }

    pub fn beats(&self) -> u64 {
        self.beats.load(Ordering::Relaxed)
    }

    /// Waits for a request to `store`. If that takes long, the task counts as stalled meanwhile.
    pub async fn wait_for<T>(&self, store: &StoreRef, request: impl Future<Output = T>) -> T {
        let mut request = std::pin::pin!(request);
        if let Ok(answer) = tokio::time::timeout(STALL, &mut request).await {
            return answer;
        }
        self.stalls.send_modify(|stalls| stalls.push(store.clone()));
        let _stall = Stall(self, store);
        request.await
    }

    /// Ends once the task has stalled, with the store that it waits for.
    pub async fn stalled(&self) -> StoreRef {
        let mut stalls = self.stalls.subscribe();
        stalls.wait_for(|stalls| !stalls.is_empty()).await.expect("`self` holds the sender")[0].clone()
    }

    pub async fn unstalled(&self) {
        let _ = self.stalls.subscribe().wait_for(Vec::is_empty).await;
    }
}
