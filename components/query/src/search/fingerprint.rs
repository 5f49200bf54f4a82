//! Hashes objects' text and its beginnings, by which it can be told whether one object's records all start another.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use logbale_archive::{Hash, Hasher};
use logbale_catalog::ArchivedObject;
use logbale_records::{Flaw, Rules};
use logbale_task_io::ObjectId;
use serde::{Deserialize, Serialize};

use super::Pick;
use super::feeder::Feeder;
use super::reader::{ObjectStart, Reader, Text};
use crate::{Query, Result};

/// Beginnings of each power of two up to this are hashed.
const LONGEST_HEAD: u64 = 4096;
/// The signs that close an array of records lie within so many last bytes.
const TAIL_LEN: usize = 64;
const ENVELOPE: &[u8] = br#"{"records":["#;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub len: u64,
    /// Its text without the signs that close its array of records, if it is one. It is empty if not all of it could be read.
    pub body_len: u64,
    #[serde(with = "serde_bytes")]
    pub body_hash: [u8; 16],
    pub heads: Vec<u32>,
    pub has_digit: bool,
}

impl Fingerprint {
    /// The index and the hash of its longest head that lies within its body.
    pub fn head(&self) -> Option<(usize, u32)> {
        let index = self.body_len.min(LONGEST_HEAD).checked_ilog2()? as usize;
        Some((index, *self.heads.get(index)?))
    }
}

#[derive(Default)]
pub struct Digest {
    hasher: Hasher,
    len: u64,
    /// The hash of each beginning that is wanted, once it is known.
    beginnings: BTreeMap<u64, Option<Hash>>,
    /// The last bytes, which are not hashed yet.
    tail: Vec<u8>,
    /// Its first few bytes that are no spaces.
    opening: Vec<u8>,
    has_digit: bool,
    is_in_part: bool,
}

impl Digest {
    fn new(lens: impl Iterator<Item = u64>) -> Self {
        let heads = (0..=LONGEST_HEAD.ilog2()).map(|power| 1 << power);
        Self { beginnings: lens.chain(heads).map(|len| (len, None)).collect(), ..Self::default() }
    }

    fn hash(&mut self, mut text: &[u8]) {
        for (&len, hash) in self.beginnings.range_mut(self.len..=self.len + text.len() as u64) {
            self.hasher.update(text.split_off(..(len - self.len) as usize).unwrap_or_default());
            (self.len, *hash) = (len, Some(self.hasher.clone().finish()));
        }
        self.hasher.update(text);
        self.len += text.len() as u64;
    }

    fn add(&mut self, text: &[u8]) {
        self.has_digit = self.has_digit || text.iter().any(u8::is_ascii_digit);
        let signs = text.iter().filter(|byte| !byte.is_ascii_whitespace());
        self.opening.extend(signs.take(ENVELOPE.len() - self.opening.len()));
        let (body, tail) = text.split_at(text.len().saturating_sub(TAIL_LEN));
        let ready: Vec<_> = self.tail.drain(..self.tail.len().saturating_sub(TAIL_LEN - tail.len())).collect();
        self.hash(&ready);
        self.hash(body);
        self.tail.extend_from_slice(tail);
    }

    fn finish(&mut self) -> Fingerprint {
        let tail = std::mem::take(&mut self.tail);
        let array = match &self.opening[..] {
            [b'[', ..] => Some(tail.trim_ascii_end()),
            opening if opening.eq_ignore_ascii_case(ENVELOPE) => {
                tail.trim_ascii_end().strip_suffix(b"}").map(<[u8]>::trim_ascii_end)
            }
            _ => None,
        };
        let body = array
            .and_then(|array| array.strip_suffix(b"]"))
            .map(<[u8]>::trim_ascii_end)
            .filter(|body| body.ends_with(b"}"));
        let body_len = if self.is_in_part { 0 } else { self.len + body.unwrap_or(&tail).len() as u64 };
        self.beginnings.entry(body_len).or_default();
        self.hash(&tail);
        let heads = (0..=LONGEST_HEAD.ilog2()).map_while(|power| self.beginning(1 << power));
        let heads = heads.map(|Hash([a, b, c, d, ..])| u32::from_le_bytes([a, b, c, d])).collect();
        Fingerprint {
            len: self.len,
            body_len,
            body_hash: self.beginning(body_len).unwrap_or_default().0,
            heads,
            has_digit: self.has_digit,
        }
    }

    /// The hash of its first `len` bytes, if that was asked for and it has so many.
    pub fn beginning(&self, len: u64) -> Option<Hash> {
        *self.beginnings.get(&len)?
    }
}

/// An object's members count as one text.
#[derive(Default)]
struct Digests {
    by_ordinal: BTreeMap<usize, Digest>,
    current: usize,
}

impl Reader for Digests {
    fn start(&mut self, source: ObjectStart<'_>) {
        self.current = source.origin.place.1;
    }

    fn read(&mut self, text: Text<'_>) -> io::Result<usize> {
        self.by_ordinal.entry(self.current).or_default().add(text.bytes);
        Ok(text.bytes.len())
    }

    fn note_flaw(&mut self, ordinal: usize, flaw: &Flaw) {
        self.by_ordinal.entry(ordinal).or_default().is_in_part |= !matches!(flaw, Flaw::NotText | Flaw::Cut(_));
    }
}

impl Query {
    /// Reads `objects`, and gives `keep` each with its fingerprint and the hashes of its beginnings of the given lengths.
    /// It leaves out an archive that cannot be read, and the scan that follows says why.
    pub(super) async fn digest(
        &self,
        mut objects: Vec<(&ArchivedObject, Vec<u64>)>,
        rules: &Arc<Rules>,
        mut keep: impl FnMut(ObjectId, Fingerprint, &Digest),
    ) -> Result<()> {
        objects.sort_by_key(|(object, _)| (object.archive, object.ordinal));
        for batch in objects.chunk_by(|left, right| left.0.archive == right.0.archive).collect::<Vec<_>>() {
            let Some(archive) = self.catalog.archive(batch[0].0.archive).await? else { continue };
            let ids: HashMap<_, _> = batch.iter().map(|(object, _)| (object.ordinal, object.id)).collect();
            let by_ordinal: BTreeMap<_, _> =
                batch.iter().map(|(object, lens)| (object.ordinal, Digest::new(lens.iter().copied()))).collect();
            let pick = Pick { archive, ordinals: Some(by_ordinal.keys().copied().collect()) };
            let read = async {
                let target = self.target(pick, rules).await.ok()?;
                let blocks = target.blocks_with_text().await.ok()?;
                let feed = move |turn: &_| {
                    let mut feeder = Feeder::new(Digests { by_ordinal, current: 0 }, &target, turn, false).ok()?;
                    (feeder.feed(blocks, None).is_ok() && feeder.trouble.failures.is_empty())
                        .then_some(feeder.reader.by_ordinal)
                };
                self.cores.run_with_waits(feed).await
            };
            for (ordinal, mut digest) in read.await.unwrap_or_default() {
                keep(ids[&ordinal], digest.finish(), &digest);
            }
        }
        Ok(())
    }
}
