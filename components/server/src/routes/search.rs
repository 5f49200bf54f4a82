//! Search, with its results sent as they are found.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use logbale_query::search::{Grep, GrepOptions, Hit, Kql, Line, Origin, Pattern, RecordSearch, Window};
use logbale_query::{Error, Query, Scope, Versions};
use logbale_service::search::{self, Outcome};
use logbale_service::views::name_of;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use utoipa::{IntoParams, ToSchema};

use super::datasets::Named;
use super::histogram::{Counter, Histogram};
use super::stream::{self, Outlet};
use crate::Shared;
use crate::problem::{Parameters, Part, Problem, Result};

/// Results are sent once there are this many bytes of them, or this often.
const CHUNK: usize = 64 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq, ToSchema)]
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
    /// A date, a time, or a span ago such as 2h. It is inclusive.
    since: Option<String>,
    /// It is exclusive.
    until: Option<String>,
    /// The most matches to send. By default there is no limit.
    limit: Option<u64>,
    /// Go on past the limit, to count every match and give a histogram of their times.
    histogram: Option<bool>,
}

/// One line of the reply.
#[derive(Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum SearchLine {
    Match {
        object: String,
        /// With `object`, this downloads the very version that has the match.
        revision: String,
        /// The file inside the object that has the match, if the object is a tar or zip file.
        member: Option<String>,
        /// Null for a record.
        line: Option<u64>,
        /// It is given, if it is known, in a search that has a window or a histogram.
        time: Option<String>,
        /// Bytes that are not UTF-8 are replaced.
        text: String,
    },
    /// The last line. A reply without one was cut short.
    End {
        matches: u64,
        /// Whether the search stopped at its limit.
        stopped: bool,
        /// How many matches have no known time, in a search that needs it. They are in every window.
        of_unknown_time: u64,
        /// If there are any, the results are incomplete.
        errors: Vec<String>,
        /// The objects that are not text, or that could not be opened in full.
        warnings: Vec<String>,
        /// Why nothing was found or why times are unknown, where that is known.
        hints: Vec<String>,
        histogram: Option<Histogram>,
    },
}

enum Matcher {
    Records(Kql),
    Lines(Pattern),
}

/// Shared with the reader, which runs where it may block.
struct Results {
    outlet: Outlet,
    unsent: Vec<u8>,
    limit: u64,
    matches: u64,
    of_unknown_time: u64,
    needs_times: bool,
    counter: Option<Counter>,
}

impl Results {
    fn write(&mut self, line: &SearchLine) {
        serde_json::to_writer(&mut self.unsent, line).expect("plain data always encodes");
        self.unsent.push(b'\n');
    }

    fn flush(&mut self) -> io::Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        if unsent.is_empty() { Ok(()) } else { Handle::current().block_on(self.outlet.send(Ok(unsent.into()))) }
    }

    fn add<'a>(
        &mut self,
        object: &Origin,
        line: Option<u64>,
        time: Option<jiff::Timestamp>,
        text: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<()> {
        if self.matches == self.limit && self.counter.is_none() {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.matches += 1;
        self.of_unknown_time += u64::from(self.needs_times && time.is_none());
        self.counter.as_mut().zip(time).into_iter().for_each(|(counter, time)| counter.add(time));
        if self.matches <= self.limit {
            let text = String::from_utf8_lossy(&text.collect::<Vec<_>>().concat()).into_owned();
            self.write(&SearchLine::Match {
                object: name_of(&object.location),
                revision: object.revision.clone(),
                member: object.member.to_string().strip_prefix('!').map(str::to_owned),
                line,
                time: time.map(|time| time.to_string()),
                text,
            });
        }
        if self.unsent.len() >= CHUNK { self.flush() } else { Ok(()) }
    }
}

async fn scan(
    query: &Query,
    scope: Scope,
    window: Window,
    matcher: Matcher,
    results: Arc<Mutex<Results>>,
) -> logbale_query::Result<Outcome> {
    let needs_times = results.lock().needs_times;
    match matcher {
        Matcher::Records(kql) => {
            let emit = move |hit: Hit<'_>| results.lock().add(hit.object, None, hit.time, hit.on_one_line());
            let reader = RecordSearch::new(kql, window.clone(), needs_times, emit);
            search::records(query, &scope, &window, reader).await
        }
        Matcher::Lines(pattern) => {
            let emit = move |line: Line<'_>| {
                results.lock().add(line.object, Some(line.number), line.time, [line.text].into_iter())
            };
            let reader = Grep::new(pattern, window.clone(), needs_times, emit);
            search::lines(query, &scope, &window, reader).await
        }
    }
}

/// Search a dataset
///
/// The reply has a JSON object on each line: one for each match, and then one that ends it.
#[utoipa::path(get, path = "/api/v1/datasets/{name}/search", tag = "objects", params(Named, Search),
    responses((status = OK, description = "Each line has this form.", content_type = "application/x-ndjson", body = SearchLine)))]
pub async fn search(
    State(service): Shared,
    Part(Named { name }): Part<Named>,
    Parameters(search): Parameters<Search>,
) -> Result<impl IntoResponse> {
    let ignore_case = search.ignore_case == Some(true);
    let matcher = match search.syntax.unwrap_or_default() {
        Syntax::Kql => Matcher::Records(Kql::new(&search.q, ignore_case).map_err(Problem::invalid)?),
        syntax => {
            let options = GrepOptions { fixed_strings: syntax == Syntax::Text, ignore_case, ..GrepOptions::default() };
            Matcher::Lines(Pattern::new(&[search.q], options)?)
        }
    };
    let scope = service.scope(name, search.prefix.as_deref(), Versions::All).await?;
    if scope.source.is_some() && !service.query.has_any(&scope).await? {
        return Err(Problem::not_found(format!("the dataset {} has nothing from that prefix", scope.dataset)));
    }
    let window = service.query.window(&scope.dataset, search.since.as_deref(), search.until.as_deref()).await?;
    let (limit, counter) = (search.limit.unwrap_or(u64::MAX), (search.histogram == Some(true)).then(Counter::default));
    let needs_times = counter.is_some() || window.is_bounded();
    let reader = service.reader().await?;
    let run = move |outlet: Outlet| async move {
        let results = Results {
            outlet: outlet.clone(),
            unsent: Vec::new(),
            limit,
            matches: 0,
            of_unknown_time: 0,
            needs_times,
            counter,
        };
        let results = Arc::new(Mutex::new(results));
        let mut scanning = std::pin::pin!(scan(&service.query, scope, window, matcher, results.clone()));
        let scanned = loop {
            if let Ok(scanned) = tokio::time::timeout(FLUSH_INTERVAL, &mut scanning).await {
                break scanned;
            }
            let results = results.clone();
            if logbale_runtime::blocking(move || results.lock().flush()).await.is_err() {
                return;
            }
        };
        let (stopped, Outcome { errors, warnings, hints, .. }) = match scanned {
            Ok(outcome) => (false, outcome),
            Err(Error::Output(error)) if error.kind() == io::ErrorKind::QuotaExceeded => (true, Outcome::default()),
            Err(error) => (false, Outcome { errors: vec![error.to_string()], ..Outcome::default() }),
        };
        let end = move || {
            let mut results = results.lock();
            let (matches, of_unknown_time, histogram) =
                (results.matches, results.of_unknown_time, results.counter.as_ref().map(Counter::histogram));
            results.write(&SearchLine::End { matches, stopped, of_unknown_time, errors, warnings, hints, histogram });
            results.flush()
        };
        if logbale_runtime::blocking(end).await.is_ok() {
            outlet.finish().await;
        }
    };
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], stream::start(reader, run).body()))
}
