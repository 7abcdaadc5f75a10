//! A workflow as a net: steps with retries, joins, OR-joins, conditions and loops.
//!
//! Step `v` has the places `try0_v`, `try1_v`, …, `done_v` and `failed_v`. In each attempt `k`, the
//! transitions `ok<k>_v` and `fail<k>_v` race.

mod attempts;
mod closed;
mod counting;
mod loops;
mod polynomial;
mod proving;
mod routed;

use crate::dag::Dag;
use crate::{Mistake, Net};
use attempts::Race;
use std::collections::HashMap;

#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub name: String,
    /// Each after those that it needs.
    pub steps: Vec<Step>,
    /// Each after the one that holds it.
    pub loops: Vec<Loop>,
    /// For each set of conditions of which at most one holds, their chances.
    pub choices: Vec<Vec<f64>>,
}

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub name: String,
    pub needs: Vec<Need>,
    /// An OR-join: it is done as soon as one of its needs is. It has no attempts or condition.
    pub takes_first: bool,
    pub condition: Condition,
    /// The first, then the retries. With none, it takes no time and cannot fail.
    pub attempts: Vec<Attempt>,
    pub may_fail: bool,
    /// The innermost.
    pub in_loop: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub step: usize,
    /// It goes on if that step is skipped.
    pub takes_skip: bool,
    /// It goes on after the failure of a step that `may_fail`.
    pub takes_failure: bool,
}

/// A step whose condition does not hold is skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Condition {
    #[default]
    Always,
    Chance(f64),
    /// One of [`Flow::choices`], which is made once for the whole run.
    Case {
        choice: usize,
        case: usize,
    },
}

/// The rates of the ways in which an attempt ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attempt {
    pub succeeds: f64,
    pub fails: f64,
    /// In a way that is not retried.
    pub quits: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    /// The step that decides whether there is another round.
    pub closer: usize,
    /// The chance that a round is the last.
    pub ends: f64,
    /// The closer fails if this many do not suffice.
    pub most_rounds: u32,
    pub within: Option<usize>,
}

/// What a token in a place says, once the run has ended.
#[derive(Clone, Copy)]
enum Role {
    Done(u32),
    Failed(u32),
    /// The step never started.
    Waiting(u32),
    /// The first step is done, and the second never started.
    Edge(u32, u32),
    /// It is empty by then.
    Passing,
}

/// The net of a workflow, which knows what its places stand for.
pub struct FlowNet {
    net: Net,
    dag: Dag,
    /// For each step, the transitions of its attempts.
    races: Vec<Vec<Race>>,
    /// For each step, the places of which one is marked once it has ended.
    endings: Vec<Vec<usize>>,
    /// Only for the places of plain steps.
    roles: HashMap<usize, Role>,
    /// For each step, whether it runs exactly if all its ancestors succeed.
    is_plain: Vec<bool>,
}

impl Flow {
    /// # Panics
    /// If a step needs a later one, or names a loop or a choice that is not there.
    pub fn net(&self) -> FlowNet {
        let mut dag = Dag::default();
        let (mut is_plain, mut is_excusable) = (Vec::<bool>::new(), Vec::<bool>::new());
        for step in &self.steps {
            dag.add(step.needs.iter().map(|need| need.step as u32));
            let is_strict = |need: &Need| {
                is_plain[need.step] && !(need.takes_failure && is_excusable[need.step])
            };
            is_plain.push(
                !step.attempts.is_empty()
                    && (step.condition, step.in_loop) == (Condition::Always, None)
                    && step.needs.iter().all(is_strict),
            );
            is_excusable.push(step.may_fail || step.needs.iter().any(|it| is_excusable[it.step]));
        }
        let (net, (races, endings, roles)) = (Net::new(&self.name), Default::default());
        let mut built = FlowNet { net, dag, races, endings, roles, is_plain };
        if built.is_dag() {
            built.add_dag(self)
        } else {
            routed::add(&mut built, self)
        }
        built
    }
}

impl FlowNet {
    pub fn net(&self) -> &Net {
        &self.net
    }

    /// Whether every step needs all its parents, and nothing else decides what runs.
    pub fn is_dag(&self) -> bool {
        !self.is_plain.contains(&false)
    }

    /// As [`Net::set_rates`]. A failure that had rate 0 can be given one.
    pub fn set_rates(&mut self, json: &str) -> Result<Vec<usize>, Mistake> {
        let mut net = self.net.clone();
        let named = net.set_rates(json)?;
        let is_absent = |at: usize| !net.transitions[at].is_present();
        let mut races = self.races.iter().flatten();
        let endless =
            races.find(|race| race.transitions().all(is_absent)).map(|race| race.succeeds);
        let routing = named.iter().find(|&&at| net.transitions[at].is_immediate && is_absent(at));
        if let Some(at) = endless.or(routing.copied()) {
            let name = &net.transitions[at].name;
            return Err(Mistake::new(format!("with `{name}` at 0, its step might never end")));
        }
        self.net = net;
        Ok(named)
    }

    /// One place for each edge. The dependants of a failure keep their `try0` token.
    fn add_dag(&mut self, flow: &Flow) {
        let (mut inputs, mut outputs) = (Vec::new(), vec![Vec::new(); flow.steps.len()]);
        for (step, at) in flow.steps.iter().zip(0..) {
            let mut parents = self.dag.parents(at).to_vec();
            parents.sort_unstable();
            parents.dedup();
            let edge = |parent: u32| {
                let name = format!("e_{}_{}", flow.steps[parent as usize].name, step.name);
                let place = self.net.add_place(name, 0);
                self.roles.insert(place, Role::Edge(parent, at));
                outputs[parent as usize].push(place);
                place
            };
            inputs.push(parents.into_iter().map(edge).collect::<Vec<_>>());
        }
        for (((step, at), inputs), mut outputs) in
            flow.steps.iter().zip(0..).zip(inputs).zip(outputs)
        {
            let [first, done, failed] = [("try0", 1), ("done", 0), ("failed", 0)]
                .map(|(what, tokens)| self.net.add_place(format!("{what}_{}", step.name), tokens));
            self.roles.extend([
                (first, Role::Waiting(at)),
                (done, Role::Done(at)),
                (failed, Role::Failed(at)),
            ]);
            outputs.push(done);
            let retries = self.net.places.len();
            let races = attempts::add(&mut self.net, step, first, &inputs, &outputs, &[failed]);
            self.roles.extend((retries..self.net.places.len()).map(|place| (place, Role::Passing)));
            self.races.push(races);
        }
    }
}
