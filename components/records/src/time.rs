//! The time of a record, and the times of a block.

use serde::{Deserialize, Serialize};

use crate::{Scanner, json, spelling};

/// Tried, in any letter case, when no key is named. The first in a record that holds a time is taken.
const COMMON_KEYS: [&str; 16] = [
    "timestamp",
    "@timestamp",
    "time",
    "ts",
    "t",
    "@t",
    "_time",
    "date",
    "datetime",
    "asctime",
    "eventTime",
    "event_time",
    "timeMillis",
    "timeUnixNano",
    "requestReceivedTimestamp",
    "__REALTIME_TIMESTAMP",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventTime {
    /// Since 1970. If the spelling has no offset, this takes it for UTC.
    pub micros: i64,
    pub has_offset: bool,
}

/// Finds the time that a record gives for itself.
#[derive(Clone, Copy)]
pub struct TimeReader<'a> {
    pub key: Option<&'a str>,
    /// The object's own time, which supplies a missing year.
    pub modified_ns: i64,
}

impl TimeReader<'_> {
    #[inline]
    pub fn of(&self, record: &[u8], is_json: bool) -> Option<EventTime> {
        match self.key {
            _ if !is_json => self.of_line(record),
            Some(key) => self.at_path(record, key.as_bytes()),
            None => json::members(record).find_map(|(key, value)| {
                COMMON_KEYS
                    .iter()
                    .any(|common| key.eq_ignore_ascii_case(common.as_bytes()))
                    .then(|| self.of_value(value, true))?
            }),
        }
    }

    #[inline]
    fn of_line(&self, line: &[u8]) -> Option<EventTime> {
        let count = match line {
            [b'[', rest @ ..] | [b't', b's', b'=', rest @ ..] | [b't', b'i', b'm', b'e', b'=', rest @ ..] => rest,
            // The Linux audit log has `type=... msg=audit(1767323045.123:4)`.
            [b't', b'y', b'p', b'e', b'=', ..] => line.splitn(2, |&byte| byte == b'(').last().unwrap_or(line),
            _ => line,
        };
        match spelling::since_1970(count, true) {
            Some((time, [b' ' | b'\t' | b',' | b'|' | b']' | b':', ..])) => Some(time),
            _ => spelling::find(line, self.modified_ns / 1000),
        }
    }

    /// A point in `path` may stand between two keys, or inside one.
    fn at_path(&self, object: &[u8], path: &[u8]) -> Option<EventTime> {
        json::members(object).find_map(|(key, value)| match path.strip_prefix(&*key)? {
            [] => self.of_value(value, false),
            [b'.', rest @ ..] => self.at_path(value, rest),
            _ => None,
        })
    }

    fn of_value(&self, value: &[u8], guessed: bool) -> Option<EventTime> {
        // MongoDB wraps a time in one or two objects.
        let unwrapped = |value, name: &[u8]| {
            json::members(value).next().filter(|(key, _)| **key == *name).map_or(value, |(_, inner)| inner)
        };
        let value = unwrapped(unwrapped(value, b"$date"), b"$numberLong");
        let text = json::string(value).unwrap_or(value.into());
        match spelling::since_1970(&text, guessed) {
            Some((time, [])) => Some(time),
            _ if value.first() == Some(&b'"') => {
                spelling::find(&text, self.modified_ns / 1000).or_else(|| spelling::date(&text).filter(|_| !guessed))
            }
            _ => None,
        }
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
    /// Adds `content`, which is part of one object and is its start unless it is `continued`.
    pub fn add(&mut self, content: &[u8], reader: &TimeReader<'_>, unstructured: bool, continued: bool) {
        let (mut scanner, mut first) = (Scanner::new(unstructured), true);
        while let Some(record) = scanner.next(content, false) {
            match reader.of(&content[record.range], record.is_json) {
                Some(time) => self.include(Self {
                    range: Some((time.micros, time.micros)),
                    floating: !time.has_offset,
                    ..Self::default()
                }),
                None if first && continued => self.inherits = true,
                None => self.unknown |= first,
            }
            first = false;
        }
    }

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
