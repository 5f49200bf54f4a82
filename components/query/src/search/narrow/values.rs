//! Where a column's values can take an automaton, as far as its statistics and the block's words tell.

use hashbrown::HashMap;
use logbale_codec::{ColumnId, Columns, Kinds, WordSource};

use super::automaton::{Automaton, LOST, MAX_STATES, State};

const DIGITS: &[u8] = b"0123456789";
/// Stands for as many digits as a column has in a row.
const RUN: u8 = 0;

/// One of some bytes, from so many times to so many.
type Repeat = (&'static [u8], u8, u8);

const fn digits(count: u8) -> Repeat {
    (DIGITS, count, count)
}

const fn one(bytes: &'static [u8]) -> Repeat {
    (bytes, 1, 1)
}

const CLOCK: &[Repeat] = &[digits(2), one(b":"), digits(2), one(b":"), digits(2)];
const DATE: &[Repeat] = &[digits(4), one(b"-/"), digits(2), one(b"-/"), digits(2), one(b"T ")];
const FRACTION: &[Repeat] = &[one(b".,"), (DIGITS, 1, 9)];
const WHOLE: &[Repeat] = &[(b"-", 0, 1), (DIGITS, 1, RUN)];
const OCTET: &[Repeat] = &[one(b"."), (DIGITS, 1, 3)];
const ACCESS_DATE: &[Repeat] =
    &[digits(2), one(b"/"), one(b"JFMASOND"), one(b"aepuco"), one(b"nbrylgptvc"), one(b"/"), digits(4), one(b":")];

/// Every spelling of a kind of number is one of these.
const SPELLINGS: [(Kinds, &[&[Repeat]]); 9] = [
    (Kinds::DECIMAL, &[WHOLE]),
    (Kinds::DECIMAL, &[WHOLE, &[one(b"."), (DIGITS, 1, RUN)]]),
    (Kinds::HEX, &[&[one(b"0"), one(b"x"), (b"0123456789abcdef", 1, 16)]]),
    (Kinds::IPV4, &[&[(DIGITS, 1, 3)], OCTET, OCTET, OCTET]),
    (Kinds::TIME, &[CLOCK]),
    (Kinds::TIME, &[CLOCK, FRACTION]),
    (Kinds::TIME, &[DATE, CLOCK]),
    (Kinds::TIME, &[DATE, CLOCK, FRACTION]),
    (Kinds::ACCESS_TIME, &[ACCESS_DATE, CLOCK]),
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Words(WordSource),
    /// An index into [`SPELLINGS`], and the most digits in a row.
    Numbers(usize, u8),
}

pub struct Values {
    known: HashMap<(State, Source), Vec<State>, foldhash::fast::RandomState>,
    /// By word: the first state that it was run from, and where that led.
    first_runs: Vec<Option<(State, State)>>,
    /// How many more bytes may be run. Past that, decoding the block is quicker.
    budget: isize,
}

pub fn tidy(states: &mut Vec<State>) {
    states.sort_unstable();
    states.dedup();
}

impl Values {
    pub fn new(budget: usize) -> Self {
        Self { known: HashMap::default(), first_runs: Vec::new(), budget: budget as isize }
    }

    /// Then what it has said is of no use.
    pub fn is_spent(&self) -> bool {
        self.budget < 0
    }

    /// Adds to `out` each state that some value of `column` may lead to from `state`.
    pub fn after(
        &mut self,
        automaton: &mut Automaton<'_>,
        columns: &Columns<'_>,
        (state, column): (State, ColumnId),
        out: &mut Vec<State>,
    ) {
        let statistics = columns.statistics(column);
        let numbers = (0..SPELLINGS.len()).filter(|&index| statistics.kinds.has(&[SPELLINGS[index].0]));
        let digits = |index: usize| if SPELLINGS[index].0 == Kinds::DECIMAL { statistics.digits } else { 0 };
        for source in numbers
            .map(|index| Source::Numbers(index, digits(index)))
            .chain(columns.word_sources(column).map(Source::Words))
        {
            out.extend_from_slice(self.known.entry((state, source)).or_insert_with(|| match source {
                _ if self.budget < 0 => vec![LOST],
                Source::Words(words) => {
                    let (mut is_reached, mut reached) = ([false; MAX_STATES], Vec::new());
                    self.first_runs.resize(columns.word_count(), None);
                    for (number, word) in columns.words(words) {
                        let after = match &mut self.first_runs[number] {
                            Some(first) => automaton.run_beside(state, *first, word),
                            first => first.insert((state, automaton.run(state, word))).1,
                        };
                        reached
                            .extend((!std::mem::replace(&mut is_reached[usize::from(after)], true)).then_some(after));
                        self.budget -= word.len() as isize;
                    }
                    reached
                }
                Source::Numbers(index, run) => {
                    let repeat =
                        |states, repeat: &Repeat| after_repeat(automaton, states, *repeat, run, &mut self.budget);
                    SPELLINGS[index].1.iter().copied().flatten().fold(vec![state], repeat)
                }
            }));
        }
    }
}

fn after_repeat(
    automaton: &mut Automaton<'_>,
    mut states: Vec<State>,
    (bytes, least, most): Repeat,
    run: u8,
    budget: &mut isize,
) -> Vec<State> {
    let mut all = if least == 0 { states.clone() } else { Vec::new() };
    for count in 1..=if most == RUN { run } else { most } {
        states = states
            .iter()
            .flat_map(|&state| bytes.iter().map(move |&byte| (state, byte)))
            .map(|(state, byte)| automaton.run(state, &[byte]))
            .collect();
        *budget -= 4 * states.len() as isize;
        tidy(&mut states);
        all.extend(states.iter().filter(|_| count >= least));
    }
    tidy(&mut all);
    all
}
