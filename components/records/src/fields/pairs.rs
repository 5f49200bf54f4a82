//! `key=value` pairs, as logfmt has them, and wherever else in a line they stand.

use std::ops::ControlFlow;

use super::{Field, Visit, quoted_len};
use crate::json;

const MAX_KEY_LEN: usize = 128;

fn is_in_key(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'@' | 0x80..)
}

pub fn opens_with_pair(text: &[u8]) -> bool {
    let len = text.iter().take(MAX_KEY_LEN).take_while(|&&byte| is_in_key(byte)).count();
    len > 0 && text.get(len) == Some(&b'=')
}

/// The key that `before` ends with. One inside a URL or a longer word is none.
fn key_of(before: &[u8]) -> Option<&[u8]> {
    let len = before.iter().rev().take(MAX_KEY_LEN).take_while(|&&byte| is_in_key(byte)).count();
    let (rest, key) = before.split_at(before.len() - len);
    let starts_word = rest.last().is_none_or(|sign| b" \t,;|([{>'".contains(sign));
    (!matches!(key.first()?, b'-' | b'.') && starts_word).then_some(key)
}

/// The length of the unquoted value that `text` opens with. It leaves out the punctuation of a list that the pair is in.
fn bare_len(text: &[u8], is_in_quotes: bool) -> usize {
    let ends = |&at: &usize| match text[at] {
        b' ' | b'\t' => true,
        b',' | b';' | b'|' => matches!(text.get(at + 1), None | Some(b' ')) || opens_with_pair(&text[at + 1..]),
        _ => false,
    };
    let value = &text[..(0..text.len()).find(ends).unwrap_or(text.len())];
    let is_stray = |byte: &&u8| match byte {
        b')' => !value.contains(&b'('),
        b']' => !value.contains(&b'['),
        b'}' => !value.contains(&b'{'),
        b'\'' => is_in_quotes,
        _ => false,
    };
    value.len() - value.iter().rev().take(4).take_while(is_stray).count()
}

/// In CEF and LEEF a value goes on, spaces and all, up to the next key.
fn spaced_len(text: &[u8]) -> usize {
    memchr::memchr2_iter(b' ', b'\t', text).find(|&at| opens_with_pair(&text[at + 1..])).unwrap_or(text.len())
}

pub fn fields(line: &[u8], visit: Visit<'_>) -> ControlFlow<()> {
    let is_spaced = line.starts_with(b"CEF:")
        || line.starts_with(b"LEEF:")
        || matches!(line, [b'0'..=b'2', b'|', ..] | [b'1' | b'2', b'.', b'0', b'|', ..]);
    let (mut rest, mut is_in_quotes) = (line, false);
    while let Some(sign) = memchr::memchr(b'=', rest) {
        let (before, after) = (&rest[..sign], &rest[sign + 1..]);
        rest = after;
        let Some(key) = key_of(before).filter(|_| after.first() != Some(&b'=')) else { continue };
        let quoted = matches!(after.first(), Some(b'"' | b'\'')).then(|| quoted_len(after)).flatten();
        let len = quoted.unwrap_or_else(|| if is_spaced { spaced_len(after) } else { bare_len(after, is_in_quotes) });
        let (value, unquoted) = (&after[..len], quoted.map(|len| &after[1..len - 1]));
        visit(key, Field::Text(json::string(value).as_deref().or(unquoted).unwrap_or(value)))?;
        // The audit log has a list of pairs inside single quotes.
        if after.starts_with(b"'") && unquoted.is_some_and(opens_with_pair) {
            is_in_quotes = true;
        } else {
            rest = &after[len..];
        }
    }
    ControlFlow::Continue(())
}
