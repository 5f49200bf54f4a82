//! Decodes the row codec of archive format 1. `docs/row-codec.md` describes its bytes.
//!
//! Each item is predicted from those before it. Two pointers into the earlier items supply most
//! predictions: the *track* follows a repeated sequence of sites, and the *lead* goes to wherever
//! the last surprising value was seen before.

mod block;
mod pieces;
mod predictor;
mod render;
mod values;

pub use self::block::decode;
use self::predictor::{Predictor, Runs};
use super::entropy::Coder;
use super::layout::{ColumnId, Item, LINE_END, Layout, MAX_SITES, PieceId, START, SiteId};
use super::value::Value;

/// How far past its last match the lead looks for the current column.
const LEAD_REACH: u32 = 12;

#[derive(Clone, Copy, Default)]
struct SiteState {
    last: Value,
    last_at: u32,
    piece: PieceId,
    column: ColumnId,
    /// The site that followed last.
    next: SiteId,
    next_predictor: Predictor,
    value_predictor: Predictor,
    /// The site that followed before [`next`](Self::next) did.
    earlier_next: SiteId,
    /// The piece that came when this site was last wrongly expected.
    instead: PieceId,
    /// The column whose latest value this site's values tend to equal or lie near.
    partner: ColumnId,
}

#[derive(Default)]
struct ColumnState {
    last: Value,
    last_at: u32,
    /// The site that last followed any site of this column.
    next: SiteId,
    /// The words that this column brings: its first, its next unused one, and their end.
    first_word: u32,
    next_word: u32,
    words_end: u32,
    /// Where its value changed, oldest first.
    changes: Vec<u32>,
    /// Every piece that has followed it, in order of first doing so.
    followers: Vec<PieceId>,
}

pub struct Model<'a, C> {
    coder: C,
    runs: Runs,
    /// The trust at which a predictor is taken for granted.
    trusted: u8,
    layout: &'a mut Layout,
    /// They are filled in as they are read.
    items: &'a mut [Item],
    at: u32,
    sites: Vec<SiteState>,
    columns: Vec<ColumnState>,
    pieces_used: u32,
    word_groups: std::slice::Iter<'a, u32>,
    words_grouped: u32,
    /// Where each word last changed a column.
    word_at: Vec<u32>,
    /// The latest value coded in each family of forms.
    last_of_family: [Value; 256],
    /// How many items back the track is.
    track_lag: u32,
    /// The item that the lead last matched, and how many items back that was.
    lead_at: u32,
    lead_lag: u32,
    /// How the latest value and piece that were not part of a streak were coded.
    last_op: u32,
    last_piece_op: u32,
    /// Where the track last failed to foresee a site.
    off_track_at: u32,
    /// Where a predictor of what comes next last broke.
    broke_at: u32,
}

impl<'a, C: Coder> Model<'a, C> {
    pub fn new(
        coder: C,
        runs: Runs,
        layout: &'a mut Layout,
        items: &'a mut [Item],
        word_groups: &'a [u32],
        trusted: u8,
    ) -> Self {
        Self {
            runs,
            trusted,
            coder,
            layout,
            items,
            at: 1,
            sites: vec![SiteState::default()],
            columns: vec![ColumnState::default()],
            pieces_used: 1,
            word_at: vec![0; word_groups.iter().sum::<u32>() as usize],
            word_groups: word_groups.iter(),
            words_grouped: 0,
            last_of_family: [Value::default(); _],
            track_lag: 1,
            lead_at: 0,
            lead_lag: 1,
            last_op: 0,
            last_piece_op: 0,
            off_track_at: 0,
            broke_at: 0,
        }
    }

    /// Reads every item after the first. `None` means that the input is damaged.
    #[inline(never)]
    pub fn read(mut self) -> Option<()> {
        let mut previous = START;
        for at in 1..self.items.len() {
            self.at = at as u32;
            let site = self.read_site(previous)?;
            let value = match self.sites[site as usize].column {
                LINE_END => Value::default(),
                _ => self.read_value(site, self.tracked().value())?,
            };
            self.sites[site as usize].last_at = self.at;
            self.items[at] = Item::new(site, value).marked(self.broke_at == self.at);
            previous = site;
        }
        Some(())
    }

    /// Starts the state of the next unused site.
    #[cold]
    fn open_site(&mut self) -> Option<()> {
        let site = self.layout.sites.get(self.sites.len()).filter(|_| self.sites.len() < MAX_SITES)?;
        if site.column as usize == self.columns.len() {
            self.columns.push(ColumnState::default());
        }
        let column = &self.columns[site.column as usize];
        let last = if column.last_at == 0 { self.tracked().value() } else { column.last };
        self.sites.push(SiteState {
            piece: site.piece,
            column: site.column,
            next: column.next,
            last,
            next_predictor: Predictor { favourite: pieces::TRACK as u8, trust: 0 },
            ..Default::default()
        });

        Some(())
    }

    /// The item that the track expects next.
    #[inline(always)]
    fn tracked(&self) -> Item {
        self.items[(self.at - self.track_lag) as usize]
    }

    #[inline(always)]
    fn column_at(&self, at: u32) -> ColumnId {
        self.sites[self.items[at as usize].site() as usize].column
    }

    /// The position near the lead that answers to the item at `at`, which is of `column`.
    #[inline(always)]
    fn align_lead(&mut self, at: u32, column: ColumnId) -> Option<u32> {
        let in_step = at.saturating_sub(self.lead_lag);
        if self.column_at(in_step) != column {
            let end = (in_step + 4).min(self.lead_at + LEAD_REACH).min(at);
            self.lead_lag = at - (self.lead_at + 1..end).find(|&earlier| self.column_at(earlier) == column)?;
        }
        self.lead_at = at.saturating_sub(self.lead_lag);
        Some(self.lead_at)
    }

    /// Makes the item at `earlier` the lead's match for the current one.
    #[inline(always)]
    fn lead_to(&mut self, earlier: u32) {
        (self.lead_at, self.lead_lag) = (earlier, self.at - earlier);
    }
}

/// A number for which of four candidates are equal.
#[inline(always)]
fn likeness<T: PartialEq>([a, b, c, d]: &[T; 4]) -> u32 {
    u32::from(a == b)
        | u32::from(a == c) << 1
        | u32::from(a == d) << 2
        | u32::from(b == c) << 3
        | u32::from(b == d) << 4
        | u32::from(c == d) << 5
}
