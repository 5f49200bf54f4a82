//! A block's fixed text: its pieces, the sites where they stand, and the columns of their values.
//!
//! The encoder and the decoder each derive sites and columns from the order of the pieces, so
//! neither is stored.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::value::{Form, Value};

pub type PieceId = u32;
pub type SiteId = u32;
pub type ColumnId = u32;

/// The site before a block's first line. Its piece is a lone line feed.
pub const START: SiteId = 0;
/// The column of every site that ends at a line feed or a cut, and so has no value.
pub const LINE_END: ColumnId = 0;
/// In stored text, ends a piece that a value follows. No piece contains it.
pub const VALUE_MARK: u8 = 0;
/// In stored text, ends a piece that a [cut](crate::Cut) follows. No piece contains a digit.
pub const CUT_MARK: u8 = b'0';
/// Bounds the memory of a block's sites.
pub const MAX_SITES: usize = 1 << 19;
/// Past this many nameless pieces in a row the values are a list, and share a site.
const MAX_CHAIN: u8 = 48;
/// Every piece is followed by at least this many readable bytes, so that it can be copied in one move.
pub const SLACK: usize = 32;

/// A block of `len` bytes with more items is too unlike a log.
pub fn max_items(len: usize) -> usize {
    len / 4 + 4096
}

type Hasher = foldhash::fast::RandomState;

/// A piece at its site, and the value after it.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Item {
    number: u64,
    site_and_form: u32,
}

impl Item {
    const UNUSUAL: u32 = 1 << 31;

    #[inline]
    pub fn new(site: SiteId, value: Value) -> Self {
        Self { number: value.number, site_and_form: site << 8 | u32::from(value.form) }
    }

    #[inline]
    pub fn site(self) -> SiteId {
        (self.site_and_form & !Self::UNUSUAL) >> 8
    }

    /// This item, marked by the model as one that broke a predictor.
    #[inline]
    pub fn marked(self, unusual: bool) -> Self {
        Self { site_and_form: self.site_and_form | if unusual { Self::UNUSUAL } else { 0 }, ..self }
    }

    #[inline]
    pub fn is_unusual(self) -> bool {
        self.site_and_form & Self::UNUSUAL != 0
    }

    #[inline]
    pub fn value(self) -> Value {
        Value { number: self.number, form: self.site_and_form as Form }
    }
}

/// Where some bytes lie in a larger text.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, len: (end - start) as u32 }
    }

    #[inline]
    pub fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..][..self.len as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Site {
    pub piece: PieceId,
    pub text: Span,
    pub column: ColumnId,
    /// How many nameless pieces lead here from the last named one or the line's start.
    chain: u8,
}

#[derive(Clone, Copy)]
struct Piece {
    text: Span,
    /// The one site of a piece that has a name or ends a line, once it has been used.
    site: Option<SiteId>,
    /// Whether it has been found to have no name.
    is_nameless: bool,
    is_cut: bool,
}

pub struct Layout {
    /// Every piece in order of first use, each ending in a line feed, [`VALUE_MARK`] or [`CUT_MARK`].
    text: Vec<u8>,
    pieces: Vec<Piece>,
    pub sites: Vec<Site>,
    chained_sites: hashbrown::HashMap<(SiteId, PieceId), SiteId, Hasher>,
    chained_columns: hashbrown::HashMap<(ColumnId, PieceId), ColumnId, Hasher>,
    named_columns: HashTable<(Span, ColumnId)>,
    pub column_count: u32,
    hasher: Hasher,
}

impl Layout {
    pub fn new() -> Self {
        let text = Span::new(0, 1);
        Self {
            text: vec![b'\n'],
            pieces: vec![Piece { text, site: Some(START), is_nameless: false, is_cut: false }],
            sites: vec![Site { piece: 0, text, column: LINE_END, chain: 0 }],
            chained_sites: Default::default(),
            chained_columns: Default::default(),
            named_columns: HashTable::new(),
            column_count: 1,
            hasher: Hasher::default(),
        }
    }

    /// The layout whose [`stored_text`](Self::stored_text) is `stored`, or `None` if it has too many pieces.
    pub fn from_stored_text(stored: &[u8]) -> Option<Self> {
        let mut layout = Self::new();
        layout.text.reserve(stored.len() + SLACK);
        let mut start = 0;
        for end in memchr::memchr3_iter(b'\n', VALUE_MARK, CUT_MARK, stored) {
            if layout.pieces.len() >= MAX_SITES {
                return None;
            }
            layout.add_piece(&stored[start..end + usize::from(stored[end] == b'\n')], stored[end] == CUT_MARK);
            start = end + 1;
        }
        layout.text.extend([0; SLACK]);
        Some(layout)
    }

    pub fn stored_text(&self) -> &[u8] {
        &self.text[1..]
    }

    /// The text of every piece, with its ending.
    pub fn pieces_text(&self) -> &[u8] {
        let last = self.pieces[self.pieces.len() - 1].text;
        let end = (last.start + last.len) as usize;
        &self.text[..end + usize::from(last.of(&self.text).last() != Some(&b'\n'))]
    }

    /// The text that the spans of pieces and sites point into.
    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    #[inline]
    pub fn piece_text(&self, piece: PieceId) -> &[u8] {
        self.pieces[piece as usize].text.of(&self.text)
    }

    #[inline]
    pub fn is_cut(&self, piece: PieceId) -> bool {
        self.pieces[piece as usize].is_cut
    }

    pub fn add_piece(&mut self, text: &[u8], is_cut: bool) -> PieceId {
        let span = Span::new(self.text.len(), self.text.len() + text.len());
        self.text.extend_from_slice(text);
        if text.last() != Some(&b'\n') {
            self.text.push(if is_cut { CUT_MARK } else { VALUE_MARK });
        }
        self.pieces.push(Piece { text: span, site: None, is_nameless: false, is_cut });
        self.pieces.len() as PieceId - 1
    }

    /// The site of `piece` when it follows `previous`. Sites are numbered in order of first use.
    #[inline]
    pub fn site_after(&mut self, previous: SiteId, piece: PieceId) -> SiteId {
        if let Some(site) = self.pieces[piece as usize].site {
            return site;
        }
        let parent = match self.sites[previous as usize] {
            Site { column: LINE_END, .. } => START,
            Site { chain: MAX_CHAIN.., .. } => SiteId::MAX,
            _ => previous,
        };
        match self.chained_sites.get(&(parent, piece)) {
            Some(&site) => site,
            None => self.add_site(parent, piece),
        }
    }

    fn add_site(&mut self, parent: SiteId, piece: PieceId) -> SiteId {
        let id = self.sites.len() as SiteId;
        let text = self.pieces[piece as usize].text;
        let bytes = text.of(&self.text);
        let (column, chain) = if bytes.last() == Some(&b'\n') || self.is_cut(piece) {
            (LINE_END, 0)
        } else if !self.pieces[piece as usize].is_nameless
            && let Some(name) = name_start(bytes)
        {
            (self.named_column(Span { start: text.start + name as u32, len: text.len - name as u32 }), 0)
        } else {
            let (parent_column, chain) = self
                .sites
                .get(parent as usize)
                .map_or((ColumnId::MAX, MAX_CHAIN), |site| (site.column, site.chain + 1));
            self.chained_sites.insert((parent, piece), id);
            self.pieces[piece as usize].is_nameless = true;
            let column = *self.chained_columns.entry((parent_column, piece)).or_insert(self.column_count);
            (column, chain)
        };
        self.column_count += u32::from(column == self.column_count);
        if chain == 0 {
            self.pieces[piece as usize].site = Some(id);
        }
        self.sites.push(Site { piece, text, column, chain });
        id
    }

    fn named_column(&mut self, name: Span) -> ColumnId {
        let (text, hasher) = (&self.text, &self.hasher);
        let entry = self.named_columns.entry(
            hasher.hash_one(name.of(text)),
            |(known, _)| known.of(text) == name.of(text),
            |(known, _)| hasher.hash_one(known.of(text)),
        );
        match entry {
            Entry::Occupied(known) => known.get().1,
            Entry::Vacant(vacant) => vacant.insert((name, self.column_count)).get().1,
        }
    }
}

/// Where a piece's name starts. The name is its last word and what follows; a piece without two
/// letters side by side has none.
fn name_start(piece: &[u8]) -> Option<usize> {
    let pair = piece.windows(2).rposition(|pair| pair.iter().all(u8::is_ascii_alphabetic))?;
    let in_word = |byte: &u8| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'-');
    Some(piece[..pair].iter().rposition(|byte| !in_word(byte)).map_or(0, |before| before + 1))
}
