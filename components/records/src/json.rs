//! Walks JSON text without building anything. It follows quotes and brackets, and takes any other word for a scalar.

use std::borrow::Cow;

use wide::u8x32;

/// Why a value has no end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unclosed {
    /// At this position is a line feed that may not be crossed, or something that is no value.
    Malformed(usize),
    AtTextEnd,
}

#[inline]
pub fn skip_space(text: &[u8], from: usize) -> usize {
    from + text[from..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count()
}

/// The end of the object or array that opens at `start`. `may_cross` is asked of each line feed outside a string.
#[inline]
pub fn container_end(text: &[u8], start: usize, may_cross: impl Fn(usize) -> bool) -> Result<usize, Unclosed> {
    let (mut depth, mut in_string, mut escapes_next) = (0usize, false, false);
    for at in (start..text.len()).step_by(64) {
        let mut padded = [0; 64];
        let chunk = text[at..].first_chunk::<64>().unwrap_or_else(|| {
            padded[..text.len() - at].copy_from_slice(&text[at..]);
            &padded
        });
        let halves: [u8x32; 2] = std::array::from_fn(|half| u8x32::from_array(chunk.as_chunks().0[half]));
        let find = |ignored_bits: u8, byte: u8| {
            let [low, high] = halves
                .map(|half| u64::from((half | u8x32::splat(ignored_bits)).simd_eq(u8x32::splat(byte)).to_bitmask()));
            high << 32 | low
        };
        let mut escaped = u64::from(std::mem::take(&mut escapes_next));
        let mut backslashes = find(0, b'\\') & !escaped;
        while backslashes != 0 {
            let first = backslashes.isolate_lowest_one();
            (escaped, escapes_next) = (escaped | first << 1, first >> 63 == 1);
            backslashes &= !(first | first << 1);
        }
        // Each bit becomes the parity of the quotes up to it.
        let quotes = find(0, b'"') & !escaped ^ u64::from(in_string);
        let strings = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift);
        in_string = strings >> 63 == 1;
        let (opens, line_ends) = (find(0x20, b'{'), find(0, b'\n'));
        let mut events = (opens | find(0x20, b'}')) & !strings | line_ends;
        while events != 0 {
            let place = events.trailing_zeros();
            events &= events - 1;
            if line_ends >> place & 1 == 0 {
                depth = (depth + 2 * (opens >> place & 1) as usize).saturating_sub(1);
                if depth == 0 {
                    return Ok(at + place as usize + 1);
                }
            } else if strings >> place & 1 == 1 || !may_cross(at + place as usize) {
                return Err(Unclosed::Malformed(at + place as usize));
            }
        }
    }
    Err(Unclosed::AtTextEnd)
}

/// The end of the value that starts at `start`. `may_cross` is as for [`container_end`].
#[inline]
pub fn value_end(text: &[u8], start: usize, may_cross: impl Fn(usize) -> bool) -> Result<usize, Unclosed> {
    match *text.get(start).ok_or(Unclosed::AtTextEnd)? {
        b'{' | b'[' => container_end(text, start, may_cross),
        b'"' => {
            let mut at = start + 1;
            loop {
                at += memchr::memchr3(b'"', b'\\', b'\n', &text[at..]).ok_or(Unclosed::AtTextEnd)?;
                match text[at..] {
                    [b'"', ..] => return Ok(at + 1),
                    [b'\n', ..] => return Err(Unclosed::Malformed(at)),
                    [_, b'"' | b'\\', ..] => at += 2,
                    _ => at += 1,
                }
            }
        }
        _ => match text[start..].iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' ')) {
            Some(0) => Err(Unclosed::Malformed(start)),
            len => len.map(|len| start + len).ok_or(Unclosed::AtTextEnd),
        },
    }
}

/// The values in an array, or the keys and values in an object, as they are spelled. It stops at what is malformed.
#[inline]
pub fn parts(container: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut at = container.len().min(1);
    std::iter::from_fn(move || {
        let start = skip_space(container, at);
        let end = value_end(container, start, |_| true).ok()?;
        at = skip_space(container, end);
        at += usize::from(matches!(container.get(at), Some(b',' | b':')));
        Some(&container[start..end])
    })
}

/// Each key of an object, unescaped, with its value as it is spelled.
#[inline]
pub fn members(object: &[u8]) -> impl Iterator<Item = (Cow<'_, [u8]>, &[u8])> {
    let mut parts = parts(if object.first() == Some(&b'{') { object } else { &[] });
    std::iter::from_fn(move || Some((string(parts.next()?)?, parts.next()?)))
}

/// The content of `value` if it is a string. One whose escapes are malformed is given as it is spelled.
#[inline]
pub fn string(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    let content = value.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let unescaped =
        content.contains(&b'\\').then(|| serde_json::from_slice::<serde_bytes::ByteBuf>(value).ok()).flatten();
    Some(unescaped.map_or(Cow::Borrowed(content), |bytes| Cow::Owned(bytes.into_vec())))
}

/// Where the valid object starts that `line` ends with.
pub fn last_object(line: &[u8]) -> Option<usize> {
    /// Each try may read to the end of the line.
    const MAX_TRIES: usize = 32;
    let line = line.trim_ascii_end();
    if line.last() != Some(&b'}') {
        return None;
    }
    let starts = memchr::memchr_iter(b'{', line).filter(|&at| line.get(skip_space(line, at + 1)) == Some(&b'"'));
    starts.take(MAX_TRIES).find(|&at| {
        container_end(line, at, |_| false) == Ok(line.len())
            && serde_json::from_slice::<serde::de::IgnoredAny>(&line[at..]).is_ok()
    })
}

/// The value of an object's first member that is called `name`.
pub fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    members(object).find(|(key, _)| **key == *name.as_bytes()).map(|(_, value)| value)
}

/// Whether a record's member with this `key` may carry a program's own line.
#[inline]
pub fn may_carry(key: &[u8]) -> bool {
    matches!(key, b"log" | b"message")
}

/// The object that a record's `log` or `message` has as a string, as Docker and CloudWatch carry a program's JSON.
#[inline]
pub fn carried_object(key: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let text = (value.starts_with(b"\"{") && may_carry(key)).then(|| string(value))??;
    Some(text[..container_end(&text, 0, |_| true).ok()?].to_vec())
}

/// Whether `text` is a number as JSON would spell it. One with a zero in front is more likely a code.
pub fn is_number(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    digits.last().is_some_and(u8::is_ascii_digit)
        && digits[0].is_ascii_digit()
        && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}
