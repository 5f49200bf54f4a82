//! Says what archiving some sources would come to, from a sample of them. It writes nothing.

mod sample;

use std::time::Instant;

use futures::future::join_all;
use logbale_archive::{Header, Packer, Writer};
use logbale_ingest::{Ingest, Request};
use logbale_runtime::Cores;
use logbale_task_io::StoreRef;
use serde::Serialize;
use utoipa::ToSchema;

use self::sample::{Pages, Piece, Row, weight};
use crate::views::times_smaller;
use crate::{Error, Result};

/// A tenth is read of a source that is this large, and no more than the second of a smaller one.
const LARGE_SOURCE: u64 = 128_000_000;
const SMALL_SAMPLE: u64 = 32_000_000;
/// Decoded. It bounds the memory and the time.
const LARGEST_SAMPLE: f64 = 128e6;
/// So many blocks are tried, each by so many stretches unless it is read whole.
const MOST_BLOCKS: u64 = 64;
const STRETCHES: u64 = 8;
/// A job reads this much with each request, has so many in flight, and uploads parts of this size.
const READ_LEN: u64 = 4 << 20;
const READS_AT_ONCE: f64 = 64.0;
const PART_LEN: u64 = 8 << 20;

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Estimate {
    pub objects: u64,
    /// What they take in their source.
    pub source_bytes: u64,
    /// What their archives would take, and how many times smaller that is.
    pub estimated_bytes: u64,
    pub saving: f64,
    pub estimated_uncompressed_bytes: u64,
    pub estimated_archives: u64,
    /// On this machine, if the network keeps up.
    pub estimated_seconds: f64,
    /// To buckets.
    pub list_requests: u64,
    pub read_requests: u64,
    pub write_requests: u64,
    /// How much was read for this estimate.
    pub sampled_bytes: u64,
}

/// The size of an archive of `pieces`.
fn archive_size<'a>(pieces: impl Iterator<Item = &'a Piece> + Clone, header: &Header, block_len: usize) -> f64 {
    let len = pieces.clone().map(|piece| piece.text.len() as u64).sum();
    let mut packer = Packer::new(len, header.level, block_len, header.context(Default::default()));
    let (mut writer, mut size) = (Writer::default(), 0);
    let mut add =
        |block: logbale_archive::PlainBlock| size += writer.add(block.pack(header)).map_or(0, |bytes| bytes.len());
    for Piece { meta, text, .. } in pieces {
        packer.append(text, meta.modified_ns);
        packer.end_object(0, meta.clone(), None);
        std::iter::from_fn(|| packer.take_block()).for_each(&mut add);
    }
    let (last, entries) = packer.finish();
    last.into_iter().for_each(add);
    (size + writer.finish(header.clone(), entries).map_or(0, |(_, tail)| tail.len())) as f64
}

fn first_half(stretch: &[Piece]) -> impl Iterator<Item = Piece> {
    let mut left = stretch.iter().map(|piece| piece.text.len()).sum::<usize>() / 2;
    stretch.iter().map_while(move |piece| {
        let len = (left > 0).then(|| left.min(piece.text.len()))?;
        left -= len;
        Some(Piece { text: piece.text.slice(..len), ..piece.clone() })
    })
}

/// The archive's bytes and the content's for each unit of weight, and the seconds, in a block that is `scale` times its `stretches`.
fn rates(stretches: &[Vec<Piece>], scale: f64, header: &Header, block_len: usize) -> Option<[f64; 3]> {
    let (all, started) = (stretches.iter().flatten(), Instant::now());
    let weight = Some(all.clone().map(|piece| piece.weight).sum::<f64>()).filter(|&weight| weight > 0.0)?;
    let (mut size, took) = (archive_size(all.clone(), header, block_len), started.elapsed());
    // A block learns as it grows. Two ways to halve the sample show by what power of its length the size rises.
    if stretches.len() > 1 {
        let halves: Vec<_> = stretches.iter().flat_map(|stretch| first_half(stretch)).collect();
        let every_other = |first| archive_size(stretches[first..].iter().step_by(2).flatten(), header, block_len);
        let smaller = [archive_size(halves.iter(), header, block_len), f64::midpoint(every_other(0), every_other(1))];
        let [shorter, fewer] = smaller.map(|half| (size / half).log2());
        size *= scale.powf(f64::midpoint(shorter, fewer).clamp(0.3, 1.1) - 1.0);
    }
    Some([size, all.map(|piece| piece.text.len() as f64).sum(), took.as_secs_f64()].map(|total| total / weight))
}

/// It counts every object, whether or not a dataset has it already.
pub async fn estimate(ingest: &Ingest, cores: &Cores, request: &Request) -> Result<Estimate> {
    let (config, selection) = (request.config(), request.config().selection().cloned().unwrap_or_default());
    let (dataset, options) = config.validate().map_err(logbale_ingest::Error::from)?;
    let is_bucket = |store: &StoreRef| matches!(store, StoreRef::Bucket { .. });
    let (mut found, mut pages, mut total) = (Estimate::default(), Pages::default(), 0);
    let count = |store: &StoreRef, page: Vec<logbale_task_io::ObjectMeta>| {
        for meta in &page {
            (found.objects, found.source_bytes, total) =
                (found.objects + 1, found.source_bytes + meta.size, total + weight(meta));
            found.read_requests += if is_bucket(store) { meta.size.div_ceil(READ_LEN).max(1) } else { 0 };
        }
        found.list_requests += u64::from(is_bucket(store));
        pages.add(store, page);
    };
    ingest.each_page(&selection, count).await?;
    let row = Row::new(pages);
    if row.weight() == 0 {
        return Ok(found);
    }

    let budget = if found.source_bytes >= LARGE_SOURCE { found.source_bytes / 10 } else { SMALL_SAMPLE };
    let affordable = (total as f64 * budget as f64 / found.source_bytes as f64).min(LARGEST_SAMPLE);
    let block_len = cores.budget().block_len;
    let blocks =
        row.weight()
            .div_ceil(logbale_archive::usual_block_len(row.weight(), options.compression_level, block_len) as u64);
    let (tried, span) = (blocks.min(MOST_BLOCKS), row.weight().div_ceil(blocks));
    let scale = ((tried * span) as f64 / affordable).max(1.0);
    let parts = if scale > 1.01 { STRETCHES } else { 1 };
    let (step, len) = (span / parts, ((span / parts) as f64 / scale) as u64);
    let start = |index: u64| index / parts * blocks / tried * span + index % parts * step + (step - len) / 2;
    let stretches: Vec<_> = (0..tried * parts).map(start).map(|start| start..start + len).collect();
    let sample = row.read(&ingest.stores, &stretches).await?;

    let (level, timestamp_key, unstructured) = (options.compression_level, options.timestamp_key, options.unstructured);
    let header = Header { dataset, level, timestamp_key, unstructured, stores: vec![StoreRef::Local], catalog: None };
    let try_block = |stretches: &[Vec<Piece>]| {
        let (stretches, header) = (stretches.to_vec(), header.clone());
        cores.run(move || rates(&stretches, scale, &header, block_len))
    };
    let tries: Vec<_> = sample.stretches.chunks(parts as usize).map(try_block).collect();
    let rates: Vec<_> = join_all(tries).await.into_iter().flatten().collect();
    if rates.is_empty() {
        return Err(Error::Invalid("no part of the sample could be decoded".to_owned()));
    }
    let [stored, content, seconds] = std::array::from_fn(|index| {
        total as f64 * rates.iter().map(|rates| rates[index]).sum::<f64>() / rates.len() as f64
    });
    let (estimated_bytes, archives) = (stored as u64, total.div_ceil(options.target_archive_size).min(found.objects));
    let waiting = found.read_requests as f64 * sample.latency.as_secs_f64() / READS_AT_ONCE;
    let uploaded = (estimated_bytes / archives).div_ceil(PART_LEN);
    // An archive has a marker, and an upload in parts has a start and an end.
    let writes = archives * if uploaded > 1 { uploaded + 3 } else { 2 };
    Ok(Estimate {
        estimated_bytes,
        saving: times_smaller(found.source_bytes, estimated_bytes),
        estimated_uncompressed_bytes: if total == found.source_bytes { total } else { content as u64 },
        estimated_archives: archives,
        estimated_seconds: (waiting.max(seconds / blocks.min(cores.count() as u64) as f64) * 10.0).ceil() / 10.0,
        write_requests: if is_bucket(&config.output.destination.store) { writes } else { 0 },
        sampled_bytes: sample.bytes,
        ..found
    })
}
