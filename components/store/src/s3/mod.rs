//! A store over an S3 bucket, or a bucket on a server that speaks S3.

mod client;
mod delete;
mod environment;
mod headers;
mod list;
mod upload;

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use async_trait::async_trait;
use aws_sdk_s3::operation::head_object::HeadObjectOutput;
use aws_sdk_s3::primitives::DateTime;
use bytes::Bytes;
use logbale_task_io::{Key, ObjectMeta, Service, Storage};

use crate::parts::PartUpload;
use crate::{
    Conditions, Deletion, Doomed, Error, ErrorKind, PAGE, Pages, Result, Store, Upload, check_reply, lister,
    read_nothing, text_of, version_of,
};
pub use client::S3;
pub use environment::{Transport, default_endpoint};
use headers::AsStored;

fn meta_of(key: Key, etag: Option<&str>, size: Option<i64>, modified: Option<&DateTime>) -> Result<ObjectMeta> {
    let (Some(etag), Some(Ok(size))) = (etag, size.map(u64::try_from)) else {
        return Err(Error::other(format!("the server gave no ETag or no size for {key}")));
    };
    let modified_ns = modified.and_then(|time| time.as_nanos().try_into().ok()).unwrap_or(0);
    Ok(ObjectMeta { key, version: version_of(etag).to_owned(), size, modified_ns })
}

impl S3 {
    async fn read_once(&self, key: &str, version: Option<&str>, range: &Range<u64>) -> Result<Bytes> {
        let request = |client: aws_sdk_s3::Client| {
            let request = client.get_object().bucket(&self.bucket).key(key);
            let request = request.range(format!("bytes={}-{}", range.start, range.end - 1));
            let request = request.set_if_match(version.map(|version| format!("\"{version}\"")));
            request.customize().interceptor(AsStored::Get(self.service)).send()
        };
        let mut reply = self.send(request).await?;
        check_reply(reply.e_tag(), version, reply.content_length().map(|sent| sent as u64), range)?;
        let len = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            match tokio::time::timeout(self.timeout, reply.body.next()).await {
                Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
                Ok(_) => return Err(self.faulty("a download ended early")),
                Err(_) => return Err(self.unavailable("a download stalled")),
            }
        }
        if bytes.len() > len { Err(Error::other("the server ignores byte ranges")) } else { Ok(bytes.into()) }
    }

    async fn head_once(&self, key: &str) -> Result<HeadObjectOutput> {
        let as_stored = AsStored::Head(self.service);
        self.send(|client| client.head_object().bucket(&self.bucket).key(key).customize().interceptor(as_stored).send())
            .await
    }

    /// The least listing that whoever may list `key` is allowed.
    async fn glance_at(&self, key: &str) -> Result<()> {
        self.send(|client| client.list_objects_v2().bucket(&self.bucket).prefix(self.listable(key)).max_keys(1).send())
            .await
            .map(drop)
    }

    /// Makes a lasting fault the object's own, if the bucket answers all the while.
    async fn blame(&self, key: &str, error: Error) -> Error {
        if self.glance_at(key).await.is_ok() { Error::other(error.message) } else { error }
    }
}

#[async_trait]
impl Store for S3 {
    fn list_prefix(&self, prefix: &Key, after: Option<&Key>) -> Pages<'_> {
        lister::pages(self.clone(), prefix, after)
    }

    async fn head(&self, key: &Key) -> Result<ObjectMeta> {
        let text = text_of(key)?;
        let head = || self.outages.until_answered(|| self.head_once(text));
        let reply = match head().await {
            // A reply to HEAD has no body to say that credentials have expired. A listing waits until they are renewed.
            Err(error) if error.kind == ErrorKind::Other => {
                let _ = self.outages.until_answered(|| self.glance_at(text)).await;
                head().await?
            }
            reply => reply?,
        };
        meta_of(key.clone(), reply.e_tag(), reply.content_length(), reply.last_modified())
    }

    async fn read(&self, key: &Key, version: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return read_nothing(self, key, version).await;
        }
        let (key, faulty_since) = (text_of(key)?, OnceLock::new());
        let read = || async {
            match self.read_once(key, version, &range).await {
                Err(error)
                    if error.kind == ErrorKind::Faulty
                        && faulty_since.get_or_init(Instant::now).elapsed() > 2 * self.timeout =>
                {
                    Err(self.blame(key, error).await)
                }
                outcome => outcome,
            }
        };
        self.outages.until_answered(read).await
    }

    fn upload(&self, key: &Key, _: Option<i64>) -> Box<dyn Upload> {
        Box::new(PartUpload::new(self.clone(), key.clone()))
    }

    fn storing_as(&self, storage: &Storage) -> Option<Arc<dyn Store>> {
        let (mut store, kms_key_id) =
            (self.clone(), storage.kms_key_id.as_ref().or(self.storage.kms_key_id.as_ref()).cloned());
        store.storage = Storage { kms_key_id, ..storage.clone() };
        Some(Arc::new(store))
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, batch: &[Doomed]) -> Vec<Deletion> {
        self.delete_batch(batch).await
    }

    fn batch_size(&self) -> usize {
        if self.service == Service::Gcs { delete::SINGLES } else { PAGE }
    }

    async fn guards_deletes(&self, directory: &Key) -> Result<bool> {
        // A no is not kept, since turning on versioning makes it a yes.
        let find = || async { self.find_guard(directory).await.map_err(Some)?.ok_or(None) };
        self.guard.get_or_try_init(find).await.map_or_else(|error| error.map_or(Ok(false), Err), |_| Ok(true))
    }

    async fn keeps_conditions(&self, directory: &Key) -> Result<bool> {
        Ok(self.guards_deletes(directory).await? && self.guard.get() != Some(&delete::Guard::VersionIds))
    }

    fn conditions(&self) -> Conditions {
        Conditions::Costly
    }

    async fn abort_uploads(&self, key: &Key) -> Result<()> {
        upload::abort_all(self, text_of(key)?).await
    }
}
