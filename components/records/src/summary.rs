//! What a search must know of a block in order to skip it, or to read it alone.

use std::io;

use serde::{Deserialize, Serialize};

use crate::{
    Context, Division, Flaw, Limits, Member, Records, Sink, Stamp, Style, Times, is_wrapped, open, without_bom,
};

/// An object that goes past these is left for a search to open.
const LIMITS: Limits = Limits { always_unpacked: 1 << 20, expansion: 10, held_bytes: 32 << 20 };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    /// Only the rest of an object that is opened from an earlier block.
    Nothing,
    /// Its bytes are all the text that is read from it.
    #[default]
    Text,
    /// An object that must be opened starts in it.
    Wrapped,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub times: Times,
    /// The [version](crate::Rules::version) of the rules that made it. Under any other, it says nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds: Holds,
    /// Whether some record is a line of text, and so has the field [`TEXT_KEY`](crate::TEXT_KEY).
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_lines: bool,
    /// That of the object that goes on from the block before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub style: Option<Style>,
    /// The last time here of the object that goes on in the next block.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: Option<Stamp>,
}

/// An object's share of a block.
pub struct Part<'a> {
    pub bytes: &'a [u8],
    pub modified_ns: i64,
}

struct Gatherer<'a> {
    times: Times,
    has_lines: bool,
    last: Option<Stamp>,
    division: Division,
    context: &'a Context,
    records: Records,
    /// Whether no record of the object has been seen here, and whether it started in an earlier block.
    is_first: bool,
    is_continued: bool,
}

impl Gatherer<'_> {
    fn begin(&mut self, style: Style, context: Context, is_continued: bool) {
        (self.records, self.is_first, self.is_continued) = (Records::new(style, context), true, is_continued);
        self.last = None;
    }
}

impl Sink for Gatherer<'_> {
    fn start(&mut self, member: &Member, text: &[u8], more: bool) {
        let context = self.context.at(member.modified_ns);
        self.begin(Style::of(text, more, &context), context, false);
    }

    fn read(&mut self, text: &[u8], more: bool) -> io::Result<usize> {
        let done = self.records.read(text, more, |record| {
            let at = |micros: i64| Times { range: Some((micros, micros)), ..Times::default() };
            if self.division.is_text {
                self.division.add(text, record);
            }
            let stamp = record.time();
            self.last = stamp.or(self.last);
            match stamp {
                Some(Stamp::Clear(time)) => self.times.include(Times { floating: !time.has_offset, ..at(time.micros) }),
                Some(Stamp::UnclearZone(time)) => {
                    self.times.include(Times { floating: true, unknown: true, ..at(time.micros) })
                }
                Some(Stamp::UnclearOrder) => self.times.unknown = true,
                None if self.is_first && self.is_continued => self.times.inherits = true,
                None => self.times.unknown |= self.is_first,
            }
            self.is_first = false;
            self.has_lines |= !record.is_json && !record.text.trim_ascii().is_empty();
            Ok(())
        })?;
        self.records.drop_front(done);
        Ok(done)
    }

    /// Every search must come to it, to say so.
    fn flaw(&mut self, _: &Member, _: Flaw) {
        self.times.unknown = true;
    }
}

impl Summary {
    /// That of a block of `parts`. `styles` are those at its start and its end, where an object runs through them.
    /// It `is_joined` if it may start inside a record.
    pub fn of(parts: &[Part<'_>], styles: [Option<&Style>; 2], is_joined: bool, context: &Context) -> (Self, Division) {
        let times = Times {
            unknown: styles[0].is_some_and(|style| !style.is_wrapped && (is_joined || style.is_in_cell)),
            ..Times::default()
        };
        let mut gatherer = Gatherer {
            times,
            has_lines: false,
            last: None,
            division: Division::new(),
            context,
            records: Records::default(),
            is_first: true,
            is_continued: false,
        };
        let mut holds = Holds::Nothing;
        for (index, &Part { bytes, modified_ns }) in parts.iter().enumerate().filter(|(_, part)| !part.bytes.is_empty())
        {
            let (earlier, later) = (styles[0].filter(|_| index == 0), styles[1].filter(|_| index + 1 == parts.len()));
            let text = if earlier.is_some() { bytes } else { without_bom(bytes) };
            let style = earlier.or(later);
            let must_be_opened = style.map_or_else(|| is_wrapped(bytes), |style| style.is_wrapped);
            gatherer.division.is_text &= !must_be_opened && text.len() == bytes.len();
            // Reading fails only where the gatherer does, and that never does.
            let _ = match style {
                Some(style) if style.is_wrapped => {
                    holds = holds.max(if earlier.is_some() { Holds::Nothing } else { Holds::Wrapped });
                    gatherer.times.unknown |= earlier.is_none();
                    Ok(())
                }
                None if must_be_opened => {
                    holds = Holds::Wrapped;
                    open(bytes, modified_ns, LIMITS, &mut gatherer)
                }
                style => {
                    let context = context.at(modified_ns);
                    holds = holds.max(Holds::Text);
                    gatherer.begin(
                        style.cloned().unwrap_or_else(|| Style::of(text, false, &context)),
                        context,
                        earlier.is_some(),
                    );
                    gatherer.read(text, false).map(drop)
                }
            };
            gatherer.division.end(bytes);
        }
        let Gatherer { times, has_lines, last, division, .. } = gatherer;
        let (rules, style, last) = (context.rules.version, styles[0].cloned(), styles[1].and(last));
        (Self { times, rules, holds, has_lines, style, last }, division)
    }
}
