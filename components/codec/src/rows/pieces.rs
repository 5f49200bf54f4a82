//! Reads which piece comes next.

use super::{Model, likeness};
use crate::entropy::{Coder, Context, combine};
use crate::layout::{LINE_END, PieceId, SiteId};

// Ways to name a piece. 0 to 3 are the candidates: the site's last follower, the track's, the
// lead's, and the site's follower before last.
pub const TRACK: u32 = 1;
const LEAD: u32 = 2;
/// The piece that came instead when the lead's or track's candidate last failed.
const INSTEAD: u32 = 4;
/// One that has followed this column before, by its place among those.
const FOLLOWER: u32 = 5;
/// Any piece used before, by how far its number is from the last one so named.
const USED: u32 = 6;
/// The next unused piece.
const NEW: u32 = 7;
/// One that was first used close to the track's, by the difference of their numbers.
const NEARBY: u32 = 8;

// Steps.
const PIECE_OP: u32 = 20;
const PIECE_INDEX: u32 = 21;
const PIECE_DISTANCE: u32 = 22;

/// The track is steady once it has foreseen more sites in a row than this.
const STEADY: u32 = 12;
/// How far the track looks for the end of its line.
const LINE_REACH: u32 = 32;

impl<C: Coder> Model<'_, C> {
    #[inline(always)]
    pub(super) fn read_site(&mut self, previous: SiteId) -> Option<SiteId> {
        let (tracked, unusual) = (self.tracked().site(), self.tracked().is_unusual());
        let state = &mut self.sites[previous as usize];
        let predictor = state.next_predictor;
        if predictor.trust < self.trusted || unusual {
            return self.read_doubtful_site(previous, false);
        }
        let guess = if u32::from(predictor.favourite) == TRACK { tracked } else { state.next };
        let way = if tracked == state.next { 2 } else { predictor.favourite };
        if !self.runs.holds(predictor.kind(way << 1 | u8::from(self.at - self.off_track_at > STEADY))) {
            self.broke_at = self.at;
            return self.read_doubtful_site(previous, true);
        }
        state.next_predictor.held();
        if guess != state.next {
            (state.next, state.earlier_next) = (guess, state.next);
        } else if guess != tracked {
            self.move_track(guess);
        }
        Some(guess)
    }

    #[inline(never)]
    fn read_doubtful_site(&mut self, previous: SiteId, mispredicted: bool) -> Option<SiteId> {
        let state = self.sites[previous as usize];
        let tracked = self.tracked().site();
        let lead = self.align_lead(self.at - 1, state.column).map(|at| at + 1).filter(|&at| at < self.at);
        let led = lead.map_or(tracked, |at| self.items[at as usize].site());
        let piece_of = |site: SiteId| self.sites[site as usize].piece;
        let candidates = [piece_of(state.next), piece_of(tracked), piece_of(led), piece_of(state.earlier_next)];
        let instead = self.sites[led as usize].instead;

        let detail = likeness(&candidates)
            | if self.last_piece_op == NEARBY { 6 } else { self.last_piece_op.min(5) } << 6
            | u32::from(mispredicted) << 9
            | u32::from(state.earlier_next == 0) << 10
            | u32::from(self.tracked().is_unusual()) << 11;
        let (items, at) = (&*self.items, self.at as usize);
        self.coder.hint(|| {
            let earlier = |back: usize| items[at.saturating_sub(back)];
            let path = |len| (1..=len).fold(0, |hash, back| combine(hash, earlier(back).site()));
            let [next, tracked, led, _] = candidates;
            let steadiness = (self.at - self.off_track_at).ilog2() << 8 | u32::from(state.next_predictor.trust.min(16));
            [
                combine(path(2), next),
                combine(path(6), next),
                combine(combine(previous, earlier(1).value().digest()), next),
                combine(combine(previous, next), tracked),
                combine(combine(state.column, next), led),
                combine(steadiness, detail),
                combine(path(16), next),
            ]
        });
        let op = self.coder.nibble(Context { scope: previous, step: PIECE_OP, detail }, 0);
        let piece = match op {
            ..INSTEAD => candidates[op as usize],
            INSTEAD => instead,
            NEARBY => {
                let context = Context { scope: 0, step: PIECE_DISTANCE, detail: detail >> 6 };
                let distance = self.coder.number(context, 0);
                Some(candidates[1].wrapping_add(distance as u32)).filter(|&piece| piece < self.pieces_used)?
            }
            _ => self.read_unexpected_piece(state.column, op)?,
        };
        self.last_piece_op = op;

        let site = self.layout.site_after(previous, piece);
        if site as usize == self.sites.len() {
            self.open_site()?;
        }
        if piece != candidates[LEAD as usize] {
            self.sites[led as usize].instead = piece;
        }
        self.columns[state.column as usize].next = site;
        let state = &mut self.sites[previous as usize];
        if piece == candidates[usize::from(state.next_predictor.favourite & 1)] {
            state.next_predictor.held();
        } else {
            state.next_predictor.failed((op <= TRACK).then_some(op));
        }
        if site != state.next {
            (state.next, state.earlier_next) = (site, state.next);
        }
        if piece != candidates[1] {
            self.off_track_at = self.at;
            match lead {
                Some(at) if piece == candidates[LEAD as usize] => self.track_lag = self.at - at,
                _ => self.move_track(site),
            }
        }
        Some(site)
    }

    fn read_unexpected_piece(&mut self, column: u32, op: u32) -> Option<PieceId> {
        let followers = &mut self.columns[column as usize].followers;
        let piece = match op {
            FOLLOWER => {
                let index = self.coder.number(Context::new(column, PIECE_INDEX), 0);
                return followers.get(usize::try_from(index).ok()?).copied();
            }
            USED => {
                let back = self.coder.number(Context::new(0, PIECE_INDEX).then(op), 0);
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
        self.off_track_at = self.at;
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
