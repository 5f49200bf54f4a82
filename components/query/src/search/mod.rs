//! Searches. A search rules out archives and blocks, narrows each block that is left to the segments that may match,
//! and has a reader judge those. What cannot be narrowed is decoded and read whole.

mod collector;
mod feeder;
mod fields;
mod fingerprint;
pub mod format;
mod grep;
mod hints;
mod histogram;
mod kql;
mod narrow;
mod pattern;
mod plan;
mod prefilter;
mod reader;
mod records;
mod repeats;
mod results;
mod row;
mod scan;
mod sorter;
mod stats;
mod stretch;
mod summaries;
mod tally;
mod window;

pub use feeder::Flaws;
pub use hints::Keys;
pub use histogram::Histogram;
pub use kql::{FieldPath, Kql, SyntaxError};
pub use pattern::{GrepOptions, Pattern};
pub use plan::Pick;
pub use results::{Results, Searched};
pub use row::{Cursor, Origin, Row};
use serde::{Deserialize, Serialize};
pub use stats::Statistics;
pub use tally::Group;
pub use window::{UnknownTimes, Window, zone_named};

use self::hints::Watch;
use self::prefilter::Prefilter;

/// A query may be this many bytes long, and nest this deep.
pub const MAX_QUERY_LEN: usize = 64 << 10;
pub const MAX_QUERY_DEPTH: u32 = 64;

pub struct Search {
    pub matcher: Matcher,
    pub window: Window,
    /// With none, no result is given.
    pub listing: Option<Listing>,
    /// With this, it goes on past the listing's limit.
    pub counting: Option<Counting>,
}

pub enum Matcher {
    Lines(Box<Pattern>),
    Records(Box<Kql>),
}

/// Which results to give, and what of each.
#[derive(Clone, Default)]
pub struct Listing {
    /// By event time. With none, they come by archive, object and line.
    pub order: Option<Order>,
    pub limit: Option<u64>,
    pub after: Option<Cursor>,
    pub has_times: bool,
    pub fields: Option<Fields>,
}

/// Results of unknown time come last in both.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Order {
    Oldest,
    Newest,
}

#[derive(Clone)]
pub enum Fields {
    All,
    /// Each with the name to give it.
    Named(Vec<(String, FieldPath)>),
}

/// What to count beside the total. Results are grouped by their span and their values of the keys.
#[derive(Clone, Default)]
pub struct Counting {
    pub keys: Vec<FieldPath>,
    /// In microseconds.
    pub span: Option<i64>,
    pub distinct: Option<FieldPath>,
    pub stats: Option<FieldPath>,
    pub has_histogram: bool,
    pub survey: Option<fields::Survey>,
}

impl Counting {
    fn paths(&self) -> impl Iterator<Item = &FieldPath> {
        self.keys.iter().chain(&self.distinct).chain(&self.stats)
    }

    fn has_groups(&self) -> bool {
        self.span.is_some() || self.paths().next().is_some()
    }
}

impl Search {
    /// One that gives every result.
    pub fn new(matcher: Matcher, window: Window) -> Self {
        Self { matcher, window, listing: Some(Listing::default()), counting: None }
    }

    fn options(&self) -> GrepOptions {
        if let Matcher::Lines(pattern) = &self.matcher { pattern.options } else { GrepOptions::default() }
    }

    fn prefilter(&self) -> &Prefilter {
        match &self.matcher {
            Matcher::Lines(pattern) => &pattern.prefilter,
            Matcher::Records(kql) => &kql.prefilter,
        }
    }

    fn order(&self) -> Option<Order> {
        self.listing.as_ref()?.order
    }

    fn survey(&self) -> Option<&fields::Survey> {
        self.counting.as_ref()?.survey.as_ref()
    }

    /// Whether each result needs its time, even where the window takes all of a block.
    fn gives_times(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.has_times || listing.order.is_some())
            || self.counting.as_ref().is_some_and(|counting| counting.span.is_some() || counting.has_histogram)
    }

    /// Whether results are counted where they are found. Under a limit for each object, they must pass in order.
    fn counts_early(&self) -> bool {
        self.counting.is_some() && self.options().max_count.is_none()
    }

    fn makes_rows(&self) -> bool {
        self.listing.is_some() || !self.counts_early()
    }

    /// Whether it reads records, which may span lines.
    fn reads_records(&self) -> bool {
        matches!(self.matcher, Matcher::Records(_)) || self.gives_times() || self.window.is_bounded()
    }
}
