//! Who holds a job, a staged archive or a duty, and whether they are alive.
//!
//! Beside SQLite, an owner is alive while it holds the lock on its file, so a crash shows at once.
//! On a database server it is alive while it renews its lease, by that server's clock.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::connection::Shared;
use super::{Arg, Row, Sql};
use crate::{Catalog, Owner, Result};

/// A file this new may be one whose owner has yet to lock it.
const NEWBORN: Duration = Duration::from_secs(60);
const RENEWALS_PER_LEASE: u32 = 4;

impl From<Owner> for Arg {
    fn from(owner: Owner) -> Self {
        owner.0.to_string().into()
    }
}

/// Each proof of life is taken when first needed, so that reading a catalog writes nothing.
enum Life {
    Locks { directory: PathBuf, lock: OnceCell<File> },
    Leases { lease: Duration, renewer: OnceCell<AbortOnDropHandle<!>> },
}

pub struct Owners {
    own: Owner,
    life: Life,
}

fn path_of(directory: &Path, owner: Owner) -> PathBuf {
    directory.join(owner.0.to_string())
}

impl Owners {
    pub fn by_locks(directory: PathBuf) -> Self {
        Self { own: Owner(Uuid::new_v4()), life: Life::Locks { directory, lock: OnceCell::new() } }
    }

    /// For a catalog that nobody else can see, and so with no file.
    pub fn alone() -> Self {
        Self::by_locks(PathBuf::new())
    }

    pub fn by_leases(lease: Duration) -> Self {
        Self { own: Owner(Uuid::new_v4()), life: Life::Leases { lease, renewer: OnceCell::new() } }
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        if let Life::Locks { directory, lock } = &self.life
            && lock.initialized()
        {
            // One that stays is removed by `forget_dead_owners`.
            let _ = fs::remove_file(path_of(directory, self.own));
        }
    }
}

/// Leases are written outside the writers' turns, so that a long transaction kills nobody.
async fn write_lease(shared: &Shared, statement: Sql) -> Result<u64> {
    Ok(statement.into_query(shared.dialect).execute(&shared.readers).await?.rows_affected())
}

async fn renew(shared: &Shared, owner: Owner, lease: Duration) -> Result<()> {
    if write_lease(shared, sql!("UPDATE leases SET expires_ms = <now> + ? WHERE owner = ?", lease, owner)).await? == 0 {
        let insert = "<insert unless present> INTO leases (owner, expires_ms) VALUES (?, <now> + ?)";
        write_lease(shared, sql!(insert, owner, lease)).await?;
    }
    Ok(())
}

async fn keep_renewing(shared: Arc<Shared>, owner: Owner, lease: Duration) -> ! {
    loop {
        tokio::time::sleep(lease / RENEWALS_PER_LEASE).await;
        // A refusal here is one for the other statements too, which report it.
        let _ = tokio::time::timeout(lease / 2, shared.outages.until_answered(|| renew(&shared, owner, lease))).await;
    }
}

impl Catalog {
    /// This process's name, which it may write into rows once this has returned.
    pub(crate) async fn register_owner(&self) -> Result<Owner> {
        let own = self.owners.own;
        match &self.owners.life {
            Life::Locks { directory, .. } if directory.as_os_str().is_empty() => {}
            Life::Locks { directory, lock } => {
                let take = || async {
                    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
                    let file = File::create(path_of(directory, own))?;
                    file.lock().map(|()| file)
                };
                lock.get_or_try_init(take).await?;
            }
            Life::Leases { lease, renewer } => {
                let start = || async {
                    self.outages().until_answered(|| renew(&self.shared, own, *lease)).await?;
                    Result::Ok(AbortOnDropHandle::new(tokio::spawn(keep_renewing(self.shared.clone(), own, *lease))))
                };
                renewer.get_or_try_init(start).await?;
            }
        }
        Ok(own)
    }

    /// Ends this process's lease, so that others need not wait for it to run out.
    pub(crate) async fn resign(&self) {
        if let Life::Leases { renewer, .. } = &self.owners.life
            && let Some(renewer) = renewer.get()
        {
            renewer.abort();
            // If this fails, the lease runs out.
            let _ = write_lease(&self.shared, sql!("DELETE FROM leases WHERE owner = ?", self.owners.own)).await;
        }
    }

    pub fn is_own(&self, owner: Owner) -> bool {
        owner == self.owners.own
    }

    /// An owner whose lease has run out may come back. Nothing that it then does is unsafe, only wasted.
    pub async fn is_alive(&self, owner: Owner) -> Result<bool> {
        let directory = match &self.owners.life {
            _ if self.is_own(owner) => return Ok(true),
            Life::Locks { directory, .. } => directory,
            Life::Leases { .. } => {
                let select = || sql!("SELECT 1 FROM leases WHERE owner = ? AND expires_ms > <now>", owner);
                return Ok(self.number(select).await?.is_some());
            }
        };
        let file = match File::open(path_of(directory, owner)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Removes the lock files and leases that crashes have left.
    pub async fn forget_dead_owners(&self) -> Result<()> {
        let Life::Locks { directory, .. } = &self.owners.life else {
            let forget = || write_lease(&self.shared, sql!("DELETE FROM leases WHERE expires_ms < <now> - ?", NEWBORN));
            return self.outages().until_answered(forget).await.map(drop);
        };
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            if let Some(Ok(owner)) = entry.file_name().to_str().map(str::parse)
                && age.is_some_and(|age| age > NEWBORN)
                && !self.is_alive(owner).await?
            {
                // Another process may have got there first.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    /// Takes the duty `name` unless another living process has it, and says whether this one has it now.
    pub async fn take_duty_if_free(&self, name: &str) -> Result<bool> {
        let (own, select) = (self.register_owner().await?, || sql!("SELECT owner FROM duties WHERE name = ?", name));
        match self.read(select, Row::text).await?.pop() {
            Some(holder) if self.is_alive(holder).await? => return Ok(holder == own),
            Some(dead) => {
                self.write(|| sql!("UPDATE duties SET owner = ? WHERE name = ? AND owner = ?", own, name, dead)).await?
            }
            None => {
                self.write(|| sql!("<insert unless present> INTO duties (name, owner) VALUES (?, ?)", name, own))
                    .await?
            }
        };
        Ok(self.read(select, Row::text).await?.pop() == Some(own))
    }

    pub async fn is_duty_taken(&self, name: &str) -> Result<bool> {
        match self.read(|| sql!("SELECT owner FROM duties WHERE name = ?", name), Row::text).await?.pop() {
            Some(holder) => self.is_alive(holder).await,
            None => Ok(false),
        }
    }

    pub async fn give_up_duty(&self, name: &str) -> Result<()> {
        self.write(|| sql!("DELETE FROM duties WHERE name = ? AND owner = ?", name, self.owners.own)).await.map(drop)
    }
}
