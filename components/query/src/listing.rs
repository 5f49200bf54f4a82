//! Finds archived objects in the catalog.

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_catalog::{ArchivedObject, ObjectPage};
use logbale_task_io::{DatasetName, Key, Location, ObjectId, StoreRef};

use crate::{Error, Query, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Versions {
    /// Of each key, the one with the latest time in its source.
    #[default]
    Newest,
    All,
    Only(ObjectId),
}

/// Which archived objects are meant.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub dataset: DatasetName,
    /// Where they came from. `None` is everywhere.
    pub source: Option<Location>,
    pub versions: Versions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub object: ArchivedObject,
    /// How many versions of its key were passed over for it.
    pub passed_over: u64,
}

impl Query {
    /// The objects in `scope`, by store, then by key, then oldest first.
    pub fn objects<'a>(&'a self, scope: &'a Scope) -> BoxStream<'a, Result<Found>> {
        self.objects_after(scope, None)
    }

    /// Those whose store and key come after `after`.
    pub fn objects_after<'a>(&'a self, scope: &'a Scope, after: Option<&'a Location>) -> BoxStream<'a, Result<Found>> {
        let roots =
            stream::once(self.roots(scope)).map_ok(|roots| stream::iter(roots).map(Ok::<_, Error>)).try_flatten();
        let under = move |root: Location| match after {
            Some(after) if after.store == root.store => {
                self.objects_under(scope, root, Some(after.key.with_suffix([0])))
            }
            Some(after) if String::from(after.store.clone()) > String::from(root.store.clone()) => {
                stream::empty().boxed()
            }
            _ => self.objects_under(scope, root, None),
        };
        roots.map_ok(under).try_flatten().boxed()
    }

    pub async fn has_any(&self, scope: &Scope) -> Result<bool> {
        match (&scope.source, scope.versions) {
            (None, _) => return Ok(self.archives(&scope.dataset).try_next().await?.is_some()),
            (_, Versions::Only(_)) => return Ok(self.objects(scope).try_next().await?.is_some()),
            _ => {}
        }
        for root in self.roots(scope).await? {
            if self.catalog.has_objects_under(&scope.dataset, &root).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The one object that `scope` names, at `revision` if that is given. Of several machines' it is this one's.
    pub async fn object(&self, scope: &Scope, revision: Option<&str>) -> Result<Option<Found>> {
        let mut found = Vec::new();
        for root in self.roots(scope).await? {
            let mut versions = self.objects_under(scope, root.clone(), None);
            while let Some(next) = versions.try_next().await?.filter(|next| next.object.meta.key == root.key) {
                if revision.is_none_or(|revision| revision == next.object.meta.version) {
                    found.push(next);
                    break;
                }
            }
        }
        let here = found.iter().position(|found| !matches!(found.object.store, StoreRef::Machine(_)));
        match (here, &found[..], &scope.source) {
            (None, [first, _, ..], Some(path)) => {
                Err(Error::Ambiguous { path: path.key.clone(), example: first.object.location() })
            }
            _ => Ok(found.into_iter().nth(here.unwrap_or(0))),
        }
    }

    pub(crate) async fn roots(&self, scope: &Scope) -> Result<Vec<Location>> {
        let stores = self.catalog.stores().await?;
        Ok(match &scope.source {
            None => stores.into_iter().map(|store| Location { store, key: Key::default() }).collect(),
            // A plain path is that path on any machine.
            Some(source) if source.store == StoreRef::Local => stores
                .iter()
                .filter(|store| store.is_file_system())
                .map(|store| Location::new(store, &source.key))
                .collect(),
            Some(source) if stores.contains(&source.store) => vec![source.clone()],
            // The endpoint that a bucket was read through may be long gone, and is not needed to name it.
            Some(source) => {
                let same_bucket = |store: &StoreRef| Location::new(store, &source.key).to_bytes() == source.to_bytes();
                stores
                    .into_iter()
                    .filter(same_bucket)
                    .map(|store| Location { store, key: source.key.clone() })
                    .collect()
            }
        })
    }

    fn objects_under<'a>(
        &'a self,
        scope: &'a Scope,
        root: Location,
        first: Option<Key>,
    ) -> BoxStream<'a, Result<Found>> {
        let next_page = move |(root, first): (Location, Option<Key>)| async move {
            let Some(first) = first else {
                return Ok::<_, Error>(None);
            };
            let ObjectPage { objects, next } = self.catalog.archived_objects(&scope.dataset, &root, &first).await?;
            let store = self.stores.as_seen_here(&root.store);
            let found = pick(objects, scope.versions).map(|(object, passed_over)| {
                Ok(Found { object: ArchivedObject { store: store.clone(), ..object }, passed_over })
            });
            let found: Vec<_> = found.collect();
            Ok(Some((stream::iter(found), (root, next))))
        };
        stream::try_unfold((root, Some(first.unwrap_or_default())), next_page).try_flatten().boxed()
    }
}

fn pick(objects: Vec<ArchivedObject>, versions: Versions) -> impl Iterator<Item = (ArchivedObject, u64)> {
    let mut objects = objects.into_iter().peekable();
    std::iter::from_fn(move || {
        let mut passed_over = 0;
        loop {
            let object = objects.next()?;
            let wanted = match versions {
                Versions::Newest => objects.peek().is_none_or(|next| next.meta.key != object.meta.key),
                Versions::All => true,
                Versions::Only(id) => object.id == id,
            };
            if wanted {
                return Some((object, passed_over));
            }
            passed_over += u64::from(versions == Versions::Newest);
        }
    })
}
