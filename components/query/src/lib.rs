//! Reads archives: lists, restores, searches and verifies what they hold.
//!
//! This crate never changes an archive.

mod contents;
pub mod export;
mod extract;
mod listing;
mod paths;
mod reader;
mod rebuild;
mod restore;
pub mod search;
mod selection;
mod settings;
mod sums;
mod usage;
mod verify;
mod writers;

use std::sync::Arc;

use logbale_catalog::Catalog;
use logbale_runtime::Cores;
use logbale_store::ErrorKind;
use logbale_store::Stores;
use logbale_task_io::{JobId, Key, Location};
use logbale_task_io::{Service, StoreRef};

pub use extract::{Extract, Extracted, Outcome};
pub use listing::{Found, Scope, Versions};
pub use rebuild::Rebuilt;
pub use restore::hash_of;
pub use settings::{read_settings, settings_in, settings_json};
pub use sums::SumWriter;
pub use usage::Usage;
pub use verify::{Sha256Of, Standing, Verified};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Catalog(#[from] logbale_catalog::Error),
    #[error("cannot read the archive {archive}: {error}{}", how_to_restore(archive, error))]
    Unreadable { archive: Location, error: logbale_store::Error },
    #[error("the archive {archive} is damaged: {damage}")]
    Damaged { archive: Location, damage: logbale_archive::Damage },
    #[error("the archive {archive} was written by a newer logbale: {unknown}; upgrade this one")]
    Newer { archive: Location, unknown: logbale_archive::Unknown },
    #[error("cannot read the settings {file}: {cause}")]
    Settings { file: Location, cause: String },
    #[error("several machines have /{path}; name one, as in {example}")]
    Ambiguous { path: Key, example: Location },
    #[error("its archive has been deleted")]
    Deleted,
    #[error("cannot read {location}: {error}")]
    Source { location: Location, error: logbale_store::Error },
    #[error("cannot write {location}: {error}")]
    Write { location: Location, error: logbale_store::Error },
    #[error("{0} exists and differs")]
    Differs(Location),
    #[error("cannot list {location}: {error}")]
    List { location: Location, error: logbale_store::Error },
    #[error("the marker {0} has lost its archive")]
    LoneMarker(Location),
    #[error("job {0} is unfinished; finish or cancel it first")]
    Unfinished(JobId),
    #[error("the pattern is not valid: {0}")]
    Pattern(String),
    #[error("{0:?} is not a time zone; give a name such as Europe/Paris, or an offset such as +02:00")]
    Zone(String),
    #[error("{0}")]
    Window(String),
    #[error("{object} has a line or record of over {} MiB, which is more than a search may hold in memory", limit >> 20)]
    TooLong { object: Location, limit: usize },
    #[error("{0}")]
    Syntax(String),
    #[error("{0}")]
    TooMany(String),
    #[error("cannot sort the results in a temporary file: {0}")]
    Spill(Arc<std::io::Error>),
    #[error("gave up on a store or the catalog, which has not answered for {0:?}")]
    Silent(std::time::Duration),
    #[error("cannot export: {0}")]
    Export(String),
    #[error("cannot write the results: {0}")]
    Output(Arc<std::io::Error>),
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Query {
    pub catalog: Catalog,
    pub stores: Arc<Stores>,
    pub cores: Cores,
    /// Where its reads are counted.
    usage: Arc<Usage>,
    tails: Option<Arc<reader::Tails>>,
}

impl Query {
    pub fn new(catalog: Catalog, stores: Arc<Stores>, cores: Cores) -> Self {
        Self { catalog, stores, cores, usage: Arc::default(), tails: None }
    }

    /// One that does not read an archive's last bytes twice. It is for one request.
    pub fn keeping_tails(self) -> Self {
        Self { tails: Some(Arc::default()), ..self }
    }

    /// One that counts its reads apart from this one's, and those counts.
    pub fn counted(&self) -> (Self, Arc<Usage>) {
        let usage = Arc::<Usage>::default();
        (Self { usage: usage.clone(), ..self.clone() }, usage)
    }
}

/// The command that brings a cold `archive` back, if that is the `error`.
fn how_to_restore(archive: &Location, error: &logbale_store::Error) -> String {
    let key = format!("'{}'", archive.key.to_string().replace('\'', r"'\''"));
    match (&archive.store, error.kind) {
        (StoreRef::Bucket { service: Service::Azure, bucket, .. }, ErrorKind::Cold) => {
            format!(", with `az storage blob set-tier --tier Cool --container-name '{bucket}' --name {key}`")
        }
        (StoreRef::Bucket { bucket, endpoint, .. }, ErrorKind::Cold) => {
            let endpoint = endpoint.as_ref().map(|url| format!(" --endpoint-url {url}")).unwrap_or_default();
            format!(
                ", with `aws s3api restore-object --bucket {bucket} --key {key} --restore-request Days=7{endpoint}`"
            )
        }
        _ => String::new(),
    }
}
