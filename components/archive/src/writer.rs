//! Lays an archive out: its blocks, an index after each group of them, and its tail.

use crate::index::{Index, MAX_BLOCKS};
use crate::terms::Term;
use crate::{Block, Damage, Entry, Header, Manifest, PackedBlock};

/// An index ends once it has so many terms, which bounds the memory.
const MAX_TERMS: usize = 2 << 20;

#[derive(Default)]
pub struct Writer {
    blocks: Vec<Block>,
    /// Of each block since the last index.
    terms: Vec<Vec<Term>>,
}

impl Writer {
    /// Gives the archive's next bytes.
    pub fn add(&mut self, PackedBlock { block, mut stored, terms }: PackedBlock) -> Result<Vec<u8>, Damage> {
        self.blocks.push(block);
        self.terms.push(terms);
        if self.terms.len() == MAX_BLOCKS || self.terms.iter().map(Vec::len).sum::<usize>() >= MAX_TERMS {
            stored.extend(self.end_index()?);
        }
        Ok(stored)
    }

    fn end_index(&mut self) -> Result<Vec<u8>, Damage> {
        let Some(last) = self.blocks.last_mut().filter(|_| !self.terms.is_empty()) else { return Ok(Vec::new()) };
        let (index, stored) = Index::new(&std::mem::take(&mut self.terms))?;
        last.index = Some(index);
        Ok(stored)
    }

    /// Gives the manifest, and the archive's last bytes. They have been read back and compared.
    pub fn finish(mut self, header: Header, entries: Vec<Entry>) -> Result<(Manifest, Vec<u8>), Damage> {
        let mut rest = self.end_index()?;
        let manifest = Manifest { header, blocks: self.blocks, entries };
        rest.extend(manifest.to_tail()?);
        Ok((manifest, rest))
    }
}
