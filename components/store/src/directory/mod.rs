//! A store over a local directory.

mod batch;
mod durability;
mod lease;
mod list;
mod remove;
mod upload;

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use logbale_runtime::blocking;
use logbale_task_io::{Key, ObjectMeta};
use rustix::fs::{CWD, Mode, OFlags};

use crate::{Deletion, Doomed, Error, NewObject, Pages, Result, Store, Upload, Writers};
use durability::Durability;
pub use durability::{Disk, RealDisk};
use lease::Lease;
use remove::Remover;
pub use upload::{PARTIAL_SUFFIX, is_partial_file};

#[derive(Clone)]
pub struct Directory {
    root: PathBuf,
    durability: Arc<Durability>,
}

impl Directory {
    /// A store whose keys are paths under `root`, which is absolute and free of symlinks.
    pub fn new(root: PathBuf) -> Self {
        Self::on_disk(root, Arc::new(RealDisk))
    }

    /// A store that leaves writing back to the operating system, as `cp` and `tar` do.
    pub fn unsynced(root: PathBuf) -> Self {
        Self::on_disk(root, Arc::new(durability::UnsyncedDisk))
    }

    pub fn on_disk(root: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self { root, durability: Arc::new(Durability::new(disk)) }
    }

    /// Makes the root, and has the next sync cover every directory above it.
    pub fn create_root(&self) -> Result<()> {
        self.durability.make_directories(&self.root)
    }

    /// The path of `key`. One that the file system would take for another key is refused.
    fn path(&self, key: &[u8]) -> Result<PathBuf> {
        if key.is_empty() {
            return Ok(self.root.clone());
        }
        if key.split(|&byte| byte == b'/').any(|name| matches!(name, b"" | b"." | b"..")) {
            return Err(Error::other("the key cannot be a path"));
        }
        Ok(self.root.join(OsStr::from_bytes(key)))
    }

    async fn remove_each(
        &self,
        batch: &[Doomed],
        remove: fn(&mut Remover<'_>, &Path, &Doomed) -> Result<()>,
    ) -> Vec<Deletion> {
        let (store, batch) = (self.clone(), batch.to_vec());
        blocking(move || {
            let mut remover = Remover::new(&store.durability);
            let removals: Vec<_> =
                batch.iter().map(|doomed| remove(&mut remover, &store.path(&doomed.key)?, doomed)).collect();
            let synced = store.durability.sync_directories();
            removals.into_iter().map(|removal| synced.clone().and(removal).into()).collect()
        })
        .await
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The change time is part of a version because a program can set the modification time back.
fn version_of(file: &Metadata) -> String {
    let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
    format!("{}:{}:{}:{}", file.len(), file.ino(), nanoseconds(modified), nanoseconds(changed))
}

fn nanoseconds((seconds, nanoseconds): (i64, i64)) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds)
}

fn meta_of(key: Key, file: &Metadata) -> ObjectMeta {
    ObjectMeta {
        key,
        version: version_of(file),
        size: file.len(),
        modified_ns: nanoseconds((file.mtime(), file.mtime_nsec())),
    }
}

fn read(path: PathBuf, version: Option<String>, range: Range<u64>) -> Result<Bytes> {
    // Without NONBLOCK, a FIFO swapped in for the file would hang the open.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from)?);
    let len = range.end - range.start;
    let mut bytes = Vec::with_capacity(len as usize);
    let sought = if range.start == 0 { Ok(0) } else { file.seek(SeekFrom::Start(range.start)) };
    // A file in /proc has content, and says that it is empty.
    let is_said_empty = range.end == 0 && file.metadata()?.len() == 0;
    let outcome = sought.and_then(|_| (&file).take(len + u64::from(is_said_empty)).read_to_end(&mut bytes));
    // Checked after the read, so that a write during it shows too.
    if let Some(version) = version
        && version != version_of(&file.metadata()?)
    {
        return Err(Error::changed());
    }
    match (outcome? as u64).cmp(&len) {
        Ordering::Equal => Ok(bytes.into()),
        Ordering::Less => Err(Error::too_short()),
        Ordering::Greater => Err(Error::other("it has content but no size; copy it to an ordinary file first")),
    }
}

#[async_trait]
impl Store for Directory {
    fn is_local(&self) -> bool {
        true
    }

    fn list_prefix(&self, prefix: &Key, _: Option<&Key>) -> Pages<'_> {
        list::pages(self, &prefix.parent(), Some(prefix.file_name().to_vec()))
    }

    fn list(&self, scope: &Key) -> Pages<'_> {
        list::pages(self, scope, None)
    }

    async fn head(&self, key: &Key) -> Result<ObjectMeta> {
        let (key, path) = (key.clone(), self.path(key)?);
        match blocking(move || fs::symlink_metadata(path)).await {
            Ok(file) if file.is_file() => Ok(meta_of(key, &file)),
            Ok(_) => Err(Error::other("it is not a regular file")),
            Err(error) if is_absence(&error) => Err(Error::not_found()),
            Err(error) => Err(error.into()),
        }
    }

    async fn read(&self, key: &Key, version: Option<&str>, range: Range<u64>) -> Result<Bytes> {
        let (path, version) = (self.path(key)?, version.map(str::to_owned));
        blocking(move || read(path, version, range)).await
    }

    async fn read_each(&self, parts: Vec<(ObjectMeta, Range<u64>)>) -> Vec<Result<Bytes>> {
        let store = self.clone();
        let read = move |(meta, range): (ObjectMeta, _)| read(store.path(&meta.key)?, Some(meta.version), range);
        blocking(move || parts.into_iter().map(read).collect()).await
    }

    fn upload(&self, key: &Key, modified_ns: Option<i64>) -> Box<dyn Upload> {
        Box::new(upload::FileUpload::new(self.durability.clone(), self.path(key), modified_ns))
    }

    async fn put_new(&self, objects: Vec<NewObject>) -> Vec<bool> {
        let store = self.clone();
        blocking(move || store.put_in_batches(&objects)).await
    }

    async fn sync(&self) -> Result<()> {
        let durability = self.durability.clone();
        blocking(move || durability.sync_directories()).await
    }

    async fn delete(&self, batch: &[Doomed]) -> Vec<Deletion> {
        self.remove_each(batch, |remover, path, doomed| remover.remove(path, doomed)).await
    }

    async fn delete_sources(&self, batch: &[Doomed]) -> Vec<Deletion> {
        self.remove_each(batch, |remover, path, doomed| remover.remove_source(path, doomed)).await
    }

    async fn writers(&self, key: &Key) -> Result<Writers> {
        let path = self.path(key)?;
        blocking(move || Ok(Lease::take(CWD, path.as_os_str())?.err().unwrap_or(Writers::None))).await
    }

    async fn abort_uploads(&self, key: &Key) -> Result<()> {
        let (store, partial, doomed) = (self.clone(), upload::partial_path(&self.path(key)?), Doomed::any(key.clone()));
        match blocking(move || Remover::new(&store.durability).remove(&partial, &doomed)).await {
            Err(error) if error.kind == crate::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}
