//! The span of event times that a search covers, and the time of each record.

use std::collections::BTreeSet;

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp, ZonedDateTime};
use logbale_records::{Doubt, EventTime, Record, Stamp, Times};
use logbale_task_io::DatasetName;

use super::reader::ObjectStart;
use crate::{Error, Query, Result};

/// No zone is further than this from UTC, in microseconds.
const FARTHEST_ZONE: i64 = 16 * 3_600_000_000;

#[derive(Clone, Debug)]
pub struct Window {
    /// It is inside the window.
    pub since: Option<Timestamp>,
    /// It is outside.
    pub until: Option<Timestamp>,
    /// Of the times that have no offset.
    pub zone: TimeZone,
    /// Whether the dataset has been given that zone. Only then does it stand for a name such as `CST`.
    pub has_zone: bool,
}

/// The zone with an IANA name such as `Europe/Paris`, or a fixed offset such as `+02:00`.
pub fn zone_named(name: &str) -> Result<TimeZone> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| Error::Zone(name.to_owned()))
}

/// A date or time, in `zone` unless it has an offset; a span before now; a word for a day; or `@` and seconds since 1970.
fn parse_moment(text: &str, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let now = ZonedDateTime::new(now, zone.clone());
    let midnight = |day: Date| zone.to_timestamp(day.into()).ok();
    match text.trim() {
        "now" => Some(now.timestamp()),
        "today" => midnight(now.date()),
        "yesterday" => midnight(now.date().yesterday().ok()?),
        text if let Some(seconds) = text.strip_prefix('@') => Timestamp::from_second(seconds.parse().ok()?).ok(),
        text => (text.parse().ok())
            .or_else(|| zone.to_timestamp(text.parse().ok()?).ok())
            .or_else(|| Some(now.checked_sub(text.parse::<Span>().ok()?.abs()).ok()?.timestamp())),
    }
}

impl Query {
    /// The window between two dates, times or spans before `now`, in the dataset's zone.
    pub async fn window(
        &self,
        dataset: &DatasetName,
        [since, until]: [Option<&str>; 2],
        now: Timestamp,
    ) -> Result<Window> {
        const EXAMPLES: &str = "2026-01-02, \"2026-01-02 15:04\", 2026-01-02T15:04:05Z or 2h";
        let name = self.catalog.zone(dataset).await?;
        let zone = name.as_deref().map_or(Ok(TimeZone::UTC), zone_named)?;
        let moment = |name: &str, text: Option<&str>| {
            let wrong = |text: &str| Error::Window(format!("{name} {text:?} is not a time; give one like {EXAMPLES}"));
            text.map(|text| parse_moment(text, &zone, now).ok_or_else(|| wrong(text))).transpose()
        };
        match (moment("since", since)?, moment("until", until)?) {
            (Some(since), Some(until)) if since >= until => {
                Err(Error::Window(format!("no time is both since {since} and before {until}")))
            }
            (since, until) => Ok(Window { since, until, zone, has_zone: name.is_some() }),
        }
    }
}

impl Window {
    pub const ALWAYS: Self = Self { since: None, until: None, zone: TimeZone::UTC, has_zone: false };

    pub fn is_bounded(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Whether it has any moment from `first` to `last`.
    pub(super) fn meets(&self, first: i64, last: i64) -> bool {
        self.since.is_none_or(|since| last >= since.as_microsecond())
            && self.until.is_none_or(|until| first < until.as_microsecond())
    }

    /// Whether a block or archive with these `times` may have a record that the window takes.
    pub(super) fn may_take(&self, times: &Times) -> bool {
        !self.is_bounded() || times.unknown || self.span_of(times).is_some_and(|(first, last)| self.meets(first, last))
    }

    /// Whether it takes every such record, and each by a known time.
    pub(super) fn takes_all(&self, times: &Times) -> bool {
        !times.unknown && self.span_of(times).is_some_and(|(first, last)| self.meets(last, first))
    }

    /// What all the known ones of these `times` lie within.
    pub(super) fn span_of(&self, times: &Times) -> Option<(i64, i64)> {
        let slack = if times.floating && self.zone != TimeZone::UTC { FARTHEST_ZONE } else { 0 };
        times.range.map(|(first, last)| (first - slack, last + slack))
    }

    pub(super) fn time_of(&self, stamp: Stamp) -> Time {
        match stamp {
            Stamp::Clear(time) => Ok(self.in_utc(time)),
            Stamp::UnclearZone(time) if self.has_zone => Ok(self.in_utc(time)),
            Stamp::UnclearZone(_) => Err(Doubt::Zone),
            Stamp::UnclearOrder => Err(Doubt::Order),
        }
    }

    pub(super) fn in_utc(&self, time: EventTime) -> i64 {
        if time.has_offset || self.zone == TimeZone::UTC {
            return time.micros;
        }
        let in_zone = Timestamp::from_microsecond(time.micros)
            .and_then(|as_utc| self.zone.to_timestamp(Offset::UTC.to_datetime(as_utc)));
        in_zone.map_or(time.micros, Timestamp::as_microsecond)
    }
}

/// The results whose time was needed and is unknown.
#[derive(Clone, Debug, Default)]
pub struct UnknownTimes {
    pub count: u64,
    pub why: BTreeSet<Doubt>,
}

impl UnknownTimes {
    pub(super) fn add(&mut self, doubt: Option<Doubt>) {
        self.count += u64::from(doubt.is_some());
        self.why.extend(doubt);
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.why.extend(other.why);
    }
}

/// In microseconds.
pub(super) type Time = std::result::Result<i64, Doubt>;

/// Follows the time that each of an object's records has or inherits.
pub(super) struct Timeline<'a> {
    pub window: &'a Window,
    pub time: Time,
}

impl<'a> Timeline<'a> {
    pub fn new(window: &'a Window) -> Self {
        Self { window, time: Err(Doubt::NoTime) }
    }

    pub fn start(&mut self, source: &ObjectStart<'_>) {
        self.time = source.time.map_or(Err(Doubt::NoTime), |stamp| self.window.time_of(stamp));
    }

    /// Moves on to `record`, and says whether the window takes it. It takes one of unknown time.
    pub fn takes(&mut self, record: &Record<'_>) -> bool {
        self.time = record.time().map_or(self.time, |stamp| self.window.time_of(stamp));
        self.time.ok().is_none_or(|time| self.window.meets(time, time))
    }
}
