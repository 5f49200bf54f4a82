//! Where objects are: stores, keys and versions.

use std::fmt::{self, Write};
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// A kind of object storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub enum Service {
    #[default]
    #[serde(rename = "s3")]
    S3,
    #[serde(rename = "az")]
    Azure,
    #[serde(rename = "gs")]
    Gcs,
}

impl Service {
    pub fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Azure => "az",
            Self::Gcs => "gs",
        }
    }

    pub fn of_scheme(scheme: &str) -> Option<Self> {
        [Self::S3, Self::Azure, Self::Gcs].into_iter().find(|service| service.scheme().eq_ignore_ascii_case(scheme))
    }
}

/// Identifies a store. It never holds credentials.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum StoreRef {
    /// The file system. Keys are absolute paths without their first slash.
    Local,
    /// The file system of one machine, in a catalog that several share.
    Machine(String),
    /// The home directory, wherever it is now, so that a home can be moved with its archives.
    Home,
    /// A bucket or container, in the service's own cloud unless there is an endpoint. On Azure
    /// there always is one, since it names the account.
    Bucket { service: Service, bucket: String, endpoint: Option<String> },
    /// A store that the embedding program supplies under this name.
    Custom(String),
}

impl StoreRef {
    /// Whether its keys are paths on some machine.
    pub fn is_file_system(&self) -> bool {
        matches!(self, Self::Local | Self::Machine(_))
    }
}

impl From<StoreRef> for String {
    fn from(store: StoreRef) -> Self {
        match store {
            StoreRef::Local => "local".to_owned(),
            StoreRef::Machine(name) => format!("local@{name}"),
            StoreRef::Home => "home".to_owned(),
            StoreRef::Bucket { service, bucket, endpoint } => {
                format!("{}:{bucket}{}", service.scheme(), endpoint.map(|url| format!("@{url}")).unwrap_or_default())
            }
            StoreRef::Custom(name) => format!("custom:{name}"),
        }
    }
}

impl TryFrom<String> for StoreRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(':') {
            None if text == "local" => Ok(Self::Local),
            None if let Some(name) = text.strip_prefix("local@") => Ok(Self::Machine(name.to_owned())),
            None if text == "home" => Ok(Self::Home),
            Some((scheme, rest)) if let Some(service) = Service::of_scheme(scheme) => {
                let (bucket, endpoint) = rest.split_once('@').map_or((rest, None), |(bucket, url)| (bucket, Some(url)));
                Ok(Self::Bucket { service, bucket: bucket.to_owned(), endpoint: endpoint.map(str::to_owned) })
            }
            Some(("custom", name)) => Ok(Self::Custom(name.to_owned())),
            _ => Err(format!("unknown store {text:?}")),
        }
    }
}

/// An object's name within its store: opaque bytes, in which only `/` means anything.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Key {
    /// The longest key that every supported database can index.
    pub const MAX_LEN: usize = 2048;

    /// What the keys inside this directory start with.
    pub fn as_directory(&self) -> Key {
        if self.is_empty() || self.ends_with(b"/") { self.clone() } else { self.with_suffix("/") }
    }

    pub fn with_suffix(&self, suffix: impl AsRef<[u8]>) -> Key {
        Key([self, suffix.as_ref()].concat())
    }

    pub fn join(&self, name: impl AsRef<[u8]>) -> Key {
        self.as_directory().with_suffix(name)
    }

    /// Whether `other` is this object or lies in this directory: `logs` covers `logs/x`, never `logs2`.
    pub fn covers(&self, other: &[u8]) -> bool {
        other
            .strip_prefix(self.0.as_slice())
            .is_some_and(|rest| matches!(rest.first(), None | Some(b'/')) || matches!(self.last(), None | Some(b'/')))
    }

    /// The key from `scope` down, which covers it. If it is the scope itself, that is its file name.
    pub fn relative_to(&self, scope: &Key) -> &[u8] {
        let directory_len = scope.len() + usize::from(!scope.is_empty() && !scope.ends_with(b"/"));
        self.get(directory_len..).unwrap_or_else(|| self.file_name())
    }

    /// The key up to its last `/`, with that.
    pub fn parent(&self) -> Key {
        Key(self[..self.len() - self.file_name().len()].to_vec())
    }

    /// The key up to its last `/`, without that.
    pub fn directory(&self) -> Key {
        Key(self[..(self.len() - self.file_name().len()).saturating_sub(1)].to_vec())
    }

    pub fn file_name(&self) -> &[u8] {
        self.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

/// Shows control characters and stray bytes as escapes, so that a key cannot forge a line or drive a terminal.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(formatter, "{}", character.escape_default())?;
                } else {
                    formatter.write_char(character)?;
                }
            }
            write!(formatter, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{self}\"")
    }
}

/// One object or a directory of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    pub store: StoreRef,
    pub key: Key,
}

impl Location {
    pub fn new(store: &StoreRef, key: &Key) -> Self {
        Self { store: store.clone(), key: key.clone() }
    }

    pub fn join(&self, name: impl AsRef<[u8]>) -> Self {
        Self { store: self.store.clone(), key: self.key.join(name) }
    }

    /// Whether `key` in `store` is this object or lies in this directory.
    pub fn covers(&self, store: &StoreRef, key: &Key) -> bool {
        self.store == *store && self.key.covers(key)
    }

    /// The location as a user would type it, with the key's bytes as they are.
    pub fn to_bytes(&self) -> Vec<u8> {
        let root = match &self.store {
            StoreRef::Local => "/".to_owned(),
            StoreRef::Machine(name) => format!("file://{name}/"),
            StoreRef::Home => "<home>/".to_owned(),
            StoreRef::Bucket { service, bucket, .. } => format!("{}://{bucket}/", service.scheme()),
            StoreRef::Custom(name) => format!("{name}://"),
        };
        [root.as_bytes(), &self.key].concat()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Key(self.to_bytes()).fmt(formatter)
    }
}

/// One version of one file in a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectMeta {
    pub key: Key,
    /// Changes whenever the content does: an ETag, or a file's size, inode and times.
    pub version: String,
    pub size: u64,
    /// The store's own time of the last change, in nanoseconds since 1970.
    pub modified_ns: i64,
}
