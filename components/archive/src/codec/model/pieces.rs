//! Codes which piece comes next.

use super::{Model, STREAK, likeness, streak_slot};
use crate::codec::entropy::{Coder, Context};
use crate::codec::layout::{LINE_END, PieceId, SiteId};

// Ways to name a piece. 0 to 3 are the candidates: the site's last follower, the track's, the
// lead's, and the site's follower before last.
const LEAD: u32 = 2;
/// The piece that came instead when the lead's or track's candidate last failed.
const INSTEAD: u32 = 4;
/// One that has followed this column before, by its place among those.
const FOLLOWER: u32 = 5;
/// Any piece used before, by how far its number is from the last one so named.
const USED: u32 = 6;
/// The next unused piece.
const NEW: u32 = 7;

// Steps.
const PIECE_OP: u32 = 20;
const PIECE_INDEX: u32 = 21;

/// How far the track looks for the end of its line.
const LINE_REACH: u32 = 32;

impl<C: Coder> Model<'_, C> {
    #[inline(always)]
    pub(super) fn code_site(&mut self, previous: SiteId, wanted: SiteId) -> Option<SiteId> {
        let tracked = self.tracked().site();
        let state = &mut self.sites[previous as usize];
        let (next, streak) = (state.next, state.next_streak);
        if streak >= STREAK {
            let chance = &mut self.piece_streaks[streak_slot(streak, tracked == next)];
            if chance.code(self.coder.range(), wanted == next, 9) {
                state.next_streak = streak.saturating_add(1);
                if tracked != next {
                    self.move_track(next);
                }
                return Some(next);
            }
        }
        self.code_doubtful_site(previous, wanted)
    }

    #[inline(never)]
    fn code_doubtful_site(&mut self, previous: SiteId, wanted: SiteId) -> Option<SiteId> {
        let state = self.sites[previous as usize];
        let tracked = self.tracked().site();
        let lead = self.align_lead(self.at - 1, state.column).map(|at| at + 1).filter(|&at| at < self.at);
        let led = lead.map_or(tracked, |at| self.items[at as usize].site());
        let piece_of = |site: SiteId| self.sites[site as usize].piece;
        let candidates = [piece_of(state.next), piece_of(tracked), piece_of(led), state.earlier_next];
        let instead = self.sites[led as usize].instead;

        let (mut op, mut index) = (0, 0);
        if C::ENCODES {
            let piece = self.layout.sites[wanted as usize].piece;
            (op, index) = match candidates.iter().chain([&instead]).position(|&candidate| candidate == piece) {
                Some(op) => (op as u32, 0),
                None => {
                    let count = self.columns[state.column as usize].followers.len() as u32;
                    match self.chooser.follower_index(state.column, piece, count) {
                        Some(index) => (FOLLOWER, index),
                        None if piece == self.pieces_used => (NEW, 0),
                        None => (USED, piece),
                    }
                }
            };
        }
        let detail = likeness(&candidates)
            | self.last_piece_op.min(5) << 6
            | u32::from(state.next_streak >= STREAK) << 9
            | u32::from(state.earlier_next == 0) << 10;
        let op = self.coder.nibble(Context { scope: previous, step: PIECE_OP, detail }, op);
        let piece = match op {
            ..INSTEAD => candidates[op as usize],
            INSTEAD => instead,
            _ => self.code_unexpected_piece(state.column, op, index)?,
        };
        self.last_piece_op = op;

        let site = if C::ENCODES { wanted } else { self.layout.site_after(previous, piece) };
        if site as usize == self.sites.len() {
            self.open_site()?;
        }
        if piece != candidates[LEAD as usize] {
            self.sites[led as usize].instead = piece;
        }
        self.columns[state.column as usize].next = site;
        let state = &mut self.sites[previous as usize];
        if site == state.next {
            state.next_streak = state.next_streak.saturating_add(1);
        } else {
            (state.next, state.next_streak, state.earlier_next) = (site, 0, candidates[0]);
        }
        if piece != candidates[1] {
            match lead {
                Some(at) if piece == candidates[LEAD as usize] => self.track_lag = self.at - at,
                _ => self.move_track(site),
            }
        }
        Some(site)
    }

    fn code_unexpected_piece(&mut self, column: u32, op: u32, index: u32) -> Option<PieceId> {
        let followers = &mut self.columns[column as usize].followers;
        let piece = match op {
            FOLLOWER => {
                let index = self.coder.number(Context::new(column, PIECE_INDEX), index.into());
                return followers.get(usize::try_from(index).ok()?).copied();
            }
            USED => {
                let back = self.coder.number(Context::new(0, PIECE_INDEX).then(op), (self.pieces_used - index).into());
                self.pieces_used.checked_sub(u32::try_from(back).ok().filter(|&back| back > 0)?)?
            }
            NEW if (self.pieces_used as usize) < self.layout.piece_count() => {
                self.pieces_used += 1;
                self.pieces_used - 1
            }
            _ => return None,
        };
        followers.push(piece);
        Some(piece)
    }

    /// Moves the track, which expected another site, to where `site` last stood.
    #[inline(never)]
    fn move_track(&mut self, site: SiteId) {
        let state = self.sites[site as usize];
        let from = self.at - self.track_lag;
        if state.column == LINE_END {
            let line_end = (from..self.at.min(from + LINE_REACH)).find(|&at| self.column_at(at) == LINE_END);
            if state.last_at == 0
                && let Some(at) = line_end
            {
                self.track_lag = self.at - at;
            }
        }
        if state.last_at != 0 {
            self.track_lag = self.at - state.last_at;
        }
    }
}
