//! Runs a search, and says what its results do not: what could not be read, and why nothing may have been found.

use std::io;

use logbale_query::search::{Grep, Hit, Line, RecordSearch, Scanned, UnknownTimes, Window};
use logbale_query::{Error, Query, Result, Scope};
use logbale_records::Doubt;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub matches: u64,
    /// How many of them have no known time, in a search that needs it.
    pub of_unknown_time: u64,
    /// Why archives could not be searched in full.
    pub errors: Vec<String>,
    /// The objects that are not text, or whose containers could not be opened in full.
    pub warnings: Vec<String>,
    /// Whether there is any of the second kind.
    pub has_unread_text: bool,
    pub hints: Vec<String>,
}

fn hint_on(doubt: &Doubt) -> String {
    let (cause, setting) = match doubt {
        Doubt::NoTime => ("some have no time that can be read", "--timestamp-key KEY` or `--time-format FORMAT"),
        Doubt::Zone => ("some name a zone with several meanings, such as CST or IST", "--zone ZONE"),
        Doubt::Order => ("some have a date such as 03/05/24, whose order is unclear", "--date-order dmy|mdy"),
    };
    format!("{cause}; `logbale datasets set {setting}` settles that")
}

impl Outcome {
    fn new<R>(Scanned { failures, flaws, .. }: &Scanned<R>, matches: u64, unknown: &UnknownTimes) -> Self {
        let mut warnings: Vec<_> = flaws.named.iter().map(|(origin, flaw)| format!("{origin} {flaw}")).collect();
        if warnings.len() > 1 {
            warnings.push(format!(
                "objects that are not text: {}; that were not searched in full: {}",
                flaws.not_text, flaws.not_in_full
            ));
        }
        Self {
            matches,
            of_unknown_time: unknown.count,
            errors: failures.iter().map(Error::to_string).collect(),
            warnings,
            has_unread_text: flaws.not_in_full > 0,
            hints: unknown.why.iter().map(hint_on).collect(),
        }
    }
}

pub async fn lines<F>(query: &Query, scope: &Scope, window: &Window, grep: Grep<F>) -> Result<Outcome>
where
    F: FnMut(Line<'_>) -> io::Result<()> + Send + 'static,
{
    let scanned = query.scan(&scope.dataset, scope.source.clone(), window, grep).await?;
    let mut outcome = Outcome::new(&scanned, scanned.reader.selected, &scanned.reader.of_unknown_time);
    if outcome.matches == 0 {
        outcome.hints.extend(query.hint_on_window(&scope.dataset, window).await?);
    }
    Ok(outcome)
}

pub async fn records<F>(query: &Query, scope: &Scope, window: &Window, search: RecordSearch<F>) -> Result<Outcome>
where
    F: FnMut(Hit<'_>) -> io::Result<()> + Send + 'static,
{
    let scanned = query.scan(&scope.dataset, scope.source.clone(), window, search).await?;
    let mut outcome = Outcome::new(&scanned, scanned.reader.matched, &scanned.reader.of_unknown_time);
    outcome.errors.extend(scanned.reader.complaint());
    let keys = scanned.reader.keys();
    if outcome.matches == 0 {
        outcome.hints = match query.hint_on_window(&scope.dataset, window).await? {
            Some(hint) => vec![hint],
            None => query.hints_on_keys(scope, keys).await?,
        };
        outcome.hints.dedup();
    }
    Ok(outcome)
}
