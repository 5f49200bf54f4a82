//! Writes many small files with one sync of their file system, where each would otherwise take a sync of its own.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

use super::Directory;
use super::lease::is_on_local_disk;
use super::upload::Partial;
use crate::NewObject;

/// That sync also waits for whatever other programs have written, which only many files make worth it.
const FEWEST: usize = 64;
/// Each file stays open and locked until it is renamed. One batch takes at most this share of the descriptors.
const SHARE_OF_DESCRIPTORS: u64 = 16;

impl Directory {
    pub(super) fn put_in_batches(&self, objects: &[NewObject]) -> Vec<bool> {
        let most =
            getrlimit(Resource::Nofile).current.map_or(usize::MAX, |open| (open / SHARE_OF_DESCRIPTORS) as usize);
        let put =
            |batch: &[NewObject]| if batch.len() < FEWEST { vec![false; batch.len()] } else { self.put_batch(batch) };
        objects.chunks(most.max(1)).flat_map(put).collect()
    }

    /// No file has its name before its content is durable. Those that are not renamed are removed as they are dropped.
    fn put_batch(&self, batch: &[NewObject]) -> Vec<bool> {
        let mut device = None;
        let mut stage = |object: &NewObject| {
            let path = self.path(&object.key).ok().filter(|path| is_free(path))?;
            let partial = Partial::create(&self.durability, &path).ok()?;
            // Other file systems may not pass a sync on, or not report its failure.
            let (first, is_local) =
                *device.get_or_insert_with(|| (partial.device, is_on_local_disk(&partial.file).unwrap_or(false)));
            (is_local && partial.device == first).then_some(())?;
            self.durability.disk.write(&partial.file, &object.bytes).ok()?;
            partial.set_modified(object.modified_ns).ok().map(|()| (partial, path))
        };
        let staged: Vec<Option<(Partial, PathBuf)>> = batch.iter().map(&mut stage).collect();
        let first = staged.iter().flatten().next();
        let is_durable = first.is_some_and(|(partial, _)| self.durability.disk.sync_file_system(&partial.file).is_ok());
        let rename = |(partial, path): (Partial, PathBuf)| partial.rename(&self.durability, &path).is_ok();
        staged.into_iter().map(|staged| staged.filter(|_| is_durable).is_some_and(rename)).collect()
    }
}

fn is_free(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}
