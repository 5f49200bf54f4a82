//! A store over an S3 bucket, or a bucket on a server that speaks S3.

mod client;
mod delete;
mod list;
mod upload;

use std::ops::Range;
use std::sync::OnceLock;
use std::time::Instant;

use async_trait::async_trait;
use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::primitives::DateTime;
use bytes::Bytes;
use logbale_task_io::{Key, ObjectMeta, Service};

use crate::parts::PartUpload;
use crate::{
    Deletion, Doomed, Error, ErrorKind, GuardCost, PAGE, Pages, Result, Store, Upload, check_reply, lister,
    read_nothing, text_of, version_of,
};
pub use client::{S3, default_endpoint, load_defaults};

fn meta_of(key: Key, etag: Option<&str>, size: Option<i64>, modified: Option<&DateTime>) -> Result<ObjectMeta> {
    let (Some(etag), Some(Ok(size))) = (etag, size.map(u64::try_from)) else {
        return Err(Error::other(format!("the server gave no ETag or no size for {key}")));
    };
    let modified_ns = modified.and_then(|time| time.as_nanos().try_into().ok()).unwrap_or(0);
    Ok(ObjectMeta { key, version: version_of(etag).to_owned(), size, modified_ns })
}

/// GCS decodes an object with `Content-Encoding: gzip` unless that is accepted. It alters the header, which so is not signed.
#[derive(Debug)]
struct AsStored(Service);

impl Intercept for AsStored {
    fn name(&self) -> &'static str {
        "AsStored"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> std::result::Result<(), BoxError> {
        if self.0 == Service::Gcs {
            context.request_mut().headers_mut().insert("accept-encoding", "gzip");
        }
        Ok(())
    }
}

impl S3 {
    async fn read_once(&self, key: &str, version: Option<&str>, range: &Range<u64>) -> Result<Bytes> {
        let request = self.client().get_object().bucket(&self.bucket).key(key);
        let request = request.range(format!("bytes={}-{}", range.start, range.end - 1));
        let request = request.set_if_match(version.map(|version| format!("\"{version}\"")));
        let request = request.customize().interceptor(AsStored(self.service));
        let mut reply = request.send().await.map_err(|error| self.explain(error))?;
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

    /// Makes a lasting fault the object's own, if the bucket answers all the while.
    async fn blame(&self, key: &str, error: Error) -> Error {
        let answers = self.client().list_objects_v2().bucket(&self.bucket).prefix(key).max_keys(1).send().await.is_ok();
        if answers { Error::other(error.message) } else { error }
    }
}

#[async_trait]
impl Store for S3 {
    fn list_prefix(&self, prefix: &Key, after: Option<&Key>) -> Pages<'_> {
        lister::pages(self.clone(), prefix, after)
    }

    async fn head(&self, key: &Key) -> Result<ObjectMeta> {
        let text = text_of(key)?;
        let head = || self.call(|client| client.head_object().bucket(&self.bucket).key(text).send());
        let reply = match head().await {
            // A reply to HEAD has no body to say that credentials have expired. A listing waits until they are renewed.
            Err(error) if error.kind == ErrorKind::Other => {
                let _ = self
                    .call(|client| client.list_objects_v2().bucket(&self.bucket).prefix(text).max_keys(1).send())
                    .await;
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
        self.outages.outlast(read).await
    }

    fn upload(&self, key: &Key, _: Option<i64>) -> Box<dyn Upload> {
        Box::new(PartUpload::new(self.clone(), key.clone()))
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

    fn guard_cost(&self) -> GuardCost {
        if self.is_aws { GuardCost::Permission } else { GuardCost::Requests }
    }

    async fn abort_uploads(&self, key: &Key) -> Result<()> {
        upload::abort_all(self, text_of(key)?).await
    }
}
