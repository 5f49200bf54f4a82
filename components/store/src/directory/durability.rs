//! Makes directories without syncing them, and syncs each changed one once, when a commit needs it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, Result};

/// Past this many, directories are forgotten. That costs syncs, never safety.
const MAX_KNOWN: usize = 1 << 16;

/// The calls on which durability rests, so that tests can fail or watch them.
pub trait Disk: Send + Sync {
    fn write(&self, mut file: &File, bytes: &[u8]) -> io::Result<()> {
        file.write_all(bytes)
    }

    /// Syncs the file or directory `file`, whose name is or will be `path`.
    fn sync(&self, file: &File, _path: &Path) -> io::Result<()> {
        file.sync_all()
    }

    /// Syncs everything on the file system that has `file`, and fails if any write there has since it was opened.
    fn sync_file_system(&self, file: &File) -> io::Result<()> {
        Ok(rustix::fs::syncfs(file)?)
    }
}

pub struct RealDisk;

impl Disk for RealDisk {}

pub struct UnsyncedDisk;

impl Disk for UnsyncedDisk {
    fn sync(&self, _: &File, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_file_system(&self, _: &File) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Directories {
    /// Those whose own entry, and every entry above, is synced or has its parent in `unsynced`.
    known: HashSet<PathBuf>,
    unsynced: BTreeSet<PathBuf>,
    /// A file on each device on which files have been given their first names, which changes those files too.
    file_systems: HashMap<u64, File>,
}

pub struct Durability {
    pub disk: Arc<dyn Disk>,
    directories: Mutex<Directories>,
    /// Held through a sync, so that a commit also waits for directories that another has taken.
    /// It keeps the first failure: the kernel drops what it could not write, and a second sync would succeed.
    failure: Mutex<Option<Error>>,
}

impl Durability {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, directories: Mutex::default(), failure: Mutex::default() }
    }

    /// Makes `directory` and those above it, and follows no symlink on the way.
    pub fn make_directories(&self, directory: &Path) -> Result<()> {
        let mut directories = self.directories.lock();
        if directories.known.len() > MAX_KNOWN {
            directories.known.clear();
        }
        let unknown: Vec<_> = directory.ancestors().take_while(|path| !directories.known.contains(*path)).collect();
        for path in unknown.into_iter().rev() {
            let made = DirBuilder::new().mode(0o700).create(path);
            if let Err(error) = made {
                match fs::symlink_metadata(path) {
                    Ok(found) if found.is_dir() => {}
                    Ok(found) => {
                        let what = if found.is_symlink() { "a symlink" } else { "a file" };
                        return Err(Error::other(format!("{} is {what}, not a directory", path.display())));
                    }
                    Err(_) => return Err(error.into()),
                }
            }
            // One that was already there may have been made just before a crash, and never synced.
            directories.unsynced.extend(path.parent().map(Path::to_owned));
            directories.known.insert(path.to_owned());
        }
        Ok(())
    }

    /// For when a known directory turns out to have been removed.
    pub fn forget_directories(&self) {
        self.directories.lock().known.clear();
    }

    /// Notes that `path` was added to its directory, or removed from it.
    pub fn entry_changed(&self, path: &Path) {
        let unsynced = &mut self.directories.lock().unsynced;
        if let Some(parent) = path.parent().filter(|parent| !unsynced.contains(*parent)) {
            unsynced.insert(parent.to_owned());
        }
    }

    pub fn file_system_changed(&self, device: u64, file: File) {
        self.directories.lock().file_systems.entry(device).or_insert(file);
    }

    pub fn sync_directories(&self) -> Result<()> {
        let mut failure = self.failure.lock();
        if let Some(error) = &*failure {
            return Err(error.clone());
        }
        let file_systems = std::mem::take(&mut self.directories.lock().file_systems);
        if let Err(error) = file_systems.values().try_for_each(|file| self.disk.sync_file_system(file)) {
            return Err(failure.insert(Error::other(format!("cannot sync its file system: {error}"))).clone());
        }
        let unsynced = std::mem::take(&mut self.directories.lock().unsynced);
        for path in unsynced.iter().rev() {
            if let Err(error) = self.sync_directory(path) {
                let message = format!("cannot sync the directory {}: {error}", path.display());
                return Err(failure.insert(Error::other(message)).clone());
            }
        }
        Ok(())
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, NotFound, PermissionDenied, ReadOnlyFilesystem};
        match File::open(path).and_then(|directory| self.disk.sync(&directory, path)) {
            // Gone, another user's, or on a file system that has nothing to sync.
            Err(error) if matches!(error.kind(), NotFound | PermissionDenied | InvalidInput | ReadOnlyFilesystem) => {
                Ok(())
            }
            outcome => outcome,
        }
    }
}
