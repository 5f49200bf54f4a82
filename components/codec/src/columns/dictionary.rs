//! A block's words, in parts. Each large group is a part by itself, and part 0 has all the others.

use std::ops::Range;

use crate::entropy::{Coder, Decoder, Encoder};
use crate::layout::Span;
use crate::level::Effort;
use crate::sections::{put_stream, put_text, take_stream, take_text};
use crate::words::{self, Words, first_words};

/// Each has a bit in a column's statistics.
const MAX_PARTS: usize = 32;

/// Some of a block's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WordSource {
    Group(usize),
    Part(usize),
}

pub struct Groups {
    /// The numbers of each group's words, and its part.
    all: Vec<(Range<usize>, usize)>,
    pub part_count: usize,
}

impl Groups {
    /// `counts` are those of each group's words. The first groups that have `lone` or more get parts of their own.
    pub fn new(counts: &[u32], lone: u32) -> Self {
        let mut part_count = 1;
        let place = |(first, &count): (u32, &u32)| {
            let is_alone = count >= lone && part_count < MAX_PARTS;
            part_count += usize::from(is_alone);
            (first as usize..(first + count) as usize, if is_alone { part_count - 1 } else { 0 })
        };
        Self { all: first_words(counts).zip(counts).map(place).collect(), part_count }
    }

    pub fn word_count(&self) -> usize {
        self.all.last().map_or(0, |(numbers, _)| numbers.end)
    }

    /// Each group in `source`, with the numbers of its words.
    pub fn within(&self, source: WordSource) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (groups, part) = match source {
            WordSource::Group(group) => (group..group + 1, None),
            WordSource::Part(part) => (0..self.all.len(), Some(part)),
        };
        let is_in_part = move |&group: &usize| part.is_none_or(|part| self.all[group].1 == part);
        groups.filter(is_in_part).map(|group| (group, self.all[group].0.clone()))
    }

    pub fn part_of(&self, source: WordSource) -> usize {
        match source {
            WordSource::Group(group) => self.all[group].1,
            WordSource::Part(part) => part,
        }
    }

    fn size(&self, part: usize) -> usize {
        self.within(WordSource::Part(part)).map(|(_, numbers)| numbers.len()).sum()
    }

    /// The bytes of a `part` of these `words`, which lie in `block`.
    pub fn encode<C: Coder<Range = Encoder>>(
        &self,
        part: usize,
        block: &[u8],
        words: &[Span],
        effort: &Effort,
    ) -> Option<Vec<u8>> {
        let (mut coder, mut shapes, mut out) = (C::new(Encoder::new(), self.size(part)), Vec::new(), Vec::new());
        for (group, numbers) in self.within(WordSource::Part(part)) {
            words::encode(&mut coder, group, block, &words[numbers], &mut shapes);
        }
        put_text(&mut out, &shapes, effort.dictionary_level(shapes.len() * self.part_count.min(2), block.len()))?;
        put_stream(&mut out, coder);
        Some(out)
    }

    /// Reads a `part` of the words of a block of `len` bytes.
    pub fn decode<'a, C: Coder<Range = Decoder<'a>>>(
        &self,
        part: usize,
        mut input: &'a [u8],
        len: usize,
        words: &mut Words,
    ) -> Option<()> {
        let (shapes, mut next_shape) = (take_text(&mut input, 2 * len + self.word_count())?, 0);
        let mut coder = take_stream::<C>(&mut input, self.size(part))?;
        self.within(WordSource::Part(part))
            .try_for_each(|group| words.decode(&mut coder, group, &shapes, &mut next_shape))
    }
}
