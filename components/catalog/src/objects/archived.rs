//! Reads the objects that are archived.

use logbale_archive::Hash;
use logbale_task_io::{DatasetName, Key, Location, ObjectId, ObjectMeta, StoreRef};

use super::reading::{FEWEST_PAGES, MOST_PAGES};
use super::{Entry, Standing};
use crate::database::Row;
use crate::{Catalog, JobObject, Position, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchivedObject {
    pub id: ObjectId,
    pub store: StoreRef,
    pub meta: ObjectMeta,
    pub content_size: u64,
    /// An [`Archive::id`], and the object's place in that archive's manifest.
    pub archive: i64,
    pub ordinal: usize,
    pub content_hash: Hash,
    /// The hash of the source's own bytes. It differs from that of the content if they were compressed.
    pub source_hash: Hash,
}

impl ArchivedObject {
    pub fn location(&self) -> Location {
        Location::new(&self.store, &self.meta.key)
    }
}

/// Some objects, by key, with every version of each key that it has. It may be empty, and still not be the last.
pub struct ObjectPage {
    pub objects: Vec<ArchivedObject>,
    /// The key that the next page starts from, if there is one.
    pub next: Option<Key>,
}

impl Catalog {
    /// Every store that the catalog has heard of.
    pub async fn stores(&self) -> Result<Vec<StoreRef>> {
        self.read(|| sql!("SELECT name FROM stores ORDER BY name"), Row::text).await
    }

    /// Those of `ids` that there are, archived or not.
    pub async fn objects_by_id(&self, ids: &[ObjectId]) -> Result<Vec<JobObject>> {
        let mut entries = self.reader().entries(ids.iter().copied()).await?;
        Ok(ids.iter().filter_map(|id| Some(entries.remove(id)?.into_job_object(Position(id.0)))).collect())
    }

    /// The objects that have their place in the archive `id`, in its order.
    pub async fn objects_in(&self, id: i64) -> Result<Vec<ArchivedObject>> {
        let entries = self.reader().entries_in(id).await?.into_iter();
        let mut objects: Vec<_> =
            entries.filter_map(|entry| entry.into_archived(|place| place.archive == id)).collect();
        objects.sort_by_key(|object| object.ordinal);
        Ok(objects)
    }

    /// A page of the dataset's objects that `scope` covers, from the key `first` on.
    pub async fn archived_objects(&self, dataset: &DatasetName, scope: &Location, first: &Key) -> Result<ObjectPage> {
        let (directory, mut entries) = (scope.key.as_directory(), Vec::new());
        if *first <= scope.key && scope.key != directory {
            entries = self.reader().versions(&scope.store, &[&scope.key]).await?;
        }
        // The first page is often the only one that is wanted.
        let pages = if *first <= directory { FEWEST_PAGES } else { MOST_PAGES };
        let (inside, next) = self.reader().entries_from(&scope.store, first.max(&directory), false, pages).await?;
        entries.extend(inside.into_iter().filter(|entry| entry.meta.key.starts_with(&directory)));
        let objects = self.unexpired(dataset, entries).await?;
        Ok(ObjectPage { objects, next: next.filter(|next| next.starts_with(&directory)) })
    }

    pub async fn has_objects_under(&self, dataset: &DatasetName, scope: &Location) -> Result<bool> {
        let mut page = ObjectPage { objects: Vec::new(), next: Some(Key::default()) };
        while let Some(first) = page.next.filter(|_| page.objects.is_empty()) {
            page = self.archived_objects(dataset, scope, &first).await?;
        }
        Ok(!page.objects.is_empty())
    }

    /// Every version that the dataset has of `keys`.
    pub async fn versions_of(
        &self,
        dataset: &DatasetName,
        store: &StoreRef,
        keys: &[&Key],
    ) -> Result<Vec<ArchivedObject>> {
        self.unexpired(dataset, self.reader().versions(store, keys).await?).await
    }

    /// A page of the dataset's objects in `store` that may repeat others, from the key `first` on.
    pub async fn objects_with_siblings(
        &self,
        dataset: &DatasetName,
        store: &StoreRef,
        first: &Key,
    ) -> Result<ObjectPage> {
        let (mut entries, next) = self.reader().entries_from(store, first, true, MOST_PAGES).await?;
        entries.retain(|entry| entry.has_siblings);
        Ok(ObjectPage { objects: self.unexpired(dataset, entries).await?, next })
    }

    /// Those of `entries` that the dataset has, by key and then oldest first.
    async fn unexpired(&self, dataset: &DatasetName, mut entries: Vec<Entry>) -> Result<Vec<ArchivedObject>> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        for versions in entries.chunk_by_mut(|left, right| left.meta.key == right.meta.key) {
            versions.sort_by_key(|entry| (entry.meta.modified_ns, entry.id));
        }
        let id = self.dataset_id(dataset.as_str()).await?;
        let archived =
            |entry: Entry| entry.into_archived(|place| place.dataset == id && place.standing != Standing::Expired);
        Ok(entries.into_iter().filter_map(archived).collect())
    }
}
