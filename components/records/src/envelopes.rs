//! JSON objects that carry many events, with what they have in common. Each event is written out as an object of its own.

use std::io;
use std::rc::Rc;

use crate::json::{self, member, skip_space};

/// Deeper values of an attribute stay as OpenTelemetry spells them.
const MAX_DEPTH: u32 = 32;

/// An envelope is one record if its events, each with what they share, would be this many times as long as it is.
const MAX_GROWTH: usize = 200;

/// How each kind's first key starts, the key of its array of events, and a key that its first event must have.
const CARRIERS: [(&[&str], &str, Option<&str>); 6] = [
    // CloudWatch Logs, AWS Config, Microsoft Graph, and what AWS's command line prints of logs and of CloudTrail.
    (&["messageType\"", "owner\"", "logGroup", "logStream", "logEvents\"", "subscriptionFilters\""], "logEvents", None),
    (&["fileVersion\""], "configurationItems", None),
    (&["@odata.context\""], "value", None),
    (&["events\""], "events", Some("ingestionTime")),
    (&["Events\""], "Events", Some("EventId")),
    (&["version\""], "Records", None),
];

type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// Gives each event to `emit`, if `object` is an envelope, and says whether it had any.
#[inline]
pub fn unpack(object: &[u8], emit: Emit<'_>) -> io::Result<bool> {
    // Going through every record's keys would slow every search, and an envelope opens with one of its own.
    let first = &object[skip_space(object, 1)..];
    let opens_with = |key: &str| first.get(1..).is_some_and(|first| first.starts_with(key.as_bytes()));
    if opens_with("resourceLogs\"") || opens_with("resource_logs\"") {
        return open_telemetry(object, emit);
    }
    match CARRIERS.iter().find(|(first_keys, ..)| first_keys.iter().any(|key| opens_with(key))) {
        Some(&(_, array, mark)) => carrier(object, array, mark, emit),
        None => Ok(false),
    }
}

/// The objects in the array that the first of `names` gives.
fn objects<'a>(object: &'a [u8], names: &[&str]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let array = names.iter().find_map(|name| member(object, name)).filter(|array| array[0] == b'[');
    json::parts(array.unwrap_or_default()).filter(|element| element[0] == b'{')
}

/// Each key, as it is spelled, with its value.
fn spelled_members(object: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut parts = json::parts(object);
    std::iter::from_fn(move || parts.next().zip(parts.next()))
}

/// Starts a member of the object that `out` ends in.
fn write_key(out: &mut Vec<u8>, key: &[u8]) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    out.extend_from_slice(key);
    out.push(b':');
}

fn carrier(envelope: &[u8], array: &str, mark: Option<&str>, emit: Emit<'_>) -> io::Result<bool> {
    if !objects(envelope, &[array]).next().is_some_and(|first| mark.is_none_or(|mark| member(first, mark).is_some())) {
        return Ok(false);
    }
    let common: Vec<_> = spelled_members(envelope)
        .filter(|(key, _)| json::string(key).is_none_or(|key| *key != *array.as_bytes()))
        .collect();
    let shared: usize = common.iter().map(|(key, value)| key.len() + value.len()).sum();
    if shared * objects(envelope, &[array]).count() > MAX_GROWTH * envelope.len() {
        return Ok(false);
    }
    let mut out = Vec::new();
    for event in objects(envelope, &[array]) {
        out.clear();
        out.push(b'{');
        for (key, value) in spelled_members(event).chain(common.iter().copied()) {
            write_key(&mut out, key);
            out.extend_from_slice(value);
        }
        out.push(b'}');
        emit(&out)?;
    }
    Ok(!out.is_empty())
}

/// `,"name":{...}`, if `parent` has such an object.
fn shared_object(parent: &[u8], name: &str) -> Vec<u8> {
    let Some(object) = member(parent, name).filter(|object| object[0] == b'{') else { return Vec::new() };
    let mut out = format!(",\"{name}\":{{").into_bytes();
    write_members(&mut out, object);
    out.push(b'}');
    out
}

fn open_telemetry(envelope: &[u8], emit: Emit<'_>) -> io::Result<bool> {
    let mut records = Vec::new();
    for resource in objects(envelope, &["resourceLogs", "resource_logs"]) {
        let of_resource: Rc<[u8]> = shared_object(resource, "resource").into();
        for scope in objects(resource, &["scopeLogs", "scope_logs", "instrumentationLibraryLogs"]) {
            let shared = [of_resource.clone(), shared_object(scope, "scope").into()];
            records.push((shared, objects(scope, &["logRecords", "log_records"]).collect::<Vec<_>>()));
        }
    }
    let growth = records.iter().map(|([resource, scope], records)| (resource.len() + scope.len()) * records.len());
    if growth.sum::<usize>() > MAX_GROWTH * envelope.len() {
        return Ok(false);
    }
    let mut out = Vec::new();
    for (shared, record) in
        records.iter().flat_map(|(shared, records)| records.iter().map(move |record| (shared, record)))
    {
        out.clear();
        out.push(b'{');
        write_members(&mut out, record);
        for object in shared.iter().filter(|object| !object.is_empty()) {
            out.extend_from_slice(&object[usize::from(out.len() == 1)..]);
        }
        out.push(b'}');
        emit(&out)?;
    }
    Ok(!out.is_empty())
}

/// With its attributes as keys, and its body as a plain value.
fn write_members(out: &mut Vec<u8>, object: &[u8]) {
    for (key, value) in spelled_members(object) {
        write_key(out, key);
        match key {
            b"\"attributes\"" if value[0] == b'[' => write_pairs(out, value, 0),
            b"\"body\"" => write_value(out, value, 0),
            _ => out.extend_from_slice(value),
        }
    }
}

fn write_pairs(out: &mut Vec<u8>, pairs: &[u8], depth: u32) {
    out.push(b'{');
    for pair in json::parts(pairs) {
        write_key(out, member(pair, "key").filter(|key| key[0] == b'"').unwrap_or(b"\"\""));
        write_value(out, member(pair, "value").unwrap_or(b"null"), depth + 1);
    }
    out.push(b'}');
}

/// A value comes wrapped in an object whose one key names its type.
fn write_value(out: &mut Vec<u8>, wrapped: &[u8], depth: u32) {
    let Some((kind, value)) = json::members(wrapped).next().filter(|_| depth < MAX_DEPTH) else {
        return out.extend_from_slice(wrapped);
    };
    let values = member(value, "values").unwrap_or_default();
    match &*kind {
        b"kvlistValue" | b"kvlist_value" => write_pairs(out, values, depth),
        b"arrayValue" | b"array_value" => {
            out.push(b'[');
            for (index, element) in json::parts(values).enumerate() {
                out.extend((index > 0).then_some(b','));
                write_value(out, element, depth + 1);
            }
            out.push(b']');
        }
        kind if kind.ends_with(b"alue") => out.extend_from_slice(value),
        _ => out.extend_from_slice(wrapped),
    }
}
