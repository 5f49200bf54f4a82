//! Finds the segments in which an automaton matches, and decodes only the columns that can make a difference.
//!
//! Each shape is run once, with the set of states that its values may lead to. Wherever that set is one state again,
//! the values before are forgotten. What lies between two such places is tried on the real values only if it may match.

use hashbrown::HashMap;
use logbale_codec::{ColumnId, Columns, Hole, Item, Segments, Shape, SiteId, Unread};
use regex_automata::hybrid::dfa::DFA;

use super::Verdict;
use super::automaton::{Automaton, FOUND, LOST, State};
use super::values::{Values, tidy};

type Map<K, V> = HashMap<K, V, foldhash::fast::RandomState>;

/// The states that may be reached, but for the two that are never left.
#[derive(Clone, Copy)]
struct Reach {
    /// An index into the sets.
    set: u32,
    /// The first state in it, and whether it has more.
    first: Option<State>,
    has_more: bool,
    may_find: bool,
    may_lose: bool,
}

/// Some holes of a shape, each with the site of the text after it.
struct Probe {
    /// That before the first hole.
    state: State,
    steps: Vec<(Hole, SiteId)>,
    ends_line: bool,
}

/// A segment's verdict is that of the first probe that does not say no, or else this one.
struct Analysis {
    probes: Vec<Probe>,
    verdict: Verdict,
}

/// The set before, the column of the value if there is one, the site after it, and whether the line ends there.
type Step = (u32, Option<ColumnId>, SiteId, bool);

struct Matcher<'a> {
    automaton: Automaton<'a>,
    values: Values,
    sets: Vec<Vec<State>>,
    set_ids: Map<Vec<State>, u32>,
    steps: Map<Step, Reach>,
    /// By site: its latest step, which is most often the next one too.
    latest: Vec<Option<(Step, Reach)>>,
    /// The states at the ends of the segments that do not end their lines.
    at_cuts: Vec<State>,
    scratch: Vec<State>,
}

fn after_text(automaton: &mut Automaton<'_>, state: State, text: &[u8], ends_line: bool) -> State {
    let state = automaton.run(state, text.strip_suffix(b"\n").unwrap_or(text));
    if ends_line { automaton.end(state) } else { state }
}

impl Matcher<'_> {
    fn set_of(&mut self, states: &[State]) -> u32 {
        self.set_ids.get(states).copied().unwrap_or_else(|| {
            self.set_ids.insert(states.to_vec(), self.sets.len() as u32);
            self.sets.push(states.to_vec());
            self.sets.len() as u32 - 1
        })
    }

    #[inline(always)]
    fn step(&mut self, columns: &Columns<'_>, step: Step) -> Reach {
        let site = step.2 as usize;
        if let Some(&Some((latest, reach))) = self.latest.get(site)
            && latest == step
        {
            return reach;
        }
        let reach = self.steps.get(&step).copied().unwrap_or_else(|| self.learn(columns, step));
        self.latest.resize(self.latest.len().max(site + 1), None);
        self.latest[site] = Some((step, reach));
        reach
    }

    #[inline(never)]
    fn learn(&mut self, columns: &Columns<'_>, step @ (set, column, site, ends_line): Step) -> Reach {
        let text = columns.text(site);
        let mut states = std::mem::take(&mut self.scratch);
        states.clear();
        for &state in &self.sets[set as usize] {
            match column {
                Some(column) => self.values.after(&mut self.automaton, columns, (state, column), &mut states),
                None => states.push(state),
            }
        }
        tidy(&mut states);
        // Most states meet within a few bytes, and the rest is then run once.
        let (start, rest) = text.split_at(if states.len() > 1 && text.len() > 8 { 4 } else { 0 });
        states.iter_mut().for_each(|state| *state = self.automaton.run(*state, start));
        tidy(&mut states);
        states.iter_mut().for_each(|state| *state = after_text(&mut self.automaton, *state, rest, ends_line));
        tidy(&mut states);
        let open = &states[states.partition_point(|&state| state <= LOST)..];
        let reach = Reach {
            set: self.set_of(open),
            first: open.first().copied(),
            has_more: open.len() > 1,
            may_find: states.contains(&FOUND),
            may_lose: states.is_empty() || states.contains(&LOST),
        };
        self.steps.insert(step, reach);
        self.scratch = states;
        reach
    }

    fn analyse(&mut self, columns: &Columns<'_>, items: &[Item<'_>], start: State, ends_line: bool) -> Analysis {
        let mut probes = Vec::new();
        let (mut set, mut open, mut may_end, mut may_be_lost) = (self.set_of(&[start]), (0, start), false, false);
        for (index, item) in items.iter().enumerate() {
            let (hole, is_last) =
                (index.checked_sub(1).and_then(|before| items[before].hole), index + 1 == items.len());
            let reach = self.step(columns, (set, hole.map(|hole| hole.column), item.site, is_last && ends_line));
            (set, may_end, may_be_lost) =
                (reach.set, may_end | reach.may_find | reach.may_lose, may_be_lost | reach.may_lose);
            if reach.first.is_none() && (!may_be_lost || index == 0) {
                return Analysis {
                    probes: Vec::new(),
                    verdict: if may_be_lost { Verdict::Maybe } else { Verdict::Yes },
                };
            }
            if reach.has_more && !is_last {
                continue;
            }
            if std::mem::take(&mut may_end) {
                let step = |[before, item]: &[Item<'_>; 2]| Some((before.hole?, item.site));
                let steps = items[open.0..=index].array_windows().filter_map(step).collect();
                probes.push(Probe { state: open.1, steps, ends_line: is_last && ends_line });
            }
            let Some(state) = reach.first else { return Analysis { probes, verdict: Verdict::Maybe } };
            open = (index, state);
        }
        if !ends_line {
            self.at_cuts.extend(&self.sets[set as usize]);
        }
        Analysis { probes, verdict: Verdict::No }
    }
}

/// Runs probes on real values.
struct Prober<'a, 'b, 'c> {
    automaton: Automaton<'a>,
    columns: &'b Columns<'c>,
    segments: &'b Segments,
    /// By column and id: the state that the value was last run from, and where that led.
    values: Map<ColumnId, Vec<(State, State)>>,
    texts: Map<(State, SiteId, bool), State>,
}

impl Prober<'_, '_, '_> {
    /// The state after `probe` in each of `members`.
    fn run(&mut self, probe: &Probe, members: &[u32]) -> Result<Vec<State>, Unread> {
        let (mut states, mut value) = (vec![probe.state; members.len()], Vec::new());
        for (index, &(hole, site)) in probe.steps.iter().enumerate() {
            let (ends_line, mut last) = (probe.ends_line && index + 1 == probe.steps.len(), (FOUND, FOUND));
            let known = self
                .values
                .entry(hole.column)
                .or_insert_with(|| vec![(FOUND, FOUND); self.columns.id_count(hole.column)]);
            for (state, id) in states
                .iter_mut()
                .zip(self.columns.ids(self.segments, hole, members))
                .filter(|(state, _)| **state > LOST)
            {
                let known = &mut known[id as usize];
                if known.0 != *state {
                    value.clear();
                    self.columns.spell(hole.column, id, &mut value)?;
                    *known = (*state, self.automaton.run(*state, &value));
                }
                if last.0 != known.1 {
                    let run = || after_text(&mut self.automaton, known.1, self.columns.text(site), ends_line);
                    last = (known.1, *self.texts.entry((known.1, site, ends_line)).or_insert_with(run));
                }
                *state = last.1;
            }
        }
        Ok(states)
    }
}

/// Gives a verdict to each segment of the `shapes`. With `by_lines`, a match may run through the segments of a line,
/// and the line's verdict is the first of theirs that is not a no.
pub fn judge(
    dfa: &DFA,
    columns: &mut Columns<'_>,
    segments: &Segments,
    (shapes, by_lines): (&[&Shape], bool),
    verdicts: &mut [Verdict],
) -> Result<(), Unread> {
    columns.head.load_words()?;
    let mut matcher = Matcher {
        automaton: Automaton::new(dfa),
        values: Values::new(columns.head.text_len() / 2 + (1 << 16)),
        sets: Vec::new(),
        set_ids: Map::default(),
        steps: Map::default(),
        latest: Vec::new(),
        at_cuts: Vec::new(),
        scratch: Vec::new(),
    };
    let (first, later): (Vec<&Shape>, Vec<&Shape>) = shapes.iter().partition(|shape| shape.starts_line || !by_lines);
    let (mut analyses, mut start) = (Vec::new(), matcher.automaton.start);
    for group in [&first, &later] {
        let mut items = Vec::new();
        for shape in group {
            items.clear();
            columns.items(shape).for_each(|item| items.push(item));
            analyses.push(matcher.analyse(columns, &items, start, shape.ends_line || !by_lines));
        }
        tidy(&mut matcher.at_cuts);
        start = matcher.at_cuts.first().copied().unwrap_or(LOST);
    }
    if matcher.values.is_spent() {
        return Ok(());
    }
    // What follows a cut was run from the one state that there seemed to be at all cuts.
    if matcher.at_cuts.len() > 1 {
        analyses[first.len()..].fill_with(|| Analysis { probes: Vec::new(), verdict: Verdict::Maybe });
    }
    let all = || first.iter().chain(&later).map(|shape| segments.members(shape)).zip(&analyses);
    columns.load(all().flat_map(|(members, analysis)| {
        analysis.probes.iter().flat_map(|probe| &probe.steps).map(move |&(hole, _)| segments.reach(hole, members))
    }))?;
    let mut prober =
        Prober { automaton: matcher.automaton, columns, segments, values: Map::default(), texts: Map::default() };
    for (members, analysis) in all() {
        members.iter().for_each(|&member| verdicts[member as usize] = analysis.verdict);
        for probe in analysis.probes.iter().rev() {
            for (&member, state) in members.iter().zip(prober.run(probe, members)?).filter(|&(_, state)| state <= LOST)
            {
                verdicts[member as usize] = if state == FOUND { Verdict::Yes } else { Verdict::Maybe };
            }
        }
    }
    Ok(())
}
