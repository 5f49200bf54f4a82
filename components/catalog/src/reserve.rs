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

    /// Whether the disk has less room than `times` the reserve.
    pub(crate) fn is_disk_within(&self, times: u64) -> bool {
        statvfs(&self.catalog).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < times * self.wanted())
    }

    /// Gives the space up if the disk needs it.
    pub fn release_if_needed(&self) {
        if self.is_disk_within(1) {
            // If it is not there, the next write says that the disk is full.
            let _ = fs::remove_file(self.path());
        }
    }

    /// Sets the space aside, if the disk has room to spare.
    pub(crate) fn keep(&self) {
        let allocate = || -> io::Result<()> {
            let file = File::options().append(true).create(true).mode(0o600).open(self.path())?;
            Ok(fallocate(file, FallocateFlags::empty(), 0, self.wanted())?)
        };
        let is_short = fs::metadata(self.path()).map_or(true, |file| file.len() < self.wanted());
        // Not every file system can do this, and nothing but the way out of a full disk rests on it.
        if is_short && !self.is_disk_within(2) {
            let _ = allocate();
        }
    }
}
