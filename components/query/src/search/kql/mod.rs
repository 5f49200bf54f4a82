//! KQL, the query language of CLP and Kibana. `docs/search.md` defines it.

mod evaluate;
mod glob;
mod parse;

use std::cmp::Ordering;
use std::str::FromStr;

pub(super) use evaluate::Record;
use glob::Glob;
pub use parse::SyntaxError;

use super::Prefilter;

pub struct Kql {
    root: Expression,
    ignore_case: bool,
    pub(super) prefilter: Prefilter,
}

enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    /// Some value at the path passes the test.
    Field(FieldPath, Test),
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
    /// The value is a number, and its order to this one is either of these.
    Compares(Number, [Ordering; 2]),
}

/// Whole numbers are kept apart, since a float cannot tell large ones from their neighbours.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Float(f64),
}

impl Number {
    fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text)
            .ok()
            .filter(|text| text.strip_prefix('-').unwrap_or(text).starts_with(|first: char| first.is_ascii_digit()))?;
        text.parse().map(Self::Whole).ok().or_else(|| text.parse().map(Self::Float).ok())
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Some(left.cmp(&right)),
            (Self::Whole(left), right) => Self::Float(left as f64).compare(right),
            (left, Self::Whole(right)) => left.compare(Self::Float(right as f64)),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(&right),
        }
    }
}

impl Kql {
    /// With `ignore_case`, values match in any letter case. Keys never do.
    pub fn new(text: &str, ignore_case: bool) -> Result<Self, SyntaxError> {
        let root = parse::query(text, ignore_case)?;
        Ok(Self { prefilter: root.prefilter(ignore_case), root, ignore_case })
    }

    pub(super) fn matches(&self, record: &Record<'_>) -> bool {
        (self.ignore_case || self.prefilter.is_met(&|string| string.find(record.text).is_some()))
            && record.satisfies(&self.root)
    }
}

impl FromStr for FieldPath {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        parse::path(text)
    }
}

impl Expression {
    fn prefilter(&self, ignore_case: bool) -> Prefilter {
        match self {
            Self::All(parts) => Prefilter::all(parts.iter().map(|part| part.prefilter(ignore_case))),
            Self::Any(parts) => Prefilter::any(parts.iter().map(|part| part.prefilter(ignore_case))),
            // A number has many spellings.
            Self::Field(_, Test::Equals(glob, None)) => {
                Prefilter::all(glob.plain_runs(ignore_case).map(|run| in_json(run, ignore_case)))
            }
            Self::Not(_) | Self::Field(..) => Prefilter::NOTHING,
        }
    }
}

/// What JSON holds if one of its strings has `run`: the run itself, or the `\u` escape of one of its characters.
fn in_json(run: &[u8], ignore_case: bool) -> Prefilter {
    let mut characters =
        if ignore_case { [run.to_ascii_lowercase(), run.to_ascii_uppercase()].concat() } else { run.to_vec() };
    characters.sort_unstable();
    characters.dedup();
    // An escape that ends in a letter has two spellings, so that letter is left off.
    let escape =
        |byte: &u8| Prefilter::string(&format!("\\u{byte:04x}").as_bytes()[..if byte & 15 > 9 { 5 } else { 6 }]);
    Prefilter::any([
        Prefilter::string(run),
        Prefilter::all([Prefilter::string(b"\\u00"), Prefilter::any(characters.iter().map(escape))]),
    ])
}
