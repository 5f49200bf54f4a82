//! Decodes the blocks that a search needs on all cores, and feeds their text to its reader in order.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use logbale_catalog::Archive;
use logbale_codec::BlockFilter;
use logbale_records::{Context, Flaw, Rules, Summary};
use logbale_runtime::spawned;
use logbale_task_io::{DatasetName, Location};
use tokio::sync::OnceCell;

use super::feeder::Feeder;
use super::{Demands, Origin, Reader, Window};
use crate::reader::{OpenArchive, OpenBlocks};
use crate::{Error, Query, Result, Scope, Versions};

const ARCHIVES_AHEAD: usize = 8;

/// How a scan ended.
pub struct Scanned<R> {
    pub reader: R,
    /// Why archives could not be searched in full. The rest were.
    pub failures: Vec<Error>,
    pub flaws: Flaws,
}

/// The objects that could not be read as text, or not in full.
#[derive(Default)]
pub struct Flaws {
    /// The first of each of the two kinds.
    pub named: Vec<(Origin, Flaw)>,
    pub not_text: usize,
    pub not_in_full: usize,
}

impl Flaws {
    const MOST_NAMED: usize = 100;

    pub(super) fn add(&mut self, origin: Origin, flaw: Flaw) {
        let count = if flaw == Flaw::NotText { &mut self.not_text } else { &mut self.not_in_full };
        *count += 1;
        self.named.extend((*count <= Self::MOST_NAMED).then_some((origin, flaw)));
    }
}

/// An archive, and the objects in it that are searched.
pub(super) struct Target {
    pub id: i64,
    pub archive: Arc<OpenArchive>,
    pub ordinals: Vec<usize>,
    pub summaries: Vec<Summary>,
    pub context: Context,
}

/// An archive that becomes a [`Target`] once one of its blocks may match.
struct Candidate {
    query: Query,
    archive: Archive,
    ordinals: Vec<usize>,
    blocks: Arc<OpenBlocks>,
    summaries: Vec<Summary>,
    rules: Arc<Rules>,
    target: OnceCell<Result<Arc<Target>>>,
}

impl Candidate {
    async fn target(&self) -> Result<Arc<Target>> {
        let open = || async {
            let archive = self.query.complete(&self.archive, self.blocks.clone()).await?;
            let (ordinals, context) = (self.ordinals.clone(), archive.manifest.header.context(self.rules.clone()));
            Ok(Arc::new(Target { id: self.archive.id, archive, ordinals, summaries: self.summaries.clone(), context }))
        };
        self.target.get_or_init(open).await.clone()
    }

    /// The blocks that hold the objects that are searched.
    async fn blocks(&self) -> Result<Vec<usize>> {
        if self.ordinals.len() as u64 == self.archive.object_count {
            return Ok((0..self.blocks.ranges.len()).collect());
        }
        Ok(self.target().await?.archive.blocks_holding(&self.ordinals))
    }
}

/// A block, unless its dictionaries ruled it out.
type Fetched = Option<(Arc<Target>, usize, Bytes)>;

impl Query {
    /// Has `reader` read every version of the objects from `source`, but for those whose records another one repeats.
    pub async fn scan<R: Reader>(
        &self,
        dataset: &DatasetName,
        source: Option<Location>,
        window: &Window,
        reader: R,
    ) -> Result<Scanned<R>> {
        let scope = Scope { dataset: dataset.clone(), source, versions: Versions::All };
        let (selection, rules) = (self.select(&scope).await?, self.catalog.rules(dataset).await?);
        let superseded = self.repeated(&scope, selection.as_ref(), &rules).await?;
        let (selection, superseded) = (selection.as_ref(), &superseded);
        let may_match = |archive: &Archive| archive.rules != rules.version || window.may_take(&archive.times);
        let archives = self.archives(dataset).try_filter(|archive| std::future::ready(may_match(archive)));
        let with_ordinals = archives.and_then(move |archive| async move {
            let mut ordinals = self.ordinals(&archive, selection).await?;
            ordinals.retain(|&ordinal| !superseded.contains(archive.id, ordinal));
            Ok((archive, ordinals))
        });
        self.scan_archives(with_ordinals.boxed(), window, &rules, reader).await
    }

    pub(super) async fn scan_archives<R: Reader>(
        &self,
        archives: BoxStream<'_, Result<(Archive, Vec<usize>)>>,
        window: &Window,
        rules: &Arc<Rules>,
        reader: R,
    ) -> Result<Scanned<R>> {
        let demands = Arc::new(reader.demands());
        let mut blocks = self.fetch(archives, window, rules, demands.clone());
        let mut feeder = Feeder::new(reader, demands, self.cores.budget().held_bytes);
        while let Some(fetched) = blocks.next().await {
            match fetched {
                Err(error @ Error::Catalog(_)) => return Err(error),
                Err(error) => feeder.fail(error),
                Ok(Some((target, index, bytes))) => feeder = feeder.feed_with_neighbours(&target, index, bytes).await?,
                Ok(None) => {}
            }
        }
        Ok(feeder.scanned)
    }

    fn fetch<'a>(
        &'a self,
        archives: BoxStream<'a, Result<(Archive, Vec<usize>)>>,
        window: &'a Window,
        rules: &'a Arc<Rules>,
        demands: Arc<Demands>,
    ) -> BoxStream<'a, Result<Fetched>> {
        let open = |(archive, ordinals): (Archive, Vec<usize>)| {
            let (query, rules) = (self.clone(), rules.clone());
            spawned(async move {
                let blocks = query.open_blocks(archive.location.clone(), archive.size).await?;
                let summaries = query.summaries(&archive, &blocks, &rules).await?;
                let candidate =
                    Arc::new(Candidate { query, archive, ordinals, blocks, summaries, rules, target: OnceCell::new() });
                Ok((candidate.blocks().await?, candidate))
            })
        };
        let candidates = archives
            .try_filter(|(_, ordinals)| std::future::ready(!ordinals.is_empty()))
            .map_ok(open)
            .try_buffered(ARCHIVES_AHEAD);
        let fetches = candidates.map_ok(move |(blocks, candidate): (_, Arc<Candidate>)| {
            let (blocks, demands) =
                (demands.blocks(&candidate.blocks, &candidate.summaries, blocks, window), demands.clone());
            stream::iter(blocks).map(move |(index, may_filter)| {
                let (candidate, demands) = (candidate.clone(), demands.clone());
                Ok::<_, Error>(spawned(async move {
                    let has_lines = candidate.summaries[index].has_lines;
                    let wanted = move |filter: &BlockFilter| {
                        let is_wanted = demands.prefilter.is_met(&|string| filter.may_hold(string.needle()));
                        demands
                            .watches
                            .iter()
                            .filter(|_| !is_wanted)
                            .for_each(|watch| watch.look_at(filter, has_lines));
                        is_wanted
                    };
                    let bytes = if may_filter {
                        candidate.blocks.decode_block_if(index, wanted).await?
                    } else {
                        Some(candidate.blocks.decode_block(index).await?)
                    };
                    let Some(bytes) = bytes else { return Ok(None) };
                    Ok(Some((candidate.target().await?, index, bytes)))
                }))
            })
        });
        // An error keeps its place, so that the results before it come first.
        let in_order = |fetch: Result<_>| async move { fetch?.await };
        fetches.try_flatten().map(in_order).buffered(self.cores.budget().blocks_ahead).boxed()
    }
}
