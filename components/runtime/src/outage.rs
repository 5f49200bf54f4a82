//! Retries whatever got no answer, for as long as it takes.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::watch;
use tokio::time::Instant;

/// Many requests fail together in an outage, and one line says as much as all of theirs.
const LOG_INTERVAL: Duration = Duration::from_secs(15);
/// A service that is back within this time is not worth a line.
const BLIP: Duration = Duration::from_millis(500);

/// An error that may only mean that a service did not answer.
pub trait MaybeOutage: Display {
    fn is_outage(&self) -> bool;
}

/// Waits that double from `first` to `longest`, with jitter.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_millis(20), longest: Duration::from_secs(2) }
    }
}

impl Backoff {
    /// Gives the next wait each time that it is called.
    pub fn waits(self) -> impl FnMut() -> Duration + Send {
        let builder = ExponentialBuilder::new().with_min_delay(self.first).with_max_delay(self.longest);
        let mut waits = builder.with_jitter().without_max_times().build();
        move || waits.next().unwrap_or(self.longest)
    }
}

#[derive(Default)]
struct Latest {
    lasted: Duration,
    cause: String,
    logged_at: Option<Instant>,
}

/// Shared by all of a process's services, so that one place can decide when to stop waiting.
#[derive(Clone, Default)]
pub struct Outages {
    backoff: Backoff,
    latest: Arc<watch::Sender<Latest>>,
}

impl Outages {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, latest: Arc::default() }
    }

    /// Repeats `request`, which must be safe to repeat, until it gets an answer.
    pub async fn until_answered<T, E, F>(&self, mut request: impl FnMut() -> F) -> Result<T, E>
    where
        E: MaybeOutage,
        F: Future<Output = Result<T, E>>,
    {
        let (started, mut next_wait) = (Instant::now(), self.backoff.waits());
        loop {
            match request().await {
                Err(error) if error.is_outage() => self.report(started.elapsed(), error.to_string()),
                answer => return answer,
            }
            tokio::time::sleep(next_wait()).await;
        }
    }

    fn report(&self, lasted: Duration, cause: String) {
        self.latest.send_modify(|latest| {
            if lasted >= BLIP && latest.logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
                tracing::warn!("{cause}; trying again");
                latest.logged_at = Some(Instant::now());
            }
            (latest.lasted, latest.cause) = (lasted, cause);
        });
    }

    /// Ends, with the cause, once some request has gone unanswered for `limit`.
    pub async fn lasting(&self, limit: Duration) -> String {
        let mut reports = self.latest.subscribe();
        loop {
            // `self` holds the sender, so the channel cannot close.
            let _ = reports.changed().await;
            let latest = reports.borrow();
            if latest.lasted >= limit {
                return latest.cause.clone();
            }
        }
    }

    /// Whether any request has gone unanswered within the last `span`.
    pub fn seen_within(&self, span: Duration) -> bool {
        self.latest.borrow().logged_at.is_some_and(|at| at.elapsed() < span + LOG_INTERVAL)
    }
}
