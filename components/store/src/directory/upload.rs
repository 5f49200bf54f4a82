//! Writes a file under a partial name, syncs it, and renames it into place.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use logbale_runtime::blocking;
use rustix::fs::OFlags;

use super::durability::Durability;
use crate::{Error, Result, Upload};

pub const PARTIAL_SUFFIX: &str = ".logbale-partial";
/// Smaller writes are held back, so that a small file takes one trip to a blocking thread.
const HELD_BYTES: usize = 256 << 10;

/// Whether `file_name` is that of an unfinished upload.
pub fn is_partial_file(file_name: &[u8]) -> bool {
    file_name.ends_with(PARTIAL_SUFFIX.as_bytes())
}

/// It follows from the path alone, so what a crash leaves can be found again.
pub fn partial_path(path: &Path) -> PathBuf {
    let hash = blake3::hash(path.file_name().unwrap_or_default().as_bytes());
    path.with_file_name(format!(".{}{PARTIAL_SUFFIX}", &hash.to_hex()[..32]))
}

/// A time before 1970 is not kept.
pub fn set_modified(file: &File, ns: i64) -> io::Result<()> {
    u64::try_from(ns).map_or(Ok(()), |ns| file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(ns)))
}

/// An open, locked partial file, which is removed unless it is renamed.
struct Partial {
    file: File,
    path: PathBuf,
    renamed: bool,
}

impl Partial {
    fn create(durability: &Durability, target: &Path) -> Result<Self> {
        let (path, directory) = (partial_path(target), target.parent().unwrap_or(target));
        let open = || -> Result<io::Result<File>> {
            durability.make_directories(directory)?;
            let no_follow = OFlags::NOFOLLOW.bits() as i32;
            Ok(OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .custom_flags(no_follow)
                .open(&path))
        };
        let file = match open() {
            Ok(Ok(file)) => file,
            _ => {
                durability.forget_directories();
                open()??
            }
        };
        let locked = !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
        let found = file.metadata()?;
        if !locked || fs::symlink_metadata(&path)?.ino() != found.ino() {
            return Err(Error::other("another process is writing it"));
        }
        if found.len() > 0 {
            file.set_len(0)?;
        }
        Ok(Self { file, path, renamed: false })
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if !self.renamed {
            // Whoever knows of the upload aborts it too, and reports a failure.
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub struct FileUpload {
    durability: Arc<Durability>,
    /// Becomes an error once a write has failed.
    path: Result<PathBuf>,
    modified_ns: Option<i64>,
    held: Vec<Bytes>,
    held_bytes: usize,
    partial: Option<Partial>,
}

impl FileUpload {
    pub fn new(durability: Arc<Durability>, path: Result<PathBuf>, modified_ns: Option<i64>) -> Self {
        Self { durability, path, modified_ns, held: Vec::new(), held_bytes: 0, partial: None }
    }

    /// The blocking work that writes what is held.
    fn flush(&mut self) -> impl FnOnce() -> Result<Partial> + use<> {
        let (durability, path, partial) = (self.durability.clone(), self.path.clone(), self.partial.take());
        let held = std::mem::take(&mut self.held);
        self.held_bytes = 0;
        move || {
            let partial = partial.map_or_else(|| Partial::create(&durability, &path?), Ok)?;
            held.iter().try_for_each(|bytes| durability.disk.write(&partial.file, bytes))?;
            Ok(partial)
        }
    }
}

#[async_trait]
impl Upload for FileUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.held_bytes += bytes.len();
        self.held.push(bytes);
        if self.held_bytes >= HELD_BYTES {
            let flushed = blocking(self.flush()).await;
            self.partial = Some(flushed.inspect_err(|error| self.path = Err(error.clone()))?);
        }
        Ok(())
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        let flush = self.flush();
        blocking(move || {
            let (mut partial, path) = (flush()?, self.path?);
            self.modified_ns.map(|ns| set_modified(&partial.file, ns)).transpose()?;
            let synced = self.durability.disk.sync(&partial.file, &path);
            synced.map_err(|error| Error::other(format!("cannot sync it: {error}")))?;
            fs::rename(&partial.path, &path)?;
            partial.renamed = true;
            self.durability.entry_changed(&path);
            Ok(())
        })
        .await
    }
}
