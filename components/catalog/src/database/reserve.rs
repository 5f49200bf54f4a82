//! Disk space that is set aside beside an SQLite catalog. Deleting an archive starts with a write to the catalog,
//! so without it a full disk would stay full.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

/// Deleting a dataset rewrites up to about a quarter of the catalog.
const SHARE_OF_CATALOG: u64 = 4;
const LEAST: u64 = 1 << 20;
const MOST: u64 = 64 << 20;
const ONE_WRITE: u64 = 64 << 10;

#[derive(Clone)]
pub struct Reserve {
    catalog: PathBuf,
}

impl Reserve {
    pub fn beside(catalog: &Path) -> Self {
        Self { catalog: catalog.to_owned() }
    }

    pub fn path(&self) -> PathBuf {
        self.catalog.with_extension("reserve")
    }

    fn wanted(&self) -> u64 {
        (fs::metadata(&self.catalog).map_or(0, |file| file.len()) / SHARE_OF_CATALOG).clamp(LEAST, MOST)
    }

    fn free_bytes(&self) -> u64 {
        statvfs(&self.catalog).map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize)
    }

    /// Whether the disk has less room than `times` the reserve.
    pub(crate) fn is_disk_within(&self, times: u64) -> bool {
        self.free_bytes() < times * self.wanted()
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        self.free_bytes() < ONE_WRITE
    }

    /// Gives the space up if the disk needs it. The file stays, to say that the space is owed.
    pub fn release_if_needed(&self) {
        if self.is_disk_within(1) {
            // If it is not there, the next write says that the disk is full.
            let _ = File::options().write(true).truncate(true).open(self.path());
        }
    }

    /// Takes back what it can of the space that it gave up, before another program does.
    pub(crate) fn reclaim(&self) {
        if let Ok(file) = fs::metadata(self.path())
            && file.len() < LEAST
        {
            self.allocate(self.wanted().min(self.free_bytes().saturating_add(file.len())));
        }
    }

    /// Sets the space aside, if the disk has room to spare.
    pub(crate) fn keep(&self) {
        if !fs::metadata(self.path()).is_ok_and(|file| file.len() >= self.wanted()) && !self.is_disk_within(2) {
            self.allocate(self.wanted());
        }
    }

    fn allocate(&self, len: u64) {
        let file = File::options().append(true).create(true).mode(0o600).open(self.path());
        // Not every file system can do this, and nothing but the way out of a full disk rests on it.
        let _ = file.and_then(|file| fallocate(file, FallocateFlags::empty(), 0, len).map_err(io::Error::from));
    }
}
