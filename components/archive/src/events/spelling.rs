//! The ways in which logs spell a time.

use jiff::civil::Date;
use jiff::tz::Offset;

use super::EventTime;

const MONTHS: [&[u8; 3]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// A line's time starts within this many bytes.
const REACH: usize = 160;

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0')))
}

fn month(name: [u8; 3]) -> Option<i64> {
    MONTHS.iter().position(|known| **known == name).map(|index| index as i64 + 1)
}

#[inline]
fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = Date::new(year as i16, month as i8, day as i8).ok()?;
    Some(date.duration_since(Date::constant(1970, 1, 1)).as_secs() * SECOND)
}

/// The latest such day that is not well after `modified`.
fn midnight_without_year(month: i64, day: i64, modified: i64) -> Option<i64> {
    let year = i64::from(Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(modified).ok()?).year());
    (year - 4..=year + 1).rev().filter_map(|year| midnight(year, month, day)).find(|&time| time <= modified + 2 * DAY)
}

/// The millionths that the digits at the start of `text` stand for after a point, and their count.
#[inline]
fn fraction(text: &[u8]) -> (i64, usize) {
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (number(&text[..len.min(6)]).unwrap_or(0) * [0, 100_000, 10_000, 1000, 100, 10, 1][len.min(6)], len)
}

/// The first date and time in `text`. `modified`, in microseconds, supplies a missing year.
#[inline]
pub fn find(text: &[u8], modified: i64) -> Option<EventTime> {
    memchr::memchr_iter(b':', &text[..text.len().min(REACH)])
        .find_map(|colon| around_clock(text, colon.checked_sub(2)?, modified))
}

#[inline]
fn around_clock(text: &[u8], start: usize, modified: i64) -> Option<EventTime> {
    let (before, clock) = text.split_at(start);
    let (&[h0, h1, _, m0, m1, b':', s0, s1], mut after) = clock.split_first_chunk()? else {
        return None;
    };
    let (hour, minute, second) = (number(&[h0, h1])?, number(&[m0, m1])?, number(&[s0, s1])?);
    let mut micros =
        (hour < 24 && minute < 60 && second <= 60).then_some(((hour * 60 + minute) * 60 + second) * SECOND)?;
    if let [b'.' | b',', digits @ ..] = after {
        let (millionths, len) = fraction(digits);
        (micros, after) = (micros + millionths, &digits[len..]);
    }
    micros += match *before {
        [.., y0, y1, y2, y3, b'-' | b'/' | b'.', m0, m1, b'-' | b'/' | b'.', d0, d1, b'T' | b' ' | b'_' | b'-']
            if y0.is_ascii_digit() && y1.is_ascii_digit() =>
        {
            midnight(number(&[y0, y1, y2, y3])?, number(&[m0, m1])?, number(&[d0, d1])?)?
        }
        _ => other_date(before, after, modified)?,
    };
    let offset = match *after.strip_prefix(b" ").unwrap_or(after) {
        [b'Z'] | [b'Z', ..=b'@' | b'['..=b'`', ..] | [b'U', b'T', b'C'] | [b'G', b'M', b'T'] => Some(0),
        [b'U', b'T', b'C', ref rest @ ..] | [b'G', b'M', b'T', ref rest @ ..] => offset(rest).or(Some(0)),
        ref rest => offset(rest),
    };
    Some(EventTime { micros: micros - offset.unwrap_or(0), has_offset: offset.is_some() })
}

/// `+05:30`, `-0800` or `+02`.
fn offset(text: &[u8]) -> Option<i64> {
    let [sign @ (b'+' | b'-'), h0, h1, ref rest @ ..] = *text else {
        return None;
    };
    let minutes = match *rest {
        [b':', m0, m1, ..] | [m0 @ b'0'..=b'9', m1, ..] => number(&[m0, m1])?,
        [b'0'..=b'9'] => return None,
        _ => 0,
    };
    let minutes = number(&[h0, h1]).filter(|&hours| hours <= 14 && minutes < 60)? * 60 + minutes;
    Some(if sign == b'-' { -minutes } else { minutes } * 60 * SECOND)
}

fn other_date(before: &[u8], after: &[u8], modified: i64) -> Option<i64> {
    let day = |tens: u8, ones: u8| number(&[if tens == b' ' { b'0' } else { tens }, ones]);
    match *before {
        // 02/Jan/2026:, 02-Jan-2026, 2 Jan 2026
        [.., d0, d1, b'/' | b'-' | b' ', m0 @ b'A'..=b'Z', m1, m2, b'/' | b'-' | b' ', y0, y1, y2, y3, b':' | b' ']
            if d1.is_ascii_digit() =>
        {
            midnight(number(&[y0, y1, y2, y3])?, month([m0, m1, m2])?, day(d0, d1)?)
        }
        // Jan  2, perhaps with a year after the clock
        [.., m0 @ b'A'..=b'Z', m1, m2, b' ', d0, d1, b' '] | [.., m0 @ b'A'..=b'Z', m1, m2, d0 @ b' ', d1, b' ']
            if m1.is_ascii_lowercase() =>
        {
            let (month, day) = (month([m0, m1, m2])?, day(d0, d1)?);
            let is_zone = |word: &&[u8]| {
                (1..=5).contains(&word.len()) && (word.iter().all(u8::is_ascii_uppercase) || offset(word).is_some())
            };
            let mut words = after
                .strip_prefix(b" ")
                .unwrap_or_default()
                .split(|byte| matches!(byte, b' ' | b']' | b':' | b',' | b'\t'))
                .peekable();
            words.next_if(is_zone);
            match words
                .next()
                .filter(|word| word.len() == 4)
                .and_then(number)
                .filter(|year| (1970..2200).contains(year))
            {
                Some(year) => midnight(year, month, day),
                None => midnight_without_year(month, day, modified),
            }
        }
        // I0102, as glog has it
        [b'I' | b'W' | b'E' | b'F', m0, m1, d0, d1, b' '] => {
            midnight_without_year(number(&[m0, m1])?, number(&[d0, d1])?, modified)
        }
        _ => None,
    }
}

/// A bare `2026-01-02`.
pub fn date(text: &[u8]) -> Option<EventTime> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *text else {
        return None;
    };
    Some(EventTime {
        micros: midnight(number(&[y0, y1, y2, y3])?, number(&[m0, m1])?, number(&[d0, d1])?)?,
        has_offset: false,
    })
}

/// A count since 1970 at the start of `text`, and what follows it. Its size tells seconds from
/// milli-, micro- and nanoseconds. One that is `guessed` to be a time must fall between 2001 and 2096.
#[inline]
pub fn since_1970(text: &[u8], guessed: bool) -> Option<(EventTime, &[u8])> {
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
    Some((EventTime { micros, has_offset: true }, rest))
}
