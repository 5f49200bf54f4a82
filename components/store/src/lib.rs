//! Object stores behind one trait: S3, GCS, Azure Blob, a local directory, and memory.
//!
//! A store waits out its own outages, so its errors are final. This crate never touches SQL.

mod azure;
mod config;
mod deletion;
mod directory;
mod error;
mod lister;
mod memory;
mod parts;
mod piped;
mod registry;
mod s3;

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_task_io::{ArchiveName, Key, ObjectMeta, SavedSettings, Storage};

pub use config::StoreConfig;
pub use deletion::{Conditions, Deletion, Doomed, Writers};
pub use directory::{Directory, Disk, RealDisk};
pub use error::{Error, ErrorKind, Result, quote, root_cause};
pub use memory::{Memory, Operation};
pub use piped::Lent;
pub use registry::{Stores, host_name, local_location};

/// Whether `key` names something that logbale stores: an archive, a marker, a dataset's settings or an unfinished upload.
pub fn is_written_by_logbale(key: &Key) -> bool {
    let name = key.file_name();
    ArchiveName::of_file(name).is_some() || SavedSettings::is_file_name(name) || directory::is_partial_file(name)
}

/// A small object, whole.
#[derive(Clone, Debug)]
pub struct NewObject {
    pub key: Key,
    pub modified_ns: i64,
    pub bytes: Bytes,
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

pub type Pages<'a> = BoxStream<'a, Result<Vec<Listed>>>;

#[async_trait]
pub trait Store: Send + Sync {
    /// Pages of everything whose key starts with `prefix`, in no promised order. None is empty.
    /// A store for which that saves work leaves out the keys up to `after`.
    fn list_prefix(&self, prefix: &Key, after: Option<&Key>) -> Pages<'_>;

    /// Pages of everything that `scope` [covers](Key::covers).
    fn list(&self, scope: &Key) -> Pages<'_> {
        let directory = scope.as_directory();
        let exact = stream::iter((directory != *scope).then(|| scope.clone())).then(move |key| async move {
            match self.head(&key).await {
                Ok(object) => Ok(vec![Listed::Object(object)]),
                Err(error) if error.kind == ErrorKind::NotFound => Ok(Vec::new()),
                // A reply to HEAD does not say why it refuses, and so not whether the object is there. A listing does.
                Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Other) => {
                    let is_it = |listed: &Listed| matches!(listed, Listed::Object(object) if object.key == key);
                    match self.list_prefix(&key, None).try_next().await {
                        // A policy for `logs/*` denies `logs`.
                        Err(error) if error.kind == ErrorKind::Denied => Ok(Vec::new()),
                        page => Ok(page?.into_iter().flatten().filter(is_it).collect()),
                    }
                }
                Err(error) => Err(error),
            }
        });
        exact.try_filter(|page| std::future::ready(!page.is_empty())).chain(self.list_prefix(&directory, None)).boxed()
    }

    async fn head(&self, key: &Key) -> Result<ObjectMeta>;

    /// Exactly the bytes in `range`. If a `version` is given they are that version's, or the error
    /// is [`ErrorKind::Changed`].
    async fn read(&self, key: &Key, version: Option<&str>, range: Range<u64>) -> Result<Bytes>;

    /// As [`read`](Self::read), for parts of many objects, one after another. A [local](Self::is_local) store
    /// does that with less overhead.
    async fn read_each(&self, parts: Vec<(ObjectMeta, Range<u64>)>) -> Vec<Result<Bytes>> {
        let mut replies = Vec::new();
        for (meta, range) in parts {
            replies.push(self.read(&meta.key, Some(&meta.version), range).await);
        }
        replies
    }

    /// Starts an object, which appears whole when its upload finishes and replaces any other there.
    /// A store that can keeps `modified_ns` as its time.
    fn upload(&self, key: &Key, modified_ns: Option<i64>) -> Box<dyn Upload>;

    /// This store, but that its uploads are stored as `_storage` asks. `None` means that it has no such choices.
    fn storing_as(&self, _storage: &Storage) -> Option<Arc<dyn Store>> {
        None
    }

    /// Makes every finished upload durable.
    async fn sync(&self) -> Result<()>;

    /// Sends at most [`batch_size`](Self::batch_size) deletes, and gives each one's outcome, in order.
    /// Silence is waited out, and throttling is left to the caller.
    async fn delete(&self, batch: &[Doomed]) -> Vec<Deletion>;

    fn batch_size(&self) -> usize {
        PAGE
    }

    /// Whether a delete that names a version spares an object that is written even as it is sent.
    /// Finding out may take an empty object in `directory` for a moment.
    async fn guards_deletes(&self, _directory: &Key) -> Result<bool> {
        Ok(true)
    }

    /// As [`guards_deletes`](Self::guards_deletes), but only by a condition on the delete, and not by a version's id.
    async fn keeps_conditions(&self, directory: &Key) -> Result<bool> {
        self.guards_deletes(directory).await
    }

    fn conditions(&self) -> Conditions {
        Conditions::Free
    }

    /// Only a file can be open. What its writer wrote after it was deleted would be lost.
    async fn writers(&self, _key: &Key) -> Result<Writers> {
        Ok(Writers::None)
    }

    /// As [`delete`](Self::delete), but it fails for an object that has gained a [writer](Self::writers).
    async fn delete_sources(&self, batch: &[Doomed]) -> Vec<Deletion> {
        self.delete(batch).await
    }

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

    /// Puts many small objects at once, if the store has a faster way than one by one, and says of each whether it has.
    /// It leaves any whose key is taken or that it has trouble with. The caller then uploads those, and learns why.
    async fn put_new(&self, objects: Vec<NewObject>) -> Vec<bool> {
        vec![false; objects.len()]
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

/// The class and the tags, as a query string, that `key` is to have. Only an archive has any.
fn class_and_tags(storage: &Storage, key: &Key) -> (Option<String>, Option<String>) {
    let name = key.file_name();
    if ArchiveName::of_file(name).is_none() || name.ends_with(ArchiveName::MARKER_SUFFIX.as_bytes()) {
        return (None, None);
    }
    let encoded = |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
    let tags = storage.tags.iter().map(|(key, value)| format!("{}={}", encoded(key), encoded(value)));
    (storage.class.clone(), tags.reduce(|all, tag| format!("{all}&{tag}")))
}

fn text_of(key: &Key) -> Result<&str> {
    str::from_utf8(key).map_err(|_| Error::other("a key in a bucket must be UTF-8"))
}

/// A read of no bytes, which HTTP cannot ask for.
async fn read_nothing(store: &impl Store, key: &Key, version: Option<&str>) -> Result<Bytes> {
    let found = store.head(key).await?;
    if version.is_some_and(|version| version != found.version) { Err(Error::changed()) } else { Ok(Bytes::new()) }
}

/// Checks the ETag and the length of a reply to a ranged GET. Some servers ignore the condition.
fn check_reply(etag: Option<&str>, version: Option<&str>, sent: Option<u64>, range: &Range<u64>) -> Result<()> {
    match sent.map(|sent| sent.cmp(&(range.end - range.start))) {
        _ if etag.zip(version).is_some_and(|(etag, version)| version_of(etag) != version) => Err(Error::changed()),
        Some(Ordering::Less) => Err(Error::too_short()),
        Some(Ordering::Greater) => Err(Error::other("the server ignores byte ranges")),
        _ => Ok(()),
    }
}

fn version_of(etag: &str) -> &str {
    etag.trim_matches('"')
}

/// How many entries a page of a listing holds, where the store leaves that to us.
const PAGE: usize = 1000;
