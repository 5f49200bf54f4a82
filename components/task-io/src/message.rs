//! The versioned msgpack form: a map of `version` and `body`, with named fields throughout.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(
        "it was written by a newer logbale: it has format version {found}, and this one reads up to {known}; upgrade logbale"
    )]
    TooNew { found: u32, known: u32 },
    #[error("it is not valid msgpack of the expected shape: {0}")]
    Malformed(#[from] rmp_serde::decode::Error),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    body: T,
}

#[derive(Deserialize)]
struct VersionAlone {
    version: u32,
}

/// A value that is stored, or sent between processes. Readers ignore fields that they do not know.
pub trait Message: Serialize + DeserializeOwned {
    /// Rises when an older reader would misread the message.
    const VERSION: u32;

    fn to_msgpack(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(&Envelope { version: Self::VERSION, body: self }).expect("plain data always encodes")
    }

    fn from_msgpack(bytes: &[u8]) -> Result<Self, DecodeError> {
        let too_new = |found| DecodeError::TooNew { found, known: Self::VERSION };
        match rmp_serde::from_slice::<Envelope<Self>>(bytes) {
            Ok(Envelope { version, body }) if version <= Self::VERSION => Ok(body),
            Ok(Envelope { version, .. }) => Err(too_new(version)),
            Err(error) => match rmp_serde::from_slice(bytes) {
                Ok(VersionAlone { version }) if version > Self::VERSION => Err(too_new(version)),
                _ => Err(error.into()),
            },
        }
    }
}
