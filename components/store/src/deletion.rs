//! What a delete asks for, and what became of it.

use std::sync::atomic::{AtomicU32, Ordering};

use logbale_runtime::Outages;
use logbale_task_io::Key;

use crate::{Error, ErrorKind, Result, Store, text_of};

const FAULTS_RETRIED: u32 = 6;

/// An object that is to be deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doomed {
    pub key: Key,
    /// If it is set, any other version is spared.
    pub version: Option<String>,
}

/// What became of one key of a batch. Only the first three are the store's word that the key needs no more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// S3 says this of an absent key too.
    Deleted,
    Absent,
    /// It is another version, and was spared.
    Changed,
    Throttled,
    Failed(String),
}

/// Whether any program has an object open for writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writers {
    None,
    Some,
    /// Only the file's owner, or a process with `CAP_LEASE`, may find out.
    NotOwner,
    /// Its file system cannot tell.
    Unknown,
}

/// What a store does with a delete that names a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conditions {
    /// It keeps the condition, at no cost.
    Free,
    /// It needs more permissions or requests, and only [`Store::keeps_conditions`] says whether it keeps it.
    Costly,
}

impl Doomed {
    pub fn any(key: Key) -> Self {
        Self { key, version: None }
    }

    pub(crate) fn check(&self, found: &str) -> Result<()> {
        if self.version.as_ref().is_some_and(|version| version != found) { Err(Error::changed()) } else { Ok(()) }
    }

    /// The value of an `If-Match` header.
    pub(crate) fn condition(&self) -> Option<String> {
        self.version.as_ref().map(|version| format!("\"{version}\""))
    }
}

impl Deletion {
    pub fn is_confirmed(&self) -> bool {
        matches!(self, Self::Deleted | Self::Absent | Self::Changed)
    }

    pub(crate) fn left_out() -> Self {
        Self::Failed("the server's reply left it out".to_owned())
    }
}

impl From<Result<()>> for Deletion {
    fn from(outcome: Result<()>) -> Self {
        match outcome.map_err(|error| (error.kind, error.message)) {
            Ok(()) => Self::Deleted,
            Err((ErrorKind::NotFound, _)) => Self::Absent,
            Err((ErrorKind::Changed, _)) => Self::Changed,
            // S3 and Azure both say to send a key again after an internal error in a batch, and more slowly.
            Err((ErrorKind::Throttled | ErrorKind::Faulty, _)) => Self::Throttled,
            Err((_, cause)) => Self::Failed(cause),
        }
    }
}

/// Whether a batch's XML cannot carry `key`, or a server may take it for another.
pub(crate) fn is_odd(key: &str) -> bool {
    key.contains(|character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}'))
        || tidied(key) != key
}

/// What a server that treats keys as paths may make of `key`.
fn tidied(key: &str) -> String {
    let mut names = Vec::new();
    for name in key.split(['/', '\\']).map(str::trim) {
        match name {
            ".." => drop(names.pop()),
            _ => names.extend(Some(name.trim_end_matches('.')).filter(|name| !name.is_empty())),
        }
    }
    names.join("/")
}

/// Fails if `key` is absent, or if the server gives the same answer for it as for its tidy neighbour.
pub(crate) async fn require_distinct(store: &impl Store, key: &Key) -> Result<()> {
    let (found, tidy) = (store.head(key).await?, Key::from(tidied(text_of(key)?).as_str()));
    let neighbour = if tidy.is_empty() || tidy == *key { None } else { store.find(&tidy).await? };
    match neighbour {
        Some(other) if (&other.version, other.modified_ns) == (&found.version, found.modified_ns) => {
            Err(Error::other(format!("the server may take this key for {tidy}, so it is left alone")))
        }
        _ => Ok(()),
    }
}

/// Repeats `request` while there is silence, and a few times after a fault, but not when the answer is to slow down.
pub(crate) async fn answered<T, F: Future<Output = Result<T>>>(
    outages: &Outages,
    request: impl Fn() -> F,
) -> Result<T> {
    let faults = AtomicU32::new(0);
    let once = || async {
        match request().await {
            Err(error)
                if error.kind == ErrorKind::Faulty && faults.fetch_add(1, Ordering::Relaxed) == FAULTS_RETRIED =>
            {
                Ok(Err(Error::other(error.message)))
            }
            Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Faulty) => Err(error),
            answer => Ok(answer),
        }
    };
    outages.until_answered(once).await?
}

/// The outcomes of `count` keys whose one request was refused. That says nothing of any key, not even that it is absent.
pub(crate) fn refused(error: Error, count: usize) -> Vec<Deletion> {
    let outcome = Some(Deletion::from(Err(error.clone()))).filter(|outcome| !outcome.is_confirmed());
    vec![outcome.unwrap_or(Deletion::Failed(format!("the server refused the batch: {error}"))); count]
}
