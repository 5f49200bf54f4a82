//! Finds a record's time among its fields, by their names.

use std::borrow::Cow;
use std::ops::ControlFlow::{Break, Continue};

use serde::{Deserialize, Serialize};

use super::{SECOND, Written, Zone, spelling};
use crate::fields::Table;
use crate::{Context, Field, Record, json};

/// How surely a key is that of an event's time. The lower, the surer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank(u8);

impl Rank {
    const BEST: Self = Self(0);
    const TIME: Self = Self(3);
    const DATE: Self = Self(6);
}

/// A key's rank, and the paths below it at which the time may stand. Letter case, `_`, `-` spaces and a remark in brackets make no difference.
#[inline]
fn rank(key: &[u8]) -> Option<(Rank, &'static str)> {
    let (mut name, mut len) = ([0; 32], 0);
    for byte in
        key.iter().take_while(|byte| !matches!(byte, b'(' | b'[')).filter(|byte| !matches!(byte, b'_' | b'-' | b' '))
    {
        *name.get_mut(len)? = byte.to_ascii_lowercase();
        len += 1;
    }
    let (rank, below) = match &name[..len] {
        b"@timestamp" | b"@t" => (0, ""),
        b"eventtime" | b"eventtimestamp" | b"timegenerated" | b"timeunixnano" => (1, ""),
        b"realtimetimestamp" | b"requestreceivedtimestamp" | b"edgestarttimestamp" => (1, ""),
        b"timemillis" | b"timestampseconds" | b"isotimestamp" | b"timestampms" | b"timeiso8601" | b"timelocal"
        | b"logtime" => (2, ""),
        // Of these the first wins, since a logger writes its own before the program's.
        b"timestamp" | b"time" | b"ts" | b"t" | b"datetime" | b"asctime" | b"instant" | b"@time" => (3, ""),
        // Route 53, Microsoft 365 and Entra, Okta, Cloudflare, OpenTelemetry, Windows, Traefik, API Gateway, osquery and others.
        b"querytimestamp" | b"creationtime" | b"activitydatetime" | b"createddatetime" | b"published" => (4, ""),
        b"eventtimestampms" | b"observedtimeunixnano" | b"observedtimestamp" | b"timecreated" | b"utctime" => (4, ""),
        b"startutc" | b"requesttimeepoch" | b"requesttime" | b"eventcreationtime" | b"unixtime" | b"timeutc" => (4, ""),
        b"timestamputc" | b"eventdate" | b"logdate" | b"occurredat" | b"loggedat" | b"epoch" | b"msec" => (4, ""),
        b"configurationitemcapturetime" | b"sessionstarttime" | b"detectedtimestamp" | b"datecreate" => (4, ""),
        b"when" | b"timedt" | b"receivetime" | b"generatedtime" | b"rt" => (4, ""),
        // Kubernetes, CrowdStrike, Google Workspace, Loguru, SES, CloudWatch's metrics, ModSecurity, and what Windows,
        // Splunk and Elasticsearch export.
        b"metadata" => (5, "creationTimestamp eventCreationTime"),
        b"id" => (5, "time"),
        b"record" => (5, "time.timestamp"),
        b"mail" => (5, "timestamp"),
        b"aws" => (5, "Timestamp"),
        b"transaction" => (5, "time_stamp"),
        b"event" => (5, "System.TimeCreated.#attributes.SystemTime"),
        b"result" => (5, "_time"),
        b"source" => (5, "@timestamp"),
        b"date" => (6, ""),
        b"lasttimestamp" | b"receivetimestamp" | b"eventreceivedtime" | b"starttime" | b"start" => (7, ""),
        _ => return None,
    };
    Some((Rank(rank), below))
}

/// The time that all of `text` is. Unless its key is `named` as the time's, a count must have the size of one.
pub(super) fn of_text(text: &[u8], named: bool, context: &Context) -> Option<Written> {
    let modified = context.modified_micros();
    if let Some(written) = context.rules.time_format.as_ref().and_then(|format| format.at_start(text, modified)) {
        return Some(written);
    }
    match spelling::since_1970(text.strip_circumfix(b"/Date(", b")/").unwrap_or(text), !named) {
        Some((micros, [])) => Some(Written::since_1970(micros)),
        // Go and Java write large numbers with an exponent.
        _ if text.starts_with(b"1.") && (text.ends_with(b"e+09") || text.ends_with(b"E9")) => {
            Some(Written::since_1970((str::from_utf8(text).ok()?.parse::<f64>().ok()? * SECOND as f64).round() as i64))
        }
        // Go writes this for a time that was never set.
        _ if text.starts_with(b"0001-01-01") => None,
        _ => (spelling::find(text, modified)
            .next()
            .filter(|found| named || found.start <= 12)
            .map(|found| found.written))
        .or_else(|| spelling::compact(text))
        .or_else(|| named.then(|| spelling::bare_date(text))?)
        .map(|written| Written { spelling: 0, ..written }),
    }
}

/// Some keys say that their times are in UTC, and Microsoft 365 says so of its `CreationTime`.
#[inline]
fn in_zone_of(key: &[u8], written: Written) -> Written {
    let is_utc = || key == b"CreationTime" || key.windows(3).any(|word| word.eq_ignore_ascii_case(b"utc"));
    if written.zone == Zone::Unstated && is_utc() { Written { zone: Zone::Offset(0), ..written } } else { written }
}

pub(super) fn of_windows_event(xml: &[u8], context: &Context) -> Option<Written> {
    const BEFORE: &[u8] = b"<TimeCreated SystemTime=";
    of_text(&xml[memchr::memmem::find(xml, BEFORE)? + BEFORE.len()..], false, context)
}

fn text_of(field: Field<'_>) -> Cow<'_, [u8]> {
    match field {
        Field::Text(text) => text.into(),
        Field::Json(value) => json::string(value).unwrap_or(value.into()),
        Field::Severity(_) => Cow::default(),
    }
}

fn of_field(field: Field<'_>, named: bool, context: &Context) -> Option<Written> {
    let Field::Json(object @ [b'{' | b'[', ..]) = field else { return of_text(&text_of(field), named, context) };
    // MongoDB wraps a time in one or two objects. Log4j and protocol buffers give its seconds and nanoseconds apart.
    let (mut members, of_value) =
        (json::members(object), |value| of_text(&text_of(Field::Json(value)), named, context));
    let (key, inner) = members.next()?;
    match (&*key, inner) {
        (b"$date", [b'{', ..]) => of_value(json::member(inner, "$numberLong")?),
        (b"date", _) if let Some(zone) = json::member(object, "timezone").and_then(json::string) => {
            of_text(&[&json::string(inner)?[..], &zone].join(&b' '), named, context)
        }
        (b"$date" | b"SystemTime" | b"@SystemTime", _) => of_value(inner),
        (b"epochSecond" | b"seconds" | b"secs_since_epoch", _) => {
            let seconds = of_value(inner)?;
            let nanos = members.next().and_then(|(_, nanos)| spelling::number(&nanos[..nanos.len().min(9)]));
            Some(Written { clock: seconds.clock + nanos.unwrap_or(0) / 1000, ..seconds })
        }
        _ => None,
    }
}

/// The time at `path`, if that starts with `key`. A point in a path may stand between two keys, or inside one.
fn below(key: &[u8], field: Field<'_>, path: &[u8], named: bool, context: &Context) -> Option<Written> {
    match (path.strip_prefix(key)?, field) {
        ([], _) => of_field(field, named, context).map(|written| in_zone_of(key, written)),
        ([b'.', rest @ ..], Field::Json(_)) => inside(&text_of(field), rest, named, context),
        _ => None,
    }
}

fn inside(object: &[u8], path: &[u8], named: bool, context: &Context) -> Option<Written> {
    json::members(object).find_map(|(key, value)| below(&key, Field::Json(value), path, named, context))
}

pub(super) fn at_key(record: &Record<'_>, path: &[u8]) -> Option<Written> {
    let mut found = None;
    let _ = record.fields(&mut |key, field| {
        found = below(key, field, path, true, record.context);
        if found.is_some() { Break(()) } else { Continue(()) }
    });
    found
}

/// The time under the surest key. It looks no further than the first whose rank is `enough`.
#[inline]
pub(super) fn best(record: &Record<'_>, enough: Rank) -> Option<(Rank, Written)> {
    // A later record may be another program's, with the surest key of all.
    let enough = if memchr::memchr(b'@', record.text).is_some() { Rank::BEST } else { enough };
    let (mut best, mut date, mut clock, mut zone) = (None::<(Rank, Written)>, Vec::new(), Vec::new(), Vec::new());
    let _ = record.fields(&mut |key, field| {
        let found = match (rank(key), field) {
            (Some((rank, _)), _) if best.is_some_and(|(best, _)| best <= rank) => None,
            (Some((rank, "")), _) => {
                let found = of_field(field, false, record.context).map(|written| in_zone_of(key, written));
                match rank {
                    Rank::DATE if found.is_none() => date = text_of(field).into(),
                    Rank::TIME if found.is_none() => clock = text_of(field).into(),
                    _ => {}
                }
                Some(rank).zip(found)
            }
            (Some((rank, paths)), Field::Json(object @ [b'{', ..])) => {
                Some(rank).zip(paths.split(' ').find_map(|path| inside(object, path.as_bytes(), false, record.context)))
            }
            // AWS's findings have no other time.
            (None, _)
                if key.eq_ignore_ascii_case(b"updatedAt")
                    && record.text.get(2..15).is_some_and(|first| first.eq_ignore_ascii_case(b"schemaVersion")) =>
            {
                Some(Rank::DATE).zip(of_field(field, false, record.context)).filter(|_| best.is_none())
            }
            // The audit log has `msg=audit(1767323045.123:4)`.
            (None, Field::Text(text)) if let Some(count) = text.strip_prefix(b"audit(") => {
                spelling::since_1970(count, true).map(|(micros, _)| (Rank::BEST, Written::since_1970(micros)))
            }
            (None, _) if matches!(key, b"tz" | b"timezone") => {
                zone = text_of(field).into();
                None
            }
            _ => None,
        };
        best = found.or(best);
        if best.is_some_and(|(rank, _)| rank <= enough) { Break(()) } else { Continue(()) }
    });
    if date.is_empty() || clock.is_empty() || best.is_some_and(|(rank, _)| rank <= Rank::TIME) {
        return best;
    }
    // The format of `#Fields:` lines has its times in UTC.
    let is_utc = record.style.table.as_ref().is_some_and(Table::is_by_directive);
    let whole = [&date[..], &clock, if is_utc { b"Z" } else { &zone }].join(&b' ');
    of_text(&whole, false, record.context).map(|written| (Rank::TIME, written)).or(best)
}

impl Record<'_> {
    /// The rank of the surest key that has a time.
    pub(crate) fn best_rank(&self) -> Option<Rank> {
        best(self, Rank::BEST).map(|(rank, _)| rank)
    }
}

/// The column of `row` that is likeliest to have its event's time: one whose name says that it is a time, or else the first.
pub fn time_column(row: &Record<'_>) -> Option<String> {
    let mut columns = Vec::new();
    let _ = row.fields(&mut |key, field| {
        let (name, text) = (String::from_utf8_lossy(key), text_of(field));
        let lower = name.to_ascii_lowercase();
        let says_so =
            lower.contains("time") || lower.contains("date") || lower.ends_with("_at") || lower.ends_with("_ts");
        let is_count = text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        let is_of_other_thing = ["expir", "birth", "born", "due", "valid"].iter().any(|word| lower.contains(word));
        if of_text(&text, false, row.context).is_some() && (says_so || !is_count) && !is_of_other_thing {
            columns.push((says_so, name.into_owned()));
        }
        Continue(())
    });
    columns.into_iter().min_by_key(|(says_so, _)| !says_so).map(|(_, name)| name)
}
