//! Makes a request for a job out of what a user has chosen, and defaults for the rest.

use std::time::Duration;

use logbale_ingest::{Request, Result};
use logbale_store::Stores;
use logbale_task_io::{Location, OutputConfig, Selection, SourceCleanup, Storage};

#[derive(Clone, Debug, Default)]
pub struct OutputChoices {
    pub to: Option<Location>,
    pub target_archive_size: Option<u64>,
    pub level: Option<i64>,
    pub timestamp_key: Option<String>,
    pub unstructured: Option<bool>,
    pub storage: Storage,
}

impl OutputChoices {
    pub fn over(self, defaults: OutputConfig) -> OutputConfig {
        // What the defaults ask of their bucket means nothing in a directory.
        let goes_elsewhere = self.to.as_ref().is_some_and(|to| to.store.is_file_system());
        let Storage { class, kms_key_id, tags } = if goes_elsewhere { Storage::default() } else { defaults.storage };
        let destination = self.to.unwrap_or(defaults.destination);
        let storage = Storage {
            class: self.storage.class.or(class).filter(|class| !class.is_empty()),
            kms_key_id: self.storage.kms_key_id.or(kms_key_id).filter(|key| !key.is_empty()),
            tags: tags.into_iter().chain(self.storage.tags).collect(),
        };
        OutputConfig {
            storage: storage.spelt_for(&destination.store),
            destination,
            target_archive_size: self.target_archive_size.unwrap_or(defaults.target_archive_size),
            compression_level: self.level.unwrap_or(defaults.compression_level),
            timestamp_key: self.timestamp_key.or(defaults.timestamp_key),
            unstructured: self.unstructured.unwrap_or(defaults.unstructured),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CleanupChoices {
    pub delete_sources: bool,
    pub write_once: bool,
    pub accept_recompression: bool,
    pub quiet_for: Option<Duration>,
}

/// The request, with its local sources on this machine. No store has been asked about it yet.
pub fn checked(
    stores: &Stores,
    mut selection: Selection,
    dataset: String,
    output: OutputConfig,
    cleanup: CleanupChoices,
) -> Result<Request> {
    selection.host = stores.host_of(&selection.sources);
    let request = Request::new(selection, dataset, output)?;
    let CleanupChoices { delete_sources, write_once, accept_recompression, quiet_for } = cleanup;
    let quiet_for = quiet_for.unwrap_or(SourceCleanup::default().quiet_for);
    let terms = SourceCleanup { write_once, accept_recompression, quiet_for };
    if delete_sources { request.deleting_sources(terms, stores) } else { Ok(request) }
}
