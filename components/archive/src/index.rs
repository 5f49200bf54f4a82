//! The term index of a group of blocks: which blocks may have a term, in pages by hash, so that one read answers for all.
//!
//! A page is a sorted set of numbers, stored as Rice-coded gaps. That takes 8.5 bits for each term of each block.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Damage;
use crate::terms::Term;

/// A block is wrongly said to have a term once in two to the power of this many times.
const PRECISION: u32 = 7;
const TERMS_IN_A_PAGE: u64 = 1024;
/// Each has a bit in an answer.
pub const MAX_BLOCKS: usize = 64;

/// What the manifest says of an index. It lies after the last of its blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    /// How many blocks it covers.
    pub blocks: u32,
    /// How many buckets each page has.
    buckets: u32,
    /// The length of each page.
    pages: Vec<u32>,
}

/// The CRC-32 of a page starts from its number, so that no page passes for another.
fn checksum(page: usize, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(page as u32);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

/// The page of `numbers`, which rise.
fn encode(page: usize, numbers: impl Iterator<Item = u64>) -> Vec<u8> {
    let (mut bytes, mut at, mut next) = (Vec::new(), 0, 0);
    for number in numbers {
        let gap = number - std::mem::replace(&mut next, number + 1);
        at += (gap >> PRECISION) as usize;
        let code = ((gap % (1 << PRECISION) * 2 + 1) as u16) << (at % 8);
        bytes.resize(at / 8 + 2, 0);
        bytes[at / 8] |= code as u8;
        bytes[at / 8 + 1] |= (code >> 8) as u8;
        at += PRECISION as usize + 1;
    }
    bytes.extend(checksum(page, &bytes));
    bytes
}

fn decode(page: usize, stored: &[u8]) -> Result<impl Iterator<Item = u64>, Damage> {
    let (bytes, _) =
        stored.split_last_chunk().filter(|(bytes, sum)| checksum(page, bytes) == **sum).ok_or(Damage::Index)?;
    let byte_at = |at: usize| {
        Some(u16::from_le_bytes([*bytes.get(at / 8)?, bytes.get(at / 8 + 1).copied().unwrap_or(0)]) >> (at % 8) & 255)
    };
    let (mut at, mut next) = (0, 0);
    Ok(std::iter::from_fn(move || {
        let start = at;
        while let zeros @ 1.. = (byte_at(at)? | 256).trailing_zeros() {
            at += zeros as usize;
        }
        next += ((at - start) as u64) << PRECISION | u64::from(byte_at(at)? >> 1);
        (at, next) = (at + PRECISION as usize + 1, next + 1);
        Some(next - 1)
    }))
}

impl Index {
    /// That of blocks with these `terms`, and its bytes. They have been read back and compared.
    pub fn new(terms: &[Vec<Term>]) -> Result<(Self, Vec<u8>), Damage> {
        let (count, blocks) = (terms.iter().map(Vec::len).sum::<usize>().max(1) as u64, terms.len() as u64);
        let pages = count.div_ceil(TERMS_IN_A_PAGE);
        let buckets = (count << PRECISION).div_ceil(blocks * pages) as u32;
        let mut index = Self { blocks: blocks as u32, buckets, pages: vec![0; pages as usize] };
        let (mut unwritten, mut stored): (Vec<_>, _) = (terms.iter().map(Vec::as_slice).collect(), Vec::new());
        for page in 0..index.pages.len() {
            let mut numbers = Vec::new();
            for (terms, block) in unwritten.iter_mut().zip(0..) {
                let here =
                    terms.split_off(..terms.partition_point(|&term| index.page_of(term) == page)).unwrap_or_default();
                numbers.extend(here.iter().map(|&term| index.bucket_of(term) * blocks + block));
            }
            numbers.sort_unstable();
            numbers.dedup();
            let bytes = encode(page, numbers.iter().copied());
            if !decode(page, &bytes)?.eq(numbers) {
                return Err(Damage::Index);
            }
            index.pages[page] = bytes.len() as u32;
            stored.extend(bytes);
        }
        if unwritten.iter().all(|terms| terms.is_empty()) { Ok((index, stored)) } else { Err(Damage::Index) }
    }

    /// Whether it can be that of the last of so many `blocks`.
    pub(crate) fn suits(&self, blocks: usize) -> bool {
        (1..=blocks.min(MAX_BLOCKS)).contains(&(self.blocks as usize)) && self.buckets > 0 && !self.pages.is_empty()
    }

    pub fn stored_len(&self) -> u64 {
        self.pages.iter().copied().map(u64::from).sum()
    }

    fn place_of(&self, term: Term) -> u64 {
        ((u128::from(term) * self.pages.len() as u128 * u128::from(self.buckets)) >> 32) as u64
    }

    pub fn page_of(&self, term: Term) -> usize {
        (self.place_of(term) / u64::from(self.buckets)) as usize
    }

    fn bucket_of(&self, term: Term) -> u64 {
        self.place_of(term) % u64::from(self.buckets)
    }

    /// Where each page lies among its bytes.
    pub fn page_ranges(&self) -> Vec<Range<u64>> {
        self.pages.iter().scan(0, |end, &len| Some(std::mem::replace(end, *end + u64::from(len))..*end)).collect()
    }

    /// A bit for each of its blocks that may have `term`. `stored` is the term's [page](Self::page_of).
    pub fn blocks_with(&self, term: Term, stored: &[u8]) -> Result<u64, Damage> {
        let (first, blocks) = (self.bucket_of(term) * u64::from(self.blocks), u64::from(self.blocks));
        let numbers = decode(self.page_of(term), stored)?.skip_while(|&number| number < first);
        Ok(numbers.take_while(|&number| number < first + blocks).fold(0, |bits, number| bits | 1 << (number - first)))
    }

    /// Checks every page among its `stored` bytes.
    pub fn check(&self, stored: &[u8]) -> Result<(), Damage> {
        self.page_ranges().into_iter().enumerate().try_for_each(|(page, range)| {
            decode(page, stored.get(range.start as usize..range.end as usize).ok_or(Damage::Index)?).map(drop)
        })
    }
}
