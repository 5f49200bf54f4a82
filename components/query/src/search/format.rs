//! Spells records and their fields: on one line, as JSON, and as cells.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use logbale_records::{Field, Record, SEVERITIES, TEXT_KEY, json};
use serde::de::IgnoredAny;

use super::Fields;
use super::kql::Subject;

fn joined(text: &[u8], gap: &[u8]) -> Vec<u8> {
    if memchr::memchr(b'\n', text).is_none() {
        return text.to_vec();
    }
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(gap)
}

/// The record as it was logged, but for the line breaks and indentation inside a JSON value. A line break in a cell becomes a space.
pub(super) fn on_one_line(record: &Record<'_>) -> Vec<u8> {
    joined(record.text, if record.is_json { b"" } else { b" " })
}

/// Bytes that are not UTF-8 are replaced.
pub fn json_string(text: &[u8]) -> Vec<u8> {
    serde_json::to_vec(&String::from_utf8_lossy(text)).expect("plain data always encodes")
}

/// `json` on one line. If it is malformed, it becomes a string.
pub(super) fn valid_json(json: &[u8]) -> Vec<u8> {
    let line = String::from_utf8_lossy_owned(joined(json, b""));
    let is_valid = serde_json::from_str::<IgnoredAny>(&line).is_ok();
    if is_valid { line.into_bytes() } else { json_string(json::string(json).as_deref().unwrap_or(json)) }
}

/// The JSON object with these keys and values.
pub fn object<K: AsRef<[u8]>>(members: impl IntoIterator<Item = (K, Vec<u8>)>) -> Vec<u8> {
    let members: Vec<_> =
        members.into_iter().map(|(key, value)| [json_string(key.as_ref()), value].join(&b':')).collect();
    [&b"{"[..], &members.join(&b','), b"}"].concat()
}

/// `names`, with a number after each that is the same as an earlier one in any letter case.
pub fn distinct_names(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let distinct = |name: String| {
        let mut names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
        names.find(|name| taken.insert(name.to_ascii_lowercase())).unwrap_or_default()
    };
    names.into_iter().map(distinct).collect()
}

/// Several values of one key are an array.
pub fn one_value(mut values: Vec<Vec<u8>>) -> Vec<u8> {
    match values.len() {
        0 | 1 => values.pop().unwrap_or_else(|| b"null".to_vec()),
        _ => [&b"["[..], &values.join(&b','), b"]"].concat(),
    }
}

/// The `fields` of a record, as a JSON object.
pub(super) fn fields(subject: &Subject<'_>, fields: &Fields) -> Vec<u8> {
    let record = subject.record;
    if let Fields::Named(paths) = fields {
        return object(paths.iter().map(|(name, path)| (name, one_value(subject.json_at(path)))));
    }
    if record.is_json
        && !record.has_patterns()
        && let whole = valid_json(record.text)
        && whole.starts_with(b"{")
    {
        return whole;
    }
    // Most readers of JSON keep only one value of a key.
    let (mut places, mut members) = (HashMap::new(), Vec::<(Vec<u8>, Vec<Vec<u8>>)>::new());
    let mut add = |key: &[u8], field: Field<'_>| {
        let place = *places.entry(key.to_vec()).or_insert(members.len());
        members.extend((place == members.len()).then(|| (key.to_vec(), Vec::new())));
        members[place].1.push(match field {
            Field::Json(json) => valid_json(json),
            Field::Text(text) if json::is_number(text) => text.to_vec(),
            Field::Text(text) => json_string(text),
            Field::Severity(level) => json_string(SEVERITIES[usize::from(level)][0].as_bytes()),
        });
        ControlFlow::Continue(())
    };
    if !record.is_json {
        let _ = add(TEXT_KEY, Field::Json(&json_string(record.text)));
    }
    let _ = record.fields(&mut add);
    object(members.into_iter().map(|(key, values)| (key, one_value(values))))
}

/// What a JSON `value` is in a table: a string's text, nothing for null, and otherwise its spelling.
pub fn cell(value: &[u8]) -> Cow<'_, [u8]> {
    json::string(value).unwrap_or(Cow::Borrowed(if value == b"null" { b"" } else { value }))
}

/// Adds a row of CSV to `out`. A cell that a spreadsheet would take for a formula gets a `'` before it.
pub fn write_csv<C: AsRef<[u8]>>(out: &mut Vec<u8>, cells: impl IntoIterator<Item = C>) {
    let start = out.len();
    for (index, cell) in cells.into_iter().enumerate() {
        let cell = cell.as_ref();
        let opens_formula = matches!(cell.trim_ascii_start().first(), Some(b'=' | b'+' | b'-' | b'@'))
            || matches!(cell.first(), Some(b'\t' | b'\r'));
        // Where the separator is a semicolon or a tab, what follows one would be a cell of its own.
        let quote = cell.iter().any(|byte| b",;\t\"\r\n".contains(byte)).then_some(b'"');
        out.extend((index > 0).then_some(b',').into_iter().chain(quote));
        out.extend((opens_formula && cell != b"-" && !json::is_number(cell)).then_some(b'\''));
        for part in cell.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(part);
            out.extend(part.last().filter(|&&last| last == b'"'));
        }
        out.extend(quote);
    }
    // A reader passes over an empty line.
    out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
}
