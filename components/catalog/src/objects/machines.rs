//! Finds a file again under another machine's name, or under none.
//!
//! A file's version has its inode and its times to the nanosecond. So the same version at the same path is the same
//! file, whatever its machine was called when it was first listed.

use std::collections::HashMap;
use std::sync::Arc;

use logbale_task_io::{Key, ObjectMeta, StoreRef};

use super::Entry;
use super::pages::OpenKeys;
use crate::Result;
use crate::database::{Row, Tx};

/// What becomes of a file that is found under another name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// It goes over to the store that it has now been seen in, with its earlier versions.
    Move,
    /// It is the same object, and stays where it is.
    Share,
}

fn inode(meta: &ObjectMeta) -> Option<&str> {
    meta.version.split(':').nth(1)
}

impl Tx {
    /// Looks in the other file systems for those of `objects` that are new to `store`, whose pages are `open`.
    /// Gives what it has found at their paths and left where it is.
    pub(super) async fn find_elsewhere(
        &mut self,
        store: &Arc<StoreRef>,
        open: &mut OpenKeys,
        objects: &[&ObjectMeta],
        claim: Claim,
    ) -> Result<HashMap<Key, Vec<Entry>>> {
        // What could not be looked at has no inode to be known by, and each machine has its own entry for that.
        let is_new = |meta: &&ObjectMeta| {
            inode(meta).is_some() && open.versions(&meta.key).all(|known| known.meta.version != meta.version)
        };
        let files: Vec<_> = objects.iter().copied().filter(|_| store.is_file_system()).filter(is_new).collect();
        let mut namesakes = self.namesakes(store, &files).await?;
        if claim == Claim::Share {
            return Ok(namesakes);
        }
        let mut moves = HashMap::<_, Vec<_>>::new();
        for (file, others) in files.iter().filter_map(|&file| Some((file, namesakes.remove(&file.key)?))) {
            let same = others.iter().find(|other| other.meta.version == file.version);
            for other in others.iter().filter(|other| inode(&other.meta).is_some()) {
                let has_no_machine = *other.store == StoreRef::Local;
                let led_to_it = same.is_some_and(|same| other.store == same.store && other.id <= same.id);
                let is_certain =
                    inode(&other.meta) == inode(file) && (led_to_it || has_no_machine || other.is_presumed);
                if is_certain || has_no_machine {
                    let moved = Entry { store: store.clone(), is_presumed: !is_certain, ..other.clone() };
                    moves.entry(other.store.clone()).or_default().push(moved);
                }
            }
        }
        for (from, entries) in moves {
            let mut left = self.open_keys(&from, entries.iter().map(|entry| &entry.meta.key).collect()).await?;
            for entry in entries {
                left.remove(&entry);
                open.put(entry);
            }
            self.save_keys(left).await?;
        }
        Ok(HashMap::new())
    }

    /// What other file systems have at the paths of `files`.
    async fn namesakes(&mut self, store: &StoreRef, files: &[&ObjectMeta]) -> Result<HashMap<Key, Vec<Entry>>> {
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        if files.is_empty() {
            return Ok(namesakes);
        }
        let others =
            "SELECT name FROM stores WHERE name <> ? AND (name = 'local' OR name > 'local@' AND name < 'localA')";
        let keys: Vec<_> = files.iter().map(|file| &file.key).collect();
        for other in self.all(sql!(others, store), Row::text).await? {
            for entry in self.reader().versions(&other, &keys).await? {
                namesakes.entry(entry.meta.key.clone()).or_default().push(entry);
            }
        }
        Ok(namesakes)
    }
}
