//! Says why a search found nothing, where the cause can be known.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use logbale_codec::BlockFilter;
use logbale_records::{EventTime, TEXT_KEY, Times};
use logbale_task_io::{DatasetName, Key};

use super::fields::{Paths, Survey};
use super::kql::{Comparand, Subject};
use super::tally::Tally;
use super::{FieldPath, Prefilter, Window};
use crate::{Query, Result, Scope};

/// A key is offered in another's place only if it is this like it.
const LEAST_LIKENESS: f64 = 0.8;

/// So many blocks' heads are looked at for a key before any records are read for it.
const GLANCED_BLOCKS: usize = 16;

/// A key that a query needs, and whether a search has come across it.
pub(super) struct Watch {
    /// As the query spells it.
    key: String,
    path: FieldPath,
    /// What its values must be, if it is compared.
    comparand: Option<Comparand>,
    /// Whether some record has the key, with whatever value.
    has_key: AtomicBool,
    /// What text holds that spells the key out.
    spelling: Prefilter,
    is_seen: AtomicBool,
    /// The text that it must be, and whether it has been seen as a part of a value or in another letter case.
    value: Option<String>,
    is_near: AtomicBool,
}

/// Those of one search.
pub struct Keys(pub(super) Vec<Arc<Watch>>);

impl Watch {
    pub fn new(key: String, path: FieldPath, comparand: Option<Comparand>, value: Option<&str>) -> Self {
        let name = key.trim_end_matches(".keyword").rsplit('.').next().unwrap_or_default();
        let spellings = [format!("\"{name}\""), format!(".{name}\""), format!("{name}=")];
        let spelling = Prefilter::any(spellings.iter().map(|spelling| Prefilter::string(spelling.as_bytes())));
        Self {
            key,
            path,
            comparand,
            spelling,
            has_key: AtomicBool::new(false),
            is_seen: AtomicBool::new(false),
            value: value.map(str::to_owned),
            is_near: AtomicBool::new(false),
        }
    }

    pub fn is_seen(&self) -> bool {
        self.is_seen.load(Ordering::Relaxed)
    }

    fn see_if(&self, is_there: impl FnOnce() -> bool) {
        if !self.is_seen() && is_there() {
            self.is_seen.store(true, Ordering::Relaxed);
        }
    }

    /// A block that may have the key is as good as one that has, since nothing is claimed in doubt.
    pub fn look_at(&self, filter: &BlockFilter, has_lines: bool) {
        self.see_if(|| has_lines && self.key.as_bytes() == TEXT_KEY);
        self.see_if(|| {
            self.comparand.is_none() && self.spelling.is_met(&|string| filter.may_hold(string.finder.needle()))
        });
    }

    pub fn look_in(&self, subject: &Subject<'_>) {
        self.see_if(|| {
            self.has_key.fetch_or(subject.has(&self.path, None), Ordering::Relaxed);
            subject.has(&self.path, self.comparand)
        });
        if let Some(value) = &self.value
            && !self.is_near.load(Ordering::Relaxed)
            && subject.has_part(&self.path, &value.to_ascii_lowercase())
            && !subject.values(&self.path).iter().any(|whole| whole == value.as_bytes())
        {
            self.is_near.store(true, Ordering::Relaxed);
        }
    }

    fn hint_on_value(&self) -> Option<String> {
        let (key, value) = (&self.key, self.value.as_ref().filter(|_| self.is_near.load(Ordering::Relaxed))?);
        Some(format!("a value must match whole, and in its letter case; try {key}: \"*{value}*\", or -i for any case"))
    }
}

/// The path that was most likely meant by `key`: one that is spelt nearly so, or that ends in it.
fn nearest(key: &str, paths: &Paths) -> Option<String> {
    let key = key.to_lowercase();
    let likeness = |path: &str| {
        let path = path.to_lowercase();
        let is_part = path.split(['.', '_', '-']).any(|word| key.rsplit('.').next() == Some(word));
        strsim::jaro_winkler(&key, &path).max(if is_part { 0.9 } else { 0.0 })
    };
    let scored = paths.all().map(|path| Key(path.to_vec()).to_string()).map(|path| (likeness(&path), path));
    let best = scored.max_by(|left, right| {
        left.0.total_cmp(&right.0).then_with(|| (right.1.len(), &right.1).cmp(&(left.1.len(), &left.1)))
    });
    best.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS).map(|(_, path)| path)
}

impl Query {
    /// A hint, if `window` lies outside all of the dataset's events.
    pub async fn hint_on_window(&self, dataset: &DatasetName, window: &Window) -> Result<Option<String>> {
        if !window.is_bounded() {
            return Ok(None);
        }
        let times = Times { unknown: false, ..self.catalog.dataset(dataset).await?.times };
        let range = times.range.filter(|_| !window.may_take(&times));
        let shown = |micros: i64| {
            let micros = window.in_utc(EventTime { micros, has_offset: !times.floating });
            Timestamp::from_second(micros.div_euclid(1_000_000)).unwrap_or_default()
        };
        Ok(range.map(|(first, last)| {
            format!("the window lies outside the dataset's events, which run from {} to {}", shown(first), shown(last))
        }))
    }

    /// A hint for each of `keys` that no record in `scope` seems to have, or else for each value that was nearly there.
    pub async fn hints_on_keys(&self, scope: &Scope, keys: Keys) -> Result<Vec<String>> {
        let (mut is_whole, mut tally) = (true, Tally::default());
        for (is_glance, mut parts) in [(true, GLANCED_BLOCKS), (false, usize::MAX)] {
            let is_open = |watch: &&Arc<Watch>| !watch.is_seen() && (!is_glance || watch.comparand.is_none());
            let survey = Survey { watches: keys.0.iter().filter(is_open).cloned().collect(), is_glance };
            if survey.may_stop() {
                let mut results = self.search(scope, survey.clone().into_search()).await?;
                is_whole = true;
                while is_whole && results.next().await?.is_some() {
                    parts -= 1;
                    is_whole = parts > 0 && !survey.is_settled() && results.tally.surveyed.bytes <= Survey::BUDGET;
                }
                (is_whole, tally) = (is_whole && results.trouble.failures.is_empty(), results.tally);
            }
        }
        if keys.0.iter().all(|watch| watch.is_seen()) {
            return Ok(keys.0.iter().filter_map(|watch| watch.hint_on_value()).collect());
        }
        let none = if is_whole { "no record".to_owned() } else { format!("none of the first {} records", tally.total) };
        let hint = |watch: &Arc<Watch>| match (&watch.key, watch.has_key.load(Ordering::Relaxed), watch.comparand) {
            (key, true, Some(Comparand::Time)) => format!("{none} has a time under the key {key}"),
            (key, true, _) => format!("{none} has a number under the key {key}"),
            (key, false, Some(Comparand::Time)) => {
                format!("{none} has the key {key}; since and until go by each record's own time")
            }
            (key, false, _) => match nearest(key, &tally.surveyed.paths) {
                Some(nearest) => format!("{none} has the key {key}; the nearest is {nearest}"),
                None => format!("{none} has the key {key}; `logbale datasets show` lists the keys"),
            },
        };
        Ok(keys.0.iter().filter(|watch| !watch.is_seen()).map(hint).collect())
    }
}
