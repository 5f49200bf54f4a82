//! Why the catalog did not do as asked.

use logbale_runtime::MaybeOutage;
use logbale_task_io::JobId;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Methods wait this out, so callers do not see it.
    #[error("no answer from the catalog: {0}")]
    Unavailable(String),
    #[error("the catalog failed: {0}")]
    Refused(String),
    #[error("the catalog holds a value that cannot be read: {0}")]
    Unreadable(String),
    #[error("the catalog was written by a newer logbale; upgrade this one")]
    TooNew,
    #[error("there is no job {0}")]
    NoSuchJob(JobId),
}

impl MaybeOutage for Error {
    fn is_outage(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const BUSY: u32 = 5;
        const LOCKED: u32 = 6;
        match &error {
            sqlx::Error::Database(refusal) => match refusal.code().and_then(|code| code.parse::<u32>().ok()) {
                Some(code) if matches!(code & 0xff, BUSY | LOCKED) => Self::Unavailable(refusal.message().to_owned()),
                _ => Self::Refused(refusal.message().to_owned()),
            },
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut => Self::Unavailable(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

impl From<logbale_task_io::DecodeError> for Error {
    fn from(error: logbale_task_io::DecodeError) -> Self {
        Self::Unreadable(error.to_string())
    }
}
