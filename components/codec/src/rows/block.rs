//! The dictionaries and streams of a block whose items are coded in order.

use super::render::render;
use super::{Model, Runs};
use crate::entropy::{Coder, Context, Decoder};
use crate::filter::BlockFilter;
use crate::formats::Wanted;
use crate::layout::{Item, Layout, SLACK, max_items};
use crate::window::Window;
use crate::words::Words;

/// The step of the counts of words.
const GROUPS: u32 = 40;

fn take_number(input: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*input.split_off(..4)?.first_chunk()?) as usize)
}

fn take_section<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(input)?;
    input.split_off(..len)
}

fn take_stream<'a, C: Coder<Range = Decoder<'a>>>(input: &mut &'a [u8], size: usize) -> Option<C> {
    let mut stream = take_section(input)?;
    let words = take_number(&mut stream)?;
    let (words, plain) = stream.split_at_checked(4 * words)?;
    Some(C::new(Decoder::new(words, plain), size))
}

/// Gives how many words each group has.
fn read_words(coder: &mut impl Coder, shapes: &[u8], words: &mut Words) -> Option<Vec<u32>> {
    let (mut groups, mut first, mut next_shape, most) = (Vec::new(), 0, 0, words.spans.len());
    let within = |count: i64| usize::try_from(count).ok().filter(|&count| count <= most);
    for index in 0..within(coder.number(Context::new(0, GROUPS), 0))? {
        let count = within(coder.number(Context::new(1, GROUPS), 0))?;
        words.decode(coder, (index, first..first + count), shapes, &mut next_shape)?;
        groups.push(count as u32);
        first += count;
    }
    Some(groups)
}

pub fn decode<'a, C: Coder<Range = Decoder<'a>>>(
    mut input: &'a [u8],
    wanted: Wanted<'_>,
    window: Window<'_>,
) -> Option<()> {
    let (trusted, has_hex) = (*input.split_off_first()?, *input.split_off_first()? != 0);
    let item_count = take_number(&mut input).filter(|count| (1..=max_items(window.len)).contains(count))?;
    let word_count = take_number(&mut input).filter(|&count| count < item_count)?;
    let mut text = || {
        let len = take_number(&mut input).filter(|&len| len <= 2 * window.len + item_count)?;
        zstd::bulk::decompress(take_section(&mut input)?, len).ok()
    };
    let (mut layout, shapes) = (Layout::from_stored_text(&text()?)?, text()?);
    let mut words = Words::new(word_count, window.len);
    let groups = read_words(&mut take_stream::<C>(&mut input, word_count)?, &shapes, &mut words)?;
    if wanted.is_some_and(|wanted| !wanted(&BlockFilter::new(&layout, &words.text, has_hex))) {
        return Some(());
    }
    words.text.extend([0; SLACK]);
    let runs = Runs::read(&mut take_stream::<C>(&mut input, item_count / 16)?, 2 * item_count)?;
    let mut items = vec![Item::default(); item_count];
    Model::new(take_stream::<C>(&mut input, item_count)?, runs, &mut layout, &mut items, &groups, trusted).read()?;
    render(&layout, &words, &items[1..], window)
}
