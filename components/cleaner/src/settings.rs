//! Keeps a copy of each dataset's settings beside its archives, and heeds the copies before archives are deleted.

use futures::future::try_join_all;
use logbale_catalog::{Result, UnsavedSettings};
use logbale_query::{settings_in, settings_json};
use logbale_store::{Deletion, Doomed, Error, ErrorKind, Store};
use logbale_task_io::{Key, Location, SavedSettings};
use parking_lot::Mutex;

use crate::{Cleaner, Report};

const MISSED: &str =
    "the settings beside its archives have changed since this catalog's backup was made; run `logbale rebuild` first";

async fn save(
    store: &dyn Store,
    key: Key,
    UnsavedSettings { settings, is_void, .. }: &UnsavedSettings,
) -> logbale_store::Result<()> {
    if *is_void {
        return match store.delete(&[Doomed::any(key)]).await.remove(0) {
            Deletion::Failed(cause) => Err(Error::new(ErrorKind::Other, cause)),
            Deletion::Throttled => Err(Error::new(ErrorKind::Throttled, "its store is throttling")),
            _ => Ok(()),
        };
    }
    // Nothing is written where a disk should be mounted.
    if store.is_local() && store.find(&key.directory()).await.is_ok() {
        return Err(Error::new(ErrorKind::NotFound, "the directory is not there"));
    }
    store.put(&key, settings_json(settings).into()).await?;
    store.sync().await
}

impl Cleaner {
    /// Brings every copy up to date. One that cannot be written is reported, and waits for the next cycle.
    pub async fn save_settings(&self, report: &Mutex<Report>) -> Result<()> {
        let save_latest = |first: UnsavedSettings| async move {
            let mut next = Some(first);
            while let Some(unsaved) = next {
                let directory = &unsaved.directory;
                let file = directory.join(SavedSettings::file_name(&unsaved.settings.catalog));
                let storage = self.catalog.storage_beside(&file).await?;
                let write = async {
                    let store = self.query.stores.open_as(&file.store, &storage).await?;
                    // A copy that this catalog has missed may be the only record of a hold, so nothing overwrites it.
                    if let Some(doubt) = self.doubt_in(&*store, directory, false).await {
                        return Err(Error::new(ErrorKind::Other, doubt));
                    }
                    save(&*store, file.key.clone(), &unsaved).await
                };
                if let Err(error) = self.patiently(&directory.store, report, write).await {
                    let directory = self.query.stores.as_typed(directory);
                    report.lock().unsaved.push(format!(
                        "the settings of {} are only in the catalog, until `logbale clean` can write them to {directory}: {error}",
                        unsaved.settings.dataset
                    ));
                    break;
                }
                next = self.catalog.note_settings_saved(&unsaved).await?;
            }
            Ok(())
        };
        try_join_all(self.catalog.unsaved_settings().await?.into_iter().map(save_latest)).await.map(drop)
    }

    /// Why no archive in `directory` may go, by the settings that any catalog keeps there.
    pub(crate) async fn doubt_of_settings(&self, directory: &Location, report: &Mutex<Report>) -> Option<String> {
        let read = async {
            Ok::<_, Error>(self.doubt_in(&*self.query.stores.open(&directory.store).await?, directory, true).await)
        };
        let doubt = self.patiently(&directory.store, report, read).await;
        doubt.unwrap_or_else(|error| Some(format!("cannot look for its dataset's settings: {error}")))
    }

    /// Why this catalog has no say in `directory`. Another's hold is a reason only if it `would_delete`.
    async fn doubt_in(&self, store: &dyn Store, directory: &Location, would_delete: bool) -> Option<String> {
        let find = async {
            let pages = store.list_prefix(&directory.key.join(SavedSettings::PREFIX), None);
            let (own, gone) = (self.catalog.identity().await?, self.catalog.predecessors().await?);
            for (_, copy) in settings_in(store, directory, pages).await? {
                let name = Key::from(copy.catalog.as_str());
                return Ok(Some(match copy.catalog == own {
                    true if self.catalog.has_missed(&copy).await? => MISSED.to_owned(),
                    false if gone.contains(&copy.catalog) => continue,
                    false if copy.replaces.iter().any(|replaced| replaced == own) => {
                        format!("the catalog {name} has taken over from this one, and does not heed it")
                    }
                    false if would_delete && copy.hold.is_some() => format!(
                        "the catalog {name} has a legal hold on its dataset; release it there, or see `logbale rebuild --take-over={name}`"
                    ),
                    _ => continue,
                }));
            }
            Ok(None)
        };
        find.await.unwrap_or_else(|error: logbale_query::Error| Some(error.to_string()))
    }
}
