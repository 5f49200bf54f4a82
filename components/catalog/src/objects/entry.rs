//! What the catalog knows of one version of one source object.

use std::sync::Arc;

use logbale_archive::Hash;
use logbale_task_io::{JobId, Key, Location, ObjectId, ObjectMeta, StoreRef};

use crate::{ArchivedObject, JobObject, Position};

/// Stands for the job of an object that was found in an archive.
pub const NO_JOB: JobId = JobId(0);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub id: ObjectId,
    pub store: Arc<StoreRef>,
    pub meta: ObjectMeta,
    /// Whether it may repeat another object: its key has another version, or is a rotated or compressed name of another.
    pub has_siblings: bool,
    /// Whether the file's machine is only presumed, because the first to list its path was given it.
    pub is_presumed: bool,
    /// At most one for each dataset.
    pub places: Vec<Place>,
}

/// An object as an archive holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placed {
    pub object: ObjectId,
    /// Its place in the manifest.
    pub ordinal: usize,
    pub content_size: u64,
    pub hash: Hash,
    /// That of its container, if it came in one.
    pub source_hash: Option<Hash>,
}

/// The one place of an object in a dataset. It outlasts its archive's retention, so that no scan takes the object again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub dataset: i64,
    pub job: JobId,
    pub archive: i64,
    pub placed: Placed,
    /// Its archive's, when the page was read.
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Kept,
    /// It is past its retention, and has yet to expire.
    Overdue,
    Expired,
}

impl Entry {
    pub fn new(id: ObjectId, store: Arc<StoreRef>, meta: ObjectMeta) -> Self {
        Self { id, store, meta, has_siblings: false, is_presumed: false, places: Vec::new() }
    }

    /// What a store's entries are sorted by.
    pub fn order(&self) -> (&Key, ObjectId) {
        (&self.meta.key, self.id)
    }

    pub fn location(&self) -> Location {
        Location::new(&self.store, &self.meta.key)
    }

    pub fn place_in(&self, dataset: i64) -> Option<&Place> {
        self.places.iter().find(|place| place.dataset == dataset)
    }

    pub fn into_job_object(self, position: Position) -> JobObject {
        JobObject { position, id: self.id, store: Arc::unwrap_or_clone(self.store), meta: self.meta }
    }

    /// The object at the first of its places that is `wanted`.
    pub fn into_archived(self, wanted: impl Fn(&Place) -> bool) -> Option<ArchivedObject> {
        let &Place { archive, placed, .. } = self.places.iter().find(|place| wanted(place))?;
        Some(ArchivedObject {
            id: self.id,
            store: Arc::unwrap_or_clone(self.store),
            meta: self.meta,
            content_size: placed.content_size,
            archive,
            ordinal: placed.ordinal,
            content_hash: placed.hash,
            source_hash: placed.source_hash.unwrap_or(placed.hash),
        })
    }
}
