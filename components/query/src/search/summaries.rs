//! Gives a scan summaries of an archive's blocks that hold under today's rules and settings.
//!
//! If the manifest's do not, the archive is read once to make new ones, and the catalog keeps those.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use logbale_archive::Entry;
use logbale_catalog::Archive;
use logbale_records::{Context, Holds, Part, Rules, Style, Summary, Times};
use logbale_runtime::{blocking, spawned};

use crate::reader::{OpenArchive, OpenBlocks};
use crate::{Query, Result};

/// A block, with no bytes if it cannot be read.
type Decoded = (usize, Option<Bytes>);

impl OpenArchive {
    /// Those of the objects in the block `index`, some of which may be empty.
    pub(super) fn ordinals_in(&self, index: usize) -> Range<usize> {
        let (entries, range) = (&self.manifest.entries, &self.ranges[index].1);
        entries.partition_point(|entry| entry.content.end <= range.start)
            ..entries.partition_point(|entry| entry.content.start < range.end)
    }

    /// The objects that have a share of the block `index`, each with that share of its `bytes`.
    fn shares<'a>(&'a self, index: usize, bytes: &'a [u8]) -> impl DoubleEndedIterator<Item = (&'a Entry, &'a [u8])> {
        self.manifest.entries[self.ordinals_in(index)]
            .iter()
            .map(move |entry| (entry, self.share_of(entry, index, bytes)))
    }

    pub(super) fn share_of<'a>(&self, entry: &Entry, index: usize, bytes: &'a [u8]) -> &'a [u8] {
        let range = &self.ranges[index].1;
        let offset = |at: u64| (at.clamp(range.start, range.end) - range.start) as usize;
        bytes.get(offset(entry.content.start)..offset(entry.content.end)).unwrap_or_default()
    }

    /// The style of the object that goes on after `block`, if one does. `earlier` is the style at the block's start.
    fn style_after(
        &self,
        block: &Decoded,
        next: &Decoded,
        earlier: Option<&Style>,
        context: &Context,
    ) -> Option<Style> {
        let (range, [bytes, next_bytes]) =
            (&self.ranges[block.0].1, [block, next].map(|block| block.1.as_deref().unwrap_or_default()));
        let (entry, before) =
            self.shares(block.0, bytes).next_back().filter(|(entry, _)| entry.content.end > range.end)?;
        let (earlier, after) =
            (earlier.filter(|_| entry.content.start < range.start), self.share_of(entry, next.0, next_bytes));
        Some(Style::at_cut(earlier, before, after, &context.at(entry.meta.modified_ns)))
    }

    fn summary_of(&self, (index, bytes): Decoded, styles: [Option<Style>; 2], context: &Context) -> Summary {
        let Some(bytes) = bytes else {
            // The scan will come to it, and say why it cannot be read.
            let ([style, _], times) = (styles, Times { unknown: true, ..Times::default() });
            return Summary { times, rules: 0, holds: Holds::Wrapped, has_lines: false, style, last: None };
        };
        let parts: Vec<_> = self
            .shares(index, &bytes)
            .map(|(entry, bytes)| Part { bytes, modified_ns: entry.meta.modified_ns })
            .collect();
        Summary::of(
            &parts,
            styles.each_ref().map(Option::as_ref),
            self.manifest.blocks[index].start.is_joined(),
            context,
        )
        .0
    }
}

impl Query {
    /// Gives the catalog the times that `archive` has under `rules`.
    pub async fn read_times(&self, archive: &Archive, rules: &Arc<Rules>) -> Result<()> {
        self.summaries(archive, &self.open_outline(archive).await?, rules).await.map(drop)
    }

    pub(super) async fn summaries(
        &self,
        archive: &Archive,
        blocks: &Arc<OpenBlocks>,
        rules: &Arc<Rules>,
    ) -> Result<Vec<Summary>> {
        let holds = |summaries: &[Summary]| {
            summaries.len() == blocks.ranges.len() && summaries.iter().all(|summary| summary.rules == rules.version)
        };
        let mut summaries: Vec<_> = blocks.outline.blocks.iter().map(|block| block.summary.clone()).collect();
        if !holds(&summaries) {
            if let Some(kept) = self.catalog.summaries(archive.id, rules.version).await?.filter(|kept| holds(kept)) {
                return Ok(kept);
            }
            summaries = self.summarise(Arc::new(blocks.clone().with_objects().await?), rules.clone()).await;
        } else if archive.rules == rules.version || summaries.is_empty() {
            return Ok(summaries);
        }
        if holds(&summaries)
            && let Err(error) = self.catalog.set_summaries(archive.id, &summaries).await
        {
            tracing::warn!("the next search must read the archive {} for its times again: {error}", archive.location);
        }
        Ok(summaries)
    }

    async fn summarise(&self, archive: Arc<OpenArchive>, rules: Arc<Rules>) -> Vec<Summary> {
        // Several archives are opened at once, and each of these holds many blocks.
        let _turn = self.cores.long_read().await;
        let context = archive.manifest.header.context(rules);
        let blocks = archive.decode((0..archive.ranges.len()).collect()).map(|(index, bytes)| (index, bytes.ok()));
        let (mut blocks, mut summaries) = (blocks, stream::FuturesOrdered::new());
        let (mut block, mut earlier, mut done) = (blocks.next().await, None, Vec::new());
        while let Some(this) = block {
            block = blocks.next().await;
            let (opened, pair, first, how) =
                (archive.clone(), (this.clone(), block.clone()), earlier.clone(), context.clone());
            let later = blocking(move || opened.style_after(&pair.0, &pair.1?, Option::as_ref(&first), &how)).await;
            let (opened, styles, how, cores) = (
                archive.clone(),
                [std::mem::replace(&mut earlier, later.clone()), later],
                context.clone(),
                self.cores.clone(),
            );
            summaries.push_back(spawned(async move { cores.run(move || opened.summary_of(this, styles, &how)).await }));
            if summaries.len() > self.cores.count() {
                done.extend(summaries.next().await);
            }
        }
        done.extend(summaries.collect::<Vec<_>>().await);
        done
    }
}
