//! Reads archived objects back.
//!
//! This crate never changes an archive.

mod contents;
mod extract;
mod listing;
mod paths;
mod reader;
mod restore;

use std::sync::Arc;

use logbale_catalog::Catalog;
use logbale_runtime::Cores;
use logbale_store::Stores;
use logbale_task_io::Location;

pub use extract::{Extract, Extracted, Outcome};
pub use listing::{Found, Scope, Versions};
pub use paths::ESCAPE_DIRECTORY;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Catalog(#[from] logbale_catalog::Error),
    #[error("cannot read the archive {archive}: {error}")]
    Unreadable { archive: Location, error: logbale_store::Error },
    #[error("the archive {archive} is damaged: {damage}")]
    Damaged { archive: Location, damage: logbale_archive::Damage },
    #[error("its archive has been deleted")]
    Deleted,
    #[error("cannot write {location}: {error}")]
    Write { location: Location, error: logbale_store::Error },
    #[error("{0} exists and differs")]
    Differs(Location),
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Query {
    pub catalog: Catalog,
    pub stores: Arc<Stores>,
    pub cores: Cores,
}
