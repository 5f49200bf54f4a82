//! The head of a block: its pieces, its templates, and where its parts lie.

use std::ops::Range;

use super::dictionary::Groups;
use crate::entropy::{Adaptive, Coder, Context, Decoder, Mixing};
use crate::filter::BlockFilter;
use crate::formats::{COLUMNS, MIXED_COLUMNS};
use crate::layout::{Layout, max_items};
use crate::sections::{take_number, take_stream, take_text};
use crate::words::Words;

const STEP: u32 = 5;
/// Far above what an encoder makes.
const MAX_PARTS: usize = 4096;

/// Gives the bytes in each of some ranges of a stored block, which rise. `None` means that it failed.
pub type Fetch<'a> = &'a mut dyn FnMut(&[Range<usize>]) -> Option<Vec<Vec<u8>>>;

/// Why part of a block gives nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    Unfetched,
    Checksum,
    /// It is not what the codec writes.
    Malformed,
}

#[derive(Default)]
pub struct Directory {
    /// Of the items, of the templates' sequence of pieces, and of the rows.
    pub counts: [usize; 3],
    pub has_hex: bool,
    pub lone_words: u32,
    pub word_groups: Vec<u32>,
    /// How many rows each share has, but for the last.
    pub shares: Vec<u32>,
    /// Those of the words, and then the batches.
    pub part_lens: Vec<u32>,
}

impl Directory {
    /// `None` means that it does not suit a block of `len` bytes.
    pub fn code(&mut self, coder: &mut impl Coder, len: usize) -> Option<()> {
        let mut number = |scope: u32, number: usize, most: usize| {
            usize::try_from(coder.number(Context::new(scope, STEP), number as i64))
                .ok()
                .filter(|&number| number <= most)
        };
        let items = number(0, self.counts[0], max_items(len))?;
        self.counts = [items, number(0, self.counts[1], 2 * items)?, number(0, self.counts[2], items)?];
        self.has_hex = number(0, self.has_hex.into(), 1)? == 1;
        self.lone_words = number(0, self.lone_words as usize, u32::MAX as usize)? as u32;
        let lists = [
            (&mut self.word_groups, items, items),
            (&mut self.shares, len, items),
            (&mut self.part_lens, MAX_PARTS, 1 << 30),
        ];
        for ((list, max_len, mut left), scope) in lists.into_iter().zip(1..) {
            list.resize(number(0, list.len(), max_len)?, 0);
            for count in list {
                *count = number(scope, *count as usize, left)? as u32;
                left -= *count as usize;
            }
        }
        Some(())
    }
}

/// How many of a `stored` block's first bytes are its head, if its codec has one.
pub fn head_len(codec: u8, stored: &[u8]) -> Option<usize> {
    let mut rest = stored;
    let len = matches!(codec, COLUMNS | MIXED_COLUMNS).then(|| take_number(&mut rest))??;
    Some(stored.len() - rest.len() + len).filter(|&len| len <= stored.len())
}

pub(super) struct Part {
    range: Range<usize>,
    crc32: u32,
    pub bytes: Option<Vec<u8>>,
}

/// A block whose parts are fetched and decoded only when they are needed.
pub struct Head<'a> {
    pub(super) mixes: bool,
    /// That of the decoded block.
    pub(super) len: usize,
    pub(super) directory: Directory,
    pub(super) layout: Layout,
    /// The streams of the templates and of the columns' entries.
    pub(super) rest: &'a [u8],
    pub(super) groups: Groups,
    pub(super) words: Words,
    /// A bit for each part of the words that has been decoded.
    known_words: u32,
    pub(super) parts: Vec<Part>,
    fetch: Fetch<'a>,
    pub(crate) checks_parts: bool,
}

impl<'a> Head<'a> {
    /// `head` is that of a block of `len` bytes in `codec`.
    pub fn open(codec: u8, len: usize, head: &'a [u8], fetch: Fetch<'a>) -> Result<Self, Unread> {
        match codec {
            COLUMNS => Self::read::<Adaptive<_>>(len, head, fetch),
            MIXED_COLUMNS => Self::read::<Mixing<_>>(len, head, fetch),
            _ => None,
        }
        .ok_or(Unread::Malformed)
    }

    fn read<C: Coder<Range = Decoder<'a>>>(len: usize, head: &'a [u8], fetch: Fetch<'a>) -> Option<Self> {
        let (mut rest, mut directory, mut end) = (head, Directory::default(), head.len());
        take_number(&mut rest).filter(|&len| len == rest.len())?;
        directory.code(&mut take_stream::<C>(&mut rest, 0)?, len)?;
        let part = |(&len, &crc32): (&u32, &[u8; 4])| {
            end += len as usize;
            Part { range: end - len as usize..end, crc32: u32::from_le_bytes(crc32), bytes: None }
        };
        let checksums = rest.split_off(..4 * directory.part_lens.len())?.as_chunks().0;
        let parts = directory.part_lens.iter().zip(checksums).map(part).collect();
        let layout = Layout::from_stored_text(&take_text(&mut rest, len + directory.counts[0])?)?;
        let groups = Groups::new(&directory.word_groups, directory.lone_words);
        let words = Words::new(groups.word_count(), len);
        let mixes = C::MIXES;
        Some(Self {
            mixes,
            len,
            directory,
            layout,
            rest,
            groups,
            words,
            known_words: 0,
            parts,
            fetch,
            checks_parts: true,
        })
    }

    /// What its pieces and all of its words can spell.
    pub fn filter(&mut self) -> Result<BlockFilter, Unread> {
        self.load_words()?;
        Ok(self.filter_so_far())
    }

    pub fn load_words(&mut self) -> Result<(), Unread> {
        self.load(self.all_words(), &[])
    }

    /// That of the decoded block.
    pub fn text_len(&self) -> usize {
        self.len
    }

    /// What its pieces can spell with the words that have been read. It may lack any other.
    pub fn filter_so_far(&self) -> BlockFilter {
        BlockFilter::new(&self.layout, &self.words.text, self.directory.has_hex)
    }

    pub(super) fn all_words(&self) -> u32 {
        u32::MAX >> (32 - self.groups.part_count)
    }

    /// Fetches the parts of these `batches`, and decodes those of the `words`, a bit for each.
    pub(super) fn load(&mut self, words: u32, batches: &[usize]) -> Result<(), Unread> {
        let new_words: Vec<_> =
            (0..self.groups.part_count).filter(|part| (words & !self.known_words) >> part & 1 == 1).collect();
        let mut wanted: Vec<_> =
            batches.iter().map(|batch| self.groups.part_count + batch).chain(new_words.clone()).collect();
        wanted.sort_unstable();
        wanted.dedup();
        if wanted.last().is_some_and(|&last| last >= self.parts.len()) {
            return Err(Unread::Malformed);
        }
        wanted.retain(|&part| self.parts[part].bytes.is_none());
        let ranges: Vec<_> = wanted.iter().map(|&part| self.parts[part].range.clone()).collect();
        let mut fetched = (self.fetch)(&ranges).ok_or(Unread::Unfetched)?.into_iter();
        for part in wanted {
            let bytes = fetched.next().ok_or(Unread::Unfetched)?;
            if self.checks_parts && crc32fast::hash(&bytes) != self.parts[part].crc32 {
                return Err(Unread::Checksum);
            }
            self.parts[part].bytes = Some(bytes);
        }
        for part in new_words {
            let bytes = self.parts[part].bytes.as_deref().unwrap_or_default();
            let decode = if self.mixes { Groups::decode::<Mixing<_>> } else { Groups::decode::<Adaptive<_>> };
            decode(&self.groups, part, bytes, self.len, &mut self.words).ok_or(Unread::Malformed)?;
            self.known_words |= 1 << part;
        }
        Ok(())
    }
}
