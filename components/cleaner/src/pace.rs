//! Finds the rate of deletes that a store will bear: quickly up until it first throttles, and then gently.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::time::Instant;

/// Keys a second. The first is what S3 promises each prefix.
const FIRST_RATE: f64 = 3500.0;
const LEAST_RATE: f64 = 250.0;
const MOST_RATE: f64 = 1e7;
/// Before any throttling, the rate grows by this many keys a second for each key that is confirmed.
const OPENING_GAIN: f64 = 4.0;
/// The share of the rate that one cut leaves. A batch is so large that its refusal overstates the excess.
const KEPT_SHARE: RangeInclusive<f64> = 0.75..=0.95;
/// After a cut, the share by which the rate grows each second, for each second that it has held.
const PROBING_GAIN: f64 = 0.02;
/// The rate in use is measured over this long.
const WINDOW: Duration = Duration::from_secs(1);

pub struct Pace {
    rate: f64,
    next_turn: Instant,
    /// When the rate was last cut, and for how many seconds' worth of keys it has held since.
    cut: Option<(Instant, f64)>,
    recent: VecDeque<(Instant, usize)>,
}

impl Pace {
    pub fn new() -> Self {
        Self { rate: FIRST_RATE, next_turn: Instant::now(), cut: None, recent: VecDeque::new() }
    }

    pub fn next_turn(&self) -> Instant {
        self.next_turn
    }

    pub fn sending(&mut self, keys: usize) {
        let now = Instant::now();
        // Timers are coarser than the turns of small batches, so a little lateness is made up for.
        let start = self.next_turn.max(now - Duration::from_millis(5));
        self.next_turn = start + Duration::from_secs_f64(keys as f64 / self.rate);
        self.recent.push_back((now, keys));
        while self.recent.pop_front_if(|(at, _)| now - *at > WINDOW).is_some() {}
    }

    /// Learns from a batch of `keys` that was sent at `sent`.
    pub fn answered(&mut self, sent: Instant, keys: usize, throttled: usize) {
        match &mut self.cut {
            // It was sent at the old rate, and says nothing of the new.
            Some((at, _)) if sent < *at => {}
            _ if throttled > 0 => {
                let in_use = self.recent.iter().map(|(_, keys)| *keys as f64).sum::<f64>() / WINDOW.as_secs_f64();
                let share = (1.0 - throttled as f64 / keys as f64).clamp(*KEPT_SHARE.start(), *KEPT_SHARE.end());
                self.rate = (self.rate.min(1.25 * in_use) * share).max(LEAST_RATE);
                self.cut = Some((Instant::now(), 0.0));
            }
            None => self.rate = (self.rate + OPENING_GAIN * keys as f64).min(MOST_RATE),
            // The longer a rate holds, the likelier it is that the limit has moved.
            Some((_, held)) => {
                let seconds = keys as f64 / self.rate;
                *held += seconds;
                self.rate = (self.rate * (1.0 + seconds * PROBING_GAIN * held.min(20.0))).min(MOST_RATE);
            }
        }
    }
}
