//! Which object, and which line of it, each of a block's segments is in.

use std::sync::Arc;

use logbale_codec::{Segments, Unread};
use logbale_runtime::Turn;

use super::Verdict;
use crate::reader::OpenArchive;
use crate::search::Origin;
use crate::search::collector::Place;
use crate::search::plan::Target;
use crate::search::stretch::Stop;

pub struct Shares<'a> {
    target: &'a Arc<Target>,
    block: usize,
    turn: &'a Turn,
    /// The archive, and the ordinal of each share. A count of a whole archive needs neither.
    objects: Option<(Arc<OpenArchive>, Vec<usize>)>,
    /// The share that was asked about last, its origin, a segment in it, and that one's line.
    current: Option<(usize, Arc<Origin>, u32, u64)>,
}

impl<'a> Shares<'a> {
    pub(in crate::search) fn new(target: &'a Arc<Target>, block: usize, turn: &'a Turn) -> Self {
        Self { target, block, turn, objects: None, current: None }
    }

    fn objects(&mut self, segments: &Segments) -> Result<&(Arc<OpenArchive>, Vec<usize>), Stop> {
        if self.objects.is_none() {
            let archive = self.target.fetch(self.turn, self.target.clone().objects())?;
            let is_there = |&ordinal: &usize| !archive.manifest.entries[ordinal].content.is_empty();
            let ordinals: Vec<_> = archive.ordinals_in(self.block).filter(is_there).collect();
            self.objects = (ordinals.len() == segments.shares.len()).then_some((archive, ordinals));
        }
        Ok(self.objects.as_ref().ok_or(Unread::Malformed)?)
    }

    /// Says no to the segments of the objects that are not searched.
    pub(super) fn leave_out(&mut self, segments: &Segments, verdicts: &mut [Verdict]) -> Result<(), Stop> {
        let (target, count) = (self.target, verdicts.len());
        if target.pick.ordinals.is_some() {
            for (share, _) in self.objects(segments)?.1.iter().enumerate().filter(|&(_, &ordinal)| !target.has(ordinal))
            {
                let end = segments.shares.get(share + 1).map_or(count, |&end| end as usize);
                verdicts[segments.shares[share] as usize..end].fill(Verdict::No);
            }
        }
        Ok(())
    }

    /// Segments are asked about in order.
    pub(super) fn place(&mut self, segments: &Segments, segment: u32) -> Result<Place<'_>, Stop> {
        let (share, block, id) =
            (segments.shares.partition_point(|&first| first <= segment) - 1, self.block, self.target.pick.archive.id);
        if self.current.as_ref().is_none_or(|current| current.0 != share) {
            let (archive, ordinals) = self.objects(segments)?;
            let lines_before = if share == 0 { archive.manifest.blocks[block].lines_before } else { 0 };
            self.current = Some((
                share,
                Arc::new(archive.origin(id, ordinals[share], &[])),
                segments.shares[share],
                lines_before + 1,
            ));
        }
        let (_, origin, counted, line) = self.current.as_mut().ok_or(Unread::Malformed)?;
        *line += (std::mem::replace(counted, segment)..segment)
            .filter(|&before| segments.shape(before).ends_line)
            .count() as u64;
        Ok((origin, *line))
    }
}
