//! A page's entries as bytes. This is part of the catalog's format.
//!
//! Names, numbers and hashes go apart, since each packs best among its like. A number is stored as its
//! difference from the one before it in its column.

use std::sync::Arc;

use logbale_archive::Hash;
use logbale_task_io::{JobId, Key, ObjectId, ObjectMeta, StoreRef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Entry, Place, Placed, Standing};

const ZSTD_LEVEL: i32 = 1;
/// Far above a page of the longest keys.
const MAX_PART_LEN: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Packed {
    names: ByteBuf,
    entries: ByteBuf,
    places: ByteBuf,
    hashes: ByteBuf,
}

fn pack_part(part: &impl Serialize) -> ByteBuf {
    let plain = rmp_serde::to_vec(part).expect("memory takes any write");
    zstd::bulk::compress(&plain, ZSTD_LEVEL).expect("zstd packs any bytes").into()
}

fn unpack_part<T: DeserializeOwned>(part: &[u8]) -> Option<T> {
    let len = zstd::zstd_safe::get_frame_content_size(part).ok()?.filter(|&len| len <= MAX_PART_LEN)?;
    rmp_serde::from_slice(&zstd::bulk::decompress(part, len as usize).ok()?).ok()
}

fn pack_numbers<const N: usize>(rows: &[[i64; N]]) -> ByteBuf {
    let column = |index: usize| {
        let mut before = 0;
        rows.iter().map(move |row| row[index].wrapping_sub(std::mem::replace(&mut before, row[index])))
    };
    pack_part(&(0..N).flat_map(column).collect::<Vec<_>>())
}

fn unpack_numbers<const N: usize>(part: &[u8]) -> Option<impl Iterator<Item = [i64; N]> + use<N>> {
    let (differences, mut row): (Vec<i64>, _) = (unpack_part(part)?, [0i64; N]);
    let count = differences.len() / N;
    Some((0..count).map(move |index| {
        row = std::array::from_fn(|column| row[column].wrapping_add(differences[column * count + index]));
        row
    }))
}

pub fn pack(entries: &[Entry]) -> Vec<u8> {
    let (mut names, mut numbers, mut places, mut hashes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for entry in entries {
        let ObjectMeta { key, version, size, modified_ns } = &entry.meta;
        names.push((key, version));
        let (has_siblings, is_presumed) = (entry.has_siblings.into(), entry.is_presumed.into());
        numbers.push([entry.id.0, *size as i64, *modified_ns, has_siblings, is_presumed, entry.places.len() as i64]);
        for Place { dataset, job, archive, placed, .. } in &entry.places {
            let (gain, has_container) = (placed.content_size.wrapping_sub(*size) as i64, placed.source_hash.is_some());
            places.push([*dataset, job.0, *archive, placed.ordinal as i64, gain, has_container.into()]);
            hashes.extend([placed.hash].iter().chain(&placed.source_hash).flat_map(|hash| hash.0));
        }
    }
    let packed = Packed {
        names: pack_part(&names),
        entries: pack_numbers(&numbers),
        places: pack_numbers(&places),
        hashes: hashes.into(),
    };
    rmp_serde::to_vec(&packed).expect("memory takes any write")
}

/// Every place comes back as kept.
pub fn unpack(bytes: &[u8], store: &Arc<StoreRef>) -> Option<Vec<Entry>> {
    let packed: Packed = rmp_serde::from_slice(bytes).ok()?;
    let (mut numbers, mut places) = (unpack_numbers(&packed.entries)?, unpack_numbers(&packed.places)?);
    let mut hashes = packed.hashes.as_chunks().0.iter().copied().map(Hash);
    let entry = |(key, version): (Key, String)| {
        let [id, size, modified_ns, has_siblings, is_presumed, place_count] = numbers.next()?;
        let place = |_| {
            let [dataset, job, archive, ordinal, gain, has_container] = places.next()?;
            let placed = Placed {
                object: ObjectId(id),
                ordinal: ordinal as usize,
                content_size: size.wrapping_add(gain) as u64,
                hash: hashes.next()?,
                source_hash: if has_container == 1 { Some(hashes.next()?) } else { None },
            };
            Some(Place { dataset, job: JobId(job), archive, placed, standing: Standing::Kept })
        };
        Some(Entry {
            id: ObjectId(id),
            store: store.clone(),
            meta: ObjectMeta { key, version, size: size as u64, modified_ns },
            has_siblings: has_siblings == 1,
            is_presumed: is_presumed == 1,
            places: (0..place_count).map(place).collect::<Option<_>>()?,
        })
    };
    unpack_part::<Vec<_>>(&packed.names)?.into_iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(random: &mut fastrand::Rng, index: usize) -> Entry {
        let name: String = std::iter::repeat_with(|| random.alphanumeric()).take(16).collect();
        let key = format!(
            "AWSLogs/123456789012/CloudTrail/us-east-1/2026/01/02/123456789012_CloudTrail_us-east-1_20260102T{:04}Z_{name}.json.gz",
            index * 5
        );
        let (version, size) = (format!("{:032x}", random.u128(..)), random.u64(500..5000));
        let meta = ObjectMeta { key: key.as_str().into(), version, size, modified_ns: index as i64 * 300_000_000_000 };
        let (object, mut hash) = (ObjectId(index as i64 + 7), || Hash(random.u128(..).to_le_bytes()));
        let placed = Placed { object, ordinal: index, content_size: size * 6, hash: hash(), source_hash: Some(hash()) };
        let places = vec![Place { dataset: 1, job: JobId(2), archive: 3, placed, standing: Standing::Kept }];
        Entry { places, ..Entry::new(object, Arc::new(StoreRef::Home), meta) }
    }

    #[test]
    fn gzipped_audit_logs_take_under_90_bytes_each_and_any_values_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut entries: Vec<_> = (0..100).map(|index| entry(&mut random, index)).collect();
        assert!(pack(&entries).len() < 90 * entries.len());
        entries[0].meta =
            ObjectMeta { key: Key(vec![0, 255]), version: String::new(), size: u64::MAX, modified_ns: i64::MIN };
        (entries[1].has_siblings, entries[2].is_presumed, entries[3].places) = (true, true, Vec::new());
        entries[4].places[0].placed.source_hash = None;
        entries[5].places = entries[5].places.repeat(3);
        let (bytes, store) = (pack(&entries), entries[0].store.clone());
        assert_eq!(unpack(&bytes, &store), Some(entries));
        assert!((0..bytes.len()).all(|len| unpack(&bytes[..len], &store).is_none()));
    }
}
