//! Runs a search, and says what its results do not: what could not be read, and why nothing may have been found.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use logbale_catalog::Catalog;
use logbale_query::search::{
    Counting, Cursor, FieldPath, Fields, Group, Histogram, Listing, Matcher, Order, Results, Row, Search, Searched,
    Window,
};
use logbale_query::{Query, Scope, Usage};
use logbale_records::Doubt;
use logbale_runtime::Cores;
use logbale_store::Stores;
use logbale_task_io::{DatasetName, Location};

use crate::answers::{Format, Table};
use crate::bookmark::Bookmark;
use crate::{Error, Result};

/// What a user asks of the lines or records that match.
#[derive(Clone, Default)]
pub struct Question {
    /// The moment that spans such as `2h` count back from.
    pub now: Timestamp,
    pub since: Option<String>,
    pub until: Option<String>,
    pub sort: Option<Order>,
    /// Of results, or else of groups.
    pub limit: Option<u64>,
    pub cursor: Option<Bookmark>,
    /// Some text that differs for any other query, so that a cursor is taken only by the search that gave it.
    pub identity: String,
    /// Whether to look for a result past the limit, so as to know if there are more.
    pub pages: bool,
    pub has_times: bool,
    pub fields: Option<String>,
    /// Whether a record comes with all of its fields, if none are named.
    pub has_fields: bool,
    pub format: Option<Format>,
    pub count: bool,
    pub count_by: Option<String>,
    pub count_by_time: Option<SignedDuration>,
    pub count_distinct: Option<String>,
    pub stats: Option<String>,
    pub histogram: bool,
}

/// The archives that are searched.
pub struct Source {
    pub query: Query,
    pub usage: Arc<Usage>,
    /// What finding them has brought up.
    errors: Vec<String>,
    warnings: Vec<String>,
}

pub struct Running {
    query: Query,
    scope: Scope,
    window: Window,
    results: Results,
    question: Question,
    /// How many more rows may be given, and the cursor of the last.
    room: u64,
    last: Option<Cursor>,
    outcome: Outcome,
    pub table: Table,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub matches: u64,
    pub groups: Vec<Group>,
    pub histogram: Histogram,
    /// Where the next page starts, if there is one.
    pub next: Option<Bookmark>,
    pub has_more: bool,
    /// How many matches have no known time, in a search that needs it.
    pub of_unknown_time: u64,
    /// Why archives could not be searched in full.
    pub errors: Vec<String>,
    /// The objects that are not text, or whose containers could not be opened in full.
    pub warnings: Vec<String>,
    /// Whether there is any of the second kind.
    pub has_unread_text: bool,
    pub hints: Vec<String>,
}

fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

fn paths(list: &Option<String>) -> Result<Vec<(String, FieldPath)>> {
    Ok(list.as_deref().map(FieldPath::list).transpose().map_err(invalid)?.unwrap_or_default())
}

impl Question {
    /// Whether its answer is counts, and not results.
    pub fn counts(&self) -> bool {
        self.count
            || self.count_by_time.is_some()
            || [&self.count_by, &self.count_distinct, &self.stats].iter().any(|key| key.is_some())
    }

    /// Fails if it can never be answered.
    pub fn check(&self, matcher: &Matcher) -> Result<()> {
        self.parts(matcher).map(drop)
    }

    fn parts(&self, matcher: &Matcher) -> Result<(Option<Listing>, Option<Counting>, Table)> {
        let (fields, keys, has_records) =
            (paths(&self.fields)?, paths(&self.count_by)?, matches!(matcher, Matcher::Records(_)));
        let one = |key: &Option<String>| match &mut paths(key)?[..] {
            [_, _, ..] => Err(invalid("distinct values and statistics are of one key; write a comma in a key as \\,")),
            paths => Ok(paths.first_mut().map(|(_, path)| std::mem::take(path))),
        };
        let (distinct, stats) = (one(&self.count_distinct)?, one(&self.stats)?);
        let span = self.count_by_time.map(|span| i64::try_from(span.as_micros()).unwrap_or(i64::MAX));
        let problem = match () {
            () if span.is_some_and(|span| span < 1000) => "a span to count by must be at least 1ms",
            () if !has_records && (!fields.is_empty() || !keys.is_empty() || distinct.is_some() || stats.is_some()) => {
                "lines have no keys; search with KQL for those"
            }
            () if distinct.is_some() && stats.is_some() => "ask for distinct values or for statistics, not both",
            () if self.counts() && (self.sort.is_some() || self.cursor.is_some() || !fields.is_empty()) => {
                "counts cannot be sorted by time, paged or given fields; leave those options out"
            }
            () => "",
        };
        if !problem.is_empty() {
            return Err(invalid(problem));
        }
        let names = |paths: &[(String, FieldPath)]| paths.iter().map(|(name, _)| name.clone()).collect();
        let table = Table::new(self, names(&fields), names(&keys));
        let has_all = has_records && (self.has_fields || self.format == Some(Format::Jsonl));
        let listing = Listing {
            order: self.sort,
            limit: self.limit.map(|limit| limit.saturating_add(self.pages.into())),
            after: self.cursor.map(|bookmark| bookmark.cursor),
            has_times: self.has_times
                || (fields.is_empty() && self.format.is_some_and(|format| !has_all || format != Format::Jsonl)),
            fields: if fields.is_empty() { has_all.then_some(Fields::All) } else { Some(Fields::Named(fields)) },
        };
        let keys = keys.into_iter().map(|(_, path)| path).collect();
        let counting = Counting { keys, span, distinct, stats, has_histogram: self.histogram, ..Counting::default() };
        Ok(((!self.counts()).then_some(listing), (self.counts() || self.histogram).then_some(counting), table))
    }
}

impl Source {
    pub fn of_catalog(query: &Query) -> Self {
        let (query, usage) = query.counted();
        Self { query, usage, errors: Vec::new(), warnings: Vec::new() }
    }

    /// The archives of `dataset` in the place that `compress --to` was given. It only reads.
    pub async fn of_store(
        stores: Arc<Stores>,
        cores: Cores,
        location: &Location,
        dataset: &DatasetName,
    ) -> Result<Self> {
        let mut source = Self::of_catalog(&Query::new(Catalog::in_memory().await?, stores, cores).keeping_tails());
        let (root, mut errors) = (location.join(dataset.as_str()), Vec::new());
        let rebuilt = source
            .query
            .rebuild(&root, false, |_, adoption| errors.extend(adoption.err().map(|error| error.to_string())))
            .await?;
        if errors.is_empty() && !source.query.has_any(&Scope { dataset: dataset.clone(), ..Scope::default() }).await? {
            return Err(Error::NotFound(format!(
                "{root} has no archives; give the location that `compress --to` was given, and the dataset's name apart"
            )));
        }
        let unmarked = |archive| {
            format!(
                "{archive} has no marker yet, or was never published; it is searched, since its objects are nowhere else"
            )
        };
        (source.errors, source.warnings) = (errors, rebuilt.unmarked.iter().map(unmarked).collect());
        Ok(source)
    }

    /// Whether some of its archives could not be opened.
    pub fn is_incomplete(&self) -> bool {
        !self.errors.is_empty()
    }

    /// The window of `question`, in the dataset's zone. It fails if the question's cursor is not this search's.
    pub async fn window(&self, scope: &Scope, question: &Question) -> Result<Window> {
        let bounds = [question.since.as_deref(), question.until.as_deref()];
        let window = self.query.window(&scope.dataset, bounds, question.now).await?;
        match question.cursor {
            Some(given) if given != Bookmark::new(given.cursor, &self.query, (scope, &window), question).await? => {
                Err(invalid(
                    "the cursor is another search's, or the dataset's settings have changed; start again without it",
                ))
            }
            _ => Ok(window),
        }
    }

    pub async fn search(self, scope: Scope, matcher: Matcher, window: Window, question: Question) -> Result<Running> {
        let Self { query, errors, warnings, .. } = self;
        let (listing, counting, table) = question.parts(&matcher)?;
        let results = query.search(&scope, Search { matcher, window: window.clone(), listing, counting }).await?;
        let (room, outcome) = (question.limit.unwrap_or(u64::MAX), Outcome { errors, warnings, ..Outcome::default() });
        Ok(Running {
            query,
            scope,
            window,
            results,
            room,
            last: question.cursor.map(|bookmark| bookmark.cursor),
            question,
            outcome,
            table,
        })
    }
}

fn hint_on(doubt: &Doubt) -> String {
    let (cause, setting) = match doubt {
        Doubt::NoTime => ("some have no time that can be read", "--timestamp-key KEY` or `--time-format FORMAT"),
        Doubt::Zone => ("some name a zone with several meanings, such as CST or IST", "--zone ZONE"),
        Doubt::Order => ("some have a date such as 03/05/24, whose order is unclear", "--date-order dmy|mdy"),
    };
    format!("{cause}; `logbale datasets set {setting}` settles that")
}

impl Running {
    /// The next rows, of which there may be none yet. `None` means that there are no more.
    pub async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        let Some(mut rows) = self.results.next().await? else { return Ok(None) };
        if self.question.pages {
            self.outcome.has_more |= rows.len() as u64 > self.room;
            rows.truncate(self.room as usize);
            (self.room, self.last) = (self.room - rows.len() as u64, rows.last().map(|last| last.cursor).or(self.last));
            self.outcome.of_unknown_time += rows.iter().filter(|row| row.is_in_doubt()).count() as u64;
        }
        Ok(Some(rows))
    }

    pub async fn finish(self) -> Result<(Outcome, Table)> {
        let Searched { matches, unknown_times, mut groups, histogram, failures, flaws, too_deep, keys } =
            self.results.finish();
        let (mut outcome, question) = (self.outcome, self.question);
        outcome.warnings.extend(flaws.named.iter().map(|(origin, flaw)| format!("{origin} {flaw}")));
        if flaws.named.len() > 1 {
            let (not_text, not_in_full) = (flaws.not_text, flaws.not_in_full);
            outcome
                .warnings
                .push(format!("objects that are not text: {not_text}; that were not searched in full: {not_in_full}"));
        }
        outcome.errors.extend(failures.iter().map(logbale_query::Error::to_string));
        let records = if too_deep == 1 { "record" } else { "records" };
        outcome.errors.extend(
            (too_deep > 0).then(|| format!("{too_deep} {records} nested too deep to be searched to the bottom")),
        );
        outcome.hints = unknown_times.why.iter().map(hint_on).collect();
        if matches == 0 && question.cursor.is_none() && question.limit != Some(0) {
            outcome.hints = match self.query.hint_on_window(&self.scope.dataset, &self.window).await? {
                Some(hint) => vec![hint],
                None => self.query.counted().0.hints_on_keys(&self.scope, keys).await?,
            };
            outcome.hints.dedup();
        }
        let is_empty =
            |group: &Group| group.distinct == Some(0) || group.stats.as_ref().is_some_and(|stats| stats.count == 0);
        let lacking = match (&question.count_by, &question.count_distinct, &question.stats) {
            (Some(keys), ..) if groups.is_empty() => Some(format!("a value under the key {keys} that is no object")),
            (_, Some(key), _) if groups.iter().all(is_empty) => {
                Some(format!("a value under the key {key} that is no object"))
            }
            (.., Some(key)) if groups.iter().all(is_empty) => Some(format!("a number under the key {key}")),
            _ => None,
        };
        let lacking = lacking.filter(|_| matches > 0);
        outcome.hints.extend(
            lacking.map(|what| format!("no record that matched has {what}; `logbale datasets show` lists the keys")),
        );
        let has_more_groups = question.limit.is_some_and(|limit| groups.len() as u64 > limit);
        groups.truncate(question.limit.unwrap_or(u64::MAX) as usize);
        // The result that showed that there are more is not one of the page's.
        let is_page = outcome.has_more && !question.histogram;
        if let Some(last) = self.last.filter(|_| outcome.has_more) {
            outcome.next = Some(Bookmark::new(last, &self.query, (&self.scope, &self.window), &question).await?);
        }
        Ok((
            Outcome {
                matches: matches - u64::from(is_page),
                of_unknown_time: if is_page { outcome.of_unknown_time } else { unknown_times.count },
                has_more: outcome.has_more || has_more_groups,
                has_unread_text: flaws.not_in_full > 0,
                groups,
                histogram,
                ..outcome
            },
            self.table,
        ))
    }
}
