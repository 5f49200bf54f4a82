//! The numbers, texts and streams that a block of the column codec is laid out in.

use crate::entropy::{Coder, Decoder, Encoder};

/// Seven bits to a byte, lowest first.
pub fn put_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 128 {
        out.push(number as u8 | 128);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn take_number(input: &mut &[u8]) -> Option<usize> {
    let len = 1 + input.iter().take(4).position(|&byte| byte < 128)?;
    Some(input.split_off(..len)?.iter().rev().fold(0, |number, byte| number << 7 | usize::from(byte & 127)))
}

fn put_section(out: &mut Vec<u8>, section: &[u8]) {
    put_number(out, section.len());
    out.extend_from_slice(section);
}

fn take_section<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(input)?;
    input.split_off(..len)
}

pub fn put_text(out: &mut Vec<u8>, text: &[u8], level: i32) -> Option<()> {
    put_number(out, text.len());
    put_section(out, &zstd::bulk::compress(text, level).ok()?);
    Some(())
}

pub fn take_text(input: &mut &[u8], max_len: usize) -> Option<Vec<u8>> {
    let len = take_number(input).filter(|&len| len <= max_len)?;
    zstd::bulk::decompress(take_section(input)?, len).ok()
}

pub fn put_stream(out: &mut Vec<u8>, coder: impl Coder<Range = Encoder>) {
    let (words, plain) = coder.into_range().finish();
    put_section(out, &words);
    put_section(out, &plain);
}

/// Gives a coder for about `size` symbols.
pub fn take_stream<'a, C: Coder<Range = Decoder<'a>>>(input: &mut &'a [u8], size: usize) -> Option<C> {
    Some(C::new(Decoder::new(take_section(input)?, take_section(input)?), size))
}
