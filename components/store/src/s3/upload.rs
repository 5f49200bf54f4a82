//! Uploads an object with one PUT if it is small, and in parts if not.

use async_trait::async_trait;
use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use bytes::{Bytes, BytesMut};
use futures::stream::{FuturesOrdered, StreamExt};
use logbale_runtime::joined;
use logbale_task_io::Key;
use tokio_util::task::AbortOnDropHandle;

use super::{S3, text_of};
use crate::{Error, ErrorKind, Result, Store, Upload};

/// Parts start at this size and double every thousand, so that S3's 10,000 hold its largest object.
const FIRST_PART_SIZE: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 3;

pub struct S3Upload {
    store: S3,
    key: Key,
    held: BytesMut,
    size: u64,
    upload_id: Option<String>,
    sending: FuturesOrdered<futures::future::BoxFuture<'static, Result<CompletedPart>>>,
    sent: Vec<CompletedPart>,
}

impl S3Upload {
    pub fn new(store: S3, key: Key) -> Self {
        Self {
            store,
            key,
            held: BytesMut::new(),
            size: 0,
            upload_id: None,
            sending: FuturesOrdered::new(),
            sent: Vec::new(),
        }
    }

    fn parts(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    async fn start(&mut self) -> Result<String> {
        if let Some(id) = &self.upload_id {
            return Ok(id.clone());
        }
        let (store, key) = (&self.store, text_of(&self.key)?);
        let tries = std::sync::atomic::AtomicU32::new(0);
        let create = |client: aws_sdk_s3::Client| {
            tries.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            client.create_multipart_upload().bucket(&store.bucket).key(key).send()
        };
        let id = store.call(create).await?.upload_id.ok_or_else(|| Error::other("the server gave no upload id"))?;
        // A try whose reply was lost may have opened an upload too.
        if tries.into_inner() > 1
            && let Err(error) = abort_all_but(store, key, Some(&id)).await
        {
            tracing::warn!("an empty multipart upload to {} may be left open: {error}", self.key);
        }
        Ok(self.upload_id.insert(id).clone())
    }

    async fn send_part(&mut self, bytes: Bytes) -> Result<()> {
        let (id, number) = (self.start().await?, self.parts() as i32 + 1);
        self.wait_until_sending(PARTS_IN_FLIGHT - 1).await?;
        let (store, key) = (self.store.clone(), text_of(&self.key)?.to_owned());
        let task = tokio::spawn(async move {
            let request = |client: aws_sdk_s3::Client| {
                let request = client.upload_part().bucket(&store.bucket).key(&key).upload_id(&id).part_number(number);
                request.body(bytes.clone().into()).customize().config_override(store.for_sending(bytes.len())).send()
            };
            Ok(CompletedPart::builder().part_number(number).set_e_tag(store.call(request).await?.e_tag).build())
        });
        self.sending.push_back(Box::pin(joined(AbortOnDropHandle::new(task))));
        Ok(())
    }

    async fn wait_until_sending(&mut self, at_most: usize) -> Result<()> {
        while self.sending.len() > at_most
            && let Some(part) = self.sending.next().await
        {
            self.sent.push(part?);
        }
        Ok(())
    }
}

#[async_trait]
impl Upload for S3Upload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.held.extend_from_slice(&bytes);
        loop {
            let part_size = FIRST_PART_SIZE << (self.parts() / 1000);
            if self.held.len() <= part_size {
                return Ok(());
            }
            let part = self.held.split_to(part_size).freeze();
            self.send_part(part).await?;
        }
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        let rest = self.held.split().freeze();
        let Some(id) = self.upload_id.clone() else {
            let (store, key) = (&self.store, text_of(&self.key)?);
            let request = |client: aws_sdk_s3::Client| {
                let request = client.put_object().bucket(&store.bucket).key(key).body(rest.clone().into());
                request.customize().config_override(store.for_sending(rest.len())).send()
            };
            return store.call(request).await.map(drop);
        };
        self.send_part(rest).await?;
        self.wait_until_sending(0).await?;
        let Self { store, key, size, sent, .. } = *self;
        let (text, parts) = (text_of(&key)?, CompletedMultipartUpload::builder().set_parts(Some(sent)).build());
        let request = |client: aws_sdk_s3::Client| {
            let request = client.complete_multipart_upload().bucket(&store.bucket).key(text).upload_id(&id);
            request.multipart_upload(parts.clone()).send()
        };
        match store.call(request).await {
            // If the reply to an earlier try was lost, the upload is gone and the object is there.
            Err(error) if error.kind == ErrorKind::NotFound => match store.find(&key).await? {
                Some(found) if found.size == size => Ok(()),
                _ => Err(Error::other("the server dropped the upload")),
            },
            completed => completed.map(drop),
        }
    }
}

pub async fn abort_all(store: &S3, key: &str) -> Result<()> {
    abort_all_but(store, key, None).await
}

async fn abort_all_but(store: &S3, key: &str, spared: Option<&str>) -> Result<()> {
    let open = store.call(|client| client.list_multipart_uploads().bucket(&store.bucket).prefix(key).send()).await?;
    for upload in open.uploads().iter().filter(|upload| upload.key() == Some(key) && upload.upload_id() != spared) {
        let request = |client: aws_sdk_s3::Client| {
            client
                .abort_multipart_upload()
                .bucket(&store.bucket)
                .key(key)
                .set_upload_id(upload.upload_id.clone())
                .send()
        };
        match store.call(request).await {
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
