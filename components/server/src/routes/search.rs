//! Search, with its results sent as they are found.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use jiff::{Span, SpanRelativeTo, Timestamp};
use logbale_query::search::{GrepOptions, Histogram, Kql, Matcher, Order, Pattern, Row, Window};
use logbale_query::{Error, Scope, Usage, Versions};
use logbale_runtime::blocking;
use logbale_service::answers::{Format, GroupView, MatchView};
use logbale_service::bookmark::Bookmark;
use logbale_service::search::{Outcome, Question, Running, Source};
use logbale_service::views::time;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::datasets::Named;
use super::stream::{self, Outlet};
use crate::Shared;
use crate::problem::{Parameters, Part, Problem, Result};

/// Results are sent so many at a time.
const CHUNK: usize = 1024;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Syntax {
    /// Over records.
    #[default]
    Kql,
    /// Over lines.
    Regex,
    /// A plain string, over lines.
    Text,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    q: String,
    #[param(inline)]
    syntax: Option<Syntax>,
    ignore_case: Option<bool>,
    /// Search only what came from this location.
    prefix: Option<String>,
    /// Search the archives in this location, and not those of the catalog.
    from: Option<String>,
    /// A date, a time, or a span ago such as 2h. It is inclusive.
    since: Option<String>,
    /// It is exclusive.
    until: Option<String>,
    /// By event time. Matches of unknown time come last.
    #[param(inline)]
    sort: Option<Order>,
    /// The most matches or groups to send. By default there is no limit.
    limit: Option<u64>,
    /// The `next` of the page before. All else but `limit` must be as it was.
    cursor: Option<String>,
    /// Give each match its time, as a window, an order or a histogram does.
    times: Option<bool>,
    /// Keys whose values each match is to have, with commas between them, or `*` for all.
    fields: Option<String>,
    /// Reply with only the matches or counts, in this form. If they are incomplete, the reply is broken off.
    #[param(inline)]
    format: Option<Format>,
    /// Send no match, and count them all.
    count: Option<bool>,
    /// Send a group for each combination of the values of these keys, with commas between them.
    count_by: Option<String>,
    /// Send a group for each span of this length, such as 1h.
    count_by_time: Option<String>,
    /// Give each group the number of this key's distinct values.
    count_distinct: Option<String>,
    /// Give each group the statistics of this key's numbers.
    stats: Option<String>,
    /// Go on past the limit, to count every match and give a histogram of their times.
    histogram: Option<bool>,
    /// Say what was read and what was skipped.
    explain: Option<bool>,
}

/// One line of the reply.
#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum SearchLine<'a> {
    Match(MatchView<'a>),
    Group(GroupView<'a>),
    /// The last line. A reply without one was cut short.
    End {
        matches: u64,
        /// Whether the search stopped at its limit.
        stopped: bool,
        /// Give this as `cursor` for the rest. It is null at the end.
        next: Option<String>,
        /// How many matches have no known time, in a search that needs it. They are in every window.
        of_unknown_time: u64,
        /// If there are any, the results are incomplete.
        errors: &'a [String],
        /// The objects that are not text, or that could not be opened in full.
        warnings: &'a [String],
        /// Why nothing was found or why times are unknown, where that is known.
        hints: &'a [String],
        histogram: Option<HistogramView>,
        explain: Option<&'a Usage>,
    },
}

#[derive(Serialize, ToSchema)]
#[schema(as = Histogram)]
struct HistogramView {
    span_seconds: i64,
    /// Those that have a match, in order.
    spans: Vec<SpanView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Span)]
struct SpanView {
    start: String,
    count: u64,
}

impl HistogramView {
    fn new(histogram: &Histogram) -> Self {
        let span = |(&start, &count): (&i64, &u64)| SpanView { start: time(start * 1000), count };
        Self { span_seconds: histogram.span_seconds(), spans: histogram.counts.iter().map(span).collect() }
    }
}

impl Search {
    fn matcher(&self, now: Timestamp) -> Result<Matcher> {
        let ignore_case = self.ignore_case == Some(true);
        Ok(match self.syntax.unwrap_or_default() {
            Syntax::Kql => Matcher::Records(Kql::as_of(now, &self.q, ignore_case).map_err(Problem::invalid)?.into()),
            syntax => {
                let options =
                    GrepOptions { fixed_strings: syntax == Syntax::Text, ignore_case, ..GrepOptions::default() };
                Matcher::Lines(Pattern::new(std::slice::from_ref(&self.q), options)?.into())
            }
        })
    }

    fn question(&self) -> Result<Question> {
        let span = |text: &str| text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours());
        let count_by_time = self.count_by_time.as_deref().map(span).transpose();
        let (has_window, has_fields) =
            (self.since.is_some() || self.until.is_some(), self.fields.as_deref() == Some("*"));
        let cursor: Option<Bookmark> = self.cursor.as_deref().map(str::parse).transpose().map_err(Problem::invalid)?;
        Ok(Question {
            now: cursor.map_or_else(Timestamp::now, |cursor| cursor.now),
            since: self.since.clone(),
            until: self.until.clone(),
            sort: self.sort,
            limit: self.limit,
            cursor,
            identity: format!("{:?}", (&self.q, self.syntax.unwrap_or_default(), self.ignore_case == Some(true))),
            pages: true,
            has_times: self.format.is_none() && (has_window || self.times == Some(true)),
            fields: self.fields.clone().filter(|_| !has_fields),
            has_fields,
            format: self.format,
            count: self.count == Some(true),
            count_by: self.count_by.clone(),
            count_by_time: count_by_time
                .map_err(|_| Problem::invalid("count_by_time is a span such as 30s, 1h or 7d"))?,
            count_distinct: self.count_distinct.clone(),
            stats: self.stats.clone(),
            histogram: self.histogram == Some(true),
        })
    }
}

fn lines<'a>(lines: impl IntoIterator<Item = SearchLine<'a>>) -> Vec<u8> {
    let mut out = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut out, &line).expect("plain data always encodes");
        out.push(b'\n');
    }
    out
}

/// One search's reply.
struct Reply {
    outlet: Outlet,
    has_format: bool,
    has_histogram: bool,
    explains: bool,
    usage: Arc<Usage>,
    patience: Duration,
}

impl Reply {
    async fn send(&self, bytes: Vec<u8>) -> logbale_query::Result<()> {
        if bytes.is_empty() {
            Ok(())
        } else {
            self.outlet.send(Ok(bytes.into())).await.map_err(|error| Error::Output(error.into()))
        }
    }

    /// A store waits out its outages for ever. So `work` fails once it has gone too long without a new request.
    async fn patiently<T>(&self, work: impl Future<Output = logbale_service::Result<T>>) -> logbale_service::Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            let requests = self.usage.requests.get();
            match tokio::time::timeout(self.patience, &mut work).await {
                Ok(done) => return done,
                Err(_) if self.usage.requests.get() == requests => return Err(Error::Silent(self.patience).into()),
                Err(_) => {}
            }
        }
    }

    /// `given` counts the matches that have been sent.
    async fn send_all(&self, mut running: Running, given: &mut u64) -> logbale_service::Result<Outcome> {
        while let Some(rows) = self.patiently(running.next()).await? {
            let mut rows = rows.into_iter();
            while let chunk = rows.by_ref().take(CHUNK).collect::<Vec<Row>>()
                && !chunk.is_empty()
            {
                let (has_format, bytes);
                (has_format, *given) = (self.has_format, *given + chunk.len() as u64);
                (bytes, running) = blocking(move || {
                    let mut out =
                        lines(chunk.iter().filter(|_| !has_format).map(|row| SearchLine::Match(MatchView::new(row))));
                    running.table.write_results(&mut out, if has_format { &chunk } else { &[] });
                    (out, running)
                })
                .await;
                self.send(bytes).await?;
            }
        }
        let (outcome, table) = self.patiently(running.finish()).await?;
        if self.has_format {
            let (bytes, outcome) = blocking(move || {
                let mut out = Vec::new();
                table.finish(&mut out, &outcome);
                (out, outcome)
            })
            .await;
            return Ok(self.send(bytes).await.map(|()| outcome)?);
        }
        for groups in outcome.groups.chunks(CHUNK) {
            self.send(lines(groups.iter().map(|group| SearchLine::Group(GroupView::new(group))))).await?;
        }
        Ok(outcome)
    }

    async fn run(self, source: Source, (scope, window): (Scope, Window), matcher: Matcher, question: Question) {
        let (running, mut given) = (self.patiently(source.search(scope, matcher, window, question)).await, 0);
        let outcome = async { self.send_all(running?, &mut given).await }.await;
        let outcome = outcome.unwrap_or_else(|error| Outcome {
            matches: given,
            errors: vec![error.to_string()],
            ..Outcome::default()
        });
        let end = SearchLine::End {
            matches: outcome.matches,
            stopped: outcome.has_more && !self.has_histogram,
            next: outcome.next.map(|cursor| cursor.to_string()),
            of_unknown_time: outcome.of_unknown_time,
            errors: &outcome.errors,
            warnings: &outcome.warnings,
            hints: &outcome.hints,
            histogram: self.has_histogram.then(|| HistogramView::new(&outcome.histogram)),
            explain: self.explains.then_some(&self.usage),
        };
        let ended = match outcome.errors.first() {
            _ if !self.has_format => self.send(lines([end])).await,
            // These forms have no place to say so.
            Some(error) => {
                let _ = self.outlet.send(Err(Error::Output(io::Error::other(error.clone()).into()))).await;
                return;
            }
            None => Ok(()),
        };
        if ended.is_ok() {
            self.outlet.finish().await;
        }
    }
}

/// Search a dataset
///
/// The reply has a JSON object on each line: one for each match or group, and then one that ends it.
#[utoipa::path(get, path = "/api/v1/datasets/{name}/search", tag = "objects", params(Named, Search),
    responses((status = OK, description = "Each line has this form, unless a `format` is given.",
        content((SearchLine = "application/x-ndjson"), (String = "text/csv"), (String = "text/plain")))))]
pub async fn search(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Parameters(search): Parameters<Search>,
) -> Result<impl IntoResponse> {
    let question = search.question()?;
    let matcher = search.matcher(question.now)?;
    question.check(&matcher)?;
    let reader = service.reader().await?;
    let (source, scope) = match &search.from {
        None => {
            (Source::of_catalog(&service.query), service.scope(name, search.prefix.as_deref(), Versions::All).await?)
        }
        Some(from) => {
            let (location, query) = (service.locate_allowed(from).await?, &service.query);
            let prefix = match &search.prefix {
                Some(prefix) => Some(service.locate(prefix).await?),
                None => None,
            };
            let source = Source::of_store(query.stores.clone(), query.cores.clone(), &location, &name).await?;
            (source, Scope { dataset: name, source: prefix, versions: Versions::All })
        }
    };
    if scope.source.is_some() && !source.is_incomplete() && !source.query.has_any(&scope).await? {
        return Err(Problem::not_found(format!("the dataset {} has nothing from that prefix", scope.dataset)));
    }
    let window = source.window(&scope, &question).await?;
    let (has_format, has_histogram, explains) =
        (search.format.is_some(), question.histogram, search.explain == Some(true));
    let (usage, patience) = (source.usage.clone(), service.give_up_after);
    let run = move |outlet| {
        Reply { outlet, has_format, has_histogram, explains, usage, patience }.run(
            source,
            (scope, window),
            matcher,
            question,
        )
    };
    let content_type = match search.format {
        Some(Format::Csv) => "text/csv; charset=utf-8",
        Some(Format::Table) => "text/plain; charset=utf-8",
        _ => "application/x-ndjson",
    };
    Ok(([(CONTENT_TYPE, content_type)], stream::start(reader, run).body()))
}
