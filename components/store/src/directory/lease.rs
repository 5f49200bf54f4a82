//! Proves that no program has a file open for writing.
//!
//! The kernel grants a read lease only on such a file, whoever the writer is and in whatever container.
//! While the lease lasts, a program that opens the file for writing waits.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use libc::{F_GETLEASE, F_RDLCK, F_SETLEASE, SIGURG, c_int};
use rustix::fs::{Mode, OFlags, fstatfs, openat};

use crate::{Result, Writers};

const F_SETSIG: c_int = 10;
/// By the magic numbers of `statfs`, the file systems that no other machine can write to: ext4, XFS, Btrfs, ZFS, F2FS,
/// bcachefs, JFS, overlayfs, tmpfs, FAT and exFAT.
const LOCAL_FILE_SYSTEMS: [u32; 11] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0x2fc1_2fc1,
    0xf2f5_2010,
    0xca45_1a4e,
    0x3153_464a,
    0x794c_7630,
    0x0102_1994,
    0x4d44,
    0x2011_bab0,
];

pub fn is_on_local_disk(file: &File) -> io::Result<bool> {
    Ok(LOCAL_FILE_SYSTEMS.contains(&(fstatfs(file)?.f_type as u32)))
}

/// It ends when this is dropped.
pub struct Lease(File);

#[allow(unsafe_code, reason = "neither std nor rustix has leases")]
fn fcntl(file: &File, command: c_int, argument: c_int) -> io::Result<c_int> {
    // SAFETY: the descriptor is open, and each command that is given here takes an integer and touches no memory.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(io::Error::last_os_error()),
        answer => Ok(answer),
    }
}

impl Lease {
    /// The lease on the file `name` in `directory`, or what stands in its way.
    pub fn take(directory: impl AsFd, name: &std::ffi::OsStr) -> Result<std::result::Result<Self, Writers>> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = File::from(openat(directory, name, flags, Mode::empty()).map_err(io::Error::from)?);
        if !is_on_local_disk(&file)? {
            return Ok(Err(Writers::Unknown));
        }
        // A writer's arrival is signalled. The usual signal would end this process, and this one is ignored.
        fcntl(&file, F_SETSIG, SIGURG)?;
        Ok(match fcntl(&file, F_SETLEASE, F_RDLCK).map_err(|error| error.kind()) {
            Ok(_) => Ok(Self(file)),
            Err(io::ErrorKind::WouldBlock) => Err(Writers::Some),
            Err(io::ErrorKind::PermissionDenied) => Err(Writers::NotOwner),
            Err(_) => Err(Writers::Unknown),
        })
    }

    /// Whether no writer has come since it was taken.
    pub fn holds(&self) -> bool {
        fcntl(&self.0, F_GETLEASE, 0).is_ok_and(|kind| kind == F_RDLCK)
    }
}
