//! Chooses the parts of a source to read, and reads them.
//!
//! Objects are laid end to end, as a job would take them. Each has a *weight*, which is a guess at its decoded size.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use logbale_catalog::name_group;
use logbale_query::Error;
use logbale_records::{Container, estimate_decoded_size, has_compressed_name};
use logbale_runtime::blocking;
use logbale_store::{ErrorKind, Stores};
use logbale_task_io::{Location, ObjectMeta, StoreRef};

/// Past so many objects, every other page of the listing is dropped.
const MOST_KEPT: usize = 200_000;
/// A compressed part is decoded to so many times its size at most.
const MAX_EXPANSION: usize = 40;
const REQUESTS: usize = 32;

pub fn weight(meta: &ObjectMeta) -> u64 {
    estimate_decoded_size(&meta.key, meta.size)
}

/// Pages from all over a listing.
#[derive(Default)]
pub struct Pages {
    kept: Vec<Vec<(StoreRef, ObjectMeta)>>,
    halvings: u32,
    pub seen: u64,
}

impl Pages {
    pub fn add(&mut self, store: &StoreRef, page: Vec<ObjectMeta>) {
        if self.seen.trailing_zeros() >= self.halvings {
            self.kept.push(page.into_iter().filter(|meta| meta.size > 0).map(|meta| (store.clone(), meta)).collect());
        }
        self.seen += 1;
        if self.kept.iter().map(Vec::len).sum::<usize>() > MOST_KEPT {
            (self.kept, self.halvings) =
                (std::mem::take(&mut self.kept).into_iter().step_by(2).collect(), self.halvings + 1);
        }
    }
}

/// Some of one object's content.
#[derive(Clone)]
pub struct Piece {
    pub meta: ObjectMeta,
    pub text: Bytes,
    pub weight: f64,
}

pub struct Row {
    objects: Vec<(StoreRef, ObjectMeta)>,
    /// The weight up to the end of each.
    ends: Vec<u64>,
}

#[derive(Default)]
pub struct Sample {
    /// For each stretch that was asked for.
    pub stretches: Vec<Vec<Piece>>,
    pub bytes: u64,
    /// The mean time of a read.
    pub latency: Duration,
}

/// What the start of a container decodes to, and the share of `bytes` that this took.
fn decoded(bytes: Bytes) -> (Bytes, f64) {
    let Some(container) = Container::detect(&bytes) else { return (bytes, 1.0) };
    let (mut text, mut rest) = (Vec::new(), &bytes[..]);
    // It is cut short, so it is sure to fail.
    let _ = container.decode(&mut rest, bytes.len() as u64, |part| {
        text.extend_from_slice(part);
        if text.len() > MAX_EXPANSION * bytes.len() { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) }
    });
    (text.into(), 1.0 - rest.len() as f64 / bytes.len() as f64)
}

impl Row {
    pub fn new(pages: Pages) -> Self {
        let mut objects = pages.kept.concat();
        objects.sort_by_cached_key(|(_, meta)| (name_group(&meta.key), meta.key.clone()));
        let add = |end: &mut u64, (_, meta): &(StoreRef, ObjectMeta)| {
            *end += weight(meta);
            Some(*end)
        };
        Self { ends: objects.iter().scan(0, add).collect(), objects }
    }

    pub fn weight(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// By object and the offset of a read: the stretches that share it, each with its length.
    fn reads(&self, stretches: &[Range<u64>]) -> BTreeMap<(usize, u64), Vec<(usize, u64)>> {
        let mut reads = BTreeMap::<_, Vec<_>>::new();
        for (index, stretch) in stretches.iter().enumerate() {
            for object in self.ends.partition_point(|&end| end <= stretch.start)..self.ends.len() {
                let (meta, end) = (&self.objects[object].1, self.ends[object]);
                let (start, expansion) = (end - weight(meta), weight(meta) / meta.size);
                if start >= stretch.end {
                    break;
                }
                let [from, to] = [stretch.start, stretch.end].map(|at| (at.clamp(start, end) - start) / expansion);
                // A container can be read only from its start.
                let offset = if has_compressed_name(&meta.key) { 0 } else { from };
                if from < to {
                    reads.entry((object, offset)).or_default().push((index, to - from));
                }
            }
        }
        reads
    }

    /// `stretches` of weight must not overlap.
    pub async fn read(&self, stores: &Stores, stretches: &[Range<u64>]) -> Result<Sample, Error> {
        let read = async |(object, offset): (usize, u64), shares: Vec<(usize, u64)>| {
            let ((store, meta), started) = (&self.objects[object], Instant::now());
            let len = shares.iter().map(|(_, len)| len).sum::<u64>();
            let bytes = async { stores.open(store).await?.read(&meta.key, None, offset..offset + len).await }.await;
            let bytes = match bytes {
                // It has been rotated away since it was listed.
                Err(error) if error.kind == ErrorKind::NotFound => Bytes::new(),
                read => read.map_err(|error| Error::Source { location: Location::new(store, &meta.key), error })?,
            };
            let took = started.elapsed();
            Ok::<_, Error>((meta, shares, len, took, blocking(move || decoded(bytes)).await))
        };
        let reads: Vec<_> = self.reads(stretches).into_iter().map(|(place, shares)| read(place, shares)).collect();
        let (count, mut replies) = (reads.len().max(1) as u32, stream::iter(reads).buffered(REQUESTS));
        let mut sample = Sample { stretches: vec![Vec::new(); stretches.len()], ..Sample::default() };
        while let Some((meta, shares, len, took, (mut text, used))) = replies.try_next().await? {
            (sample.bytes, sample.latency) = (sample.bytes + len, sample.latency + took / count);
            let growth = text.len() as f64 / len as f64;
            for (stretch, share) in shares.into_iter().filter(|_| growth > 0.0) {
                let text = text.split_to(text.len().min((share as f64 * growth).ceil() as usize));
                let weight = used * (share * (weight(meta) / meta.size)) as f64;
                sample.stretches[stretch].push(Piece { meta: meta.clone(), text, weight });
            }
        }
        Ok(sample)
    }
}
