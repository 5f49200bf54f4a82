//! Which objects of which archives a command is about.

use std::collections::BTreeMap;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_catalog::{Archive, ArchivedObject};
use logbale_task_io::DatasetName;

use crate::{Error, Query, Result, Scope, Versions};

/// Some of an archive's objects, a bit for each.
#[derive(Clone, Debug, Default)]
pub struct Ordinals(Vec<u64>);

impl Ordinals {
    pub fn insert(&mut self, ordinal: usize) {
        self.0.resize(self.0.len().max(ordinal / 64 + 1), 0);
        self.0[ordinal / 64] |= 1 << (ordinal % 64);
    }

    pub fn contains(&self, ordinal: usize) -> bool {
        self.0.get(ordinal / 64).is_some_and(|bits| bits >> (ordinal % 64) & 1 == 1)
    }

    pub fn to_vec(&self) -> Vec<usize> {
        (0..self.0.len() * 64).filter(|&ordinal| self.contains(ordinal)).collect()
    }
}

/// By the id of an archive.
#[derive(Clone, Debug, Default)]
pub struct Selection(pub BTreeMap<i64, Ordinals>);

impl Selection {
    pub fn insert(&mut self, object: &ArchivedObject) {
        self.0.entry(object.archive).or_default().insert(object.ordinal);
    }

    pub fn contains(&self, archive: i64, ordinal: usize) -> bool {
        self.0.get(&archive).is_some_and(|ordinals| ordinals.contains(ordinal))
    }
}

impl Query {
    /// The dataset's archives, oldest first.
    pub fn archives<'a>(&'a self, dataset: &'a DatasetName) -> BoxStream<'a, Result<Archive>> {
        let next_page = move |after| async move {
            let page = self.catalog.archives(dataset, after).await?;
            Ok::<_, Error>(page.last().map(|last| last.id).map(|last| (stream::iter(page).map(Ok), last)))
        };
        stream::try_unfold(0, next_page).try_flatten().boxed()
    }

    /// The objects in `scope`. `None` stands for all of the dataset's, which takes no listing.
    pub(crate) async fn select(&self, scope: &Scope) -> Result<Option<Selection>> {
        if scope.source.is_none() && scope.versions == Versions::All {
            return Ok(None);
        }
        let (mut objects, mut selection) = (self.objects(scope), Selection::default());
        while let Some(found) = objects.try_next().await? {
            selection.insert(&found.object);
        }
        Ok(Some(selection))
    }

    /// The ordinals that `selection` has in `archive`.
    pub(crate) async fn ordinals(&self, archive: &Archive, selection: Option<&Selection>) -> Result<Vec<usize>> {
        Ok(match selection {
            Some(selection) => selection.0.get(&archive.id).map(Ordinals::to_vec).unwrap_or_default(),
            None if archive.placed_count == archive.object_count => (0..archive.object_count as usize).collect(),
            None => self.catalog.objects_in(archive.id).await?.iter().map(|object| object.ordinal).collect(),
        })
    }
}
