//! A spelling of times that a user has given.

use jiff::fmt::strtime::{self, BrokenDownTime};

use super::dates::{Day, midnight, midnight_without_year};
use super::spelling::REACH;
use super::zones::zone;
use super::{Lead, SECOND, Written, Zone};

#[derive(Debug)]
pub struct TimeFormat(String);

impl TimeFormat {
    /// It must read back the day of a time that it has written.
    pub fn new(text: &str) -> Result<Self, String> {
        // A zone's name cannot be parsed by a format. One that follows a time is read in any case.
        let format = Self(text.trim_end_matches("%Z").trim_end().to_owned());
        let sample = jiff::civil::date(2001, 11, 22).at(13, 14, 15, 0).to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let spelled =
            sample.and_then(|sample| strtime::format(&format.0, &sample)).map_err(|error| error.to_string())?;
        BrokenDownTime::parse(&format.0, &spelled).map_err(|error| error.to_string())?;
        format
            .at_start(spelled.as_bytes(), 1 << 50)
            .map(|_| format)
            .ok_or_else(|| "it gives no whole date and time".to_owned())
    }

    pub(super) fn at_start(&self, text: &[u8], modified: i64) -> Option<Written> {
        let (time, len) = BrokenDownTime::parse_prefix(&self.0, text).ok()?;
        if let Some(count) = time.timestamp() {
            return Some(Written::since_1970(count.as_microsecond()));
        }
        let day = match time.to_date() {
            Ok(date) => midnight(date.year().into(), date.month().into(), date.day().into())?,
            Err(_) if time.year().is_none() => {
                midnight_without_year(time.month()?.into(), time.day()?.into(), modified)?
            }
            Err(_) => return None,
        };
        let clock = time.to_time().ok()?.duration_since(jiff::civil::Time::midnight()).as_micros() as i64;
        let offset = time.offset().map(|offset| Zone::Offset(i64::from(offset.seconds()) * SECOND));
        Some(Written {
            day: Day::Known(day),
            clock,
            spelling: 0,
            zone: offset.unwrap_or_else(|| zone(&text[len..], || Some(day + clock))),
        })
    }

    /// The first such time that starts a word of `line`, unless the line is indented or the time is quoted as in SQL.
    pub(super) fn in_line(&self, line: &[u8], modified: i64, leads: &[Lead]) -> Option<Written> {
        let starts_word = |&at: &usize| line[at] != b' ' && (at == 0 || !line[at - 1].is_ascii_alphanumeric());
        let (at, written) = (0..line.len().min(REACH))
            .filter(starts_word)
            .find_map(|at| Some((at, self.at_start(&line[at..], modified)?)))?;
        let is_in_message = matches!(line[0], b' ' | b'\t') || line[..at].ends_with(b"'");
        (!is_in_message || Lead::of(&line[..at]).is_among(leads)).then_some(written)
    }
}
