//! Reads and writes the copies of a dataset's settings that lie beside its archives.

use futures::TryStreamExt;
use logbale_store::{Listed, Pages, Store};
use logbale_task_io::{Key, Location, ObjectMeta, SavedSettings};

use crate::{Error, Result};

/// Far above what the longest reason for a hold needs.
const MAX_LEN: u64 = 1 << 20;

pub fn settings_json(settings: &SavedSettings) -> Vec<u8> {
    [serde_json::to_vec_pretty(settings).expect("plain data always encodes"), b"\n".to_vec()].concat()
}

/// The copy `file`, which is at `location`.
pub async fn read_settings(store: &dyn Store, location: Location, file: &ObjectMeta) -> Result<SavedSettings> {
    let failed = |cause: String| Error::Settings { file: location.clone(), cause };
    let bytes = store.read(&file.key, None, 0..file.size.min(MAX_LEN)).await.map_err(|error| failed(error.message))?;
    serde_json::from_slice(&bytes).map_err(|error| failed(format!("they are damaged, or a newer logbale's ({error})")))
}

/// The copies in `pages` of the store at `scope`, but for those of catalogs that are gone.
pub async fn settings_in(
    store: &dyn Store,
    scope: &Location,
    mut pages: Pages<'_>,
) -> Result<Vec<(Location, SavedSettings)>> {
    let mut copies = Vec::new();
    while let Some(page) = pages.try_next().await.map_err(|error| Error::List { location: scope.clone(), error })? {
        for listed in page {
            let unreadable = |key, cause| Err(Error::Settings { file: Location::new(&scope.store, key), cause });
            let is_copy = |key: &Key| SavedSettings::is_file_name(key.file_name());
            match &listed {
                Listed::Object(file) if is_copy(&file.key) => {
                    let location = Location::new(&scope.store, &file.key);
                    copies.push((location.clone(), read_settings(store, location, file).await?));
                }
                // What cannot be looked at may be, or have in it, a copy with a hold.
                Listed::Unreadable { key, reason } => return unreadable(key, reason.clone()),
                Listed::Skipped { key, what } if is_copy(key) => return unreadable(key, format!("it is {what}")),
                _ => {}
            }
        }
    }
    let all = copies.clone();
    copies.retain(|(_, copy)| !copy.is_replaced_among(all.iter().map(|(_, other)| other)));
    Ok(copies)
}
