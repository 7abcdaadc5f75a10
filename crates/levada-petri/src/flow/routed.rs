//! The net of a workflow that is more than a DAG. Every step ends by marking one place that says
//! how, so that nothing waits for what will not come. Immediate transitions read those places.

use super::attempts::{self, single};
use super::{Condition, Flow, FlowNet, Need, Role, Step};
use crate::{Arcs, Net, Transition};
use std::collections::{BTreeMap, BTreeSet};

/// From good to bad.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Done,
    Skipped,
    /// Blocked, but only by steps that may fail.
    Excused,
    Blocked,
    Failed,
}

impl Ending {
    pub fn word(self) -> &'static str {
        ["done", "skipped", "excused", "blocked", "failed"][self as usize]
    }
}

pub struct Router<'a> {
    pub flow: &'a Flow,
    pub net: &'a mut Net,
    /// For each step, the ways in which it can end.
    pub endings: Vec<BTreeSet<Ending>>,
    /// For each step, the places whose tokens let it run once.
    pub armed: Vec<Vec<usize>>,
    /// For each loop, a place with a token for each of its parts that has ended in this round.
    pub ended: Vec<usize>,
    places: BTreeMap<(usize, Option<usize>, Ending), usize>,
    /// For each choice, a place for each case and one for none of them.
    cases: Vec<Vec<usize>>,
}

pub fn add(built: &mut FlowNet, flow: &Flow) {
    let FlowNet { net, races, roles, is_plain, .. } = built;
    let closers = flow.loops.iter().map(|cycle| &flow.steps[cycle.closer].name);
    let ended = closers.map(|name| net.add_place(format!("ended_{name}"), 0)).collect();
    let (endings, armed, places, cases) = Default::default();
    let mut router = Router { flow, net, endings, armed, ended, places, cases };
    flow.choices.iter().for_each(|chances| router.add_choice(chances));
    for (at, step) in flow.steps.iter().enumerate() {
        router.endings.push(BTreeSet::new());
        let start = router.net.add_place(format!("wait_{}", step.name), 1);
        router.armed.push(vec![start]);
        races.push(match step.takes_first {
            true => router.add_or_join(at, start),
            false => router.add_step(at, start),
        });
        if is_plain[at] {
            roles.insert(router.place(at, None, Ending::Done), Role::Done(at as u32));
            roles.insert(router.place(at, None, Ending::Failed), Role::Failed(at as u32));
        }
    }
    (0..flow.loops.len()).for_each(|cycle| router.add_loop(cycle));
    let places = |at| router.places_of(at, None).into_iter().map(|(_, place)| place).collect();
    built.endings = (0..flow.steps.len()).map(places).collect();
}

impl Router<'_> {
    pub fn weighted(&mut self, name: String, weight: f64, inputs: Arcs, outputs: Arcs) {
        let timed = Transition::timed(name, weight, inputs, outputs);
        self.net.add_transition(Transition { is_immediate: true, ..timed });
    }

    pub fn route(
        &mut self,
        name: String,
        weight: f64,
        takes: &[usize],
        reads: &[usize],
        gives: &[usize],
    ) {
        let with_read = |places| single(places).chain(single(reads)).collect();
        self.weighted(name, weight, with_read(takes), with_read(gives));
    }

    /// The loops around a step, from the inside.
    pub fn loops_of(&self, step: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.flow.steps[step].in_loop, |&cycle| self.flow.loops[cycle].within)
    }

    /// Says how a step ended in the current round of a loop, or else for good.
    pub fn place(&mut self, step: usize, cycle: Option<usize>, ending: Ending) -> usize {
        let name = &self.flow.steps[step].name;
        let round = if cycle.is_some() { "round_" } else { "" };
        let add = || self.net.add_place(format!("{round}{}_{name}", ending.word()), 0);
        *self.places.entry((step, cycle, ending)).or_insert_with(add)
    }

    pub fn places_of(&mut self, step: usize, cycle: Option<usize>) -> Vec<(Ending, usize)> {
        let endings = self.endings[step].clone();
        endings.into_iter().map(|ending| (ending, self.place(step, cycle, ending))).collect()
    }

    /// The places that a step marks by ending so.
    fn end(&mut self, step: usize, ending: Ending) -> Vec<usize> {
        self.endings[step].insert(ending);
        let cycle = self.flow.steps[step].in_loop;
        [self.place(step, cycle, ending)]
            .into_iter()
            .chain(cycle.map(|it| self.ended[it]))
            .collect()
    }

    /// The places from which `step` learns of a need, each with what it means to the step.
    fn news_of(&mut self, need: &Need, step: usize) -> Vec<(Ending, usize)> {
        let shared = self.loops_of(need.step).find(|&it| self.loops_of(step).any(|own| own == it));
        let may_fail = self.flow.steps[need.step].may_fail;
        let meaning = |ending| match ending {
            Ending::Failed if !may_fail => Ending::Blocked,
            Ending::Failed | Ending::Excused if need.takes_failure => Ending::Done,
            Ending::Failed => Ending::Excused,
            Ending::Skipped if need.takes_skip => Ending::Done,
            other => other,
        };
        self.places_of(need.step, shared).into_iter().map(|(it, at)| (meaning(it), at)).collect()
    }

    /// Moves a token past the step's needs in turn. Where it ends up says what they come to.
    fn gather(
        &mut self,
        at: usize,
        start: (Ending, usize),
        join: fn(Ending, Ending) -> Ending,
    ) -> BTreeMap<Ending, usize> {
        let Step { name, needs, .. } = &self.flow.steps[at];
        let mut states = BTreeMap::from([start]);
        for (number, need) in needs.iter().enumerate() {
            let (news, mut next) = (self.news_of(need, at), BTreeMap::new());
            for (&so_far, &from) in &states {
                for &(ending, read) in &news {
                    let joined = join(so_far, ending);
                    let place = format!("got{number}_{}_{name}", joined.word());
                    let to = *next.entry(joined).or_insert_with(|| self.net.add_place(place, 0));
                    let sees = format!("see_{}_{name}", self.net.places[read].name);
                    self.route(sees, 1.0, &[from], &[read], &[to]);
                }
            }
            states = next;
        }
        states
    }

    fn add_step(&mut self, at: usize, start: usize) -> Vec<attempts::Race> {
        let step = &self.flow.steps[at];
        let name = &step.name;
        let done = self.end(at, Ending::Done);
        let begun = match step.attempts.is_empty() {
            true => done.clone(),
            false => vec![self.net.add_place(format!("try0_{name}"), 0)],
        };
        for (ending, from) in self.gather(at, (Ending::Done, start), Ending::max) {
            if ending == Ending::Done {
                self.add_condition(at, from, &begun);
            } else {
                let end = self.end(at, ending);
                self.route(format!("be_{}_{name}", ending.word()), 1.0, &[from], &[], &end);
            }
        }
        if step.attempts.is_empty() {
            return Vec::new();
        }
        let failed = self.end(at, Ending::Failed);
        attempts::add(self.net, step, begun[0], &[], &done, &failed)
    }

    fn add_condition(&mut self, at: usize, from: usize, begun: &[usize]) {
        let Step { name, condition, .. } = &self.flow.steps[at];
        let ways: Vec<(bool, f64, Option<usize>)> = match *condition {
            Condition::Always => vec![(true, 1.0, None)],
            Condition::Chance(chance) => vec![(true, chance, None), (false, 1.0 - chance, None)],
            Condition::Case { choice, case } => {
                let cases = self.cases[choice].iter().enumerate();
                cases.map(|(other, &place)| (other == case, 1.0, Some(place))).collect()
            }
        };
        for (holds, weight, read) in ways {
            let (what, gives) = if holds {
                ("start", begun.to_vec())
            } else {
                ("skip", self.end(at, Ending::Skipped))
            };
            self.route(format!("{what}_{name}"), weight, &[from], read.as_slice(), &gives);
        }
    }

    fn add_choice(&mut self, chances: &[f64]) {
        let choice = self.cases.len();
        let open = self.net.add_place(format!("choice{choice}"), 1);
        // What rounding leaves of chances that add up to 1 is no case.
        let rest = Some(1.0 - chances.iter().sum::<f64>()).filter(|&rest| rest > 1e-12);
        let case = |(case, &chance): (usize, &f64)| {
            let place = self.net.add_place(format!("choice{choice}_case{case}"), 0);
            self.route(format!("choose{choice}_case{case}"), chance, &[open], &[], &[place]);
            place
        };
        let places = chances.iter().chain(&rest).enumerate().map(case).collect();
        self.cases.push(places);
    }

    /// The first need that is done takes the token of `open`. A second token visits all the needs,
    /// and takes it if none was done.
    fn add_or_join(&mut self, at: usize, start: usize) -> Vec<attempts::Race> {
        let Step { name, needs, in_loop, .. } = &self.flow.steps[at];
        let open = self.net.add_place(format!("open_{name}"), 1);
        self.armed[at].push(open);
        let done = self.end(at, Ending::Done)[0];
        for need in needs {
            for (_, read) in self.news_of(need, at).into_iter().filter(|it| it.0 == Ending::Done) {
                let wins = format!("win_{}_{name}", self.flow.steps[need.step].name);
                self.route(wins, 1.0, &[open], &[read], &[done]);
            }
        }
        let best = |a: Ending, b| if a.min(b) == Ending::Done { Ending::Done } else { a.max(b) };
        for (ending, from) in self.gather(at, (Ending::Skipped, start), best) {
            let name = format!("be_{}_{name}", ending.word());
            if ending == Ending::Done {
                let ended = in_loop.map(|cycle| self.ended[cycle]);
                self.route(name, 1.0, &[from], &[done], ended.as_slice());
            } else {
                let end = self.end(at, ending);
                self.route(name, 1.0, &[from, open], &[], &end);
            }
        }
        Vec::new()
    }
}
