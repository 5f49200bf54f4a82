//! What reads objects' text, in order.

use std::io;
use std::sync::Arc;

use logbale_records::{Context, Flaw, Records, Stamp, Style};

use super::Origin;

/// Where a reader's next text comes from.
pub struct ObjectStart<'a> {
    pub origin: Arc<Origin>,
    pub context: Context,
    /// Its style, if that is on record. Otherwise the text that comes first shows it.
    pub style: Option<&'a Style>,
    pub text: &'a [u8],
    pub more: bool,
    pub lines_before: u64,
    /// The last time before the text.
    pub time: Option<Stamp>,
}

impl ObjectStart<'_> {
    pub fn records(&self) -> Records {
        Records::new(
            self.style.cloned().unwrap_or_else(|| Style::of(self.text, self.more, &self.context)),
            self.context.clone(),
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The text is read only for the context of a line that follows it.
    Before,
    Searched,
    /// The same for a line that came before it.
    After,
}

/// Some of an object's text.
pub struct Text<'a> {
    pub bytes: &'a [u8],
    /// Whether more follows, in which the last line or record may go on.
    pub more: bool,
    pub role: Role,
}

pub trait Reader {
    fn start(&mut self, source: ObjectStart<'_>);

    /// Gives how much of the text it is done with. That is all of it unless more follows. The rest then comes again.
    fn read(&mut self, text: Text<'_>) -> io::Result<usize>;

    /// How many lines it needs before a block that has `text`.
    fn lines_before(&self, _text: &[u8]) -> u64 {
        0
    }

    /// Whether it needs the text that follows.
    fn wants_next(&self) -> bool {
        false
    }

    /// Some of the object with the ordinal `_ordinal` could not be read as text.
    fn note_flaw(&mut self, _ordinal: usize, _flaw: &Flaw) {}
}
