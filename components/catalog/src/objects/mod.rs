//! Every object that has been listed, with its place in each dataset.
//!
//! A row for each would make the catalog larger than the archives of tiny objects, so they are packed in pages.

mod archived;
mod entry;
mod machines;
mod packing;
mod pages;
mod reading;
mod register;
mod repeats;
mod upgrade;

pub use archived::{ArchivedObject, ObjectPage};
pub use entry::Placed;
pub(crate) use entry::{Entry, NO_JOB, Place, Standing};
pub(crate) use machines::Claim;
pub(crate) use pages::{RANGE_BITS, Term};
pub use repeats::Growth;
