//! Errors as users see them: the cause, what to do next, and the exit code.

use std::io;
use std::process::ExitCode;

use crate::output::tell;

pub const FREE_SPACE: &str = "free some space there; even now `logbale datasets set --retain SPAN --grace 0s` \
    and then `logbale clean` delete old archives, and `logbale purge` deletes other files";

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Problem {
    cause: String,
    hint: Option<String>,
    exit_code: u8,
}

/// A wrong flag or setting.
pub fn usage(cause: impl ToString) -> anyhow::Error {
    Problem { cause: cause.to_string(), hint: None, exit_code: 2 }.into()
}

pub fn hinted(cause: impl ToString, hint: impl ToString) -> anyhow::Error {
    Problem { cause: cause.to_string(), hint: Some(hint.to_string()), exit_code: 1 }.into()
}

/// `failure` is the least exit code.
pub fn report(error: &anyhow::Error, failure: u8) -> ExitCode {
    // Whoever was reading has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let problem = error.downcast_ref::<Problem>();
    tell(format_args!("error: {error:#}"));
    // Each layer passes the catalog's error on as its own, so only the text shows it.
    let is_disk_full = format!("{error:#}").ends_with(&logbale_catalog::Error::DiskFull.to_string());
    if let Some(hint) = problem.and_then(|problem| problem.hint.as_deref()).or(is_disk_full.then_some(FREE_SPACE)) {
        tell(format_args!("  hint: {hint}"));
    }
    problem.map_or(failure, |problem| problem.exit_code.max(failure)).into()
}
