//! Tells a line's own time from one in its message, by its lead: what stands before it.
//!
//! Some leads are an event's in any log. Any other counts only in an object whose first lines show that its events have it.

use serde::{Deserialize, Serialize};

use super::dates::is_weekday;
use super::spelling::{self, Found};
use super::{DAY, SECOND, Written};

const LEVELS: [&str; 22] = [
    "INFO", "DEBUG", "WARN", "ERROR", "TRACE", "NOTICE", "WARNING", "SEVERE", "FATAL", "CRITICAL", "CRIT", "FINE",
    "LOG", "TRC", "DBG", "INF", "WRN", "ERR", "D", "I", "W", "E",
];
/// A lead of so few words needs less to show that it is an event's.
const FEW_WORDS: u8 = 3;
const MAX_LEADS: usize = 4;
/// A time that opens a line has the colon of its clock within this many bytes.
const OPENING_LEN: usize = 26;
/// A bare count is taken for a time only if it is this near to the object's own, since it may be an id.
const NEAR: i64 = 31 * DAY;
/// Events can be out of order by this much.
const DISORDER: i64 = 60 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lead {
    /// How many words it has outside brackets, but for levels and weekdays.
    words: u8,
    is_indented: bool,
    /// Whether the time is in quotes, or is the value of a key.
    is_quoted: bool,
}

pub fn is_level(word: &[u8]) -> bool {
    LEVELS.iter().any(|level| word.eq_ignore_ascii_case(level.as_bytes()))
}

impl Lead {
    const BARE: Self = Self { words: 0, is_indented: false, is_quoted: false };

    pub(super) fn of(text: &[u8]) -> Self {
        // Some pad a short level on its left.
        let is_padded = || text[1..].split(|&byte| byte == b' ').next().is_some_and(is_level);
        let mut lead = Self {
            words: 0,
            is_indented: matches!(text.first(), Some(b' ' | b'\t')) && !is_padded(),
            is_quoted: matches!(text.last(), Some(b'"' | b'\'' | b'=')),
        };
        let mut rest = text;
        while let [first, after @ ..] = rest {
            let len = match first {
                b'[' => memchr::memchr(b']', rest).map_or(1, |at| at + 1),
                // A terminal's colours.
                0x1b => memchr::memchr(b'm', rest).map_or(1, |at| at + 1),
                b' ' | b'\t' | b'*' | b'.' | b',' | b':' | b'-' | b'(' | b'<' | b'"' | b'\'' => 1,
                _ => {
                    let len =
                        1 + after.iter().take_while(|byte| !matches!(byte, b' ' | b'\t' | b',' | b'[' | 0x1b)).count();
                    let word = rest[..len].strip_suffix(b":").unwrap_or(&rest[..len]);
                    lead.words = lead.words.saturating_add(u8::from(!is_level(word) && !is_weekday(word)));
                    len
                }
            };
            rest = &rest[len..];
        }
        lead
    }

    fn before(line: &[u8], found: &Found) -> Self {
        // An access log's `[02/Jan/2026:03:04:05` is an event's wherever it stands.
        let (text, time) = line.split_at(found.start);
        let is_bracketed = text.ends_with(b"[") && !matches!(line[0], b' ' | b'\t');
        if is_bracketed && matches!(time, [_, _, b'/', b'A'..=b'Z', _, _, b'/', _, _, _, _, b':', ..]) {
            Self::BARE
        } else {
            Self::of(text)
        }
    }

    pub(super) fn is_among(self, leads: &[Self]) -> bool {
        let is_like = |other: &Self| {
            Self { words: self.words, ..*other } == self
                && self.words.abs_diff(other.words) <= other.words.min(1) + other.words / 4
        };
        self == Self::BARE || leads.iter().any(is_like)
    }

    /// Whether `line` has a time near its start that is no field's value.
    pub(crate) fn has_time(line: &[u8], modified: i64) -> bool {
        let lead = spelling::find(line, modified).next().map(|found| Self::before(line, &found));
        lead.is_some_and(|lead| !lead.is_quoted && lead.words <= FEW_WORDS)
    }

    /// The leads that an object's events have, by its first `lines`.
    pub(crate) fn learn(lines: &[&[u8]], modified: i64) -> Vec<Self> {
        let timed = lines.iter().enumerate().filter_map(|(index, line)| {
            // After a clock of its own, a date is part of the message.
            let has_clock = |found: &Found| {
                line[..found.start].array_windows().any(|signs| {
                    matches!(
                        signs,
                        [b'0'..=b'9', b':', _, b'0'..=b'9', b':', _, b'0'..=b'9', b'.' | b',' | b' ' | b']']
                    )
                })
            };
            let found = spelling::find(line, modified).next().filter(|found| !has_clock(found))?;
            Some((
                index,
                Self::before(line, &found),
                found.written.day.midnight(None, modified).map(|day| day + found.written.clock),
            ))
        });
        let timed: Vec<_> = timed.collect();
        let (mut leads, has_bare) = (Vec::new(), timed.iter().any(|&(_, lead, _)| lead == Self::BARE));
        for &(index, lead, _) in &timed {
            if lead.is_among(&leads) || leads.len() == MAX_LEADS {
                continue;
            }
            let is_it = |other: Self| other != Self::BARE && other.is_among(&[lead]);
            let (count, is_short) =
                (timed.iter().filter(|(_, other, _)| is_it(*other)).count(), lead.words <= FEW_WORDS);
            // Beside other events, it is one only if it falls in line with them.
            let is_in_line = timed.array_windows().all(|&[(_, before, earlier), (_, after, later)]| {
                let is_next = |(earlier, later): (i64, i64)| (-DISORDER..DAY).contains(&(later - earlier));
                !(is_it(before) || is_it(after)) || earlier.zip(later).is_none_or(is_next)
            });
            let is_an_events = match (index, has_bare || !leads.is_empty()) {
                (0, _) => {
                    count > 1
                        || lines[1..].iter().all(|line| is_short && line.first().is_none_or(u8::is_ascii_whitespace))
                }
                (_, true) => is_in_line && is_short && !lead.is_indented && !lead.is_quoted,
                (_, false) => count > 1 && !lead.is_indented && (is_short || count * 2 >= lines.len()),
            };
            leads.extend(is_an_events.then_some(lead));
        }
        leads
    }
}

/// The time that `line` opens with.
#[inline]
pub(super) fn opening_time(line: &[u8], modified: i64) -> Option<Written> {
    let rest = line.strip_prefix(b"[").unwrap_or(line);
    rest.first().filter(|first| first.is_ascii_digit() || first.is_ascii_uppercase())?;
    if let Some((micros, after @ [b' ' | b'\t' | b',' | b'|' | b']' | b':', ..])) = spelling::since_1970(rest, true)
        && (rest.len() < line.len() || rest[..rest.len() - after.len()].contains(&b'.'))
    {
        return Some(Written::since_1970(micros));
    }
    let colon = rest.iter().take(OPENING_LEN).position(|&byte| byte == b':');
    let found = colon.and_then(|colon| spelling::around_clock(rest, colon, modified)).filter(|found| found.start == 0);
    found.map(|found| found.written).or_else(|| spelling::compact(rest).filter(|_| !rest[8].is_ascii_digit()))
}

/// The first time in `line` that has an event's lead.
#[inline]
pub(super) fn later_time(line: &[u8], modified: i64, leads: &[Lead]) -> Option<Written> {
    if line.starts_with(b"\t") && leads.is_empty() {
        return None;
    }
    let own = spelling::find(line, modified).find(|found| Lead::before(line, found).is_among(leads));
    own.map(|found| found.written).or_else(|| match spelling::since_1970(line, true)? {
        (micros, [b' ' | b'\t' | b',' | b'|' | b':', ..]) if (-DAY..NEAR).contains(&(modified - micros)) => {
            Some(Written::since_1970(micros))
        }
        _ => None,
    })
}
