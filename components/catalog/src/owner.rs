//! Who holds a job or a staged archive, and whether they are alive.
//!
//! An owner is alive while it holds the lock on its file, so a crash shows at once.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::sql::Arg;
use crate::{Catalog, Result};

/// A file this new may be one whose owner has yet to lock it.
const NEWBORN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(Uuid);

impl FromStr for Owner {
    type Err = uuid::Error;

    fn from_str(text: &str) -> std::result::Result<Self, uuid::Error> {
        text.parse().map(Self)
    }
}

impl From<Owner> for Arg {
    fn from(owner: Owner) -> Self {
        owner.0.to_string().into()
    }
}

pub struct Owners {
    directory: PathBuf,
    own: Owner,
    /// Taken when first needed, so that reading a catalog writes nothing.
    lock: Mutex<Option<File>>,
}

impl Owners {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, own: Owner(Uuid::new_v4()), lock: Mutex::default() }
    }

    fn path(&self, owner: Owner) -> PathBuf {
        self.directory.join(owner.0.to_string())
    }

    /// This process's name, which it may write into rows once this has returned.
    pub fn enlist(&self) -> Result<Owner> {
        let mut lock = self.lock.lock();
        if lock.is_none() {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            let file = File::create(self.path(self.own))?;
            file.lock()?;
            *lock = Some(file);
        }
        Ok(self.own)
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        if self.lock.get_mut().is_some() {
            // One that stays is removed by `forget_dead_owners`.
            let _ = fs::remove_file(self.path(self.own));
        }
    }
}

impl Catalog {
    pub fn is_own(&self, owner: Owner) -> bool {
        owner == self.owners().own
    }

    pub fn is_alive(&self, owner: Owner) -> Result<bool> {
        let file = match File::open(self.owners().path(owner)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Removes the lock files that crashes have left.
    pub fn forget_dead_owners(&self) -> Result<()> {
        for entry in fs::read_dir(&self.owners().directory).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            if let Some(Ok(owner)) = entry.file_name().to_str().map(Owner::from_str)
                && age.is_some_and(|age| age > NEWBORN)
                && !self.is_alive(owner)?
            {
                // Another process may have got there first.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}
