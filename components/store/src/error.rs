//! Why a store refused.

use std::io;

use logbale_runtime::MaybeOutage;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No answer, or one that says to come back later.
    Unavailable,
    /// An answer that says to slow down.
    Throttled,
    /// An answer that shows a fault in the server. It may pass, or lie in one object for good.
    Faulty,
    NotFound,
    /// The object is no longer the version asked for.
    Changed,
    Denied,
    /// The object must be restored from cold storage first.
    Cold,
    Other,
}

/// The message gives the cause. The caller knows the location, and adds it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    pub(crate) fn not_found() -> Self {
        Self::new(ErrorKind::NotFound, "it does not exist")
    }

    pub(crate) fn changed() -> Self {
        Self::new(ErrorKind::Changed, "it changed after it was listed")
    }

    pub(crate) fn too_short() -> Self {
        Self::other("it is shorter than expected")
    }
}

impl MaybeOutage for Error {
    fn is_outage(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Throttled | ErrorKind::Faulty)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::not_found(),
            io::ErrorKind::PermissionDenied => Self::new(ErrorKind::Denied, "permission denied"),
            _ => Self::other(error.to_string()),
        }
    }
}

/// A server's own words, cut short and without control characters.
pub fn quote(text: &str) -> String {
    text.chars().take(300).map(|character| if character.is_control() { ' ' } else { character }).collect()
}

/// What lies at the bottom of a client library's error. The layers above it may hold a URL with a secret in it.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    quote(&std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error).to_string())
}
