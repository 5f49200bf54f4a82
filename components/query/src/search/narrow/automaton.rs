//! A regular expression as a table of states, which is filled in as they are reached.

use hashbrown::HashMap;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_syntax::hir::Hir;

pub type State = u16;

/// These two are never left. The second means that only the real matcher can tell.
pub const FOUND: State = 0;
pub const LOST: State = 1;
/// Past so many states, each new one is [`LOST`].
pub const MAX_STATES: usize = 1024;
const UNKNOWN: State = State::MAX;
const MAX_NFA_SIZE: usize = 1 << 20;

/// `None` means that it is too large.
pub fn compile(regex: &Hir) -> Option<DFA> {
    let config =
        thompson::Config::new().utf8(false).which_captures(WhichCaptures::None).nfa_size_limit(Some(MAX_NFA_SIZE));
    let nfa = thompson::Compiler::new().configure(config).build_from_hir(regex).ok()?;
    // A cache that was cleared would give its ids to other states.
    let config = DFA::config().unicode_word_boundary(true).minimum_cache_clear_count(Some(0));
    DFA::builder().configure(config).build_from_nfa(nfa).ok()
}

pub struct Automaton<'a> {
    dfa: &'a DFA,
    cache: Cache,
    ids: Vec<LazyStateID>,
    states: HashMap<LazyStateID, State, foldhash::fast::RandomState>,
    next: Vec<[State; 256]>,
    /// That at the start of a line.
    pub start: State,
}

impl<'a> Automaton<'a> {
    pub fn new(dfa: &'a DFA) -> Self {
        let (ids, next) = (vec![LazyStateID::default(); 2], vec![[FOUND; 256], [LOST; 256]]);
        let mut automaton = Self { dfa, cache: dfa.create_cache(), ids, states: HashMap::default(), next, start: LOST };
        let start = dfa.start_state(&mut automaton.cache, &start::Config::new()).ok();
        automaton.start = automaton.state_of(start);
        automaton
    }

    fn state_of(&mut self, id: Option<LazyStateID>) -> State {
        match id {
            Some(id) if id.is_match() => FOUND,
            Some(id) if let Some(&state) = self.states.get(&id) => state,
            Some(id) if !id.is_quit() && self.ids.len() < MAX_STATES => {
                self.states.insert(id, self.ids.len() as State);
                self.ids.push(id);
                self.next.push([UNKNOWN; 256]);
                self.ids.len() as State - 1
            }
            _ => LOST,
        }
    }

    #[cold]
    fn learn(&mut self, state: State, byte: u8) -> State {
        let id = self.dfa.next_state(&mut self.cache, self.ids[usize::from(state)], byte).ok();
        self.next[usize::from(state)][usize::from(byte)] = self.state_of(id);
        self.next[usize::from(state)][usize::from(byte)]
    }

    #[inline(always)]
    fn step(&mut self, state: State, byte: u8) -> State {
        match self.next[usize::from(state)][usize::from(byte)] {
            UNKNOWN => self.learn(state, byte),
            next => next,
        }
    }

    #[inline]
    pub fn run(&mut self, mut state: State, mut text: &[u8]) -> State {
        // Most bytes change nothing, and then no lookup waits for the one before it.
        while state > LOST
            && let next = &self.next[usize::from(state)]
            && let Some(at) = text.iter().position(|&byte| next[usize::from(byte)] != state)
        {
            (state, text) = (self.step(state, text[at]), &text[at + 1..]);
        }
        state
    }

    /// As [`run`](Self::run), where `text` is known to lead from `other` to `end`. Most often the two meet at once.
    #[inline]
    pub fn run_beside(&mut self, mut state: State, (mut other, end): (State, State), text: &[u8]) -> State {
        for &byte in text {
            if state == other {
                return end;
            }
            (state, other) = (self.step(state, byte), self.step(other, byte));
        }
        state
    }

    /// The state at the end of a line. It is `state` itself if the line does not match.
    pub fn end(&mut self, state: State) -> State {
        match (state > LOST).then(|| self.dfa.next_eoi_state(&mut self.cache, self.ids[usize::from(state)])) {
            Some(Ok(id)) if id.is_match() => FOUND,
            Some(Err(_)) => LOST,
            _ => state,
        }
    }
}
