//! The log codec: split a block into items, then code its pieces, its words and its items.

use crate::entropy::{Coder, Decoder, Encoder};
use crate::filter::BlockFilter;
use crate::layout::{Item, Layout};
use crate::level::Effort;
use crate::model::{Model, Runs};
use crate::render::{Sink, render};
use crate::value::{HEX, IPV4};
use crate::words::Words;
use crate::{split, words};

fn max_items(len: usize) -> usize {
    len / 4 + 4096
}

fn has_hex(items: &[Item]) -> bool {
    items.iter().fold(false, |found, item| found | (HEX..IPV4).contains(&item.value().form))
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

/// `None` means that the block is too unlike a log.
pub fn encode<C: Coder<Range = Encoder>>(block: &[u8], effort: &Effort) -> Option<Vec<u8>> {
    let mut split = split::split(block, max_items(block.len()))?;
    let (item_count, word_count) = (split.items.len(), split.words.len());
    let mut numbers = C::new(Encoder::new(), word_count);
    let shapes = words::encode(&mut numbers, block, &split.words, &split.word_groups);
    let numbers = numbers.into_range().finish();
    let coder = C::new(Encoder::new(), item_count);
    let model = Model::new(coder, Runs::new(), &mut split.layout, &mut split.items, &split.word_groups, effort.trusted);
    let (items, mut runs) = model.with_reviews(effort.review_every).code()?;
    let items = items.finish();
    let mut lengths = C::new(Encoder::new(), item_count / 16);
    runs.code(&mut lengths, 2 * item_count)?;
    let lengths = lengths.into_range().finish();

    let mut out = vec![effort.trusted, has_hex(&split.items).into()];
    put_number(&mut out, item_count);
    put_number(&mut out, word_count);
    for text in [split.layout.stored_text(), &shapes] {
        put_number(&mut out, text.len());
        put_section(&mut out, &zstd::bulk::compress(text, effort.dictionary_level(text.len(), block.len())).ok()?);
    }
    for section in [numbers, lengths, items] {
        put_section(&mut out, &section);
    }
    Some(out)
}

/// A block whose pieces and words are decoded, and whose items are not yet.
pub struct Opened<'a> {
    layout: Layout,
    words: Words,
    trusted: u8,
    has_hex: bool,
    item_count: usize,
    len: usize,
    rest: &'a [u8],
}

impl<'a> Opened<'a> {
    pub fn new<C: Coder<Range = Decoder<'a>>>(mut input: &'a [u8], len: usize) -> Option<Self> {
        let (trusted, has_hex) = (*input.split_off_first()?, *input.split_off_first()? != 0);
        let item_count = take_number(&mut input).filter(|count| (1..=max_items(len)).contains(count))?;
        let word_count = take_number(&mut input).filter(|&count| count < item_count)?;
        let mut text = || {
            let text_len = take_number(&mut input).filter(|&text_len| text_len <= 2 * len + item_count)?;
            zstd::bulk::decompress(take_section(&mut input)?, text_len).ok()
        };
        let layout = Layout::from_stored_text(&text()?)?;
        let shapes = text()?;
        let words =
            words::decode(&mut C::new(Decoder::new(take_section(&mut input)?)?, word_count), &shapes, word_count, len)?;
        Some(Self { layout, words, trusted, has_hex, item_count, len, rest: input })
    }

    pub fn filter(&self) -> BlockFilter {
        BlockFilter::new(&self.layout, &self.words, self.has_hex)
    }

    pub fn decode<C: Coder<Range = Decoder<'a>>>(mut self, sink: Sink<'_>) -> Option<()> {
        let mut runs = Runs::new();
        runs.code(
            &mut C::new(Decoder::new(take_section(&mut self.rest)?)?, self.item_count / 16),
            2 * self.item_count,
        )?;
        let mut items = vec![Item::default(); self.item_count];
        let coder = C::new(Decoder::new(take_section(&mut self.rest)?)?, self.item_count);
        Model::new(coder, runs, &mut self.layout, &mut items, &self.words.groups, self.trusted).code()?;
        render(&self.layout, &self.words, &items[1..], self.len, sink)
    }
}
