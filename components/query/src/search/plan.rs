//! Chooses the archives and blocks that a search reads, by the catalog, the manifests and the indexes.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use futures::TryStreamExt;
use logbale_archive::{Index, Needle, Start, Term};
use logbale_catalog::Archive;
use logbale_records::{Context, Framing, Holds, Rules, Summary, Times};
use logbale_runtime::{Turn, spawned};
use logbale_task_io::{ArchiveName, StoreRef};
use tokio::sync::OnceCell;

use super::{Cursor, Matcher, Order, Search, Window};
use crate::reader::{OpenArchive, OpenBlocks};
use crate::{Query, Result, Scope};

/// An archive, and the ordinals of the objects in it that are searched. `None` stands for all.
#[derive(Clone, Debug)]
pub struct Pick {
    pub archive: Archive,
    pub ordinals: Option<Vec<usize>>,
}

/// Results come in this order of their archives. It goes by their names, so it is the same with any catalog or none.
pub(super) fn rank_of(archive: &Archive) -> [i64; 2] {
    ArchiveName::of_file(archive.location.key.file_name()).map_or([0, archive.id], ArchiveName::rank)
}

/// An archive whose manifest has been read.
pub(super) struct Target {
    pub query: Query,
    pub pick: Pick,
    pub blocks: Arc<OpenBlocks>,
    pub summaries: Vec<Summary>,
    pub context: Context,
    objects: OnceCell<Result<Arc<OpenArchive>>>,
}

/// Blocks that can be read without any others. Nearly always it is one.
pub(super) struct Stretch {
    pub target: Arc<Target>,
    pub blocks: Range<usize>,
    /// Whether the window takes all of it.
    pub is_inside: bool,
    /// Whether the index has terms that the search needs, so that it most likely has a match.
    pub is_promising: bool,
    /// No result of it has a lower rank.
    pub least_rank: i64,
}

impl Query {
    /// Every version of the objects in `scope` that `window` may take, but for those whose records another one repeats.
    pub async fn picks(&self, scope: &Scope, window: &Window, rules: &Arc<Rules>) -> Result<Vec<Pick>> {
        let selection = self.select(scope).await?;
        let repeated = self.repeated(scope, selection.as_ref(), rules).await?;
        let (mut archives, mut picks) = (self.archives(&scope.dataset), Vec::new());
        while let Some(archive) = archives.try_next().await? {
            self.usage.archives.add(1);
            self.usage.archive_bytes.add(archive.size);
            if archive.rules == rules.version && !window.may_take(&archive.times) {
                continue;
            }
            let is_whole = selection.is_none() && archive.placed_count == archive.object_count;
            let mut ordinals = None;
            if !is_whole || repeated.0.contains_key(&archive.id) {
                let mut some = self.ordinals(&archive, selection.as_ref()).await?;
                some.retain(|&ordinal| !repeated.contains(archive.id, ordinal));
                ordinals = Some(some).filter(|some| some.len() as u64 != archive.object_count);
            }
            picks.extend(ordinals.as_ref().is_none_or(|some| !some.is_empty()).then_some(Pick { archive, ordinals }));
        }
        Ok(picks)
    }

    pub(super) async fn target(&self, pick: Pick, rules: &Arc<Rules>) -> Result<Arc<Target>> {
        let blocks = self.open_outline(&pick.archive).await?;
        let (summaries, context) =
            (self.summaries(&pick.archive, &blocks, rules).await?, blocks.outline.header.context(rules.clone()));
        Ok(Arc::new(Target { query: self.clone(), pick, blocks, summaries, context, objects: OnceCell::new() }))
    }
}

impl Search {
    /// The least and the greatest rank of a result with these `times`, if all of its times are among them.
    fn ranks(&self, times: &Times) -> [i64; 2] {
        let [least, greatest] = match (self.order(), self.window.span_of(times)) {
            (None, _) => return [0, 0],
            (_, None) => [i64::MAX; 2],
            (Some(Order::Oldest), Some((first, last))) => [first, last],
            (Some(Order::Newest), Some((first, last))) => [-last, -first],
        };
        [least, if times.unknown { i64::MAX } else { greatest }]
    }

    /// No result in `archive` has a lower rank.
    pub(super) fn least_rank(&self, archive: &Archive, rules: &Rules) -> i64 {
        if archive.rules != rules.version || archive.times.unknown { i64::MIN } else { self.ranks(&archive.times)[0] }
    }

    /// Whether all that `archive` has comes before the cursor.
    pub(super) fn has_passed(&self, archive: &Archive, rules: &Rules) -> bool {
        let is_known = self.order().is_none() || archive.rules == rules.version;
        is_known && self.has_passed_all(self.ranks(&archive.times)[1], archive, i64::MAX)
    }

    fn has_passed_all(&self, greatest_rank: i64, archive: &Archive, block: i64) -> bool {
        let [high, low] = rank_of(archive);
        let place = if self.order().is_some() { [i64::MAX; 5] } else { [high, low, block, i64::MAX, i64::MAX] };
        let after = self.listing.as_ref().and_then(|listing| listing.after).filter(|_| self.counting.is_none());
        after.is_some_and(|after| Cursor { rank: greatest_rank, place } < after)
    }
}

impl Target {
    /// Reads its table of objects, once.
    pub async fn objects(self: Arc<Self>) -> Result<Arc<OpenArchive>> {
        self.objects.get_or_init(|| self.query.complete(&self.pick.archive, self.blocks.clone())).await.clone()
    }

    /// Waits for a read from its store, which needs no core.
    pub fn fetch<T: Send + 'static>(&self, turn: &Turn, read: impl Future<Output = T> + Send + 'static) -> T {
        let store = &self.pick.archive.location.store;
        turn.wait_unless(store.is_file_system() || *store == StoreRef::Home, spawned(read))
    }

    pub fn has(&self, ordinal: usize) -> bool {
        self.pick.ordinals.as_ref().is_none_or(|ordinals| ordinals.binary_search(&ordinal).is_ok())
    }

    /// Whether the block `index` cannot be read apart from the one before it, as `records` or else as lines.
    pub fn is_joined(&self, index: usize, records: bool) -> bool {
        let least = if records { Start::MidRecord } else { Start::MidLine };
        let is_in_cell = || records && self.summaries[index].style.as_ref().is_some_and(|style| style.is_in_cell);
        self.blocks.outline.blocks.get(index).is_some_and(|block| block.start >= least || is_in_cell())
    }

    /// The blocks that have text of the objects that are searched.
    pub async fn blocks_with_text(self: &Arc<Self>) -> Result<Vec<usize>> {
        let mut blocks = match &self.pick.ordinals {
            None => (0..self.summaries.len()).collect(),
            Some(ordinals) => self.clone().objects().await?.blocks_holding(ordinals),
        };
        blocks.retain(|&index| self.summaries[index].holds != Holds::Nothing);
        Ok(blocks)
    }

    /// Those that `search` must read, in order.
    pub async fn stretches(self: Arc<Self>, search: &Search) -> Result<Vec<Stretch>> {
        let mut before = Times::default();
        let with_inherited = |block: &Summary| {
            before = if block.times.inherits { before } else { Times::default() };
            before.include(block.times);
            before
        };
        let (times, records): (Vec<_>, _) =
            (self.summaries.iter().map(with_inherited).collect(), search.reads_records());
        let (with_text, mut stretches) = (self.blocks_with_text().await?, Vec::new());
        for run in with_text.chunk_by(|&left, &right| left + 1 == right && self.is_joined(right, records)) {
            let mut all = Times::default();
            run.iter().for_each(|&index| all.include(times[index]));
            let (blocks, [least_rank, greatest_rank]) = (run[0]..run[run.len() - 1] + 1, search.ranks(&all));
            // The times of a record that is cut, or of an object that was not opened, may be any.
            let is_sure = !all.unknown || (run.len() == 1 && self.summaries[run[0]].holds == Holds::Text);
            // A line that has no record is in no window.
            let has_records = matches!(search.matcher, Matcher::Records(_))
                || self.blocks.outline.blocks[run[0]].framing == Framing::Records;
            if search.window.may_take(&all) && !search.has_passed_all(greatest_rank, &self.pick.archive, run[0] as i64)
            {
                stretches.push(Stretch {
                    target: self.clone(),
                    blocks,
                    is_inside: !search.window.is_bounded() || (has_records && search.window.takes_all(&all)),
                    is_promising: false,
                    least_rank: if is_sure { least_rank } else { i64::MIN },
                });
            }
        }
        let (usage, in_scope) =
            (&self.query.usage, stretches.iter().map(|stretch| stretch.blocks.len()).sum::<usize>());
        usage.archives_opened.add(1);
        usage.blocks.add(times.len() as u64);
        usage.blocks_out_of_scope.add((times.len() - in_scope) as u64);
        let mut kept = Vec::new();
        for (last, index) in self
            .blocks
            .outline
            .blocks
            .iter()
            .enumerate()
            .filter_map(|(last, block)| Some((last, block.index.as_ref()?)))
        {
            let covered = last + 1 - index.blocks as usize..last + 1;
            kept.extend(stretches.extract_if(.., |stretch| stretch.blocks.start < covered.start));
            let group = stretches.extract_if(.., |stretch| covered.contains(&stretch.blocks.start)).collect();
            kept.extend(self.look_up(search, (covered, index), group).await?);
        }
        kept.extend(stretches);
        let left: u64 = kept.iter().map(Stretch::len).sum();
        usage.log_bytes_done.add(self.pick.archive.content_size.saturating_sub(left));
        Ok(kept)
    }

    /// Those of `stretches` that the index of their blocks does not rule out.
    async fn look_up(
        &self,
        search: &Search,
        (covered, index): (Range<usize>, &Index),
        mut stretches: Vec<Stretch>,
    ) -> Result<Vec<Stretch>> {
        let coverage = |stretch: &Stretch| {
            self.blocks.outline.blocks[stretch.blocks.start].coverage.as_ref().filter(|_| stretch.is_plain())
        };
        // A dataset's pattern can make a value of any part of a word.
        let trusts_ends = matches!(search.matcher, Matcher::Lines(_)) || !self.context.rules.has_patterns();
        let needles: Vec<&Needle> =
            search.prefilter().strings().into_iter().map(|string| string.needle(trusts_ends)).collect();
        let terms_for = |coverage| needles.iter().flat_map(move |needle| needle.terms(coverage)).flatten();
        let terms: BTreeSet<Term> = stretches.iter().filter_map(coverage).flat_map(terms_for).collect();
        let pages = Vec::from_iter(terms.iter().map(|&term| index.page_of(term)).collect::<BTreeSet<_>>());
        let (start, ranges) = (self.blocks.ranges[covered.end - 1].0.end, index.page_ranges());
        let ranges = pages.iter().map(|&page| start + ranges[page].start..start + ranges[page].end).collect();
        let stored: HashMap<_, _> = pages.into_iter().zip(self.blocks.read_each(ranges).await?).collect();
        let answer = |term: Term| Ok((term, index.blocks_with(term, &stored[&index.page_of(term)])?));
        let answers: std::result::Result<HashMap<_, _>, _> = terms.into_iter().map(answer).collect();
        let (answers, count) = (answers.map_err(|damage| self.blocks.damaged(damage))?, stretches.len());
        stretches.retain_mut(|stretch| {
            let Some(coverage) = coverage(stretch) else { return true };
            let has = |term| answers[&term] >> (stretch.blocks.start - covered.start) & 1 == 1;
            let may_match = |has: &dyn Fn(Term) -> bool| {
                search.prefilter().is_met(&|string| string.needle(trusts_ends).may_be_in(coverage, has))
            };
            let (may, is_promising) = (may_match(&has), !may_match(&|_| false));
            stretch.is_promising = is_promising;
            may
        });
        self.query.usage.blocks_ruled_out_by_index.add((count - stretches.len()) as u64);
        Ok(stretches)
    }
}

impl Stretch {
    /// Whether it is one block, whose bytes are all of its text.
    pub fn is_plain(&self) -> bool {
        self.blocks.len() == 1 && self.target.summaries[self.blocks.start].holds == Holds::Text
    }

    /// Decoded.
    pub fn len(&self) -> u64 {
        self.target.blocks.outline.blocks[self.blocks.clone()].iter().map(|block| u64::from(block.len)).sum()
    }
}
