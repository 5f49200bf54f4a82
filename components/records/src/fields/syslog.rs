//! What a carrier puts before a program's line: the headers of syslog, by RFC 3164 and 5424, and of container runtimes.

use std::ops::ControlFlow::{self, Continue};

use super::{Field, Visit, is_iso_time, pairs, quoted_len, split_word};
use crate::time::{is_level, month};

/// Each severity's names, with the usual one first.
pub const SEVERITIES: [&[&str]; 8] = [
    &["emerg", "emergency"],
    &["alert"],
    &["crit", "critical"],
    &["err", "error"],
    &["warning", "warn"],
    &["notice"],
    &["info", "informational"],
    &["debug"],
];

/// The priority that `line` opens with, as in `<34>`, and the rest.
#[inline]
fn split_priority(line: &[u8]) -> Option<(u8, &[u8])> {
    let len = line.strip_prefix(b"<")?.iter().take(4).position(|&byte| byte == b'>')?;
    Some((str::from_utf8(&line[1..len + 1]).ok()?.parse().ok()?, &line[len + 2..]))
}

/// `line` without its priority and version.
#[inline]
pub fn without_priority(line: &[u8]) -> &[u8] {
    split_priority(line).map_or(line, |(_, rest)| rest.strip_prefix(b"1 ").unwrap_or(rest))
}

/// What follows the time that `text` opens with, if it is spelt as syslog has it.
fn after_time(text: &[u8]) -> Option<&[u8]> {
    let (first, mut rest) = split_word(text);
    if is_iso_time(first) {
        return Some(rest);
    }
    month(first)?;
    // A day, perhaps a year, and a clock.
    for _ in 0..3 {
        let word;
        (word, rest) = split_word(rest);
        if word.get(2) == Some(&b':') {
            return Some(rest);
        }
    }
    None
}

fn is_host(word: &[u8]) -> bool {
    word.last().is_some_and(u8::is_ascii_alphanumeric)
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(byte))
        && !(word.iter().all(u8::is_ascii_uppercase) && is_level(word))
}

/// The program and process in a tag such as `sshd[41]:`.
fn split_tag(word: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    match word.strip_suffix(b":").unwrap_or(word) {
        [inner @ .., b']'] => {
            memchr::memrchr(b'[', inner).filter(|&at| at > 0).map(|at| (&inner[..at], Some(&inner[at + 1..])))
        }
        name => (name.len() < word.len() && !name.is_empty()).then_some((name, None)),
    }
}

/// Visits the header's fields, and gives the rest of the line.
pub fn fields<'a>(line: &'a [u8], visit: Visit<'_>) -> ControlFlow<(), &'a [u8]> {
    let priority = split_priority(line);
    if let Some((priority, rest)) = priority {
        visit(b"severity", Field::Severity(priority % 8))?;
        if let Some(header) = rest.strip_prefix(b"1 ") {
            return rfc_5424(split_word(header).1, visit);
        }
    }
    let line = priority.map_or(line, |(_, rest)| rest);
    let Some(header) = after_time(line) else { return Continue(line) };
    let (first, after_first) = split_word(header);
    let (second, after_second) = split_word(after_first);
    // Many programs open their own lines with an ISO time, so after one it takes both a host and a tag.
    let is_sure = priority.is_some() || line[0].is_ascii_alphabetic();
    let (host, tag, rest) = match (first, split_tag(first), split_tag(second)) {
        (b"stdout" | b"stderr", ..) if matches!(second, b"F" | b"P") => {
            visit(b"stream", Field::Text(first))?;
            return Continue(after_second);
        }
        (_, Some(tag), _) if is_sure => (None, Some(tag), after_first),
        (host, _, Some(tag)) if is_host(host) => (Some(host), Some(tag), after_second),
        (host, ..) if is_sure && is_host(host) => (Some(host), None, after_first),
        _ => return Continue(line),
    };
    let (program, process) = tag.unzip();
    for (key, value) in [("hostname", host), ("appname", program), ("procid", process.flatten())] {
        value.map_or(Continue(()), |value| visit(key.as_bytes(), Field::Text(value)))?;
    }
    Continue(rest)
}

fn rfc_5424<'a>(mut rest: &'a [u8], visit: Visit<'_>) -> ControlFlow<(), &'a [u8]> {
    for key in ["hostname", "appname", "procid", "msgid"] {
        let (value, after) = split_word(rest);
        // Some devices leave out the rest of the header.
        if pairs::opens_with_pair(value) {
            break;
        }
        rest = after;
        if !matches!(value, b"-" | b"") {
            visit(key.as_bytes(), Field::Text(value))?;
        }
    }
    // Structured data, whose values are quoted and may hold a bracket.
    while rest.first() == Some(&b'[') {
        let mut end = 0;
        while let Some(&byte) = rest.get(end).filter(|&&byte| byte != b']') {
            end += if byte == b'"' { quoted_len(&rest[end..]).unwrap_or(rest.len() - end) } else { 1 };
        }
        pairs::fields(&rest[..end], visit)?;
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    Continue(crate::without_bom(rest.strip_prefix(b"- ").unwrap_or(rest).trim_ascii_start()))
}
