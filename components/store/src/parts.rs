//! Uploads an object with one request if it is small, and in parts if not.

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::future::BoxFuture;
use futures::stream::{FuturesOrdered, StreamExt};
use logbale_runtime::joined;
use logbale_task_io::Key;
use tokio_util::task::AbortOnDropHandle;

use crate::{Result, Upload};

/// Parts start at this size and double every thousand, so that S3's 10,000 hold its largest object.
const FIRST_PART_SIZE: usize = 8 << 20;
/// Where they must all be of one size, 10,000 of these hold 312 GiB.
const EQUAL_PART_SIZE: usize = 32 << 20;
const PARTS_IN_FLIGHT: usize = 3;

/// A store that takes objects in parts.
pub trait Parts: Clone + Send + Sync + 'static {
    fn needs_equal_parts(&self) -> bool {
        false
    }

    fn put_whole(&self, key: &Key, bytes: Bytes) -> impl Future<Output = Result<()>> + Send;

    /// Gives the id of a new upload.
    fn open_upload(&self, key: &Key) -> impl Future<Output = Result<String>> + Send;

    /// Gives the part's receipt. Numbers start at 1.
    fn put_part(&self, key: &Key, id: &str, number: usize, bytes: Bytes)
    -> impl Future<Output = Result<String>> + Send;

    fn complete(
        &self,
        key: &Key,
        id: &str,
        receipts: Vec<String>,
        size: u64,
    ) -> impl Future<Output = Result<()>> + Send;
}

pub struct PartUpload<S> {
    store: S,
    key: Key,
    held: BytesMut,
    size: u64,
    id: Option<String>,
    sending: FuturesOrdered<BoxFuture<'static, Result<String>>>,
    receipts: Vec<String>,
}

impl<S: Parts> PartUpload<S> {
    pub fn new(store: S, key: Key) -> Self {
        Self {
            store,
            key,
            held: BytesMut::new(),
            size: 0,
            id: None,
            sending: FuturesOrdered::new(),
            receipts: Vec::new(),
        }
    }

    fn parts(&self) -> usize {
        self.receipts.len() + self.sending.len()
    }

    async fn send_part(&mut self, bytes: Bytes) -> Result<()> {
        let id = match self.id.clone() {
            Some(id) => id,
            None => self.id.insert(self.store.open_upload(&self.key).await?).clone(),
        };
        self.wait_until_sending(PARTS_IN_FLIGHT - 1).await?;
        let (store, key, number) = (self.store.clone(), self.key.clone(), self.parts() + 1);
        let task = tokio::spawn(async move { store.put_part(&key, &id, number, bytes).await });
        self.sending.push_back(Box::pin(joined(AbortOnDropHandle::new(task))));
        Ok(())
    }

    async fn wait_until_sending(&mut self, at_most: usize) -> Result<()> {
        while self.sending.len() > at_most
            && let Some(receipt) = self.sending.next().await
        {
            self.receipts.push(receipt?);
        }
        Ok(())
    }
}

#[async_trait]
impl<S: Parts> Upload for PartUpload<S> {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.held.extend_from_slice(&bytes);
        loop {
            let part_size =
                if self.store.needs_equal_parts() { EQUAL_PART_SIZE } else { FIRST_PART_SIZE << (self.parts() / 1000) };
            if self.held.len() <= part_size {
                return Ok(());
            }
            let part = self.held.split_to(part_size).freeze();
            self.send_part(part).await?;
        }
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        let rest = self.held.split().freeze();
        let Some(id) = self.id.clone() else {
            return self.store.put_whole(&self.key, rest).await;
        };
        self.send_part(rest).await?;
        self.wait_until_sending(0).await?;
        self.store.complete(&self.key, &id, self.receipts, self.size).await
    }
}
