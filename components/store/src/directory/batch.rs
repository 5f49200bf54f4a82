//! Writes many small files with one sync of their file system, where each would otherwise take a sync of its own.
//!
//! A file has no name until its content is durable, so a crash leaves nothing to collect.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat, statat};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::Directory;
use super::lease::is_on_local_disk;
use super::upload::set_modified;
use crate::NewObject;

/// That sync also waits for whatever other programs have written, which only many files make worth it.
const FEWEST: usize = 64;
/// Each file stays open until it has its name, and so may its directory. A batch has this share of the descriptors.
const SHARE_OF_DESCRIPTORS: u64 = 16;

struct Parent {
    path: PathBuf,
    directory: File,
    device: u64,
}

struct Unnamed {
    file: File,
    parent: Rc<Parent>,
    path: PathBuf,
}

impl Directory {
    pub(super) fn put_in_batches(&self, objects: &[NewObject]) -> Vec<bool> {
        let most =
            getrlimit(Resource::Nofile).current.map_or(usize::MAX, |open| (open / SHARE_OF_DESCRIPTORS) as usize);
        let put =
            |batch: &[NewObject]| if batch.len() < FEWEST { vec![false; batch.len()] } else { self.put_batch(batch) };
        objects.chunks(most.max(1)).flat_map(put).collect()
    }

    fn put_batch(&self, batch: &[NewObject]) -> Vec<bool> {
        let mut last = None;
        let files: Vec<_> = batch.iter().map(|object| self.write_unnamed(object, &mut last)).collect();
        // A sync reports the failures since its descriptor was opened, so it takes the first.
        let synced = files.iter().flatten().next().and_then(|Unnamed { file, parent, .. }| {
            self.durability.disk.sync_file_system(file).ok()?;
            Some((parent.device, file.try_clone().ok()?))
        });
        let Some((device, on_device)) = synced else { return vec![false; batch.len()] };
        let name = |file: Unnamed| file.parent.device == device && self.give_name(&file).is_ok();
        let named = files.into_iter().map(|file| file.is_some_and(name)).collect();
        self.durability.file_system_changed(device, on_device);
        named
    }

    /// `last` is the directory of the file before, which is most often this one's too.
    fn write_unnamed(&self, object: &NewObject, last: &mut Option<Rc<Parent>>) -> Option<Unnamed> {
        let path = self.path(&object.key).ok()?;
        let (above, name) = path.parent().zip(path.file_name())?;
        let parent = match last.take().filter(|last| last.path.as_os_str() == above) {
            Some(parent) => parent,
            None => {
                self.durability.make_directories(above).ok()?;
                // Other file systems may not pass a sync on, or not report its failure.
                let directory = File::open(above).ok().filter(|opened| is_on_local_disk(opened).unwrap_or(false))?;
                Rc::new(Parent { path: above.to_owned(), device: directory.metadata().ok()?.dev(), directory })
            }
        };
        *last = Some(parent.clone());
        statat(&parent.directory, name, AtFlags::SYMLINK_NOFOLLOW).err().filter(|&error| error == Errno::NOENT)?;
        let flags = OFlags::WRONLY | OFlags::TMPFILE | OFlags::CLOEXEC;
        let file = File::from(openat(&parent.directory, ".", flags, Mode::RUSR | Mode::WUSR).ok()?);
        self.durability.disk.write(&file, &object.bytes).and_then(|()| set_modified(&file, object.modified_ns)).ok()?;
        Some(Unnamed { file, parent, path })
    }

    fn give_name(&self, Unnamed { file, parent, path }: &Unnamed) -> io::Result<()> {
        let (open, name) = (format!("/proc/self/fd/{}", file.as_raw_fd()), path.file_name().unwrap_or_default());
        linkat(CWD, open, &parent.directory, name, AtFlags::SYMLINK_FOLLOW)?;
        self.durability.entry_changed(path);
        Ok(())
    }
}
