//! The files that programs on this machine have open for writing, as far as this user may see.
//!
//! A logger can be silent for hours. If its file were unlinked, what it wrote next would be lost.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use logbale_task_io::Key;

/// Their devices and inodes.
#[derive(Default)]
pub struct OpenFiles(HashSet<(u64, u64)>);

impl OpenFiles {
    pub fn for_writing() -> Self {
        let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
        let descriptors = entries(Path::new("/proc")).flat_map(|process| entries(&process.path().join("fd")));
        // A descriptor's link has the owner's write bit if it is open for writing.
        let writing = descriptors.filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
        Self(writing.filter_map(|link| fs::metadata(link.path()).ok()).map(|file| (file.dev(), file.ino())).collect())
    }

    pub fn has(&self, key: &Key) -> bool {
        let file = || fs::symlink_metadata(Path::new("/").join(OsStr::from_bytes(key)));
        !self.0.is_empty() && file().is_ok_and(|file| self.0.contains(&(file.dev(), file.ino())))
    }
}
