//! Unlinks files, and follows no symlink on the way to them.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, fstat, openat, renameat_with, unlinkat};
use rustix::io::Errno;

use super::durability::Durability;
use super::lease::Lease;
use super::upload::partial_path;
use super::version_of;
use crate::{Doomed, Error, Result, Writers};

pub struct Remover<'a> {
    durability: &'a Durability,
    /// The directory of the last file, which is most often that of the next.
    last: Option<(PathBuf, OwnedFd)>,
}

fn open_in(directory: impl std::os::fd::AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    Ok(openat(directory, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}

fn open_directory(path: &Path) -> Result<OwnedFd> {
    path.iter().try_fold(open_in(CWD, "/".as_ref())?, |above, name| {
        let opened = open_in(above, name)?;
        match FileType::from_raw_mode(fstat(&opened).map_err(io::Error::from)?.st_mode) {
            FileType::Directory => Ok(opened),
            FileType::Symlink => Err(Error::other(format!("{} on its path is a symlink", name.display()))),
            _ => Err(Error::not_found()),
        }
    })
}

/// Unlinking one of a file's names moves the change time that they all share.
fn without_change_time(version: &str) -> &str {
    version.rsplit_once(':').map_or(version, |(rest, _)| rest)
}

impl<'a> Remover<'a> {
    pub fn new(durability: &'a Durability) -> Self {
        Self { durability, last: None }
    }

    /// The directory that `path` is in, and its name there.
    fn find<'p>(&mut self, path: &'p Path) -> Result<(&OwnedFd, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(|| Error::other("it is not a file"))?;
        let (_, directory) = match self.last.take().filter(|(last, _)| last == parent) {
            Some(last) => self.last.insert(last),
            None => self.last.insert((parent.to_owned(), open_directory(parent)?)),
        };
        Ok((directory, name))
    }

    pub fn remove(&mut self, path: &Path, doomed: &Doomed) -> Result<()> {
        let (directory, name) = self.find(path)?;
        require_version(directory, name, doomed)?;
        unlinkat(directory, name, AtFlags::empty()).map_err(io::Error::from)?;
        self.durability.entry_changed(path);
        Ok(())
    }

    /// As [`remove`](Self::remove), but it spares a file that a program opens for writing at any point.
    ///
    /// The file first leaves its name. A writer who came before that has broken the lease, and gets the file back.
    /// One who comes later finds no file, and makes a new one.
    pub fn remove_source(&mut self, path: &Path, doomed: &Doomed) -> Result<()> {
        let (durability, aside) = (self.durability, partial_path(path));
        let ((directory, name), aside) = (self.find(path)?, aside.file_name().unwrap_or_default());
        let put_back = || renameat_with(directory, aside, directory, name, RenameFlags::NOREPLACE);
        // This undoes what a crash left half done. There is seldom anything to undo.
        let _ = put_back();
        let has_writer = || Error::other("a program has just opened it for writing");
        let lease = match Lease::take(directory, name)? {
            Ok(lease) => lease,
            Err(Writers::Some) => return Err(has_writer()),
            // The caller has asked about its writers, and has the user's word.
            Err(Writers::Unknown) => return self.remove(path, doomed),
            Err(_) => return Err(Error::other("it is now another user's")),
        };
        require_version(directory, name, doomed)?;
        match renameat_with(directory, name, directory, aside, RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => {
                return Err(Error::other(format!("an earlier file of its name is still there as {}", aside.display())));
            }
            renamed => renamed.map_err(io::Error::from)?,
        }
        durability.entry_changed(path);
        let unlinked = match require_version(directory, aside, doomed) {
            Ok(()) if !lease.holds() => Err(has_writer()),
            Ok(()) => unlinkat(directory, aside, AtFlags::empty()).map_err(|error| io::Error::from(error).into()),
            changed => changed,
        };
        if unlinked.is_err() && put_back().is_err() {
            return Err(Error::other(format!("it was in use, and is now called {}", aside.display())));
        }
        unlinked
    }
}

fn require_version(directory: &OwnedFd, name: &OsStr, doomed: &Doomed) -> Result<()> {
    let found = version_of(&File::from(open_in(directory, name)?).metadata()?);
    let differs = |version: &str| without_change_time(version) != without_change_time(&found);
    if doomed.version.as_deref().is_some_and(differs) { Err(Error::changed()) } else { Ok(()) }
}
