//! Replies that a task of their own writes as it goes. The task ends when the caller leaves or stops reading.

use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::problem::Result;

/// A caller who takes nothing for this long gives up their place.
pub const STALL: Duration = Duration::from_secs(60);

type Part = logbale_query::Result<Bytes>;

/// An error, or being dropped before [`finish`](Self::finish), breaks the connection off.
#[derive(Clone)]
pub struct Outlet {
    parts: mpsc::Sender<Option<Part>>,
    /// Once the caller has stalled, nothing waits for them again.
    stalled: CancellationToken,
}

impl Outlet {
    pub async fn send(&self, part: Part) -> io::Result<()> {
        self.offer(Some(part)).await
    }

    async fn offer(&self, part: Option<Part>) -> io::Result<()> {
        if self.stalled.is_cancelled() || self.parts.send_timeout(part, STALL).await.is_err() {
            self.stalled.cancel();
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(())
    }

    pub async fn send_all(self, mut parts: BoxStream<'_, Part>) {
        while let Some(part) = parts.next().await {
            if self.send(part).await.is_err() {
                return;
            }
        }
        self.finish().await;
    }

    pub async fn finish(self) {
        let _ = self.offer(None).await;
    }
}

pub struct Reply(BoxStream<'static, Part>);

/// `reader` is held until `write` ends.
pub fn start<F: Future<Output = ()> + Send + 'static>(
    reader: OwnedSemaphorePermit,
    write: impl FnOnce(Outlet) -> F,
) -> Reply {
    let (sender, parts) = mpsc::channel(1);
    let writing = write(Outlet { parts: sender, stalled: CancellationToken::new() });
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let _reader = reader;
        writing.await
    }));
    let next = |(mut parts, task): (mpsc::Receiver<Option<Part>>, _)| async {
        let cut_short = || Some(Err(logbale_query::Error::Output(io::Error::from(io::ErrorKind::TimedOut).into())));
        parts.recv().await.unwrap_or_else(cut_short).map(|part| (part, (parts, task)))
    };
    Reply(stream::unfold((parts, task), next).fuse().boxed())
}

impl Reply {
    pub fn body(self) -> Body {
        Body::from_stream(self.0)
    }

    /// Waits for the first part, so that an error in that can be the reply's status.
    pub async fn checked(mut self) -> Result<Body> {
        let first = self.0.next().await.transpose()?;
        Ok(Body::from_stream(stream::iter(first.map(Ok)).chain(self.0)))
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_reads_nothing_holds_a_place_for_one_stall_however_much_more_is_sent() {
    let places = std::sync::Arc::new(tokio::sync::Semaphore::new(1));
    let place = places.clone().try_acquire_owned().expect("it is free");
    let (started, write) = (tokio::time::Instant::now(), |outlet: Outlet| async move {
        for _ in 0..5 {
            let _ = outlet.send(Ok(Bytes::new())).await;
        }
        outlet.finish().await
    });
    let _unread = start(place, write);
    let _ = places.acquire().await;
    assert_eq!(started.elapsed(), STALL);
}
