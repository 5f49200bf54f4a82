//! Where a paged search goes on, in the form that its caller holds.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use jiff::Timestamp;
use logbale_query::search::{Cursor, Window};
use logbale_query::{Query, Scope};

use crate::Result;
use crate::search::Question;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bookmark {
    pub(crate) cursor: Cursor,
    /// When the first page was asked for. Spans such as `2h` count back from it on every page.
    pub now: Timestamp,
    /// A hash of all that gives the cursor its meaning.
    seal: u64,
}

impl Bookmark {
    pub(crate) async fn new(
        cursor: Cursor,
        query: &Query,
        (scope, window): (&Scope, &Window),
        question: &Question,
    ) -> Result<Self> {
        let (rules, mut hasher) = (query.catalog.rules(&scope.dataset).await?.version, DefaultHasher::new());
        let subject = (&question.identity, scope.dataset.as_str(), scope.source.as_ref().map(ToString::to_string));
        (subject, format!("{:?}", (question.sort, window)), rules).hash(&mut hasher);
        Ok(Self { cursor, now: question.now, seal: hasher.finish() })
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:x}_{}_{}", self.seal, self.now.as_nanosecond(), self.cursor)
    }
}

impl FromStr for Bookmark {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let mut parts = text.splitn(3, '_');
        let mut read = || {
            let seal = u64::from_str_radix(parts.next()?, 16).ok()?;
            let now = Timestamp::from_nanosecond(parts.next()?.parse().ok()?).ok()?;
            Some(Self { cursor: parts.next()?.parse().ok()?, now, seal })
        };
        read().ok_or("the cursor is not one that a search gave")
    }
}
