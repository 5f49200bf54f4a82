//! What a block of logs opens with, whichever way its items are coded: its pieces and its words.

use crate::entropy::{Coder, Decoder, Encoder};
use crate::filter::BlockFilter;
use crate::layout::Layout;
use crate::level::Effort;
use crate::sections::{put_number, put_section, take_number, take_section};
use crate::split::{Split, split};
use crate::value::{HEX, IPV4};
use crate::words::{self, Words};

pub struct Dictionaries {
    pub layout: Layout,
    pub words: Words,
    /// With the one that stands before the first line.
    pub item_count: usize,
    has_hex: bool,
}

fn max_items(len: usize) -> usize {
    len / 4 + 4096
}

impl Dictionaries {
    /// Splits `block`, and adds its dictionaries to `out`. `None` means that it is too unlike a log.
    pub fn write<C: Coder<Range = Encoder>>(block: &[u8], effort: &Effort, out: &mut Vec<u8>) -> Option<Split> {
        let split = split(block, max_items(block.len()))?;
        let mut numbers = C::new(Encoder::new(), split.words.len());
        let shapes = words::encode(&mut numbers, block, &split.words, &split.word_groups);
        out.push(split.items.iter().fold(false, |found, item| found | (HEX..IPV4).contains(&item.value().form)).into());
        put_number(out, split.items.len());
        put_number(out, split.words.len());
        for text in [split.layout.stored_text(), &shapes] {
            put_number(out, text.len());
            put_section(out, &zstd::bulk::compress(text, effort.dictionary_level(text.len(), block.len())).ok()?);
        }
        put_section(out, &numbers.into_range().finish());
        Some(split)
    }

    /// Takes those of a block of `len` bytes from the front of `input`.
    pub fn read<'a, C: Coder<Range = Decoder<'a>>>(input: &mut &'a [u8], len: usize) -> Option<Self> {
        let has_hex = *input.split_off_first()? != 0;
        let item_count = take_number(input).filter(|count| (1..=max_items(len)).contains(count))?;
        let word_count = take_number(input).filter(|&count| count < item_count)?;
        let mut text = || {
            let text_len = take_number(input).filter(|&text_len| text_len <= 2 * len + item_count)?;
            zstd::bulk::decompress(take_section(input)?, text_len).ok()
        };
        let (layout, shapes) = (Layout::from_stored_text(&text()?)?, text()?);
        let mut numbers = C::new(Decoder::new(take_section(input)?)?, word_count);
        Some(Self { layout, words: words::decode(&mut numbers, &shapes, word_count, len)?, item_count, has_hex })
    }

    pub fn filter(&self) -> BlockFilter {
        BlockFilter::new(&self.layout, &self.words, self.has_hex)
    }
}
