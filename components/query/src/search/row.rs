//! One result, where it is from, and its place among the others.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use logbale_records::Doubt;
use logbale_task_io::{Key, Location};
use serde::{Deserialize, Serialize};

use super::Order;

/// The object that a result is from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Origin {
    pub location: Location,
    /// Its store's name for this version of it, such as an ETag.
    pub revision: String,
    /// `!` and a path for each tar or zip file inside the object that the result is in.
    pub member: Key,
    /// Its archive's id, and its ordinal in that.
    pub place: (i64, usize),
}

impl Origin {
    /// Two members of a tar file may have one name, and all of one member's results share their origin.
    pub(super) fn is_same(self: &Arc<Self>, other: &Arc<Self>) -> bool {
        Arc::ptr_eq(self, other) || (self.place == other.place && self.member.is_empty() && other.member.is_empty())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.location, self.member)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    pub origin: Arc<Origin>,
    /// The line that it starts in.
    pub line: u64,
    /// On one line, without the line feed.
    #[serde(with = "serde_bytes")]
    pub text: Vec<u8>,
    /// The fields that were asked for, as a JSON object.
    #[serde(with = "serde_bytes")]
    pub fields: Vec<u8>,
    /// If not, it is context.
    pub is_selected: bool,
    /// Whether the row before it is of another object, and whether that is the line before.
    pub opens_object: bool,
    pub adjoins: bool,
    pub cursor: Cursor,
    pub(super) micros: Option<i64>,
    /// Why a time that was needed is unknown.
    pub(super) doubt: Option<Doubt>,
}

impl Row {
    /// `None` if it is unknown, or if the search needs no times.
    pub fn time(&self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.micros?).ok()
    }

    /// Whether a time that the search needed of it is unknown.
    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    /// About how much memory it takes.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.text.len() + self.fields.len() + 32
    }
}

/// A result's place among those of its search. They come in rising order of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor {
    /// Its time in the search's order, or 0 if that has none.
    pub(super) rank: i64,
    /// Its archive's rank, the first block of its stretch, its object's ordinal, and how many of that object's results
    /// come before it there. All are negated for the newest first.
    pub(super) place: [i64; 5],
}

impl Cursor {
    pub(super) fn new(order: Option<Order>, micros: Option<i64>, place: [i64; 5]) -> Self {
        let sign = if order == Some(Order::Newest) { -1 } else { 1 };
        let rank = if order.is_some() { micros.map_or(i64::MAX, |micros| sign * micros) } else { 0 };
        Self { rank, place: place.map(|number| sign * number) }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rank, place: [high, low, block, ordinal, index] } = self;
        write!(formatter, "{rank}.{high}.{low}.{block}.{ordinal}.{index}")
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('.').map(str::parse).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[rank, high, low, block, ordinal, index]) => {
                Ok(Self { rank, place: [high, low, block, ordinal, index] })
            }
            _ => Err("the cursor is not one that a search gave"),
        }
    }
}
