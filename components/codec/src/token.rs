//! Finds where values start and end. These rules decide size and speed, never content.

use wide::u8x16;

use crate::value::{self, Value};

/// What stands at the start of a value.
pub enum Token {
    Number(Value, usize),
    Word(usize),
}

#[inline]
fn within(bytes: u8x16, first: u8, last: u8) -> u8x16 {
    let offset = bytes - u8x16::splat(first);
    offset.min(u8x16::splat(last - first)).simd_eq(offset)
}

#[inline]
fn is(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

/// The first position at or after `from` that `wanted` selects. It must select a line feed, which
/// stands for the end of the text.
#[inline]
fn find(text: &[u8], mut from: usize, wanted: impl Fn(u8x16) -> u8x16) -> usize {
    loop {
        let chunk = text[from..].first_chunk().copied().unwrap_or_else(|| last_chunk(&text[from..]));
        let found = wanted(u8x16::from_array(chunk)).to_bitmask();
        if found != 0 {
            return from + found.trailing_zeros() as usize;
        }
        from += 16;
    }
}

#[cold]
fn last_chunk(rest: &[u8]) -> [u8; 16] {
    std::array::from_fn(|index| rest.get(index).copied().unwrap_or(b'\n'))
}

#[inline]
fn word_lanes(bytes: u8x16) -> u8x16 {
    within(bytes | u8x16::splat(0x20), b'a', b'z')
        | within(bytes, b'0', b'9')
        | is(bytes, b'_')
        | is(bytes, b'-')
        | is(bytes, 0)
}

#[inline]
pub const fn is_word_byte(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0u8;
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | 0);
            byte += 1;
        }
        table
    };
    TABLE[byte as usize]
}

/// The next digit, NUL, tab or line feed: whatever ends a piece.
#[inline]
pub fn next_stop(text: &[u8], from: usize) -> usize {
    find(text, from, |bytes| within(bytes, b'0', b'9') | within(bytes, b'\t', b'\n') | is(bytes, 0))
}

/// The end of the tab-separated field that starts at `from`.
#[inline]
pub fn field_end(text: &[u8], from: usize) -> usize {
    find(text, from, |bytes| within(bytes, b'\t', b'\n'))
}

/// The closing quote of the string whose content starts at `from`, if no digit or escape comes first.
#[inline]
pub fn plain_string_end(text: &[u8], from: usize) -> Option<usize> {
    let end =
        find(text, from, |bytes| within(bytes, b'0', b'9') | is(bytes, b'\n') | is(bytes, b'"') | is(bytes, b'\\'));
    (text.get(end) == Some(&b'"')).then_some(end)
}

/// Whether `piece` ends by opening the string value of a JSON member.
#[inline]
pub fn opens_string(piece: &[u8]) -> bool {
    piece.ends_with(b"\":\"") || piece.ends_with(b"\": \"")
}

/// Where the token around the digit at `digit` starts, no earlier than `floor`.
#[inline]
pub fn token_start(text: &[u8], floor: usize, digit: usize) -> usize {
    let mut start = digit;
    while start > floor && is_word_byte(text[start - 1]) {
        start -= 1;
    }
    let escaped = start > floor && start < digit && text[start - 1] == b'\\' && text[start] != b'u';
    // A dash straight after a value separates; it is no sign.
    let separated =
        start == floor && start < digit && floor > 0 && text[start] == b'-' && is_word_byte(text[floor - 1]);
    start + usize::from(escaped || separated)
}

/// The token at `start`, if it is a value: a number, or a word with a digit in it.
#[inline]
pub fn token_at(text: &[u8], start: usize) -> Option<Token> {
    let rest = &text[start..];
    let number = value::parse(rest);
    if let Some((value, len)) = number
        && (!rest.get(len).is_some_and(|&next| is_word_byte(next)) || value.form >= value::ACCESS_TIME)
    {
        return Some(Token::Number(value, len));
    }
    let len = find(text, start, |bytes| !word_lanes(bytes)) - start;
    match number {
        Some((value, number_len)) if number_len >= len || stands_apart(&rest[..len], number_len) => {
            Some(Token::Number(value, number_len))
        }
        None if next_stop(text, start) >= start + len => None,
        _ => Some(Token::Word(extend_word(text, start, len))),
    }
}

/// Whether the number that opens `word` is a value of its own: one with a unit, or one of several.
#[inline]
fn stands_apart(word: &[u8], number_len: usize) -> bool {
    match &word[number_len..] {
        [b'-', rest @ ..] => rest.len() < 12 && rest.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-'),
        unit => matches!(
            unit,
            b"s" | b"ms"
                | b"us"
                | b"ns"
                | b"m"
                | b"h"
                | b"k"
                | b"K"
                | b"M"
                | b"G"
                | b"B"
                | b"kB"
                | b"KB"
                | b"MB"
                | b"GB"
                | b"KiB"
                | b"MiB"
                | b"GiB"
                | b"L"
        ),
    }
}

/// Takes in what a word's first run leaves out: the rest of a dotted number, or of base64.
#[inline]
fn extend_word(text: &[u8], start: usize, len: usize) -> usize {
    let word = &text[start..start + len];
    let end = match text.get(start + len) {
        Some(b'.') if word.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') => {
            let end = find(text, start + len, |bytes| !(within(bytes, b'0', b'9') | is(bytes, b'.')));
            end - usize::from(text[end - 1] == b'.')
        }
        Some(b'+' | b'/') if len >= 24 && word.iter().filter(|byte| byte.is_ascii_uppercase()).count() >= len / 4 => {
            find(text, start + len, |bytes| !(word_lanes(bytes) | is(bytes, b'+') | is(bytes, b'/')))
        }
        _ => start + len,
    };
    end - start
}
