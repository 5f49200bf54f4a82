//! KQL, the query language of CLP and Kibana. `docs/search.md` defines it.

mod evaluate;
mod glob;
mod interest;
mod parse;
mod values;

use std::cmp::Ordering;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

pub(super) use evaluate::Subject;
use glob::Glob;
pub(super) use interest::{Interest, Trail};
use ipnet::IpNet;
use jiff::Timestamp;
use logbale_records::{EventTime, SEVERITIES};
pub use parse::SyntaxError;
use regex_automata::hybrid::dfa::DFA;
pub(super) use values::Number;

use super::narrow::compile;
use super::{Prefilter, Watch};

/// Past so many keys, an empty result is not explained.
const MAX_WATCHES: usize = 8;

pub struct Kql {
    root: Expression,
    ignore_case: bool,
    pub(super) prefilter: Prefilter,
    automaton: OnceLock<Option<DFA>>,
    pub(super) watches: Vec<Arc<Watch>>,
}

enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    /// Some value at the path passes the test.
    Field(FieldPath, Test),
    /// Some one object at the path satisfies it. Its own paths start with this one.
    Within(FieldPath, Box<Expression>),
}

/// Keys from the top of a record down.
#[derive(Clone, Default)]
pub struct FieldPath(Vec<Step>);

#[derive(Clone)]
enum Step {
    Key(Glob),
    /// Any number of keys, or none.
    AnyDepth,
}

enum Test {
    Exists,
    /// The value's text fits, or it is this number.
    Equals(Glob, Option<Number>),
    /// The value's text fits, or it is an address in this range.
    InRange(Glob, IpNet),
    /// The value is a number, and its order to this one is either of these.
    Compares(Number, [Ordering; 2]),
    /// The same for a time.
    ComparesTime(EventTime, [Ordering; 2]),
}

/// What a comparison needs a value to be.
#[derive(Clone, Copy)]
pub(super) enum Comparand {
    Number,
    Time,
}

impl Kql {
    /// With `ignore_case`, values match in any letter case. Keys never do.
    pub fn new(text: &str, ignore_case: bool) -> Result<Self, SyntaxError> {
        Self::as_of(Timestamp::now(), text, ignore_case)
    }

    /// As it would have been read at the moment `now`.
    pub fn as_of(now: Timestamp, text: &str, ignore_case: bool) -> Result<Self, SyntaxError> {
        let root = parse::query(text, ignore_case, now)?;
        let mut watches = Vec::new();
        root.add_watches(&mut watches);
        watches.truncate(MAX_WATCHES);
        Ok(Self { prefilter: root.prefilter(ignore_case), automaton: OnceLock::new(), root, ignore_case, watches })
    }

    /// It matches within each line that has what the query needs.
    pub(super) fn automaton(&self) -> Option<&DFA> {
        self.automaton.get_or_init(|| compile(&self.prefilter.to_regex()?)).as_ref()
    }

    /// Whether each value that it reads is under a key that it names.
    pub(super) fn names_keys(&self) -> bool {
        self.root.leaves().iter().all(|(path, _)| path.names_a_key())
    }

    pub(super) fn compares_times(&self) -> bool {
        self.root.leaves().iter().any(|(_, test)| matches!(test, Test::ComparesTime(..)))
    }

    pub(super) fn matches(&self, subject: &Subject<'_>) -> bool {
        (self.ignore_case || self.prefilter.is_met(&|string| string.finder.find(subject.record.text).is_some()))
            && subject.satisfies(&self.root, None)
    }
}

impl FromStr for FieldPath {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        parse::path(text)
    }
}

impl FieldPath {
    /// Those in `text`, with commas between them, each with its name.
    pub fn list(text: &str) -> Result<Vec<(String, Self)>, SyntaxError> {
        parse::paths(text)
    }

    /// Its keys with points between, unless it has a wildcard.
    fn spelled(&self) -> Option<String> {
        let keys = self.0.iter().map(|step| if let Step::Key(glob) = step { glob.exact() } else { None });
        Some(keys.collect::<Option<Vec<_>>>()?.join("."))
    }

    /// Whether it is a key's own name. A severity is not in the text, so no bare value finds it.
    fn names_a_key(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Key(_)))
    }
}

impl Expression {
    /// For the keys without which it cannot match.
    fn add_watches(&self, watches: &mut Vec<Arc<Watch>>) {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.add_watches(watches)),
            Self::Within(_, inner) => inner.add_watches(watches),
            Self::Field(path, test) => {
                let comparand = match test {
                    Test::Compares(..) => Some(Comparand::Number),
                    Test::ComparesTime(..) => Some(Comparand::Time),
                    _ => None,
                };
                let value = if let Test::Equals(glob, None) = test { glob.exact() } else { None };
                watches.extend(path.spelled().map(|key| Arc::new(Watch::new(key, path.clone(), comparand, value))));
            }
            Self::Not(_) => {}
        }
    }

    fn prefilter(&self, ignore_case: bool) -> Prefilter {
        match self {
            Self::All(parts) => Prefilter::all(parts.iter().map(|part| part.prefilter(ignore_case))),
            Self::Any(parts) => Prefilter::any(parts.iter().map(|part| part.prefilter(ignore_case))),
            Self::Within(_, inner) => inner.prefilter(ignore_case),
            Self::Field(path, Test::Equals(glob, _))
                if path.may_be_severity() && SEVERITIES.concat().iter().any(|name| glob.fits(name.as_bytes())) =>
            {
                Prefilter::NOTHING
            }
            // A number has many spellings.
            Self::Field(_, Test::Equals(glob, None)) => {
                let all = glob.text().as_ptr_range();
                let is_closed = |run: &[u8]| [run.as_ptr() == all.start, run.as_ptr_range().end == all.end];
                Prefilter::all(glob.plain_runs(ignore_case).map(|run| in_json(run, is_closed(run), ignore_case)))
            }
            Self::Not(_) | Self::Field(..) => Prefilter::NOTHING,
        }
    }
}

/// What JSON holds if one of its strings has `run`: the run itself, or the `\u` escape of one of its characters.
fn in_json(run: &[u8], is_closed: [bool; 2], ignore_case: bool) -> Prefilter {
    let mut characters =
        if ignore_case { [run.to_ascii_lowercase(), run.to_ascii_uppercase()].concat() } else { run.to_vec() };
    characters.sort_unstable();
    characters.dedup();
    // An escape that ends in a letter has two spellings, so that letter is left off.
    let escape =
        |byte: &u8| Prefilter::string(&format!("\\u{byte:04x}").as_bytes()[..if byte & 15 > 9 { 5 } else { 6 }]);
    Prefilter::any([
        Prefilter::closed_string(run, is_closed),
        Prefilter::all([Prefilter::string(b"\\u00"), Prefilter::any(characters.iter().map(escape))]),
    ])
}
