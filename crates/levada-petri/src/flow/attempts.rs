//! A step's attempts, each a race between success and failure.

use super::Step;
use crate::{Net, Sequence, Transition};

/// The transitions of one attempt.
#[derive(Clone, Copy)]
pub struct Race {
    pub succeeds: usize,
    pub fails: usize,
    pub quits: Option<usize>,
}

impl Race {
    pub fn transitions(&self) -> impl Iterator<Item = usize> {
        [self.succeeds, self.fails].into_iter().chain(self.quits)
    }
}

pub fn single(places: &[usize]) -> impl Iterator<Item = (usize, u32)> {
    places.iter().map(|&place| (place, 1))
}

/// Every attempt takes `inputs`, and one that is retried puts them back.
pub fn add(
    net: &mut Net,
    step: &Step,
    first: usize,
    inputs: &[usize],
    if_done: &[usize],
    if_failed: &[usize],
) -> Vec<Race> {
    let (name, mut takes, mut races) = (&step.name, [inputs, &[first]].concat(), Vec::new());
    for (number, attempt) in step.attempts.iter().enumerate() {
        let next = match number + 1 {
            next if next == step.attempts.len() => if_failed.to_vec(),
            next => [inputs, &[net.add_place(format!("try{next}_{name}"), 0)]].concat(),
        };
        let mut add = |what: &str, rate, gives: &[usize]| {
            let label = (step.attempts.len() == 1).then(|| format!("{what}_{name}"));
            let name = format!("{what}{number}_{name}");
            net.add_transition(Transition {
                label,
                ..Transition::timed(name, rate, single(&takes), single(gives))
            })
        };
        races.push(Race {
            succeeds: add("ok", attempt.succeeds, if_done),
            fails: add("fail", attempt.fails, &next),
            quits: (attempt.quits > 0.0).then(|| add("quit", attempt.quits, if_failed)),
        });
        takes = next;
    }
    races
}

/// The attempts that can come about.
pub fn reachable<'a>(net: &Net, races: &'a [Race]) -> &'a [Race] {
    let last = races.iter().position(|race| !net.transitions[race.fails].is_present());
    &races[..last.map_or(races.len(), |last| last + 1)]
}

/// The firings from the first attempt up to one in which a wanted transition is enabled, and then it.
pub fn leading_to(
    net: &Net,
    races: &[Race],
    wanted: impl Fn(&Race) -> Option<usize>,
) -> Option<Sequence> {
    let present = |race| wanted(race).filter(|&at| net.transitions[at].is_present());
    let mut races_tried = reachable(net, races).iter().enumerate();
    let (number, last) = races_tried.find_map(|(number, race)| Some((number, present(race)?)))?;
    Some(races[..number].iter().map(|race| race.fails).chain([last]).collect())
}

/// The chance that a step that has started fails for good. It is 0 or 1 only if that is certain.
pub fn chance_of_failure(net: &Net, races: &[Race]) -> f64 {
    let rate = |at: usize| net.transitions[at].rate;
    let races = reachable(net, races);
    let chance = races.iter().rev().fold(1.0, |later, race| {
        (rate(race.fails) * later + race.quits.map_or(0.0, rate))
            / race.transitions().map(rate).sum::<f64>()
    });
    let can_quit = races.iter().any(|race| race.quits.is_some_and(|at| rate(at) > 0.0));
    let can_fail = can_quit || races.last().is_some_and(|race| rate(race.fails) > 0.0);
    match (can_fail, races.iter().any(|race| rate(race.succeeds) > 0.0)) {
        (false, _) => 0.0,
        (true, false) => 1.0,
        (true, true) => crate::solve::uncertain(chance),
    }
}
