//! Jobs whose requests name their objects one by one.

use std::collections::{HashMap, HashSet};

use futures::stream::{self, StreamExt};
use logbale_catalog::{ListedObject, NewJob};
use logbale_store::ErrorKind;
use logbale_task_io::{Key, Location, ObjectId, ObjectMeta, SourceId, StoreRef};

use crate::listing::CONCURRENT_HEADS;
use crate::{Error, Ingest, Request, Result};

/// A job takes them in one transaction. Past these, give a location.
const MAX_KEYS: usize = 20_000;
const MAX_IDS: usize = 200_000;
/// The version of an object that was named, and was not there to be looked at.
const UNFOUND: &str = "unfound";
/// An error names this many objects.
const SHOWN: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Named {
    /// Whole keys, in the store of the request's one source.
    Keys(Vec<Key>),
    /// What was [lent](logbale_store::Stores::lend) as the request's one source.
    Piped(ObjectMeta),
    /// Object metadata rows, which `source` must cover if it is given.
    Ids { ids: Vec<ObjectId>, source: Option<SourceId> },
}

/// Fails if there are any `offenders`, and names the first few.
fn refuse_any(what: &str, offenders: impl Iterator<Item = impl ToString>) -> Result<()> {
    let mut names: Vec<_> = offenders.take(SHOWN + 1).map(|offender| offender.to_string()).collect();
    names.iter_mut().skip(SHOWN).for_each(|more| *more = "and more".to_owned());
    if names.is_empty() { Ok(()) } else { Err(Error::Invalid(format!("{what}: {}", names.join(", ")))) }
}

fn check_list<T: std::hash::Hash + Eq + std::fmt::Display>(items: &[T], noun: &str, most: usize) -> Result<()> {
    if !(1..=most).contains(&items.len()) {
        return Err(Error::Invalid(format!(
            "a job can name from 1 to {most} {noun}, and this one names {}",
            items.len()
        )));
    }
    let mut seen = HashSet::new();
    refuse_any(&format!("these {noun} are repeated"), items.iter().filter(|item| !seen.insert(*item)))
}

impl Ingest {
    /// The job that `request` asks for: listed already if it has `named` objects, and else yet to be.
    pub async fn new_job(&self, request: &Request, named: Option<&Named>) -> Result<NewJob> {
        let objects = match (named, request.sources()) {
            (None, _) => return Ok(NewJob::new(request.config().clone())),
            (Some(Named::Keys(keys)), [source]) => self.look_up_keys(source, keys).await?,
            (Some(Named::Piped(meta)), [source]) => {
                let is_name = meta.key.len() <= Key::MAX_LEN && !meta.key.file_name().is_empty();
                let look = async { self.stores.open(&source.store).await?.head(&meta.key).await };
                let is_directory =
                    source.store == StoreRef::Local && look.await.is_err_and(|error| error.kind == ErrorKind::Other);
                if !is_name || is_directory || self.is_own(source, &meta.key) {
                    return Err(Error::Invalid(format!("{source} cannot be the name of a log")));
                }
                vec![(self.stores.as_listed(&source.store), ListedObject { meta: meta.clone(), failure: None })]
            }
            (Some(Named::Keys(_) | Named::Piped(_)), _) => {
                return Err(Error::Invalid("keys go with exactly one source".to_owned()));
            }
            (Some(Named::Ids { ids, source }), sources) => self.look_up_ids(ids, *source, sources).await?,
        };
        Ok(NewJob { objects, listed: true, ..NewJob::new(request.config().clone()) })
    }

    /// A key that cannot be looked at fails alone, as one in a listing would.
    async fn look_up_keys(&self, source: &Location, keys: &[Key]) -> Result<Vec<(StoreRef, ListedObject)>> {
        check_list(keys, "keys", MAX_KEYS)?;
        refuse_any(
            &format!("these keys are outside {source}"),
            keys.iter().filter(|key| !key.starts_with(&source.key)),
        )?;
        refuse_any(
            "these keys are empty or too long",
            keys.iter().filter(|key| !(1..=Key::MAX_LEN).contains(&key.len())),
        )?;
        refuse_any("these are logbale's own files", keys.iter().filter(|key| self.is_own(source, key)))?;
        let store =
            self.stores.open(&source.store).await.map_err(|error| Error::List { location: source.clone(), error })?;
        let look = |key: Key| async {
            let object = match store.head(&key).await {
                Ok(meta) => ListedObject { meta, failure: None },
                Err(error) => {
                    let meta = ObjectMeta { key, version: UNFOUND.to_owned(), size: 0, modified_ns: 0 };
                    ListedObject { meta, failure: Some(error.message) }
                }
            };
            (self.stores.as_listed(&source.store), object)
        };
        Ok(stream::iter(keys.to_vec()).map(look).buffered(CONCURRENT_HEADS).collect().await)
    }

    async fn look_up_ids(
        &self,
        ids: &[ObjectId],
        source: Option<SourceId>,
        prefixes: &[Location],
    ) -> Result<Vec<(StoreRef, ListedObject)>> {
        check_list(ids, "object ids", MAX_IDS)?;
        let objects = self.catalog.objects_by_id(ids).await?;
        let locations: HashMap<_, _> = objects
            .iter()
            .map(|object| (object.id, self.stores.as_typed(&Location::new(&object.store, &object.meta.key))))
            .collect();
        refuse_any("there are no objects with these ids", ids.iter().filter(|id| !locations.contains_key(id)))?;
        let source = match source {
            Some(source) => Some(self.catalog.source(source).await?),
            None => None,
        };
        let refuse_unless = |what: String, holds: &dyn Fn(&Location) -> bool| {
            let offenders = ids.iter().map(|id| (id, &locations[id])).filter(|(_, location)| !holds(location));
            refuse_any(
                &format!("these objects are outside {what}"),
                offenders.map(|(id, location)| format!("{id} ({location})")),
            )
        };
        for prefix in prefixes {
            refuse_unless(prefix.to_string(), &|at| at.store == prefix.store && at.key.starts_with(&prefix.key))?;
        }
        if let Some(source) = source {
            refuse_unless(format!("the source {}", source.id), &|at| {
                source.config.location.covers(&at.store, &at.key)
            })?;
        }
        Ok(objects
            .into_iter()
            .map(|object| (object.store, ListedObject { meta: object.meta, failure: None }))
            .collect())
    }
}
