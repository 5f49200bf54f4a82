//! The zone that follows a clock: an offset, an abbreviation, or a name from the time zone database.

use super::spelling::number;
use super::{SECOND, Zone};

/// Minutes east of UTC. Where a name has a second meaning that logs hardly ever have, the usual one is taken.
fn minutes_of(name: &[u8]) -> Option<i64> {
    Some(match name {
        b"HST" => -600,
        b"AKST" => -540,
        b"AKDT" | b"PST" => -480,
        b"PDT" | b"MST" => -420,
        b"MDT" => -360,
        b"CDT" | b"EST" => -300,
        b"EDT" => -240,
        b"NST" => -210,
        b"ADT" | b"BRT" | b"ART" => -180,
        b"NDT" => -150,
        b"Z" | b"UT" | b"WET" => 0,
        b"BST" | b"CET" | b"MET" | b"MEZ" | b"WAT" | b"WEST" => 60,
        b"CAT" | b"CEST" | b"EET" | b"MEST" | b"MESZ" | b"SAST" => 120,
        b"EAT" | b"EEST" | b"IDT" | b"MSK" | b"TRT" => 180,
        b"PKT" => 300,
        b"ICT" | b"WIB" => 420,
        b"AWST" | b"HKT" | b"MYT" | b"PHT" | b"SGT" | b"WITA" => 480,
        b"JST" | b"KST" | b"WIT" => 540,
        b"ACST" => 570,
        b"AEST" => 600,
        b"ACDT" => 630,
        b"AEDT" => 660,
        b"NZST" => 720,
        b"NZDT" => 780,
        _ => return None,
    })
}

/// The zone that `text` opens with. A name such as `Europe/Paris` needs the `local` time that it is of.
#[inline]
pub(super) fn zone(text: &[u8], local: impl Fn() -> Option<i64>) -> Zone {
    let text = text
        .strip_prefix(b" (")
        .filter(|inside| inside.first().is_some_and(u8::is_ascii_uppercase))
        .or(text.strip_prefix(b" "))
        .unwrap_or(text);
    let (name, rest) = text.split_at(text.iter().take(5).take_while(|byte| byte.is_ascii_uppercase()).count());
    let offset = match (name, rest) {
        (b"", _) => offset(rest),
        (b"UTC" | b"GMT", &[sign @ (b'+' | b'-'), hours] | &[sign @ (b'+' | b'-'), hours, b' ' | b']', ..]) => {
            offset(&[sign, b'0', hours])
        }
        (b"UTC" | b"GMT", _) => offset(rest).or(ends_word(rest).then_some(0)),
        (b"A" | b"E" | b"P", [b'a'..=b'z', ..]) => by_name(text, local),
        // These are words and hosts too.
        (b"ART" | b"CAT" | b"EAT" | b"MET" | b"WEST" | b"WET" | b"WIT", [b' ', b'a'..=b'z', ..]) => None,
        // A host can be called `EST-1`.
        _ if !ends_word(rest) || (name != b"Z" && matches!(rest, [b'-' | b'_', b'0'..=b'9' | b'A'..=b'z', ..])) => None,
        (b"CST" | b"IST" | b"AST" | b"GST", _) => {
            return offset(rest.trim_ascii_start()).map_or(Zone::Unclear, Zone::Offset);
        }
        _ => minutes_of(name).map(|minutes| minutes * 60 * SECOND),
    };
    offset.map_or(Zone::Unstated, Zone::Offset)
}

fn by_name(text: &[u8], local: impl Fn() -> Option<i64>) -> Option<i64> {
    const REGIONS: [&str; 8] =
        ["Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Etc/", "Europe/", "Pacific/"];
    REGIONS.iter().find(|region| text.starts_with(region.as_bytes()))?;
    let name = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"/_-+".contains(byte)).next()?;
    let local = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::from_microsecond(local()?).ok()?);
    Some(i64::from(local.in_tz(str::from_utf8(name).ok()?).ok()?.offset().seconds()) * SECOND)
}

pub(super) fn ends_word(rest: &[u8]) -> bool {
    rest.first().is_none_or(|next| !next.is_ascii_alphanumeric())
}

/// `+05:30`, `-0800` or `+02`.
pub(super) fn offset(text: &[u8]) -> Option<i64> {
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
