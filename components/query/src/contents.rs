//! Cuts decoded blocks into objects, and checks each object's hash.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_archive::{Damage, Hasher};
use logbale_records::Recompressor;
use logbale_runtime::{Cores, blocking};

use crate::reader::OpenArchive;
use crate::{Error, Found, Query, Result};

/// Some of an object's content.
pub struct Part {
    pub ordinal: usize,
    /// An error ends the object. A last part that is none means that the whole matched its hash.
    pub bytes: Result<Bytes>,
    pub last: bool,
}

struct Cutter {
    archive: Arc<OpenArchive>,
    /// The objects that have not ended, last first.
    wanted: Vec<usize>,
    hasher: Hasher,
}

impl Cutter {
    /// The parts in the block `index`, and the empty objects before its end. `None` stands past the last block.
    fn cut(&mut self, block: Option<(usize, Result<Bytes>)>) -> Vec<Part> {
        let (range, bytes) = block.map_or((u64::MAX..u64::MAX, Ok(Bytes::new())), |(index, bytes)| {
            (self.archive.ranges[index].1.clone(), bytes)
        });
        let mut parts = Vec::new();
        while let Some(&ordinal) = self.wanted.last()
            && let entry = &self.archive.manifest.entries[ordinal]
            && entry.content.start < range.end
        {
            let offset = |at: u64| (at.clamp(range.start, range.end) - range.start) as usize;
            let mut bytes = match &bytes {
                _ if entry.content.is_empty() => Ok(Bytes::new()),
                Ok(bytes) => Ok(bytes.slice(offset(entry.content.start)..offset(entry.content.end))),
                Err(error) => Err(error.clone()),
            };
            bytes.iter().for_each(|bytes| self.hasher.update(bytes));
            let last = bytes.is_err() || entry.content.end <= range.end;
            if last && self.hasher.finish() != entry.hash {
                bytes = bytes.and(Err(self.archive.damaged(Damage::Content)));
            }
            parts.push(Part { ordinal, bytes, last });
            if !last {
                break;
            }
            self.wanted.pop();
        }
        parts
    }
}

/// The content of the objects at `ordinals`, which rise, one object after another.
pub fn contents(archive: Arc<OpenArchive>, mut ordinals: Vec<usize>) -> BoxStream<'static, Part> {
    let blocks = archive.blocks_holding(&ordinals);
    ordinals.reverse();
    let blocks = archive.decode(blocks).map(Some).chain(stream::iter([None])).boxed();
    let next_parts = |(mut blocks, mut cutter): (BoxStream<'static, _>, Cutter)| async move {
        let block = blocks.next().await?;
        let (parts, cutter) = blocking(move || (cutter.cut(block), cutter)).await;
        Some((stream::iter(parts), (blocks, cutter)))
    };
    stream::unfold((blocks, Cutter { archive, wanted: ordinals, hasher: Hasher::default() }), next_parts)
        .flatten()
        .boxed()
}

impl Query {
    /// One object's content, decoded if it came in a container. Its hash is checked before the last part is given.
    pub fn content<'a>(&'a self, found: &'a Found) -> BoxStream<'a, Result<Bytes>> {
        let parts = |archive| contents(archive, vec![found.object.ordinal]).map(|part| part.bytes);
        stream::once(self.open_archive(found.object.archive)).map_ok(parts).try_flatten().boxed()
    }

    /// As [`content`](Self::content), but in the same kind of container that it came in.
    pub fn original<'a>(&'a self, found: &'a Found) -> BoxStream<'a, Result<Bytes>> {
        let parts = move |archive: Arc<OpenArchive>| {
            let source = archive.manifest.entries[found.object.ordinal].source;
            let start = (
                contents(archive, vec![found.object.ordinal]),
                source.map(|source| Recompressor::new(source.container)),
            );
            stream::try_unfold(start, move |(mut parts, encoder)| async move {
                let Some(Part { bytes, last, .. }) = parts.next().await else {
                    return Ok(None);
                };
                let failed = |error: std::io::Error| Error::Output(error.into());
                let (bytes, encoder) = recompress(&self.cores, encoder.transpose().map_err(failed)?, bytes?, last)
                    .await
                    .map_err(failed)?;
                Ok(Some((bytes, (parts, encoder.map(Ok)))))
            })
        };
        stream::once(self.open_archive(found.object.archive)).map_ok(parts).try_flatten().boxed()
    }
}

/// Puts an object's next bytes through `encoder`, if there is one. After the `last` there is none.
pub async fn recompress(
    cores: &Cores,
    encoder: Option<Recompressor>,
    content: Bytes,
    last: bool,
) -> std::io::Result<(Bytes, Option<Recompressor>)> {
    let Some(mut encoder) = encoder else {
        return Ok((content, None));
    };
    let encode = move || {
        let mut bytes = encoder.write(&content)?;
        if !last {
            return Ok((bytes.into(), Some(encoder)));
        }
        bytes.extend(encoder.finish()?);
        Ok((bytes.into(), None))
    };
    cores.run(encode).await
}
