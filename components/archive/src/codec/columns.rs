//! The log codec: split a block into items, then code its pieces, its words and its items.

use super::entropy::{Adaptive, Decoder, Encoder};
use super::layout::{Item, Layout};
use super::model::Model;
use super::{render, split, words};

fn max_items(len: usize) -> usize {
    len / 4 + 4096
}

fn table_bits(count: usize) -> u32 {
    (count.max(1).ilog2().saturating_sub(2)).clamp(10, 16)
}

fn put_number(out: &mut Vec<u8>, number: usize) {
    out.extend((number as u32).to_le_bytes());
}

fn put_section(out: &mut Vec<u8>, section: &[u8]) {
    put_number(out, section.len());
    out.extend_from_slice(section);
}

fn take_number(input: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*input.split_off(..4)?.first_chunk()?) as usize)
}

fn take_section<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(input)?;
    input.split_off(..len)
}

pub fn encode(block: &[u8], level: i32) -> Option<Vec<u8>> {
    let mut split = split::split(block, max_items(block.len()))?;
    let mut coder = Adaptive::new(Encoder::new(), table_bits(split.words.len()));
    let shapes = words::encode(&mut coder, block, &split.words, &split.word_groups);
    let numbers = coder.into_range().finish();
    let mut coder = Adaptive::new(Encoder::new(), table_bits(split.items.len()));
    Model::new(&mut coder, &mut split.layout, &mut split.items, &split.word_groups).code()?;
    let items = coder.into_range().finish();

    let mut out = Vec::new();
    put_number(&mut out, split.items.len());
    put_number(&mut out, split.words.len());
    for text in [split.layout.stored_text(), &shapes] {
        put_number(&mut out, text.len());
        let z = zstd::bulk::compress(text, level).ok()?;
        put_section(&mut out, &z);
    }
    put_section(&mut out, &numbers);
    put_section(&mut out, &items);
    Some(out)
}

pub fn decode(mut input: &[u8], len: usize) -> Option<Vec<u8>> {
    let item_count = take_number(&mut input).filter(|count| (1..=max_items(len)).contains(count))?;
    let word_count = take_number(&mut input).filter(|&count| count < item_count)?;
    let mut text = || {
        let text_len = take_number(&mut input).filter(|&text_len| text_len <= 2 * len + item_count)?;
        zstd::bulk::decompress(take_section(&mut input)?, text_len).ok()
    };
    let mut layout = Layout::from_stored_text(&text()?)?;
    let shapes = text()?;
    let mut coder = Adaptive::new(Decoder::new(take_section(&mut input)?), table_bits(word_count));
    let words = words::decode(&mut coder, &shapes, word_count, len)?;
    let mut items = vec![Item::default(); item_count];
    let mut coder = Adaptive::new(Decoder::new(take_section(&mut input)?), table_bits(item_count));
    Model::new(&mut coder, &mut layout, &mut items, &words.groups).code()?;
    render::render(&layout, &words, &items[1..], len)
}
