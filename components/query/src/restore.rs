//! Writes one object to its target, unless a differing one is there.

use std::sync::Arc;

use bytes::Bytes;
use logbale_archive::{Entry, Hash, Hasher};
use logbale_records::{Recompressor, has_compressed_name};
use logbale_runtime::Cores;
use logbale_store::{NewObject, Store, Upload};
use logbale_task_io::{Location, ObjectMeta};
use tokio::sync::mpsc;

use crate::contents::{Part, recompress};
use crate::{Error, Extracted, Outcome, Result};

/// An object is read this much at a time, to be hashed.
const CHUNK: u64 = 4 << 20;

pub struct Restore {
    pub entry: Entry,
    pub source: Location,
    /// Whether the target is not the path that its key would make.
    pub is_escaped: bool,
    pub target: Location,
    pub store: Arc<dyn Store>,
    pub cores: Cores,
    pub decoded: bool,
    pub overwrite: bool,
}

enum Sink {
    Upload(Box<dyn Upload>),
    Compare(Box<Hasher>, ObjectMeta),
}

impl Restore {
    pub async fn run(self, parts: mpsc::Receiver<Part>) -> Extracted {
        let outcome = self.write(parts).await;
        // A dropped upload to a directory removes its own file. Parts sent to S3 would stay, and be billed.
        if outcome.as_ref().is_err_and(|error| !matches!(error, Error::Differs(_))) && !self.store.is_local() {
            // The error that led here says more than this one would.
            let _ = self.store.abort_uploads(&self.target.key).await;
        }
        self.ended(outcome)
    }

    pub fn ended(self, outcome: Result<Outcome>) -> Extracted {
        Extracted {
            outcome,
            source: Some(self.source),
            objects: 1,
            content_bytes: self.entry.content_len(),
            recompressed: self.entry.source.is_some() && !self.decoded,
            is_misnamed: self.entry.source.is_some() && self.decoded && has_compressed_name(&self.entry.meta.key),
            escaped_to: self.is_escaped.then_some(self.target),
        }
    }

    /// The object as it is to be stored, given all of its `content`. This may take a core for a while.
    pub fn whole(&self, content: &Bytes) -> std::io::Result<NewObject> {
        let bytes = match self.entry.source.filter(|_| !self.decoded) {
            Some(source) => {
                let mut encoder = Recompressor::new(source.container)?;
                [encoder.write(content)?, encoder.finish()?].concat().into()
            }
            None => content.clone(),
        };
        Ok(NewObject { key: self.target.key.clone(), modified_ns: self.entry.meta.modified_ns, bytes })
    }

    async fn write(&self, mut parts: mpsc::Receiver<Part>) -> Result<Outcome> {
        let existing = if self.overwrite {
            None
        } else {
            self.store.find(&self.target.key).await.map_err(|error| self.failed(error))?
        };
        let mut sink = match existing {
            Some(existing) => Sink::Compare(Box::default(), existing),
            None => Sink::Upload(self.store.upload(&self.target.key, Some(self.entry.meta.modified_ns))),
        };
        let source = self.entry.source.filter(|_| !self.decoded);
        let mut recompressor = source
            .map(|source| Recompressor::new(source.container))
            .transpose()
            .map_err(|error| self.failed(error.into()))?;
        loop {
            // The sender goes early only with the whole extraction.
            let Part { bytes, last, .. } = parts.recv().await.ok_or(Error::Deleted)?;
            let recompressed = recompress(&self.cores, recompressor, bytes?, last).await;
            let bytes;
            (bytes, recompressor) = recompressed.map_err(|error| self.failed(error.into()))?;
            match &mut sink {
                Sink::Upload(upload) => upload.write(bytes).await.map_err(|error| self.failed(error))?,
                Sink::Compare(hasher, _) => hasher.update(&bytes),
            }
            if last {
                break;
            }
        }
        match sink {
            Sink::Upload(upload) => {
                upload.finish().await.map(|()| Outcome::Written).map_err(|error| self.failed(error))
            }
            Sink::Compare(mut hasher, existing) => {
                let found = hash_of(&*self.store, &existing).await.map_err(|error| self.failed(error))?;
                let same = found == hasher.finish() || source.is_some_and(|original| original.hash == found);
                if same { Ok(Outcome::AlreadyThere) } else { Err(Error::Differs(self.target.clone())) }
            }
        }
    }

    fn failed(&self, error: logbale_store::Error) -> Error {
        Error::Write { location: self.target.clone(), error }
    }
}

/// The hash of one version of an object, as an archive records it.
pub async fn hash_of(store: &dyn Store, object: &ObjectMeta) -> logbale_store::Result<Hash> {
    let mut hasher = Hasher::default();
    for start in (0..object.size).step_by(CHUNK as usize) {
        hasher.update(&store.read(&object.key, Some(&object.version), start..object.size.min(start + CHUNK)).await?);
    }
    Ok(hasher.finish())
}
