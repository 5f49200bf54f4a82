//! The streams of a block whose items are coded in order.

use super::render::render;
use super::{Model, Runs};
use crate::dictionaries::Dictionaries;
use crate::entropy::{Coder, Decoder, Encoder};
use crate::layout::Item;
use crate::level::Effort;
use crate::sections::{put_section, take_section};
use crate::window::Window;

/// `None` means that the block is too unlike a log.
pub fn encode<C: Coder<Range = Encoder>>(block: &[u8], effort: &Effort) -> Option<Vec<u8>> {
    let mut out = vec![effort.trusted];
    let mut split = Dictionaries::write::<C>(block, effort, &mut out)?;
    let item_count = split.items.len();
    let coder = C::new(Encoder::new(), item_count);
    let model = Model::new(coder, Runs::new(), &mut split.layout, &mut split.items, &split.word_groups, effort.trusted);
    let (items, mut runs) = model.for_encoding().code()?;
    let mut lengths = C::new(Encoder::new(), item_count / 16);
    runs.code(&mut lengths, 2 * item_count)?;
    put_section(&mut out, &lengths.into_range().finish());
    put_section(&mut out, &items.finish());
    Some(out)
}

/// `input` is what follows the dictionaries.
pub fn decode<'a, C: Coder<Range = Decoder<'a>>>(
    Dictionaries { mut layout, words, item_count, .. }: Dictionaries,
    trusted: u8,
    mut input: &'a [u8],
    window: Window<'_>,
) -> Option<()> {
    let mut runs = Runs::new();
    runs.code(&mut C::new(Decoder::new(take_section(&mut input)?)?, item_count / 16), 2 * item_count)?;
    let mut items = vec![Item::default(); item_count];
    let coder = C::new(Decoder::new(take_section(&mut input)?)?, item_count);
    Model::new(coder, runs, &mut layout, &mut items, &words.groups, trusted).code()?;
    render(&layout, &words, &items[1..], window)
}
