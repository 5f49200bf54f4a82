//! The numbers and times that a query compares with.

use std::cmp::Ordering;

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use logbale_records::EventTime;

/// Whole numbers are kept apart, since a float cannot tell large ones from their neighbours.
#[derive(Clone, Copy)]
pub enum Number {
    Whole(i128),
    Float(f64),
}

impl Number {
    pub fn parse(text: &[u8]) -> Option<Self> {
        text.strip_prefix(b"-").unwrap_or(text).first().filter(|first| first.is_ascii_digit())?;
        let text = str::from_utf8(text).ok()?;
        text.parse()
            .map(Self::Whole)
            .ok()
            .or_else(|| text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::Float))
    }

    pub fn to_float(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Float(float) => float,
        }
    }

    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Some(left.cmp(&right)),
            (Self::Whole(left), right) => Self::Float(left as f64).compare(right),
            (left, Self::Whole(right)) => left.compare(Self::Float(right as f64)),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(&right),
        }
    }
}

/// A time, a date, `now` or `now-2h`. A date is its first moment, or with `rounds_up` its last, as in Elasticsearch.
pub fn time(text: &str, rounds_up: bool, now: Timestamp) -> Option<EventTime> {
    let exact = |time: Timestamp| Some(EventTime { micros: time.as_microsecond(), has_offset: true });
    if let Some(ago) = text.strip_prefix("now") {
        // There, `M` is a month and `m` a minute.
        let span = if ago.is_empty() { Span::new() } else { ago.replace('M', "mo").parse().ok()? };
        return exact(now.to_zoned_datetime(jiff::tz::TimeZone::UTC).checked_add(span).ok()?.timestamp());
    }
    if let Ok(time) = text.parse() {
        return exact(time);
    }
    let local: DateTime = text.parse().ok()?;
    let local = if rounds_up && text.len() == "2026-01-02".len() {
        Date::from(local).at(23, 59, 59, 999_999_999)
    } else {
        local
    };
    Some(EventTime { micros: Offset::UTC.to_timestamp(local).ok()?.as_microsecond(), has_offset: false })
}
