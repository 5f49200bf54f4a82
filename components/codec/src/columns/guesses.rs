//! Codes one column by guessing its values. The encoder and the decoder run this same code.
//!
//! Each value has two guesses: what came when its *key* was last the same, and what the *track* has, which follows
//! an earlier stretch of the column. One bit says whether the likelier holds. Guesses that are sure are only counted.

use std::hint::select_unpredictable as select;

use super::misses::{Memory, Misses};
use super::rows::Cell;
use super::streams::Streams;
use super::table::Column;
use crate::entropy::{Coder, Context, bit_length, combine};
use crate::value::Value;

const RUN_STEP: u32 = 3;
/// A key's guess is sure with this much trust, unless a steady track says otherwise.
const TRUSTED: u8 = 16;
const TRUSTED_WHEN_MIXING: u8 = 250;
/// The track is steady once it has been right so many times in a row. One miss does not move it then.
const STEADY: u32 = 12;
const MOST_LEANING: i8 = 6;

#[derive(Clone, Copy)]
pub enum Keys<'a> {
    None,
    /// A value's key is the id before it,
    Last,
    /// or a hash of the two before it.
    LastTwo,
    /// One for each value, all below this number.
    Given(&'a [u32], usize),
}

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub scope: u32,
    pub len: usize,
    pub keys: Keys<'a>,
    /// The neighbour's id at each value, if there is a neighbour, and its values.
    pub neighbour: (&'a [u32], &'a [Value]),
    /// At each value: its template, and the id of the column before. Only a mixing coder has them.
    pub hints: [&'a [u32]; 2],
    pub kinds: u8,
    pub first_word: u32,
    /// What all its numbers are multiples of.
    pub unit: u32,
    /// A decoder has none.
    pub wanted: &'a [Cell],
}

impl Inputs<'_> {
    fn others(&self, at: usize) -> [u32; 3] {
        [self.neighbour.0, self.hints[0], self.hints[1]].map(|ids| ids.get(at).copied().unwrap_or(0))
    }
}

/// The two ids before the last.
fn earlier(ids: &[u32], at: usize) -> [u32; 2] {
    [1, 2].map(|back| ids[at.saturating_sub(back)])
}

/// What came with a key.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    /// Which column it is of. For any other it is empty.
    stamp: u32,
    id: u32,
    /// The id that it had before this one.
    older: u32,
    /// 0 at first, 1 after two changes in a row, 2 after one, and one more each time that the id stays.
    trust: u8,
    /// How its last miss was coded, and one more than the length of its last difference.
    pub op: u8,
    pub bits: u8,
}

/// Memory that columns use in turn.
#[derive(Default)]
pub struct Scratch {
    stamp: u32,
    slots: Vec<Slot>,
    /// By id: its last place among the column's ids, outside runs.
    seen_at: Vec<u32>,
    misses: Memory,
}

/// By trust, its share of a kind of occasion.
static GRADES: [u8; TRUSTED as usize + 1] = [0, 1, 2, 3, 4, 4, 4, 5, 5, 5, 5, 5, 5, 6, 6, 6, 7];

/// The sure guesses that hold in a row, whatever others come between them.
#[derive(Default)]
struct Run {
    /// An encoder counts up to the guess that fails, and a decoder down.
    count: Option<u32>,
    /// That of the last run, or in a decoder that of this one.
    len: u32,
}

/// Gives the column's ids and values. `None` means that a decoder's input is damaged.
#[inline(never)]
pub fn code<C: Coder>(streams: &mut Streams<C>, scratch: &mut Scratch, inputs: Inputs<'_>) -> Option<Column> {
    let (keys, key_count, mask, factor) = match inputs.keys {
        Keys::None => (&[][..], 1, 0, 0),
        Keys::Last => (&[][..], inputs.len + 1, u32::MAX, 0),
        Keys::LastTwo => {
            let count = (2 * inputs.len).next_power_of_two().min(1 << 16);
            (&[][..], count, count as u32 - 1, 0x9e37)
        }
        Keys::Given(keys, count) => (keys, count, 0, 0),
    };
    let key_after = |id: u32, before: u32| id.wrapping_add(before.wrapping_mul(factor)) & mask;
    scratch.stamp += 1;
    scratch.slots.resize(scratch.slots.len().max(key_count), Slot::default());
    scratch.seen_at.resize(scratch.seen_at.len().max(inputs.len + 1), 0);
    scratch.seen_at[0] = 0;
    streams.start_column();
    let (stamp, slots, seen_at) = (scratch.stamp, &mut scratch.slots[..], &mut scratch.seen_at[..]);
    let (mut misses, mut ids) = (Misses::new::<C>(inputs, &mut scratch.misses), vec![0; inputs.len + 1]);
    let is_wanted = |misses: &Misses<'_>, id: u32, at: usize| misses.values[id as usize] == inputs.wanted[at].value();
    let (mut at, mut last, mut own_key, mut run) = (0, 0, 0, Run::default());
    let (mut track, mut streak, mut missed) = (0, 0u32, false);
    let trusted = if C::MIXES { TRUSTED_WHEN_MIXING } else { TRUSTED };
    while at < inputs.len {
        let key = keys.get(at).copied().unwrap_or(own_key) as usize;
        if slots[key].stamp != stamp {
            slots[key] = Slot { stamp, id: last, older: last, ..Slot::default() };
        }
        let (Slot { id: keyed, older, trust, .. }, tracked, is_steady) = (slots[key], ids[track], streak >= STEADY);
        let (agree, at_hand) = (keyed == tracked, [keyed, tracked, older, last]);
        let (mut id, mut odds, mut detail) = (keyed, None, 4);
        if trust >= trusted && (agree || !is_steady) {
            let count = run.count.get_or_insert_with(|| {
                run.len = streams.start_run(Context {
                    scope: inputs.scope,
                    step: RUN_STEP,
                    detail: bit_length(run.len.into()) / 2,
                });
                run.len
            });
            let (start, end) = (at, if C::ENCODES { inputs.len } else { inputs.len.min(at + *count as usize) });
            while at < end
                && let slot = &slots[keys.get(at).copied().unwrap_or(own_key) as usize]
                && (slot.stamp == stamp && slot.trust >= trusted && (!is_steady || ids[track] == slot.id))
                && (!C::ENCODES || is_wanted(&misses, slot.id, at))
            {
                (at, track, own_key, last) = (at + 1, track + 1, key_after(slot.id, last), slot.id);
                ids[at] = last;
            }
            missed = at == start;
            if !missed {
                *count = if C::ENCODES { *count + (at - start) as u32 } else { *count - (at - start) as u32 };
                continue;
            }
            streams.end_run(*count);

            run = Run { count: None, len: if C::ENCODES { *count } else { run.len } };
        } else {
            let grade = GRADES[usize::from(trust.min(TRUSTED))];
            let steadiness = usize::from(streak >= 1) + usize::from(streak >= 3) + usize::from(is_steady);
            let occasion = usize::from(grade) << 4 | steadiness << 2 | usize::from(agree) << 1 | usize::from(missed);
            (id, odds) = (select(*streams.leaning(occasion) > 0, tracked, keyed), Some(occasion));
            streams.symbols.hint(|| {
                let ([second, third], [near, template, before]) = (earlier(&ids, at), inputs.others(at));
                let record = combine((streak + 1).ilog2(), u32::from(trust) / 4 * 2 + u32::from(agree));
                let guessed = [
                    key as u32,
                    combine(combine(last, second), third),
                    combine(tracked, keyed),
                    near,
                    template,
                    before,
                ];
                let [a, b, c, d, e, f] = guessed.map(|hint| combine(id, hint));
                [a, b, c, d, e, f, record].map(|hint| combine(inputs.scope, hint))
            });
            missed = !streams.holds(inputs.scope, occasion, C::ENCODES && is_wanted(&misses, id, at));
            detail = u32::from(grade.min(3)) | u32::from(streak > 0) << 4;
        }
        let (slot, known) = (&mut slots[key], misses.values.len());
        if missed {
            streams.symbols.hint(|| {
                let ([second, _], [near, template, before]) = (earlier(&ids, at), inputs.others(at));
                let sizes = combine(slot.bits.into(), misses.last_bits.into());
                [key as u32, last, combine(last, second), near, template, before, sizes]
                    .map(|hint| combine(inputs.scope, hint))
            });
            id = misses.code(&mut streams.symbols, at, detail | u32::from(agree) << 3, slot, at_hand)?;
        }
        if let Some(occasion) = odds {
            let leaning = streams.leaning(occasion);
            *leaning = (*leaning + i8::from(id == tracked) - i8::from(id == keyed)).clamp(-MOST_LEANING, MOST_LEANING);
        }
        slot.trust = select(id == keyed, trust.max(2).saturating_add(1), 1 + u8::from(trust > 2 || trust == 0));
        (slot.id, slot.older) = (id, select(id == keyed, older, keyed));
        let stays = (id == tracked) | is_steady | (id as usize == known);
        track = select(stays, track, seen_at[id as usize] as usize) + 1;
        streak = select(id == tracked, streak + 1, 0);
        at += 1;
        (ids[at], seen_at[id as usize], own_key, last) = (id, at as u32, key_after(id, last), id);
    }
    Some(Column { rows: Vec::new(), ids, values: misses.values })
}
