//! Finds a file again under another machine's name, or under none.
//!
//! A file's version has its inode and its times to the nanosecond. So the same version at the same path is the same
//! file, whatever its machine was called when it was first listed.

use std::collections::HashMap;

use logbale_task_io::{Key, ObjectId, ObjectMeta, StoreRef};

use crate::sql::{BATCH, Row, sql};
use crate::transaction::Tx;
use crate::{Catalog, Result};

/// What becomes of a file that is found under another name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// It goes over to the store that it has now been seen in, with its earlier versions.
    Move,
    /// It is the same object, and stays where it is.
    Share,
}

#[derive(Default)]
pub(crate) struct Elsewhere<'a> {
    /// The files that were found, with their ids.
    pub same: Vec<(&'a ObjectMeta, ObjectId)>,
    /// The paths at which some version has moved.
    pub moved_keys: Vec<Key>,
}

struct Namesake {
    id: ObjectId,
    store: StoreRef,
    version: String,
    is_presumed: bool,
}

const FILE_SYSTEMS: &str = "(name = 'local' OR name > 'local@' AND name < 'localA')";

fn inode(version: &str) -> Option<&str> {
    version.split(':').nth(1)
}

impl Catalog {
    /// The store of each file in the archive `id`, by its ordinal.
    pub async fn file_systems_in(&self, id: i64) -> Result<Vec<(usize, StoreRef)>> {
        let select = "SELECT p.ordinal, s.name FROM placements p CROSS JOIN objects o CROSS JOIN stores s
            WHERE p.archive_id = ? AND o.id = p.object_id AND s.id = o.store_id AND";
        self.read(|| sql!(select, id).and(FILE_SYSTEMS, []), |row| Ok((row.count()? as usize, row.store()?))).await
    }
}

impl Tx {
    /// Looks in the other file systems for `files`, which are new to `store`.
    pub async fn find_elsewhere<'a>(
        &mut self,
        store: i64,
        files: &[&'a ObjectMeta],
        claim: Claim,
    ) -> Result<Elsewhere<'a>> {
        let namesakes = self.namesakes(store, files).await?;
        let (mut found, mut certain, mut presumed) = (Elsewhere::default(), Vec::new(), Vec::new());
        for (&file, namesakes) in files.iter().filter_map(|file| Some((file, namesakes.get(&file.key)?))) {
            let same = namesakes.iter().find(|other| other.version == file.version);
            found.same.extend(same.map(|same| (file, same.id)));
            let moves = certain.len() + presumed.len();
            // A row with no inode stands for a file that could not be looked at, and each machine has its own.
            for other in namesakes.iter().filter(|other| claim == Claim::Move && inode(&other.version).is_some()) {
                let has_no_machine = other.store == StoreRef::Local;
                let led_to_it = same.is_some_and(|same| other.store == same.store && other.id <= same.id);
                if inode(&other.version) == inode(&file.version) && (led_to_it || has_no_machine || other.is_presumed) {
                    certain.push(other.id);
                } else if has_no_machine {
                    presumed.push(other.id);
                }
            }
            found.moved_keys.extend((certain.len() + presumed.len() > moves).then(|| file.key.clone()));
        }
        for (ids, is_presumed) in [(presumed, true), (certain, false)] {
            for batch in ids.chunks(BATCH) {
                let take = "UPDATE objects SET store_id = ?, is_presumed = ? WHERE id IN";
                self.run(sql!(take, store, is_presumed).list(batch.iter().copied())).await?;
            }
        }
        Ok(found)
    }

    /// What other file systems have at the paths of `files`.
    async fn namesakes(&mut self, store: i64, files: &[&ObjectMeta]) -> Result<HashMap<Key, Vec<Namesake>>> {
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        let other = sql!("SELECT id FROM stores WHERE id <> ? AND", store).and(FILE_SYSTEMS, []).and("LIMIT 1", []);
        if files.is_empty() || self.number(other).await?.is_none() {
            return Ok(namesakes);
        }
        let select = "SELECT o.object_key, o.id, s.name, o.version, o.is_presumed FROM stores s CROSS JOIN objects o
            WHERE s.id <> ? AND o.store_id = s.id AND";
        let select = sql!(select, store).and(FILE_SYSTEMS, []).and("AND o.object_key IN", []);
        let read = |row: &mut Row| {
            let (key, id, store) = (Key(row.get()?), ObjectId(row.get()?), row.store()?);
            Ok((key, Namesake { id, store, version: row.get()?, is_presumed: row.flag()? }))
        };
        for (key, namesake) in self.all(select.list(files.iter().map(|file| &file.key)), read).await? {
            namesakes.entry(key).or_default().push(namesake);
        }
        Ok(namesakes)
    }
}
