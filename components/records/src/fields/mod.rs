//! The fields of a line of text. A table's rows are read by its header, and any other line by its own shape.

mod layouts;
mod pairs;
mod syslog;
mod table;

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::LazyLock;

pub(crate) use pairs::opens_with_pair;
pub use syslog::SEVERITIES;
pub(crate) use syslog::without_priority;
pub(crate) use table::{Cells, Table};

use regex::bytes::Regex;

use crate::{Record, json};

/// A terminal's colours.
static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("the pattern is valid"));

/// The field that has the whole line.
pub const TEXT_KEY: &[u8] = b"message";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Text(&'a [u8]),
    /// A JSON value, as it is spelled.
    Json(&'a [u8]),
    /// An index into [`SEVERITIES`]. The line spells neither it nor its name.
    Severity(u8),
}

/// Is given each key with its value, until it breaks off.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8], Field<'_>) -> ControlFlow<()>;

impl Record<'_> {
    /// Shows `visit` each field but a line's own [`TEXT_KEY`].
    pub fn fields(&self, visit: Visit<'_>) -> ControlFlow<()> {
        if self.is_json {
            members(self.text, visit)?;
            let carriers = json::members(if self.context.rules.patterns.is_empty() { &[] } else { self.text });
            return carriers
                .filter_map(|(key, value)| carried_line(&key, value))
                .try_for_each(|line| self.groups(line.trim_ascii_end(), visit));
        }
        self.fields_of_text(self.text, self.style.table.as_ref(), visit)
    }

    /// The fields of a program's line that the record carries as the JSON string `value`, if `key` is one for that.
    pub fn carried_fields(&self, key: &[u8], value: &[u8], visit: Visit<'_>) -> ControlFlow<()> {
        carried_line(key, value)
            .map_or(ControlFlow::Continue(()), |line| self.fields_of_text(line.trim_ascii_end(), None, visit))
    }

    fn groups(&self, text: &[u8], visit: Visit<'_>) -> ControlFlow<()> {
        for pattern in &self.context.rules.patterns {
            let Some(found) = pattern.captures(text) else { continue };
            for (name, group) in pattern.capture_names().zip(found.iter()).filter_map(|(name, group)| name.zip(group)) {
                visit(name.as_bytes(), Field::Text(group.as_bytes()))?;
            }
        }
        ControlFlow::Continue(())
    }

    fn fields_of_text(&self, text: &[u8], table: Option<&Table>, visit: Visit<'_>) -> ControlFlow<()> {
        self.groups(text, visit)?;
        match table {
            _ if self.context.unstructured => ControlFlow::Continue(()),
            Some(table) => table.fields(text, self.cells, visit),
            None if memchr::memchr(0x1b, text).is_some() => of_line(&COLOUR.replace_all(text, b""), visit),
            None => of_line(text, visit),
        }
    }
}

fn carried_line<'a>(key: &[u8], value: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    json::may_carry(key).then(|| json::string(value))?
}

fn members(object: &[u8], visit: Visit<'_>) -> ControlFlow<()> {
    json::members(object).try_for_each(|(key, value)| visit(&key, Field::Json(value)))
}

/// Where the JSON object starts that `line` has after a prefix. A cut record has no prefix.
pub(crate) fn json_after_prefix(line: &[u8]) -> Option<usize> {
    // Monolog puts an empty list after it.
    json::last_object(line.strip_suffix(b" []").unwrap_or(line))
        .filter(|&at| at == 0 || !line.trim_ascii_start().starts_with(b"{\""))
}

fn of_line(line: &[u8], visit: Visit<'_>) -> ControlFlow<()> {
    let mut message = syslog::fields(line, visit)?;
    if let Some(start) = json_after_prefix(message) {
        members(message[start..].trim_ascii_end(), visit)?;
        message = &message[..start];
    }
    let mut rest = layouts::fields(message, visit)?;
    // An export puts a time before each line, and Docker Compose a name.
    if rest.len() == message.len()
        && let (first, after) = split_word(message)
        && let Some(carried) = after.strip_prefix(b"| ").or(is_iso_time(first).then_some(after))
    {
        rest = layouts::fields(carried, visit)?;
    }
    pairs::fields(rest, visit)
}

/// The first word of `text`, and what follows the spaces after it.
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(text.iter().position(|&byte| byte == b' ').unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

fn is_iso_time(word: &[u8]) -> bool {
    matches!(word, [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..])
}

/// The length of the quoted string that `text` opens with, in which a backslash makes the next byte plain.
fn quoted_len(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(text[0], b'\\', text.get(at..)?)?;
        if text[at] == text[0] {
            return Some(at + 1);
        }
        at += 2;
    }
}
