//! Splits a block into items: pieces of fixed text, each with the value that follows it.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use crate::layout::{ColumnId, Item, LINE_END, Layout, MAX_SITES, PieceId, START, SiteId, Span};
use crate::token::{self, Token};
use crate::value::{Value, WORD};
use crate::words::first_words;

/// After this many new pieces have followed a site, JSON strings there become values.
const VARIED_SITE: u32 = 24;

/// A place that no row runs past, as if a line ended there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub at: usize,
    /// Whether one of the block's shares ends there. A reader can tell which share a row is in.
    pub ends_share: bool,
}

/// A block as items. Words are numbered by the column that first holds them, then by first use.
pub struct Split {
    pub layout: Layout,
    /// Opens with the item of [`START`].
    pub items: Vec<Item>,
    /// Each word's place in the block.
    pub words: Vec<Span>,
    /// How many words each column brings, in order of each column's first word.
    pub word_groups: Vec<u32>,
    /// The column of each of those groups.
    pub word_columns: Vec<ColumnId>,
    /// For each share but the last: how many items there are up to its end, without the first.
    pub share_ends: Vec<usize>,
}

/// What a site held last, which is what it most likely holds next.
#[derive(Clone, Copy, Default)]
struct Recent {
    /// The sites that followed it, latest first.
    next: [Guess; 2],
    /// Its value's bytes, with the two after them that decided where the value ended.
    text: Span,
    value: Value,
    uses: u32,
    new_pieces: u32,
}

#[derive(Clone, Copy, Default)]
struct Guess {
    site: SiteId,
    /// Where the site's piece stood in the block, if there is a guess.
    text: Option<Span>,
    follows: Follows,
}

/// What kind of value a piece is followed by.
#[derive(Clone, Copy, Default, PartialEq)]
enum Follows {
    #[default]
    Nothing,
    Cut,
    Token,
    /// A token, or a JSON string without one.
    String,
    /// A tab-separated field.
    Field,
}

struct Splitter<'a> {
    whole: &'a [u8],
    /// Up to the next cut.
    block: &'a [u8],
    layout: Layout,
    recent: Vec<Recent>,
    pieces: HashTable<(u32, PieceId)>,
    words: Vec<(Span, ColumnId)>,
    word_index: HashTable<(u32, u32)>,
    hasher: foldhash::fast::RandomState,
}

/// Splits `block`, or gives `None` if it has more than `max_items` or too many sites. The `cuts` rise.
pub fn split(block: &[u8], cuts: &[Cut], max_items: usize) -> Option<Split> {
    let mut splitter = Splitter {
        whole: block,
        block,
        layout: Layout::new(),
        recent: vec![Recent::default()],
        pieces: HashTable::new(),
        words: Vec::new(),
        word_index: HashTable::new(),
        hasher: Default::default(),
    };
    let line_feed = splitter.hash(b"\n");
    splitter.pieces.insert_unique(spread(line_feed), (line_feed, 0), |&(hash, _)| spread(hash));
    let mut items = Vec::with_capacity(block.len() / 16 + 1);
    items.push(Item::new(START, Value::default()));
    let (mut at, mut previous, mut share_ends) = (0, START, Vec::new());
    let inner_cuts = cuts.iter().copied().filter(|cut| cut.at < block.len());
    for cut in inner_cuts.chain([Cut { at: block.len(), ends_share: false }]) {
        splitter.block = &block[..cut.at];
        while at < cut.at || splitter.layout.sites[previous as usize].column != LINE_END {
            let (item, end) = match splitter.guess_item(previous, at) {
                Some(guessed) => guessed,
                None => splitter.scan_item(previous, at)?,
            };
            if items.len() >= max_items {
                return None;
            }
            items.push(item);
            (at, previous) = (end, item.site());
        }
        share_ends.extend(cut.ends_share.then_some(items.len() - 1));
    }
    Some(splitter.finish(items, share_ends))
}

/// A table's hash, from the 32 bits that its entries keep.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Whether the bytes at `at` repeat the earlier ones in `span`.
#[inline(always)]
fn repeats(block: &[u8], span: Span, at: usize) -> bool {
    let (mut earlier, mut here, mut left) = (span.start as usize, at, span.len as usize);
    while let (Some(&old), Some(&new)) = (block[earlier..].first_chunk(), block[here..].first_chunk()) {
        let equal =
            wide::u8x32::from_array(old).simd_eq(wide::u8x32::from_array(new)).to_bitmask().trailing_ones() as usize;
        if equal >= left || equal < 32 {
            return equal >= left;
        }
        (earlier, here, left) = (earlier + 32, here + 32, left - 32);
    }
    false
}

impl Splitter<'_> {
    #[inline]
    fn hash(&self, text: &[u8]) -> u32 {
        self.hasher.hash_one(text) as u32
    }

    #[inline(always)]
    fn repeats(&self, span: Span, at: usize) -> bool {
        at + span.len as usize <= self.block.len() && repeats(self.whole, span, at)
    }

    /// The item at `at` and its end, if its site is one that lately followed `previous`.
    #[inline(always)]
    fn guess_item(&mut self, previous: SiteId, at: usize) -> Option<(Item, usize)> {
        let recent = &mut self.recent[previous as usize];
        recent.uses += 1;
        let [first, second] = recent.next;
        if let Some(found) = self.try_guess(first, at) {
            return Some(found);
        }
        let found = self.try_guess(second, at)?;
        self.recent[previous as usize].next = [second, first];
        Some(found)
    }

    #[inline(always)]
    fn try_guess(&mut self, guess: Guess, at: usize) -> Option<(Item, usize)> {
        let piece = guess.text.filter(|&piece| self.repeats(piece, at))?;
        self.item_at(guess.site, guess.follows, at + piece.len as usize)
    }

    /// The item of `site` whose value starts at `start`, and its end, if there is a value there.
    #[inline(always)]
    fn item_at(&mut self, site: SiteId, follows: Follows, start: usize) -> Option<(Item, usize)> {
        if let Follows::Nothing | Follows::Cut = follows {
            let fits = follows == Follows::Nothing || start == self.block.len();
            return fits.then_some((Item::new(site, Value::default()), start));
        }
        let recent = &self.recent[site as usize];
        if recent.text.len > 0 && self.repeats(recent.text, start) {
            return Some((Item::new(site, recent.value), start + recent.text.len as usize - 2));
        }
        let block = self.block;
        let token = match follows {
            Follows::Field => Some(field_at(block, start)),
            Follows::String => token::plain_string_end(block, start)
                .map(|end| Token::Word(end - start))
                .or_else(|| token::token_at(block, start)),
            _ => token::token_at(block, start),
        };
        let (value, len) = match token? {
            Token::Number(value, len) => (value, len),
            Token::Word(len) => (self.word(site, Span::new(start, start + len)), len),
        };
        let recent = &mut self.recent[site as usize];
        (recent.text, recent.value) = (Span::new(start, start + len + 2), value);
        Some((Item::new(site, value), start + len))
    }

    /// The item at `at` and its end, by looking for the next value. `None` means too many sites.
    #[inline(never)]
    fn scan_item(&mut self, previous: SiteId, at: usize) -> Option<(Item, usize)> {
        let block = self.block;
        let stop = token::next_stop(block, at);
        let (mut end, mut follows) = match block.get(stop) {
            None => (stop, Follows::Cut),
            Some(b'\n') => (stop + 1, Follows::Nothing),
            Some(b'\t') => (stop + 1, Follows::Field),
            Some(_) => (token::token_start(block, at, stop), Follows::Token),
        };
        let recent = self.recent[previous as usize];
        if recent.new_pieces > VARIED_SITE + recent.uses / 64
            && let Some(start) = first_plain_string(block, at, end)
        {
            (end, follows) = (start, Follows::String);
        } else if follows == Follows::Token && recent.new_pieces > VARIED_SITE && token::opens_string(&block[at..end]) {
            follows = Follows::String;
        }
        let piece = self.piece(previous, &block[at..end], follows == Follows::Cut);
        let site = self.layout.site_after(previous, piece);
        if site as usize == self.recent.len() {
            if self.recent.len() >= MAX_SITES {
                return None;
            }
            self.recent.push(Recent::default());
        }
        let next = &mut self.recent[previous as usize].next;
        *next = [Guess { site, text: Some(Span::new(at, end)), follows }, next[0]];
        self.item_at(site, follows, end)
    }

    fn piece(&mut self, previous: SiteId, text: &[u8], is_cut: bool) -> PieceId {
        // So two pieces of the same text never have the same hash.
        let hash = self.hash(text) ^ u32::from(is_cut);
        let layout = &mut self.layout;
        let same = |&(known, piece): &(u32, PieceId)| known == hash && layout.piece_text(piece) == text;
        if let Some(&(_, piece)) = self.pieces.find(spread(hash), same) {
            return piece;
        }
        self.recent[previous as usize].new_pieces += 1;
        let piece = layout.add_piece(text, is_cut);
        self.pieces.insert_unique(spread(hash), (hash, piece), |&(hash, _)| spread(hash));
        piece
    }

    #[inline]
    fn word(&mut self, site: SiteId, span: Span) -> Value {
        let text = span.of(self.block);
        let hash = self.hash(text);
        let same = |&(known, word): &(u32, u32)| known == hash && self.words[word as usize].0.of(self.block) == text;
        if let Some(&(_, word)) = self.word_index.find(spread(hash), same) {
            return Value::word(word);
        }
        let word = self.words.len() as u32;
        self.words.push((span, self.layout.sites[site as usize].column));
        self.word_index.insert_unique(spread(hash), (hash, word), |&(hash, _)| spread(hash));
        Value::word(word)
    }

    /// Renumbers the words so that each column's stand together.
    fn finish(self, mut items: Vec<Item>, share_ends: Vec<usize>) -> Split {
        let mut group_of_column = vec![usize::MAX; self.layout.column_count as usize];
        let (mut word_groups, mut word_columns) = (Vec::new(), Vec::new());
        for &(_, column) in &self.words {
            let group = &mut group_of_column[column as usize];
            if *group == usize::MAX {
                *group = word_groups.len();
                word_groups.push(0);
                word_columns.push(column);
            }
            word_groups[*group] += 1;
        }
        let mut next_in_group: Vec<u32> = first_words(&word_groups).collect();
        let mut words = vec![Span::default(); self.words.len()];
        let mut renumbered = Vec::with_capacity(words.len());
        for &(span, column) in &self.words {
            let next = &mut next_in_group[group_of_column[column as usize]];
            words[*next as usize] = span;
            renumbered.push(*next);
            *next += 1;
        }
        for item in &mut items {
            if item.value().form == WORD && self.layout.sites[item.site() as usize].column != LINE_END {
                *item = Item::new(item.site(), Value::word(renumbered[item.value().number as usize]));
            }
        }
        Split { layout: self.layout, items, words, word_groups, word_columns, share_ends }
    }
}

/// A tab-separated field is one value, unless it is prose or ends its line and so may be anything.
#[inline]
fn field_at(block: &[u8], start: usize) -> Token {
    let len = token::field_end(block, start) - start;
    let field = &block[start..start + len];
    match crate::value::parse(&block[start..]) {
        Some((value, number_len)) if number_len == len => Token::Number(value, len),
        _ if len > 16 && block.get(start + len) != Some(&b'\t') && field.contains(&b' ') => Token::Word(0),
        _ => Token::Word(len),
    }
}

/// Where the content of the first JSON string value within `at..end` starts.
fn first_plain_string(block: &[u8], at: usize, end: usize) -> Option<usize> {
    memchr::memchr_iter(b'"', &block[at..end])
        .map(|quote| at + quote + 1)
        .find(|&start| token::opens_string(&block[at..start]) && token::plain_string_end(block, start).is_some())
}
