//! Searches: a scan hands the text of the blocks that may match to a reader, which finds what does.

mod feeder;
mod fields;
mod fingerprint;
mod grep;
mod hints;
mod kql;
mod plan;
mod prefilter;
mod records;
mod repeats;
mod scan;
mod summaries;
mod window;

use std::sync::Arc;
use std::{fmt, io};

pub use grep::{Grep, GrepOptions, Line, Pattern};
pub use hints::Keys;
pub use kql::{FieldPath, Kql, SyntaxError};
use logbale_records::{Context, Flaw, Records, Style};
use logbale_task_io::{Key, Location};
pub use records::{Hit, RecordSearch};
pub use scan::{Flaws, Scanned};
pub use window::{UnknownTimes, Window, zone_named};

use self::hints::Watch;
use self::prefilter::Prefilter;

/// A query may be this many bytes long, and nest this deep.
pub const MAX_QUERY_LEN: usize = 64 << 10;
pub const MAX_QUERY_DEPTH: u32 = 64;

/// What a reader asks of a scan.
#[derive(Default)]
pub struct Demands {
    /// What a block must hold to be worth decoding.
    prefilter: Prefilter,
    /// Whether it reads records, which may span lines.
    records: bool,
    /// Whether it needs their times.
    times: bool,
    /// How many lines it needs before one that matches.
    lines_before: u64,
    /// The keys that it would know of, even in blocks that are ruled out.
    watches: Vec<Arc<Watch>>,
}

/// The object that a result is from.
pub struct Origin {
    pub location: Location,
    /// Its store's name for this version of it, such as an ETag.
    pub revision: String,
    /// `!` and a path for each tar or zip file inside the object that the result is in.
    pub member: Key,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.location, self.member)
    }
}

/// An archive's id, and an object's ordinal in it.
type Place = (i64, usize);

/// Where a reader's next text comes from.
pub struct ObjectStart<'a> {
    origin: Origin,
    place: Place,
    context: Context,
    /// Its style, if that is on record. Otherwise the text that comes first shows it.
    style: Option<&'a Style>,
    text: &'a [u8],
    more: bool,
    lines_before: u64,
    /// Whether the reader's last text came from earlier in the same object.
    resumed: bool,
}

impl ObjectStart<'_> {
    fn records(&self) -> Records {
        Records::new(
            self.style.cloned().unwrap_or_else(|| Style::of(self.text, self.more, &self.context)),
            self.context.clone(),
        )
    }
}

/// Some of an object's text.
pub struct Text<'a> {
    bytes: &'a [u8],
    /// Whether more follows, in which the last line or record may go on.
    more: bool,
    /// Whether it has no match, and is read only for the lines and the time that it leaves to what follows.
    history: bool,
}

/// Reads objects' text in order. It runs where it may block.
pub trait Reader: Send + 'static {
    fn demands(&self) -> Demands;

    fn start(&mut self, source: ObjectStart<'_>);

    /// Gives how much of the text it is done with. That is all of it unless more follows. The rest then comes again.
    fn read(&mut self, text: Text<'_>) -> io::Result<usize>;

    /// Whether it needs the text that follows, even if that cannot match.
    fn wants_next(&self) -> bool {
        false
    }

    /// Some of the object at `_place` could not be read as text.
    fn note_flaw(&mut self, _place: Place, _flaw: &Flaw) {}
}
