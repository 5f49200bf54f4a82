//! A running search: its rows in their order, and at its end its counts and what it could not read.

use std::io;
use std::sync::Arc;

use logbale_records::Rules;
use logbale_runtime::blocking;

use super::collector::Part;
use super::feeder::Trouble;
use super::scan::{Event, Scan};
use super::sorter::Sorter;
use super::tally::Tally;
use super::{Flaws, GrepOptions, Group, Histogram, Keys, Matcher, Origin, Pick, Row, Search, UnknownTimes};
use crate::{Error, Query, Result, Scope};

/// More rows than this are as soon sorted through a file.
const MAX_SORTED_BYTES: usize = 128 << 20;
/// Larger counts are merged on a thread that may block.
const SMALL_TALLY: usize = 64 << 10;

pub struct Results {
    search: Arc<Search>,
    scan: Option<Scan>,
    /// With the rank below which all rows have come.
    sorter: Option<(Sorter, i64)>,
    given: Given,
    pub(super) tally: Tally,
    pub(super) trouble: Trouble,
    too_deep: u64,
    held_bytes: usize,
}

/// How a search ended.
pub struct Searched {
    /// All of them if it counted, and otherwise those that it gave.
    pub matches: u64,
    pub unknown_times: UnknownTimes,
    pub groups: Vec<Group>,
    pub histogram: Histogram,
    /// Why archives could not be searched in full. The rest were.
    pub failures: Vec<Error>,
    pub flaws: Flaws,
    /// How many records nest too deep to be searched to the bottom.
    pub too_deep: u64,
    pub keys: Keys,
}

/// The rows that have been given. Stretches are read apart, so their context can overlap.
#[derive(Default)]
struct Given {
    options: GrepOptions,
    limit: u64,
    /// Whether the rows are lines that come in their objects' order.
    has_lines: bool,
    count: u64,
    unknown_times: UnknownTimes,
    object: Option<Arc<Origin>>,
    in_object: u64,
    /// In the object: the last line that was given, and the last that is context of a selected one.
    last_line: u64,
    context_end: u64,
}

impl Given {
    /// Whether `row` is to be given.
    fn takes(&mut self, row: &mut Row) -> bool {
        if self.object.as_ref().is_none_or(|object| !object.is_same(&row.origin)) {
            (self.object, self.in_object, self.last_line, self.context_end) = (Some(row.origin.clone()), 0, 0, 0);
        }
        let is_full = self.count >= self.limit || self.options.max_count.is_some_and(|most| self.in_object >= most);
        if (self.has_lines && row.line <= self.last_line)
            || (is_full && (!self.has_lines || row.line > self.context_end))
        {
            return false;
        }
        (row.opens_object, row.adjoins) = (self.last_line == 0, self.last_line > 0 && row.line == self.last_line + 1);
        (row.is_selected, self.last_line) = (row.is_selected && !is_full, row.line);
        if row.is_selected {
            (self.count, self.in_object, self.context_end) =
                (self.count + 1, self.in_object + 1, row.line + self.options.after as u64);
            self.unknown_times.add(row.doubt);
        }
        true
    }
}

impl Query {
    /// Starts `search` in every version of the objects in `scope`, but for those whose records another one repeats.
    pub async fn search(&self, scope: &Scope, search: Search) -> Result<Results> {
        let rules = self.catalog.rules(&scope.dataset).await?;
        let picks = self.picks(scope, &search.window, &rules).await?;
        Ok(self.search_in(picks, rules, search))
    }

    pub fn search_in(&self, picks: Vec<Pick>, rules: Arc<Rules>, search: Search) -> Results {
        let (search, held_bytes) = (Arc::new(search), self.cores.budget().held_bytes);
        let limit = search.listing.as_ref().and_then(|listing| listing.limit);
        let has_lines = matches!(search.matcher, Matcher::Lines(_)) && search.order().is_none();
        Results {
            scan: Some(Scan::new(self, search.clone(), picks, rules)),
            sorter: search.order().map(|_| (Sorter::new(held_bytes.min(MAX_SORTED_BYTES), limit), i64::MIN)),
            given: Given { options: search.options(), limit: limit.unwrap_or(u64::MAX), has_lines, ..Given::default() },
            search,
            tally: Tally::default(),
            trouble: Trouble::default(),
            too_deep: 0,
            held_bytes,
        }
    }
}

impl Results {
    /// The next rows, of which there may be none yet. `None` means that the search is over.
    pub async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        if self.given.count >= self.given.limit {
            self.sorter = None;
            self.scan.take_if(|_| self.search.counting.is_none());
        }
        let is_over = self.scan.is_none();
        let mut rows =
            self.sort(move |sorter, floor| sorter.take((!is_over).then_some(floor))).await?.unwrap_or_default();
        if rows.is_empty() {
            let Some(scan) = &mut self.scan else { return Ok(None) };
            match scan.next().await {
                None => self.scan = None,
                Some(Event::Floor(next)) => self.sorter.iter_mut().for_each(|(_, floor)| *floor = next.max(*floor)),
                Some(Event::Part(part)) => rows = self.add(*part).await?,
            }
        }
        rows.retain_mut(|row| self.given.takes(row) && self.search.listing.is_some());
        Ok(Some(rows))
    }

    /// Has the sorter do some `work`, if there is one.
    async fn sort<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Sorter, i64) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let Some((mut sorter, floor)) = self.sorter.take() else { return Ok(None) };
        let (done, sorter) = blocking(move || (work(&mut sorter, floor), sorter)).await;
        if let Some((scan, ceiling)) =
            self.scan.as_mut().zip(sorter.ceiling()).filter(|_| self.search.counting.is_none())
        {
            scan.ceiling = ceiling.rank;
        }
        self.sorter = Some((sorter, floor));
        done.map(Some).map_err(|error| Error::Spill(error.into()))
    }

    /// Gives the rows that need no sorting.
    async fn add(&mut self, Part { rows, tally, trouble, too_deep }: Part) -> Result<Vec<Row>> {
        if let Some(error) =
            trouble.failures.iter().find(|error| matches!(error, Error::Catalog(_) | Error::TooMany(_)))
        {
            return Err(error.clone());
        }
        self.trouble.merge(trouble);
        self.too_deep += too_deep;
        let (mut all, is_small) = (std::mem::take(&mut self.tally), tally.bytes < SMALL_TALLY);
        let merge = move || {
            all.merge(tally);
            all
        };
        self.tally = if is_small { merge() } else { blocking(merge).await };
        if self.tally.bytes > self.held_bytes {
            let limit = self.held_bytes >> 20;
            return Err(Error::TooMany(format!(
                "the keys have more values than a search may hold in memory, which is {limit} MiB"
            )));
        }
        if self.search.order().is_none() {
            return Ok(rows);
        }
        self.sort(|sorter, _| sorter.add(rows)).await.map(|_| Vec::new())
    }

    pub fn finish(mut self) -> Searched {
        let (matches, unknown_times) = match self.search.counts_early() {
            true => (self.tally.total, std::mem::take(&mut self.tally.unknown_times)),
            false => (self.given.count, self.given.unknown_times),
        };
        Searched {
            matches,
            unknown_times,
            histogram: std::mem::take(&mut self.tally.histogram),
            groups: self.search.counting.as_ref().map(|counting| self.tally.into_groups(counting)).unwrap_or_default(),
            failures: self.trouble.failures,
            flaws: self.trouble.flaws,
            too_deep: self.too_deep,
            keys: Keys(if let Matcher::Records(kql) = &self.search.matcher { kql.watches.clone() } else { Vec::new() }),
        }
    }
}
