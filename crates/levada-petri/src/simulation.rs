//! Estimates from random runs, for nets with too many markings. The seed is fixed.

use crate::Net;
use crate::formula::{Course, Formula, Path, Truth};
use crate::net::covers;

const MOST_RUNS: usize = 100_000;
const LEAST_RUNS: usize = 100;
/// In transitions looked at, for all runs together.
const WORK: usize = 300_000_000;
/// The normal quantile for a confidence of 99%.
const Z: f64 = 2.5758;

pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

pub struct Simulation<'a> {
    net: &'a Net,
    /// For each transition, those that it may enable or disable.
    affects: Vec<Vec<usize>>,
    start: State,
    random: fastrand::Rng,
    work: usize,
}

#[derive(Clone)]
struct State {
    marking: Vec<u64>,
    /// The timed transitions that have their tokens, then the immediate ones.
    ready: [Vec<usize>; 2],
    positions: Vec<Option<usize>>,
}

impl State {
    fn review(&mut self, net: &Net, at: usize) {
        let transition = &net.transitions[at];
        let ready = &mut self.ready[usize::from(transition.is_immediate)];
        match (covers(&self.marking, &transition.inputs), self.positions[at]) {
            (true, None) => {
                self.positions[at] = Some(ready.len());
                ready.push(at);
            }
            (false, Some(position)) => {
                ready.swap_remove(position);
                ready.get(position).into_iter().for_each(|&it| self.positions[it] = Some(position));
                self.positions[at] = None;
            }
            _ => {}
        }
    }

    fn enabled(&self) -> &[usize] {
        &self.ready[usize::from(!self.ready[1].is_empty())]
    }
}

impl<'a> Simulation<'a> {
    pub fn new(net: &'a Net) -> Self {
        let mut readers = vec![Vec::new(); net.places.len()];
        let positions = vec![None; net.transitions.len()];
        let mut start =
            State { marking: net.initial_marking(), ready: Default::default(), positions };
        for (at, transition) in net.present() {
            transition.inputs.iter().for_each(|&(place, _)| readers[place].push(at));
            start.review(net, at);
        }
        let affected = |transition: &crate::Transition| {
            let mut all: Vec<_> =
                transition.changes().flat_map(|at| &readers[at]).copied().collect();
            all.sort_unstable();
            all.dedup();
            all
        };
        let affects = net.transitions.iter().map(affected).collect();
        Self { net, affects, start, random: fastrand::Rng::with_seed(1), work: 0 }
    }

    /// Whether one run follows the path, and the time at which that was decided.
    fn run(&mut self, course: &Course, goal: &Formula) -> (Truth, f64) {
        let (mut state, mut time, mut has_fired) = (self.start.clone(), 0.0, false);
        self.work += state.marking.len() / 8 + 16;
        let most_work = self.work + WORK / LEAST_RUNS;
        while self.work < most_work {
            let enabled = state.enabled();
            let holds = || goal.holds_in(&state.marking, enabled.is_empty());
            match course {
                Course::Next(_) if has_fired => return (holds(), time),
                Course::Exhaust(set) if !enabled.iter().any(|&at| set[at]) => {
                    return (holds(), time);
                }
                Course::Eventually | Course::Within(_) if holds() != Truth::No => {
                    return (holds(), time);
                }
                _ => {}
            }
            let rate = |&at: &usize| self.net.transitions[at].rate;
            let total: f64 = enabled.iter().map(rate).sum();
            let mut lot = self.random.f64() * total;
            let is_drawn = |at: &&usize| {
                lot -= rate(at);
                lot < 0.0
            };
            let Some(&winner) = enabled.iter().find(is_drawn).or(enabled.last()) else {
                return (Truth::No, time);
            };
            let transition = &self.net.transitions[winner];
            if !transition.is_immediate {
                time -= (-self.random.f64()).ln_1p() / total;
            }
            if !course.allows(winner) || matches!(course, Course::Within(limit) if time > *limit) {
                return (Truth::No, time);
            }
            self.work += enabled.len() + self.affects[winner].len() + 8;
            transition
                .inputs
                .iter()
                .for_each(|&(at, weight)| state.marking[at] -= u64::from(weight));
            transition
                .outputs
                .iter()
                .for_each(|&(at, weight)| state.marking[at] += u64::from(weight));
            self.affects[winner].iter().for_each(|&at| state.review(self.net, at));
            has_fired = true;
        }
        (Truth::Unknown, time)
    }

    fn runs(&mut self, course: &Course, goal: &Formula) -> Vec<(Truth, f64)> {
        self.work = 0;
        let run = || (self.work < WORK).then(|| self.run(course, goal));
        std::iter::from_fn(run).take(MOST_RUNS).collect()
    }

    /// Wilson's interval. A run that was not decided counts against the lower bound, and for the
    /// upper. The value is what share of the runs was seen to follow the path.
    pub fn probability(&mut self, path: &Path) -> Estimate {
        if !covers(&self.start.marking, &path.tokens) {
            return Estimate { value: 0.0, low: 0.0, high: 0.0 };
        }
        let runs = self.runs(&path.course, &path.goal);
        let count = runs.len() as f64;
        let share = |least| runs.iter().filter(|(truth, _)| *truth >= least).count() as f64 / count;
        let bound = |share: f64, z: f64| {
            let spread = (share * (1.0 - share) / count + (z / count / 2.0).powi(2)).sqrt();
            (share + z * z / count / 2.0 + z * spread) / (1.0 + z * z / count)
        };
        let (value, hoped) = (share(Truth::Yes), share(Truth::Unknown));
        let low = if value == 0.0 { 0.0 } else { bound(value, -Z) };
        Estimate { value, low, high: if hoped == 1.0 { 1.0 } else { bound(hoped, Z) } }
    }

    /// Infinite if a run ends without the goal, and `None` if one was not decided.
    pub fn time(&mut self, goal: &Formula) -> Option<Estimate> {
        let runs = self.runs(&Course::Eventually, goal);
        let (count, times) = (runs.len() as f64, runs.iter().map(|(_, time)| time));
        match runs.iter().map(|(truth, _)| *truth).min()? {
            Truth::No => {
                Some(Estimate { value: f64::INFINITY, low: f64::INFINITY, high: f64::INFINITY })
            }
            Truth::Unknown => None,
            Truth::Yes => {
                let value = times.clone().sum::<f64>() / count;
                let variance =
                    times.map(|time| (time - value).powi(2)).sum::<f64>() / (count - 1.0);
                let margin = Z * (variance / count).sqrt();
                Some(Estimate { value, low: (value - margin).max(0.0), high: value + margin })
            }
        }
    }
}
