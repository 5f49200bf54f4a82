//! The ways in which logs spell a time.

use jiff::civil::Date;
use jiff::tz::Offset;

use crate::EventTime;

const MONTHS: [&[u8; 3]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];
const WEEKDAYS: [&[u8; 3]; 7] = [b"Mon", b"Tue", b"Wed", b"Thu", b"Fri", b"Sat", b"Sun"];
const LEVELS: [&[u8]; 4] = [b" INFO ", b" WARN ", b" ERROR ", b" DEBUG "];
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// A line's time starts within this many bytes.
const REACH: usize = 160;

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0')))
}

fn month(name: &[u8]) -> Option<i64> {
    MONTHS.iter().position(|known| name == *known).map(|index| index as i64 + 1)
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
    memchr::memchr_iter(b':', &text[..text.len().min(REACH)]).find_map(|colon| around_clock(text, colon, modified))
}

/// The time whose hour ends at `colon`.
#[inline]
fn around_clock(text: &[u8], colon: usize, modified: i64) -> Option<EventTime> {
    let (&[_, m0, m1, b':', s0, s1], mut after) = text[colon..].split_first_chunk()? else {
        return None;
    };
    let (mut hour, before) = match text[..colon] {
        [.., b' ', ones] => (number(&[ones])?, &text[..colon - 1]),
        [ref before @ .., tens, ones] => (number(&[tens, ones])?, before),
        _ => return None,
    };
    let (minute, second, mut millionths) = (number(&[m0, m1])?, number(&[s0, s1])?, 0);
    if let [b'.' | b',', digits @ ..] = after {
        let len;
        (millionths, len) = fraction(digits);
        after = &digits[len..];
    }
    if let [b' ', half @ (b'A' | b'P'), b'M', rest @ ..] = after
        && hour <= 12
        && ends_word(rest)
    {
        (hour, after) = (hour % 12 + if *half == b'P' { 12 } else { 0 }, rest);
    }
    let clock = (hour < 24 && minute < 60 && second <= 60)
        .then_some(((hour * 60 + minute) * 60 + second) * SECOND + millionths)?;
    let date = match before {
        [date @ .., b'T' | b'_' | b'-' | b':'] => date,
        [.., b' ' | b'\t'] => before.trim_ascii_end(),
        _ => return None,
    };
    let day = match *date {
        [.., y0 @ b'0'..=b'9', y1 @ b'0'..=b'9', y2, y3, b'-' | b'/' | b'.', m0, m1, b'-' | b'/' | b'.', d0, d1] => {
            midnight(number(&[y0, y1, y2, y3])?, number(&[m0, m1])?, number(&[d0, d1])?)?
        }
        _ => other_date(date, after, modified)?,
    };
    let offset = match after.strip_prefix(b" ").unwrap_or(after) {
        [b'U', b'T', b'C', rest @ ..] | [b'G', b'M', b'T', rest @ ..] => match *rest {
            [sign @ (b'+' | b'-'), hours] | [sign @ (b'+' | b'-'), hours, b' ' | b']', ..] => {
                offset(&[sign, b'0', hours])
            }
            _ => offset(rest).or(ends_word(rest).then_some(0)),
        },
        [b'Z', rest @ ..] => ends_word(rest).then_some(0),
        rest => offset(rest),
    };
    Some(EventTime { micros: day + clock - offset.unwrap_or(0), has_offset: offset.is_some() })
}

fn ends_word(rest: &[u8]) -> bool {
    rest.first().is_none_or(|next| !next.is_ascii_alphanumeric())
}

/// `+05:30`, `-0800` or `+02`.
fn offset(text: &[u8]) -> Option<i64> {
    let [sign @ (b'+' | b'-'), h0, h1, ref rest @ ..] = *text else {
        return None;
    };
    let (minutes, rest) = match *rest {
        [b':', m0 @ b'0'..=b'9', m1, ref rest @ ..] | [m0 @ b'0'..=b'9', m1, ref rest @ ..] => {
            (number(&[m0, m1])?, rest)
        }
        _ => (0, rest),
    };
    let stands_alone = ends_word(rest) && !matches!(rest.first(), Some(b'-' | b'.'));
    let minutes = number(&[h0, h1]).filter(|&hours| hours <= 14 && minutes < 60 && stands_alone)? * 60 + minutes;
    Some(if sign == b'-' { -minutes } else { minutes } * 60 * SECOND)
}

/// The day that `date` ends with. What comes `after` the clock may give its year.
fn other_date(date: &[u8], after: &[u8], modified: i64) -> Option<i64> {
    let mut words = date.rsplit(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let [third, second, first] = [(); 3].map(|()| words.next().unwrap_or_default());
    let day = |word: &[u8]| matches!(word.len(), 1 | 2).then(|| number(word))?;
    let year = |word: &[u8]| (word.len() == 4).then(|| number(word))?;
    match (month(first), month(second), date) {
        // Jan 2, 2026
        (Some(month), _, _) if third.len() == 4 => midnight(year(third)?, month, day(second)?),
        // 02/Jan/2026
        (_, Some(month), _) if third.len() == 4 => midnight(year(third)?, month, day(first)?),
        // Jan  2, which has a year after the clock if it has a weekday before
        (_, Some(month), _) => {
            let is_zone = |word: &&[u8]| word.iter().all(u8::is_ascii_uppercase) || offset(word).is_some();
            let mut words = after.split(|byte| matches!(byte, b' ' | b']' | b',' | b'\t' | b'"')).skip(1).take(2);
            let stated =
                words.find(|word| !is_zone(word)).map(|word| word.strip_suffix(b":").unwrap_or(word)).and_then(year);
            match stated.filter(|_| WEEKDAYS.iter().any(|weekday| first == *weekday)) {
                Some(year) => midnight(year, month, day(third)?),
                None => midnight_without_year(month, day(third)?, modified),
            }
        }
        // I0102, as glog has it
        (.., &[b'I' | b'W' | b'E' | b'F', m0, m1, d0, d1]) => {
            midnight_without_year(number(&[m0, m1])?, number(&[d0, d1])?, modified)
        }
        // 26/01/02 could be read in three orders, but before a level it is Spark's, with the year first.
        (.., &[y0, y1, b'/', m0, m1, b'/', d0, d1]) if LEVELS.iter().any(|level| after.starts_with(level)) => {
            midnight(2000 + number(&[y0, y1])?, number(&[m0, m1])?, number(&[d0, d1])?)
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
