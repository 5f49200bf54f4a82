//! Chooses an archive's blocks for a scan, from its manifest.

use logbale_archive::Start;
use logbale_archive::events::Times;

use super::{Demands, Window};
use crate::reader::OpenArchive;

impl Demands {
    /// Whether the block `index` cannot be read apart from the one before it.
    pub(super) fn is_joined(&self, archive: &OpenArchive, index: usize) -> bool {
        let least = if self.records { Start::MidRecord } else { Start::MidLine };
        archive.manifest.blocks.get(index).is_some_and(|block| block.start >= least)
    }

    /// The blocks to fetch, each with whether its dictionaries may rule it out.
    pub(super) fn blocks(&self, archive: &OpenArchive, ordinals: &[usize], window: &Window) -> Vec<(usize, bool)> {
        let mut before = Times::default();
        let mut in_window: Vec<_> = (archive.manifest.blocks.iter())
            .map(|block| {
                before = if block.times.inherits { before } else { Times::default() };
                before.include(block.times);
                window.may_take(&before)
            })
            .collect();
        for index in (1..in_window.len()).rev() {
            in_window[index - 1] |= in_window[index] && self.is_joined(archive, index);
        }
        let may_sieve =
            |index| !self.need.is_nothing() && !self.is_joined(archive, index) && !self.is_joined(archive, index + 1);
        archive
            .blocks_holding(ordinals)
            .into_iter()
            .filter(|&index| in_window[index])
            .map(|index| (index, may_sieve(index)))
            .collect()
    }

    /// The earlier blocks that the reader must have seen before the block `index`, though they cannot match.
    pub(super) fn history(&self, archive: &OpenArchive, index: usize) -> Vec<usize> {
        let blocks = &archive.manifest.blocks;
        let mut history = Vec::new();
        if self.lines_before && blocks[index].start != Start::Object {
            history.extend(index.checked_sub(1));
        }
        if self.times && blocks[index].times.inherits {
            history
                .extend(blocks[..index].iter().rposition(|block| block.times.range.is_some() || !block.times.inherits));
        }
        history.reverse();
        history
    }
}
