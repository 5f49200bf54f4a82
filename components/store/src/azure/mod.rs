//! A store over an Azure Blob container.

mod client;
mod delete;
mod list;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
pub use client::Azure;
use client::{Call, header};
use http::Method;
use logbale_task_io::{Key, ObjectMeta, Storage};
use md5::{Digest, Md5};

use crate::parts::{PartUpload, Parts};
use crate::{
    Deletion, Doomed, Error, Pages, Result, Store, Upload, check_reply, class_and_tags, lister, read_nothing,
    version_of,
};

fn meta_of(key: Key, etag: Option<&str>, size: Option<&str>, modified: Option<&str>) -> Result<ObjectMeta> {
    let (Some(etag), Some(Ok(size))) = (etag, size.map(str::parse)) else {
        return Err(Error::other(format!("the server gave no ETag or no size for {key}")));
    };
    let modified = modified.and_then(|time| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(time).ok());
    let modified_ns = modified.and_then(|time| time.as_nanosecond().try_into().ok()).unwrap_or(0);
    Ok(ObjectMeta { key, version: version_of(etag).to_owned(), size, modified_ns })
}

impl Azure {
    /// A PUT whose bytes the server checks.
    fn putting(&self, key: &Key, bytes: Bytes) -> Result<Call> {
        Ok(self
            .on_blob(Method::PUT, key)?
            .header("content-md5", BASE64_STANDARD.encode(Md5::digest(&bytes)))
            .body(bytes))
    }

    /// The same, for the PUT that makes the blob.
    fn placing(&self, key: &Key, bytes: Bytes) -> Result<Call> {
        let (tier, tags) = class_and_tags(&self.storage, key);
        Ok(self.putting(key, bytes)?.header("x-ms-access-tier", tier).header("x-ms-tags", tags))
    }
}

impl Parts for Azure {
    async fn put_whole(&self, key: &Key, bytes: Bytes) -> Result<()> {
        self.call(&self.placing(key, bytes)?.header("x-ms-blob-type", "BlockBlob".to_owned())).await.map(drop)
    }

    /// Azure has no uploads, only blocks. The id keeps those of two writers apart.
    async fn open_upload(&self, _: &Key) -> Result<String> {
        Ok(uuid::Uuid::new_v4().simple().to_string())
    }

    async fn put_part(&self, key: &Key, id: &str, number: usize, bytes: Bytes) -> Result<String> {
        let block = BASE64_STANDARD.encode(format!("{id}{number:07}"));
        self.call(&self.putting(key, bytes)?.query("comp", "block").query("blockid", &block)).await.map(|_| block)
    }

    async fn complete(&self, key: &Key, _: &str, blocks: Vec<String>, _: u64) -> Result<()> {
        let blocks: String = blocks.iter().map(|block| format!("<Latest>{block}</Latest>")).collect();
        let list = format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{blocks}</BlockList>"#);
        self.call(&self.placing(key, list.into())?.query("comp", "blocklist")).await.map(drop)
    }
}

#[async_trait]
impl Store for Azure {
    fn list_prefix(&self, prefix: &Key, after: Option<&Key>) -> Pages<'_> {
        lister::pages(self.clone(), prefix, after)
    }

    async fn head(&self, key: &Key) -> Result<ObjectMeta> {
        let reply = self.call(&self.on_blob(Method::HEAD, key)?).await?;
        let header = |name| header(reply.headers(), name);
        if header("x-ms-meta-hdi_isfolder") == Some("true") {
            return Err(Error::other("it is a directory"));
        }
        meta_of(key.clone(), header("etag"), header("content-length"), header("last-modified"))
    }

    async fn read(&self, key: &Key, version: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return read_nothing(self, key, version).await;
        }
        let call =
            self.on_blob(Method::GET, key)?.header("x-ms-range", format!("bytes={}-{}", range.start, range.end - 1));
        let reply = self.call(&call.header("if-match", version.map(|version| format!("\"{version}\"")))).await?;
        check_reply(header(reply.headers(), "etag"), version, Some(reply.body().len() as u64), &range)?;
        Ok(reply.into_body())
    }

    fn upload(&self, key: &Key, _: Option<i64>) -> Box<dyn Upload> {
        Box::new(PartUpload::new(self.clone(), key.clone()))
    }

    fn storing_as(&self, storage: &Storage) -> Option<Arc<dyn Store>> {
        let mut store = self.clone();
        store.storage = storage.clone();
        Some(Arc::new(store))
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, batch: &[Doomed]) -> Vec<Deletion> {
        self.delete_batch(batch).await
    }

    fn batch_size(&self) -> usize {
        256
    }

    /// Azure has no call for this. It drops uncommitted blocks by itself, after a week.
    async fn abort_uploads(&self, _: &Key) -> Result<()> {
        Ok(())
    }
}
