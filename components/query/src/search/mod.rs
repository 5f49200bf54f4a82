//! Searches: a scan hands the text of the blocks that may match to a reader, which finds what does.

mod fields;
mod grep;
mod growth;
mod kql;
mod plan;
mod prefilter;
mod records;
mod scan;
mod window;

use std::io;

pub use grep::{Grep, GrepOptions, Line, Pattern};
pub use kql::{FieldPath, Kql, SyntaxError};
use logbale_archive::Header;
use logbale_task_io::Location;
pub use records::{Hit, RecordSearch};
pub use scan::Scanned;
pub use window::{Window, zone_named};

use prefilter::Prefilter;

/// A query may be this many bytes long, and nest this deep.
pub const MAX_QUERY_LEN: usize = 64 << 10;
pub const MAX_QUERY_DEPTH: u32 = 64;

/// What a reader asks of a scan.
pub struct Demands {
    /// What a block must hold to be worth decoding.
    prefilter: Prefilter,
    /// Whether it reads records, which may span lines.
    records: bool,
    /// Whether it needs their times.
    times: bool,
    /// How many lines it needs before one that matches.
    lines_before: u64,
}

/// The object that a result is from.
pub struct Origin {
    pub location: Location,
    /// Its store's name for this version of it, such as an ETag.
    pub revision: String,
}

/// Where a reader's next text comes from.
pub struct ObjectStart<'a> {
    origin: Origin,
    header: &'a Header,
    modified_ns: i64,
    lines_before: u64,
    /// Whether the reader's last text came from earlier in the same object.
    resumed: bool,
}

/// Some of an object's content.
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
}
