//! Keeps a copy of each dataset's settings beside its archives, and heeds the copies before archives are deleted.

use futures::future::try_join_all;
use logbale_catalog::{Result, UnsavedSettings};
use logbale_query::{read_settings, settings_json};
use logbale_store::{Deletion, Doomed, Error, ErrorKind, Store};
use logbale_task_io::{Location, SavedSettings};
use parking_lot::Mutex;

use crate::{Cleaner, Report};

async fn save(
    store: &dyn Store,
    UnsavedSettings { directory, settings, is_void }: &UnsavedSettings,
) -> logbale_store::Result<()> {
    let key = directory.key.join(SavedSettings::file_name(&settings.catalog));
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
                let write = async { save(&*self.query.stores.open(&directory.store).await?, &unsaved).await };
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

    /// Why no archive in `directory` may go, if the catalog may have missed a change such as a hold.
    pub(crate) async fn doubt_of_settings(
        &self,
        directory: &Location,
        report: &Mutex<Report>,
    ) -> Result<Option<String>> {
        let location = directory.join(SavedSettings::file_name(self.catalog.identity().await?));
        let read = async {
            let store = self.query.stores.open(&location.store).await?;
            let Some(file) = store.find(&location.key).await? else { return Ok::<_, Error>(None) };
            Ok(Some(read_settings(&*store, location.clone(), &file).await))
        };
        Ok(match self.patiently(&location.store, report, read).await {
            Ok(Some(Ok(copy))) if self.catalog.is_older_than(&copy).await? => Some(
                "its dataset's settings have changed since this catalog's backup was made; run `logbale rebuild` first"
                    .to_owned(),
            ),
            Ok(None | Some(Ok(_))) => None,
            Ok(Some(Err(error))) => Some(error.to_string()),
            Err(error) => Some(format!("cannot look for its dataset's settings: {error}")),
        })
    }
}
