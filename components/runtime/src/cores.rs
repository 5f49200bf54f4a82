//! Runs blocking work off the async threads.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::sync::{Mutex, MutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use crate::{Budget, available_memory};

/// Bounds how much CPU-heavy work runs at once, across a whole process.
#[derive(Clone)]
pub struct Cores {
    budget: Budget,
    free: Arc<Semaphore>,
    long_reads: Arc<Mutex<()>>,
}

impl Cores {
    /// At most `count`, and fewer if the memory does not allow so many.
    pub fn new(count: NonZeroUsize) -> Self {
        Self::within(Budget::new(available_memory(), count.get(), 0))
    }

    /// Every core that the process may use.
    pub fn all() -> Self {
        Self::new(Self::of_machine())
    }

    pub fn within(budget: Budget) -> Self {
        Self { budget, free: Arc::new(Semaphore::new(budget.threads)), long_reads: Arc::default() }
    }

    pub fn of_machine() -> NonZeroUsize {
        std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
    }

    pub fn count(&self) -> usize {
        self.budget.threads
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Waits for the one turn at work that holds blocks beyond a search's own share of memory.
    pub async fn long_read(&self) -> MutexGuard<'_, ()> {
        self.long_reads.lock().await
    }

    /// Runs `work` once a core is free, in order of asking.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let core = self.free.clone().acquire_owned().await;
        blocking(move || {
            let _core = core;
            work()
        })
        .await
    }

    /// As [`run`](Self::run), for work that waits for other things on its way.
    pub async fn run_with_waits<T: Send + 'static>(&self, work: impl FnOnce(&Turn) -> T + Send + 'static) -> T {
        let turn = Turn { core: Cell::new(self.free.clone().acquire_owned().await.ok()), free: self.free.clone() };
        on_own_thread(move || work(&turn)).await
    }
}

/// A thread's hold on a core.
pub struct Turn {
    core: Cell<Option<OwnedSemaphorePermit>>,
    free: Arc<Semaphore>,
}

impl Turn {
    /// As [`wait`](Self::wait), but it keeps the core if `work` `is_quick`. Then `work` must need no core itself.
    /// Work that runs in turn can use the same memory, where work that is interleaved needs fresh pages.
    pub fn wait_unless<T>(&self, is_quick: bool, work: impl Future<Output = T>) -> T {
        if is_quick { tokio::runtime::Handle::current().block_on(work) } else { self.wait(work) }
    }

    /// Lets others have the core until `work` is done. Any timer or request of its own must be [`spawned`].
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if let Poll::Ready(done) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return done;
        }
        self.core.take();
        tokio::runtime::Handle::current().block_on(async {
            let done = work.await;
            self.core.set(self.free.clone().acquire_owned().await.ok());
            done
        })
    }
}

/// Starts `work` at once, on a thread where it may block.
pub fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T> {
    joined(tokio::task::spawn_blocking(work))
}

/// Starts `work` at once, so that it runs ahead of what waits for it. Dropping the result stops it.
pub fn spawned<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Pin<Box<dyn Future<Output = T> + Send>> {
    Box::pin(joined(AbortOnDropHandle::new(tokio::spawn(work))))
}

/// As [`blocking`], for work that waits for other blocking work. Enough of that would take every thread of the pool.
pub fn on_own_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T> {
    let (runtime, (sender, result)) = (tokio::runtime::Handle::current(), tokio::sync::oneshot::channel());
    std::thread::spawn(move || {
        let _inside = runtime.enter();
        sender.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))).is_ok()
    });
    async { result.await.expect("the thread always answers").unwrap_or_else(|panic| std::panic::resume_unwind(panic)) }
}

/// The result of a spawned task. Its panic becomes the caller's.
pub async fn joined<T>(task: impl Future<Output = Result<T, JoinError>>) -> T {
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels it, and that drops the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
