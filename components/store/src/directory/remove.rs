//! Unlinks files, and follows no symlink on the way to them.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, fstat, openat, unlinkat};

use super::durability::Durability;
use super::version_of;
use crate::{Doomed, Error, Result};

pub struct Remover<'a> {
    durability: &'a Durability,
    /// The directory of the last file, which is most often that of the next.
    last: Option<(PathBuf, OwnedFd)>,
}

fn open_in(directory: impl std::os::fd::AsFd, name: &std::ffi::OsStr) -> io::Result<OwnedFd> {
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

    pub fn remove(&mut self, path: &Path, doomed: &Doomed) -> Result<()> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or_else(|| Error::other("it is not a file"))?;
        let (_, directory) = match self.last.take().filter(|(last, _)| last == parent) {
            Some(last) => self.last.insert(last),
            None => self.last.insert((parent.to_owned(), open_directory(parent)?)),
        };
        let found = version_of(&File::from(open_in(&*directory, name)?).metadata()?);
        if doomed.version.as_deref().is_some_and(|version| without_change_time(version) != without_change_time(&found))
        {
            return Err(Error::changed());
        }
        unlinkat(directory, name, AtFlags::empty()).map_err(io::Error::from)?;
        self.durability.entry_changed(path);
        Ok(())
    }
}
