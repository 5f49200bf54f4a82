//! Which objects of which archives a command is about.

use std::collections::BTreeMap;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_catalog::{Archive, ArchivedObject, KeySpan};
use logbale_task_io::{DatasetName, Location, StoreRef};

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

/// Whether `source`, which stands for `roots`, covers all of `keys` or none. `None` means that it may cover some.
fn is_inside(keys: &KeySpan, source: &Location, roots: &[Location]) -> Option<bool> {
    let (KeySpan { store, first, last }, directory) = (keys, source.key.as_directory());
    let is_its_store = match store {
        StoreRef::Local if matches!(source.store, StoreRef::Machine(_)) => return None,
        StoreRef::Local => source.store == StoreRef::Local,
        store => roots.iter().any(|root| root.store == *store),
    };
    if !is_its_store || *last < source.key || (*first > directory && !first.starts_with(&directory)) {
        return Some(false);
    }
    (first.starts_with(&directory) && last.starts_with(&directory)).then_some(true)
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
        if let Some(selection) = self.select_whole_archives(scope).await? {
            return Ok(Some(selection));
        }
        let (mut objects, mut selection) = (self.objects(scope), Selection::default());
        while let Some(found) = objects.try_next().await? {
            selection.insert(&found.object);
        }
        Ok(Some(selection))
    }

    /// Needs no listing either, if each archive lies wholly inside `scope` or wholly outside it.
    async fn select_whole_archives(&self, scope: &Scope) -> Result<Option<Selection>> {
        let Some(source) = scope.source.as_ref().filter(|_| scope.versions == Versions::All) else { return Ok(None) };
        let (roots, mut archives, mut inside) = (self.roots(scope).await?, self.archives(&scope.dataset), Vec::new());
        while let Some(archive) = archives.try_next().await? {
            match archive.keys.as_ref().and_then(|keys| is_inside(keys, source, &roots)) {
                Some(is_inside) => inside.extend(is_inside.then_some(archive)),
                None => return Ok(None),
            }
        }
        let mut selection = Selection::default();
        for archive in inside {
            let ordinals = selection.0.entry(archive.id).or_default();
            self.ordinals(&archive, None).await?.into_iter().for_each(|ordinal| ordinals.insert(ordinal));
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

#[cfg(test)]
mod tests {
    use logbale_task_io::Key;

    use super::*;

    #[test]
    fn a_span_is_said_to_be_inside_or_outside_only_if_every_key_in_it_is() {
        let mut keys = ["", "a", "a.log", "a/", "a/x", "a/x/y", "a/z", "a0", "ab/x", "b"].map(Key::from);
        keys.sort();
        let mut decided = 0;
        for (scope, span) in keys
            .iter()
            .flat_map(|scope| (1..=keys.len()).flat_map(|len| keys.windows(len)).map(move |span| (scope, span)))
        {
            let whole = KeySpan { store: StoreRef::Local, first: span[0].clone(), last: span[span.len() - 1].clone() };
            if let Some(verdict) = is_inside(&whole, &Location::new(&StoreRef::Local, scope), &[]) {
                assert!(span.iter().all(|key| scope.covers(key) == verdict), "{scope} and {whole:?}");
                decided += 1;
            }
        }
        assert!(decided > 100);
    }
}
