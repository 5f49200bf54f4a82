//! Why the catalog did not do as asked.

use logbale_runtime::MaybeOutage;
use logbale_task_io::{DatasetName, JobId, ObjectId, SourceId};
use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::postgres::PgDatabaseError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Methods wait this out, so callers do not see it.
    #[error("no answer from the catalog: {0}")]
    Unavailable(String),
    #[error("the catalog failed: {0}")]
    Refused(String),
    #[error("the catalog's disk is full")]
    DiskFull,
    #[error(
        "its disk is full, and this release must first make or upgrade it; free a few megabytes, as `logbale purge` can"
    )]
    NoRoomToMigrate,
    #[error("the catalog holds a value that cannot be read: {0}")]
    Unreadable(String),
    #[error("the catalog was written by a newer logbale; upgrade this one")]
    TooNew,
    #[error("there is no job {0}")]
    NoSuchJob(JobId),
    #[error("there is no dataset {0}")]
    NoSuchDataset(DatasetName),
    #[error("there is no source {0}")]
    NoSuchSource(SourceId),
    #[error("the dataset {dataset} cannot be deleted: {why}")]
    DatasetInUse { dataset: DatasetName, why: String },
    #[error("the source {0} has that location, dataset and filters, with other options; remove it first")]
    SourceExists(SourceId),
    #[error("the idempotency key made job {0}, from a different request")]
    KeyReused(JobId),
    /// It is not quoted, since it may hold a password.
    #[error(
        "the database URL is not valid; give postgres://USER:PASSWORD@HOST/NAME or mysql://..., with odd characters percent-encoded"
    )]
    BadUrl,
}

impl Error {
    pub(crate) fn no_object(id: ObjectId) -> Self {
        Self::Refused(format!("it has no object {id}"))
    }

    pub(crate) fn timed_out() -> Self {
        Self::Unavailable("it timed out".to_owned())
    }
}

/// Whether the database is busy, restarting or failing over.
fn will_pass(refusal: &dyn DatabaseError) -> bool {
    if let Some(postgres) = refusal.try_downcast_ref::<PgDatabaseError>() {
        // Classes: a broken connection, a rollback, and an operator's doing. Codes: too many
        // connections, a standby, a stalled transaction, and a lock that timed out.
        return ["08", "40", "57", "53300", "25006", "25P03", "55P03"]
            .iter()
            .any(|code| postgres.code().starts_with(code));
    }
    if let Some(mysql) = refusal.try_downcast_ref::<MySqlDatabaseError>() {
        // Too many connections, shutting down, a lock that timed out, a deadlock, read-only, and a session that was ended.
        return matches!(mysql.number(), 1040 | 1053 | 1205 | 1213 | 1290 | 1836 | 1317 | 1927 | 4031);
    }
    // SQLite's busy and locked.
    refusal.code().and_then(|code| code.parse::<u32>().ok()).is_some_and(|code| matches!(code & 0xff, 5 | 6))
}

/// A refusal that comes of how PgBouncer is set up, with what to change.
fn of_pooler(refusal: &dyn DatabaseError) -> Option<String> {
    let remedy = match refusal.try_downcast_ref::<PgDatabaseError>()?.code() {
        "08P01" if refusal.message().contains("startup parameter") => "ignore_startup_parameters = extra_float_digits",
        // A prepared statement that is another client's, or is not there.
        "42P05" | "26000" => "pool_mode = session, or from version 1.21 a max_prepared_statements above 0",
        _ => return None,
    };
    Some(format!("{}; PgBouncer needs {remedy}", refusal.message()))
}

fn is_disk_full(refusal: &dyn DatabaseError) -> bool {
    if let Some(mysql) = refusal.try_downcast_ref::<MySqlDatabaseError>() {
        return matches!(mysql.number(), 1021 | 1114);
    }
    // PostgreSQL's code, SQLite's, and SQLite's for a shared-memory file that cannot grow.
    refusal.code().is_some_and(|code| ["53100", "13", "4874"].contains(&&*code))
}

impl MaybeOutage for Error {
    fn is_outage(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(refusal) if let Some(cause) = of_pooler(&**refusal) => Self::Refused(cause),
            sqlx::Error::Database(refusal) if will_pass(&**refusal) => Self::Unavailable(refusal.message().to_owned()),
            sqlx::Error::Database(refusal) if is_disk_full(&**refusal) => Self::DiskFull,
            sqlx::Error::Database(refusal) => Self::Refused(refusal.message().to_owned()),
            // This is how a certificate that cannot be trusted shows.
            sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
                Self::Refused(error.to_string())
            }
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::Protocol(_) => {
                Self::Unavailable(error.to_string())
            }
            sqlx::Error::Configuration(_) => Self::BadUrl,
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Refused(error.to_string()),
        }
    }
}

impl From<logbale_task_io::DecodeError> for Error {
    fn from(error: logbale_task_io::DecodeError) -> Self {
        Self::Unreadable(error.to_string())
    }
}
