//! Chooses an archive's blocks for a scan, from its manifest.

use logbale_archive::Start;
use logbale_records::{Holds, Summary, Times};

use super::{Demands, Window};
use crate::reader::{OpenArchive, OpenBlocks};

impl Demands {
    /// Whether the block `index` cannot be read apart from the one before it.
    pub(super) fn is_joined(&self, archive: &OpenBlocks, summaries: &[Summary], index: usize) -> bool {
        let least = if self.records { Start::MidRecord } else { Start::MidLine };
        let is_in_cell = || self.records && summaries[index].style.as_ref().is_some_and(|style| style.is_in_cell);
        archive.outline.blocks.get(index).is_some_and(|block| block.start >= least || is_in_cell())
    }

    /// Which of the `candidates` to fetch, each with whether its dictionaries may rule it out.
    pub(super) fn blocks(
        &self,
        archive: &OpenBlocks,
        summaries: &[Summary],
        candidates: Vec<usize>,
        window: &Window,
    ) -> Vec<(usize, bool)> {
        let mut before = Times::default();
        let mut in_window: Vec<_> = (summaries.iter())
            .map(|block| {
                before = if block.times.inherits { before } else { Times::default() };
                before.include(block.times);
                window.may_take(&before)
            })
            .collect();
        for index in (1..in_window.len()).rev() {
            in_window[index - 1] |= in_window[index] && self.is_joined(archive, summaries, index);
        }
        let may_filter = |index: usize| {
            summaries[index].holds == Holds::Text
                && !self.prefilter.is_nothing()
                && !self.is_joined(archive, summaries, index)
                && !self.is_joined(archive, summaries, index + 1)
        };
        candidates
            .into_iter()
            .filter(|&index| in_window[index] && summaries[index].holds != Holds::Nothing)
            .map(|index| (index, may_filter(index)))
            .collect()
    }

    /// The earlier blocks that the reader must have seen before the block `index`, though they cannot match.
    pub(super) fn history(&self, archive: &OpenArchive, summaries: &[Summary], index: usize) -> Vec<usize> {
        if summaries[index].style.as_ref().is_none_or(|style| style.is_wrapped) {
            return Vec::new();
        }
        let blocks = &archive.manifest.blocks;
        let (entries, start_of) = (&archive.manifest.entries, |block: usize| archive.ranges[block].1.start);
        let object_start = entries[entries.partition_point(|entry| entry.content.end <= start_of(index))].content.start;
        let is_too_late = |block: usize| {
            self.lines_before > 0
                && start_of(block) > object_start
                && blocks[index].lines_before.saturating_sub(blocks[block].lines_before) <= self.lines_before
        };
        let first = (0..=index).rev().find(|&block| !is_too_late(block)).unwrap_or(0);
        let timed = summaries[..index].iter().rposition(|block| block.times.range.is_some() || !block.times.inherits);
        timed
            .filter(|&timed| timed < first && self.times && summaries[index].times.inherits)
            .into_iter()
            .chain(first..index)
            .collect()
    }
}
