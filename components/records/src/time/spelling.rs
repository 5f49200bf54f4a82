//! Finds a date with a clock in text, and reads counts since 1970.

use super::dates::{Day, compact_date, date_ending};
use super::zones::{ends_word, zone};
use super::{SECOND, Written, Zone};

/// A line's time starts within this many bytes.
pub(super) const REACH: usize = 256;

pub(super) struct Found {
    pub written: Written,
    /// Where its date starts.
    pub start: usize,
}

#[inline]
pub(super) fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0')))
}

/// The millionths that the digits at the start of `text` stand for after a point, and their count.
#[inline]
fn fraction(text: &[u8]) -> (i64, usize) {
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (number(&text[..len.min(6)]).unwrap_or(0) * [0, 100_000, 10_000, 1000, 100, 10, 1][len.min(6)], len)
}

/// Each date and time in `text`. `modified` supplies a missing year.
#[inline]
pub(super) fn find(text: &[u8], modified: i64) -> impl Iterator<Item = Found> {
    memchr::memchr_iter(b':', &text[..text.len().min(REACH)])
        .filter_map(move |colon| around_clock(text, colon, modified))
}

/// The time whose hour ends at `colon`.
#[inline]
pub(super) fn around_clock(text: &[u8], colon: usize, modified: i64) -> Option<Found> {
    let (&[_, m0, m1], mut after) = text[colon..].split_first_chunk()?;
    let (mut hour, before) = match text[..colon] {
        [.., b' ', ones] => (number(&[ones])?, &text[..colon - 1]),
        [ref before @ .., tens, ones] => (number(&[tens, ones])?, before),
        _ => return None,
    };
    let (minute, mut second, mut millionths) = (number(&[m0, m1])?, 0, 0);
    if let [b':', s0, s1, ref rest @ ..] = *after {
        (second, after) = (number(&[s0, s1])?, rest);
        // In CSV, a comma and a number that follow a time are the next cell.
        if let [b'.' | b',' | b':', digits @ ..] = after
            && let (part, len @ 1..) = fraction(digits)
            && (after[0] == b'.' || matches!(len, 3 | 6 | 9))
        {
            (millionths, after) = (part, &digits[len..]);
        }
    } else if !ends_word(after) && after[0] != b'Z' {
        return None;
    }
    // Newer Java and JavaScript put a narrow space here.
    if let [b' ', half, b'M' | b'm', rest @ ..]
    | [0xe2, 0x80, 0xaf, half, b'M' | b'm', rest @ ..]
    | [half, b'M' | b'm', rest @ ..] = after
        && matches!(half, b'A' | b'P' | b'a' | b'p')
        && hour <= 12
        && ends_word(rest)
    {
        (hour, after) = (hour % 12 + if matches!(half, b'P' | b'p') { 12 } else { 0 }, rest);
    }
    let clock = clock(hour, minute, second)? + millionths;
    let date = match before {
        [date @ .., b'T' | b'_' | b'-' | b':' | b',' | b'|' | b'@'] => date,
        [.., b' ' | b'\t'] => before.trim_ascii_end(),
        _ => return None,
    };
    let date = date.strip_suffix(b" at").or_else(|| date.strip_suffix(b" -")).unwrap_or(date);
    let (day, start) = date_ending(date, after, modified)?;
    let zone = zone(after, || Some(day.midnight(None, modified)? + clock));
    Some(Found {
        written: Written { day, clock, zone, spelling: before[before.len() - 1] | u8::from(start > 1) << 7 },
        start,
    })
}

#[inline]
fn clock(hour: i64, minute: i64, second: i64) -> Option<i64> {
    (hour < 24 && minute < 60 && second <= 60).then_some(((hour * 60 + minute) * 60 + second) * SECOND)
}

/// `20260102T030405Z` at the start of `text`.
pub(super) fn compact(text: &[u8]) -> Option<Written> {
    let (date, time) = text.split_at_checked(8)?;
    let (&[b'T' | b'-' | b'_', h0, h1, m0, m1, s0, s1, ref rest @ ..] | &[h0, h1, m0, m1, s0, s1, ref rest @ ..]) =
        time
    else {
        return None;
    };
    let (day, clock) = (compact_date(date)?, clock(number(&[h0, h1])?, number(&[m0, m1])?, number(&[s0, s1])?)?);
    let (millionths, len) = rest.strip_prefix(b".").map(fraction).map_or((0, 0), |(part, len)| (part, len + 1));
    let written =
        Written { day: Day::Known(day), clock: clock + millionths, zone: zone(&rest[len..], || None), spelling: 1 };
    rest.first().is_none_or(|next| !next.is_ascii_digit()).then_some(written)
}

/// A date with no clock, which is all of `text`.
pub(super) fn bare_date(text: &[u8]) -> Option<Written> {
    let (day, 0) = date_ending(text, b"", 0).filter(|_| text.len() >= 8)? else { return None };
    Some(Written { day, clock: 0, zone: Zone::Unstated, spelling: 0 })
}

/// A count since 1970 at the start of `text`, and what follows it. Its size tells seconds from
/// milli-, micro- and nanoseconds. One that is `guessed` to be a time must fall between 2001 and 2096.
#[inline]
pub(super) fn since_1970(text: &[u8], guessed: bool) -> Option<(i64, &[u8])> {
    let (digits, mut rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    if guessed && !(matches!(digits.len(), 10 | 13 | 16 | 19) && (b'1'..=b'3').contains(&digits[0])) {
        return None;
    }
    let (whole, unit) = match digits.len() {
        1..=11 => (digits, SECOND),
        12..=14 => (digits, 1000),
        15..=17 => (digits, 1),
        len @ 18..=20 => (&digits[..len - 3], 1),
        _ => return None,
    };
    let mut micros = number(whole)? * unit;
    if let [b'.', digits @ ..] = rest {
        let (millionths, len) = fraction(digits);
        (micros, rest) = (micros + millionths * unit / SECOND, &digits[len..]);
    }
    Some((micros, rest))
}
