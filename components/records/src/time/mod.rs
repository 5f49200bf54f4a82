//! When a record happened.

mod dates;
mod format;
mod keys;
mod leads;
mod spelling;
mod zones;

pub(crate) use dates::{month, settle_order};
pub(crate) use format::TimeFormat;
pub(crate) use keys::{Rank, time_column};
pub(crate) use leads::{Lead, is_level};
use logbale_task_io::DateOrder;
use serde::{Deserialize, Serialize};

use self::dates::Day;
use crate::Record;
use crate::fields::{json_after_prefix, opens_with_pair, without_priority};

/// In microseconds, as all times here are.
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// A time that is spelt unlike an object's first is part of a message, if it is this much earlier than that, or this
/// much later than both that and the object's own time.
const FAR: i64 = 30 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventTime {
    /// Since 1970. If the spelling has no offset, this takes it for UTC.
    pub micros: i64,
    pub has_offset: bool,
}

/// The time that a record gives for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stamp {
    Clear(EventTime),
    /// Its zone has a name with several meanings. It has no offset.
    UnclearZone(EventTime),
    UnclearOrder,
}

/// Why a record's time is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doubt {
    NoTime,
    Zone,
    Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Zone {
    Unstated,
    Offset(i64),
    Unclear,
}

/// A time as it is written, before its object has had a say in the order of its date.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Written {
    day: Day,
    clock: i64,
    zone: Zone,
    /// Tells roughly alike spellings from others. It is 0 for the value of a field.
    spelling: u8,
}

/// An object's first time, and how it is spelt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Anchor {
    micros: i64,
    spelling: u8,
}

impl Written {
    fn since_1970(micros: i64) -> Self {
        Self { day: Day::Known(0), clock: micros, zone: Zone::Offset(0), spelling: 0 }
    }

    pub(crate) fn is_on_day_of(&self, other: &Self) -> bool {
        self.day == other.day
    }

    pub(crate) fn is_unordered(&self) -> bool {
        matches!(self.day, Day::Unordered(_))
    }

    #[inline]
    fn stamp(self, order: Option<DateOrder>, modified: i64) -> Stamp {
        let Some(day) = self.day.midnight(order, modified) else { return Stamp::UnclearOrder };
        let floating = EventTime { micros: day + self.clock, has_offset: false };
        match self.zone {
            Zone::Unstated => Stamp::Clear(floating),
            Zone::Offset(offset) => Stamp::Clear(EventTime { micros: floating.micros - offset, has_offset: true }),
            Zone::Unclear => Stamp::UnclearZone(floating),
        }
    }
}

impl Record<'_> {
    /// `None` means that it gives none, and so continues the event before it.
    #[inline]
    pub fn time(&self) -> Option<Stamp> {
        let written = self.written_time()?;
        let (stamp, modified) = (self.stamp(written), self.context.modified_micros());
        let is_payload = |anchor: Anchor| {
            let is_far =
                |time: EventTime| !(anchor.micros - FAR..anchor.micros.max(modified) + FAR).contains(&time.micros);
            anchor.spelling != written.spelling
                && (self.is_indented || matches!(stamp, Stamp::Clear(time) if is_far(time)))
        };
        (!self.style.anchor.is_some_and(is_payload)).then_some(stamp)
    }

    pub(crate) fn anchor(&self) -> Option<Anchor> {
        let written = self.written_time()?;
        let Stamp::Clear(time) = self.stamp(written) else { return None };
        Some(Anchor { micros: time.micros, spelling: written.spelling })
    }

    /// The time that one of its values is, if it is one. A number is one only if it has the size of one.
    pub fn time_in(&self, value: &[u8]) -> Option<Stamp> {
        let written = keys::of_text(value, false, self.context).or_else(|| spelling::bare_date(value));
        written.map(|written| self.stamp(written))
    }

    #[inline]
    fn stamp(&self, written: Written) -> Stamp {
        written.stamp(self.style.date_order.or(self.context.rules.date_order), self.context.modified_micros())
    }

    #[inline]
    pub(crate) fn written_time(&self) -> Option<Written> {
        match self.context.timestamp_keys().find_map(|key| keys::at_key(self, key)) {
            // A dataset can have logs of many kinds, so one without its key is read as usual. A job's key is for all of its JSON.
            None if self.is_json && self.context.timestamp_key.is_none() => {
                keys::best(self, self.style.best_rank).map(|(_, written)| written)
            }
            None if !self.is_json => self.time_of_line(),
            found => found,
        }
    }

    #[inline]
    fn time_of_line(&self) -> Option<Written> {
        let (rules, modified) = (&self.context.rules, self.context.modified_micros());
        let by_fields = || keys::best(self, self.style.best_rank).map(|(_, written)| written);
        if self.style.table.is_some() {
            let in_column = || keys::at_key(self, self.style.time_column.as_ref()?.as_bytes());
            return by_fields()
                .or_else(in_column)
                .or_else(|| leads::opening_time(self.text, modified).filter(|_| self.style.time_column.is_none()));
        }
        if let Some(written) =
            rules.time_format.as_ref().and_then(|format| format.in_line(self.text, modified, &self.style.leads))
        {
            return Some(written);
        }
        let line = without_priority(self.text);
        leads::opening_time(line, modified).or_else(|| {
            let prefix = &line[..json_after_prefix(line).unwrap_or(line.len())];
            let has_named_time = self.style.has_time_field || opens_with_pair(line) || prefix == [0x1e];
            if line.starts_with(b"<Event ") {
                return keys::of_windows_event(line, self.context);
            }
            has_named_time.then(by_fields).flatten().or_else(|| leads::later_time(prefix, modified, &self.style.leads))
        })
    }
}

/// What a block's records say of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Times {
    /// The earliest and the latest, as [`EventTime::micros`].
    pub range: Option<(i64, i64)>,
    /// Some time has no offset.
    pub floating: bool,
    /// Some record's time is unknown, or was not looked for.
    pub unknown: bool,
    /// The first record has no time of its own, and takes one from the block before.
    pub inherits: bool,
}

impl Times {
    /// Widens these to cover `later`.
    #[inline]
    pub fn include(&mut self, later: Self) {
        self.range = match (self.range, later.range) {
            (Some((first, last)), Some((later_first, later_last))) => {
                Some((first.min(later_first), last.max(later_last)))
            }
            (one, other) => one.or(other),
        };
        self.floating |= later.floating;
        self.unknown |= later.unknown;
    }
}
