//! Opens archives and reads their stretches, ahead and on all cores, and gives what they have in order.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;

use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt};
use logbale_records::Rules;
use logbale_runtime::spawned;
use tokio::sync::mpsc::{self, Receiver};

use super::collector::Part;
use super::plan::{Stretch, rank_of};
use super::{Pick, Search};
use crate::{Query, Result};

/// So many archives are opened at once, and so many stretches are read, if they are small. A store may be far away.
const MOST_AHEAD: usize = 64;
const USUAL_BLOCK: u64 = 16 << 20;

pub enum Event {
    /// No result that is yet to come has a lower rank.
    Floor(i64),
    Part(Box<Part>),
}

struct Running {
    least_rank: i64,
    len: u64,
    parts: Receiver<Part>,
    task: Pin<Box<dyn Future<Output = ()> + Send>>,
}

pub struct Scan {
    search: Arc<Search>,
    planned: Option<BoxStream<'static, Result<Stretch>>>,
    waiting: Option<Result<Stretch>>,
    running: VecDeque<Running>,
    /// How many stretches may run, and how many bytes of them. A search with a limit starts with one.
    ahead: usize,
    bytes_ahead: u64,
    has_told_floor: bool,
    /// A stretch whose least rank is higher can add nothing, as far as is known.
    pub ceiling: i64,
}

impl Query {
    fn stretches(
        &self,
        pick: Pick,
        search: &Arc<Search>,
        rules: &Arc<Rules>,
    ) -> impl Future<Output = Vec<Result<Stretch>>> + use<> {
        let (query, search, rules) = (self.clone(), search.clone(), rules.clone());
        spawned(async move {
            match async { query.target(pick, &rules).await?.stretches(&search).await }.await {
                Ok(stretches) => stretches.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// The stretches in rising order of their least ranks. An archive is opened only when it may have the next.
    fn by_rank(
        self,
        mut picks: Vec<Pick>,
        search: Arc<Search>,
        rules: Arc<Rules>,
    ) -> BoxStream<'static, Result<Stretch>> {
        picks.sort_by_key(|pick| search.least_rank(&pick.archive, &rules));
        let state = (VecDeque::from(picks), BTreeMap::<(i64, usize), Result<Stretch>>::new(), 0, 1);
        let next =
            move |(mut picks, mut known, mut count, mut batch): (VecDeque<Pick>, BTreeMap<_, _>, usize, usize)| {
                let (query, search, rules) = (self.clone(), search.clone(), rules.clone());
                async move {
                    while picks.front().is_some_and(|pick| {
                        known
                            .first_key_value()
                            .is_none_or(|(&(rank, _), _)| search.least_rank(&pick.archive, &rules) <= rank)
                    }) {
                        let opening: Vec<_> = picks
                            .drain(..batch.min(picks.len()))
                            .map(|pick| query.stretches(pick, &search, &rules))
                            .collect();
                        for stretch in join_all(opening).await.into_iter().flatten() {
                            known.insert((least_rank(&stretch), count), stretch);
                            count += 1;
                        }
                        batch = MOST_AHEAD.min(2 * batch);
                    }
                    known.pop_first().map(|(_, stretch)| (stretch, (picks, known, count, batch)))
                }
            };
        stream::unfold(state, next).boxed()
    }
}

fn least_rank(stretch: &Result<Stretch>) -> i64 {
    stretch.as_ref().map_or(i64::MIN, |stretch| stretch.least_rank)
}

impl Scan {
    pub fn new(query: &Query, search: Arc<Search>, mut picks: Vec<Pick>, rules: Arc<Rules>) -> Self {
        picks.sort_by_cached_key(|pick| rank_of(&pick.archive));
        picks.retain(|pick| !search.has_passed(&pick.archive, &rules));
        query.usage.log_bytes.add(picks.iter().map(|pick| pick.archive.content_size).sum());
        let is_limited =
            search.counting.is_none() && search.listing.as_ref().is_some_and(|listing| listing.limit.is_some());
        let may_stop = is_limited || search.survey().is_some_and(|survey| survey.may_stop());
        let (own, shared) = (query.clone(), search.clone());
        // A survey that may stop most often ends in the first block.
        let opened = if may_stop && !is_limited { 1 } else { MOST_AHEAD };
        let planned = match search.order() {
            Some(_) => own.by_rank(picks, shared, rules),
            None => stream::iter(picks)
                .map(move |pick| own.stretches(pick, &shared, &rules))
                .buffered(opened)
                .flat_map(stream::iter)
                .boxed(),
        };
        Self {
            search,
            planned: Some(planned),
            waiting: None,
            running: VecDeque::new(),
            ahead: if may_stop { 1 } else { MOST_AHEAD },
            bytes_ahead: query.cores.budget().blocks_ahead as u64 * USUAL_BLOCK,
            has_told_floor: false,
            ceiling: i64::MAX,
        }
    }

    fn start(&mut self, stretch: Result<Stretch>) {
        let ((sender, parts), least_rank) = (mpsc::channel(1), least_rank(&stretch));
        let (len, search) = (stretch.as_ref().map_or(0, Stretch::len), self.search.clone());
        let task = spawned(async move {
            match stretch {
                Ok(stretch) => stretch.read(search, sender).await,
                Err(error) => {
                    let mut part = Part::default();
                    part.trouble.fail(error);
                    let _ = sender.send(part).await;
                }
            }
        });
        self.running.push_back(Running { least_rank, len, parts, task });
    }

    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let floor = self.running.front().map(|first| first.least_rank).or(self.waiting.as_ref().map(least_rank));
            if let Some(floor) = floor.filter(|_| self.search.order().is_some() && !self.has_told_floor) {
                self.has_told_floor = true;
                return Some(Event::Floor(floor));
            }
            let has_room = self.running.len() < self.ahead
                && self.running.iter().map(|running| running.len).sum::<u64>() < self.bytes_ahead;
            let is_idle = self.running.is_empty();
            if let Some(stretch) =
                self.waiting.take_if(|stretch| is_idle || (has_room && least_rank(stretch) <= self.ceiling))
            {
                self.start(stretch);
                continue;
            }
            let plans = self.planned.as_mut().filter(|_| self.waiting.is_none() && (has_room || is_idle));
            let (is_planning, first) = (plans.is_some(), self.running.front_mut());
            tokio::select! {
                biased;
                stretch = async { plans?.next().await }, if is_planning => {
                    self.planned.take_if(|_| stretch.is_none());
                    self.waiting = stretch;
                }
                part = async { first?.parts.recv().await }, if !is_idle => match part {
                    Some(part) => return Some(Event::Part(part.into())),
                    None => {
                        // This passes on its panic, if it had one.
                        self.running.pop_front()?.task.await;
                        (self.ahead, self.has_told_floor) = (MOST_AHEAD.min(2 * self.ahead), false);
                    }
                },
                else => return None,
            }
        }
    }
}
