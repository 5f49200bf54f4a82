//! Object stores behind one trait: S3, a local directory, and memory.
//!
//! A store waits out its own outages, so its errors are final. This crate never touches SQL.

mod directory;
mod error;
mod memory;
mod registry;
mod s3;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use logbale_task_io::{ArchiveName, Key, ObjectMeta};

pub use directory::{Directory, Disk, RealDisk};
pub use error::{Error, ErrorKind, Result};
pub use memory::{Memory, Operation};
pub use registry::{StoreConfig, Stores, local_location};

/// Whether `key` names something that logbale stores: an archive, a marker or an unfinished upload.
pub fn is_written_by_logbale(key: &Key) -> bool {
    ArchiveName::of_file(key.file_name()).is_some() || directory::is_partial_file(key.file_name())
}

/// Something that a listing came across.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listed {
    Object(ObjectMeta),
    /// Not a regular file: a symlink, socket or the like.
    Skipped {
        key: Key,
        what: &'static str,
    },
    /// A file or directory that may hold logs and cannot be looked at.
    Unreadable {
        key: Key,
        reason: String,
    },
}

/// What became of one key of a batch delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// The store confirmed that the key is gone, whether or not it was there.
    Gone,
    Failed(String),
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Pages of everything that `scope` [covers](Key::covers), in no promised order.
    fn list(&self, scope: &Key) -> BoxStream<'_, Result<Vec<Listed>>>;

    async fn head(&self, key: &Key) -> Result<ObjectMeta>;

    /// Exactly the bytes in `range`. If a `version` is given they are that version's, or the error
    /// is [`ErrorKind::Changed`].
    async fn read(&self, key: &Key, version: Option<&str>, range: Range<u64>) -> Result<Bytes>;

    /// Starts an object, which appears whole when its upload finishes and replaces any other there.
    /// A store that can keeps `modified_ns` as its time.
    fn upload(&self, key: &Key, modified_ns: Option<i64>) -> Box<dyn Upload>;

    /// Makes every finished upload durable.
    async fn sync(&self) -> Result<()>;

    /// Gives each key's outcome, in the order of `keys`.
    async fn delete(&self, keys: &[Key]) -> Vec<Deletion>;

    /// Removes whatever unfinished uploads to `key` have left.
    async fn abort_uploads(&self, key: &Key) -> Result<()>;

    /// Whether requests are so cheap that small ones, made just in time, do best.
    fn is_local(&self) -> bool {
        false
    }

    async fn put(&self, key: &Key, bytes: Bytes) -> Result<()> {
        let mut upload = self.upload(key, None);
        upload.write(bytes).await?;
        upload.finish().await
    }

    /// As [`head`](Self::head), but absence is no error.
    async fn find(&self, key: &Key) -> Result<Option<ObjectMeta>> {
        match self.head(key).await {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }
}

#[async_trait]
pub trait Upload: Send {
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    async fn finish(self: Box<Self>) -> Result<()>;
}

/// How many entries a page of a listing holds, where the store leaves that to us.
const PAGE: usize = 1000;
