//! Archives, from staging to deletion.

mod published;
mod repair;
mod staging;
mod summaries;

pub(crate) use published::select_archives;
pub use published::{Archive, KeySpan};
pub use repair::{Adoption, FoundArchive, UNKNOWN_CATALOG};
pub use staging::{ArchiveContents, UnsettledArchive};
