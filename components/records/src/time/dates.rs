//! The ways in which logs spell a date.

use jiff::civil::Date;
use jiff::tz::Offset;
use logbale_task_io::DateOrder;

use super::spelling::number;
use super::zones::offset;
use super::{DAY, SECOND, Written};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
/// An event can seem this much later than its object, through zones and clocks that are off.
const LEEWAY: i64 = 2 * DAY;
/// A reading that is this near to the object's own time beats others.
const NEAR: i64 = 7 * DAY;
/// A year of two digits is taken to be before 2010 only if there is no other reading.
const YEAR_2010: i64 = 14_610 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Day {
    Known(i64),
    /// Three numbers, as in `03/05/24`.
    Unordered([i64; 3]),
}

/// The index of the name that `word` is, whole or in its first three letters.
fn named(names: &[&str], word: &[u8]) -> Option<usize> {
    let word = if word.eq_ignore_ascii_case(b"sept") { &word[..3] } else { word };
    let fits = |name: &&str| name.as_bytes()[..if word.len() == 3 { 3 } else { name.len() }].eq_ignore_ascii_case(word);
    word.get(2).filter(|third| third.is_ascii_alphabetic()).and_then(|_| names.iter().position(fits))
}

pub fn month(word: &[u8]) -> Option<i64> {
    named(&MONTHS, word).map(|index| index as i64 + 1)
}

pub(super) fn is_weekday(word: &[u8]) -> bool {
    named(&WEEKDAYS, word).is_some()
}

#[inline]
pub(super) fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = Date::new(year as i16, month as i8, day as i8).ok()?;
    Some(date.duration_since(Date::constant(1970, 1, 1)).as_secs() * SECOND)
}

/// The latest such day that is not well after `modified`.
pub(super) fn midnight_without_year(month: i64, day: i64, modified: i64) -> Option<i64> {
    let year = i64::from(Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(modified).ok()?).year());
    (year - 4..=year + 1).rev().filter_map(|year| midnight(year, month, day)).find(|&time| time <= modified + LEEWAY)
}

fn full_year(year: i64) -> i64 {
    match year {
        0..70 => 2000 + year,
        70..100 => 1900 + year,
        _ => year,
    }
}

fn in_order([first, second, third]: [i64; 3], order: DateOrder) -> Option<i64> {
    match order {
        DateOrder::Dmy => midnight(full_year(third), second, first),
        DateOrder::Mdy => midnight(full_year(third), first, second),
        DateOrder::Ymd => midnight(full_year(first), second, Some(third).filter(|&day| day < 32)?),
    }
}

/// Keeps the items that are `likely`, if any is.
fn prefer<T>(items: &mut Vec<T>, likely: impl Fn(&T) -> bool) {
    if items.iter().any(&likely) {
        items.retain(likely);
    }
}

impl Day {
    /// `None` means that it can be read in several ways.
    #[inline]
    pub fn midnight(self, order: Option<DateOrder>, modified: i64) -> Option<i64> {
        match self {
            Self::Known(day) => Some(day),
            Self::Unordered(numbers) => order.and_then(|order| in_order(numbers, order)).or_else(|| {
                let mut days: Vec<_> = ORDERS.iter().filter_map(|&order| in_order(numbers, order)).collect();
                prefer(&mut days, |&day| day <= modified + LEEWAY);
                prefer(&mut days, |&day| day >= YEAR_2010);
                days.dedup();
                days.pop().filter(|_| days.is_empty())
            }),
        }
    }
}

/// The order of the dates among an object's `times`, if they, a `setting` or the object's own time settle it.
/// Else it is the `usual` one for such logs. If `more` times follow, these need not be near to the object's own.
pub fn settle_order(
    times: &[Written],
    modified: i64,
    more: bool,
    setting: Option<DateOrder>,
    usual: Option<DateOrder>,
) -> Option<DateOrder> {
    // Each order that is still possible, with the latest day that it gives.
    let mut orders = ORDERS.map(|order| (order, i64::MIN)).to_vec();
    for written in times {
        let Day::Unordered(numbers) = written.day else { continue };
        orders.retain_mut(|(order, latest)| in_order(numbers, *order).map(|day| *latest = day.max(*latest)).is_some());
    }
    let is_usual = |order, latest| Some(order) == usual && latest >= YEAR_2010;
    prefer(&mut orders, |&(order, latest)| setting.is_none_or(|setting| order == setting || is_usual(order, latest)));
    prefer(&mut orders, |&(_, latest)| latest <= modified + LEEWAY);
    prefer(&mut orders, |&(_, latest)| latest >= YEAR_2010);
    prefer(&mut orders, |&(_, latest)| more || latest >= modified - NEAR);
    prefer(&mut orders, |&(order, latest)| is_usual(order, latest));
    orders.pop().filter(|_| orders.is_empty()).map(|(order, _)| order)
}

/// The word that ends `text`, past any few signs, and where it starts.
fn last_word(text: &[u8]) -> (&[u8], usize) {
    let end = text.len() - text.iter().rev().take(4).take_while(|byte| !byte.is_ascii_alphanumeric()).count();
    let start = end - text[..end].iter().rev().take(12).take_while(|byte| byte.is_ascii_alphanumeric()).count();
    (&text[start..end], start)
}

/// The day that `text` ends with, and where it starts. What comes `after` the clock may give its year.
#[inline]
pub(super) fn date_ending(text: &[u8], after: &[u8], modified: i64) -> Option<(Day, usize)> {
    if let [.., y0 @ b'0'..=b'9', y1 @ b'0'..=b'9', y2, y3, b'-' | b'/' | b'.', m0, m1, b'-' | b'/' | b'.', d0, d1] =
        *text
        && let Some(year) = number(&[y0, y1, y2, y3])
    {
        return Some((Day::Known(midnight(year, number(&[m0, m1])?, number(&[d0, d1])?)?), text.len() - 10));
    }
    other_date(text, after, modified)
}

fn other_date(text: &[u8], after: &[u8], modified: i64) -> Option<(Day, usize)> {
    let (third, third_at) = last_word(text);
    let (second, second_at) = last_word(&text[..third_at]);
    let (first, first_at) = last_word(&text[..second_at]);
    let short = |word: &[u8]| matches!(word.len(), 1 | 2).then(|| number(word))?;
    let day = |word: &[u8]| short(if let [day @ .., b'a'..=b'z', b'd' | b'h' | b't'] = word { day } else { word });
    let year = |word: &[u8]| (word.len() == 4 && matches!(word[0], b'1' | b'2')).then(|| number(word))?;
    let signs = (&text[first_at + first.len()..second_at], &text[second_at + second.len()..third_at]);
    let is_joined = matches!(signs, (b"/", b"/") | (b"-", b"-") | (b".", b".") | (b":", b":"));
    let known = |day: Option<i64>, start: usize| Some((Day::Known(day?), start));
    match (month(first), month(second), third) {
        // Jan 2, 2026
        (Some(month), ..) if let Some(year) = year(third) => known(midnight(year, month, day(second)?), first_at),
        // 02/Jan/2026
        (_, Some(month), _) if let Some(year) = year(third) => known(midnight(year, month, day(first)?), first_at),
        // 2026 Jan  2
        (_, Some(month), _) if let Some(year) = year(first).filter(|_| matches!(signs.0, b" " | b"-" | b"/")) => {
            known(midnight(year, month, day(third)?), first_at)
        }
        // 02-Jan-26
        (_, Some(month), _) if is_joined => known(midnight(full_year(short(third)?), month, day(first)?), first_at),
        // Jan  2, which has a year after the clock if it has a weekday before
        (_, Some(month), _) => match is_weekday(first).then(|| year_after(after)).flatten().and_then(year) {
            Some(year) => known(midnight(year, month, day(third)?), second_at),
            None => known(midnight_without_year(month, day(third)?, modified), second_at),
        },
        // 02 Jan
        _ if let Some(month) = month(third) => known(midnight_without_year(month, day(second)?, modified), second_at),
        // I0102 and I20260102, as glog has them, and 20260102
        (.., &[b'I' | b'W' | b'E' | b'F', m0, m1, d0, d1]) => {
            known(midnight_without_year(number(&[m0, m1])?, number(&[d0, d1])?, modified), third_at)
        }
        (.., [b'I' | b'W' | b'E' | b'F', digits @ ..]) if digits.len() == 8 => known(compact_date(digits), third_at),
        _ if third.len() == 8 => known(compact_date(third), third_at),
        // 260102, as MariaDB, Tornado and CockroachDB have it
        (.., &[y0, y1, m0, m1, d0, d1] | &[b'I' | b'W' | b'E' | b'F', y0, y1, m0, m1, d0, d1])
            if second.iter().all(u8::is_ascii_alphabetic) && third_at <= 8 =>
        {
            known(midnight(full_year(number(&[y0, y1])?), number(&[m0, m1])?, number(&[d0, d1])?), third_at)
        }
        // 2026-1-2, and the same with Chinese signs between
        _ if let Some(year) = year(first).filter(|_| is_joined || !signs.0.is_ascii()) => {
            known(midnight(year, short(second)?, short(third)?), first_at)
        }
        // Only those who put the day first write 02.01.2026.
        _ if is_joined
            && signs.0 == b"."
            && let Some(year) = year(third) =>
        {
            known(midnight(year, short(second)?, short(first)?), first_at)
        }
        _ if is_joined && signs.0 != b":" => {
            let numbers =
                [short(first)?, short(second)?, year(third).or_else(|| short(third).filter(|_| third.len() == 2))?];
            ORDERS
                .iter()
                .any(|&order| in_order(numbers, order).is_some())
                .then_some((Day::Unordered(numbers), first_at))
        }
        // 01-02, as Android has it, and Snort's 01/02-
        _ if (signs.1 == b"-" || (signs.1 == b"/" && after.starts_with(b"  [")))
            && second.len() == 2
            && (second_at == 0 || text[second_at - 1] == b'[') =>
        {
            known(midnight_without_year(short(second)?, short(third)?, modified), second_at)
        }
        _ => None,
    }
}

pub(super) fn compact_date(digits: &[u8]) -> Option<i64> {
    let [y0 @ (b'1' | b'2'), y1, y2, y3, m0, m1, d0, d1] = *digits else { return None };
    midnight(number(&[y0, y1, y2, y3])?, number(&[m0, m1])?, number(&[d0, d1])?)
}

/// The word after a clock and its zone.
fn year_after(after: &[u8]) -> Option<&[u8]> {
    let is_zone = |word: &&[u8]| word.iter().all(u8::is_ascii_uppercase) || offset(word).is_some();
    let mut words = after.split(|byte| matches!(byte, b' ' | b']' | b',' | b'\t' | b'"')).skip(1).take(2);
    words.find(|word| !is_zone(word)).map(|word| word.strip_suffix(b":").unwrap_or(word))
}
