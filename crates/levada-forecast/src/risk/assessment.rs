//! The risks of a run to come, in closed form over its graph.

use super::evidence::Evidence;
use super::history::History;
use super::model::Query;
use super::rounds::{Exhaustion, closed_by};
use super::traits::Circumstances;
use crate::prediction::{Graph, Outlook};
use levada_model::{Activation, Fingerprint, Key, Meta, Plan, StepId};
use levada_petri::dag::{Dag, Risks};
use rustc_hash::FxHashMap;
use statrs::distribution::{DiscreteCDF, Poisson};

/// For a larger `allow_failures`, the number of failures is taken to be Poisson.
const EXACT_ALLOWANCE: u64 = 256;

/// An activation that the run will execute, or the reused last round of a loop that will fail.
pub struct Upcoming {
    pub step: StepId,
    pub key: Key,
    meta: Meta,
    input_size: u64,
    fingerprint: Option<Fingerprint>,
}

/// Activations are named by their positions in `upcoming`.
pub struct Assessment {
    pub upcoming: Vec<Upcoming>,
    pub history: History,
    /// That more fail than `allow_failures` lets pass.
    pub run_fails: f64,
    /// Some activation failed the last time, and nothing about it is known to have changed.
    pub repeats_a_failure: bool,
    machine: Option<String>,
    /// It has a node for each activation, and one for each collection.
    pub(super) dag: Dag,
    pub(super) nodes: Vec<u32>,
    /// For each activation, whether all its inputs are there already.
    is_ready: Vec<bool>,
    /// For each node.
    own: Vec<f64>,
    risks: Risks,
    /// For the last round of a key, where that is its likeliest way to fail.
    exhaustions: FxHashMap<usize, Evidence>,
    has_uncounted: bool,
}

/// An activation at which a failure may start.
pub struct Culprit {
    pub activation: usize,
    pub evidence: Evidence,
}

impl Upcoming {
    pub fn new(step: StepId, activation: &Activation) -> Self {
        let Activation { key, meta, fingerprint, .. } = activation;
        let input_size = activation.input_size();
        let fingerprint = Some(*fingerprint);
        Self { step, key: key.clone(), meta: meta.clone(), input_size, fingerprint }
    }
}

impl Assessment {
    /// `upcoming` has one for each of the graph's jobs. `machine` is `None` if any may run them.
    pub fn new(
        plan: &Plan,
        (graph, outlooks, upcoming): (&Graph, &[Outlook], Vec<Upcoming>),
        history: History,
        machine: Option<String>,
    ) -> Self {
        let (dag, nodes, is_ready) = link(plan, graph);
        let (own, risks) = (vec![0.0; dag.len()], Dag::default().risks(&[]));
        let mut it = Self {
            upcoming,
            history,
            run_fails: 0.0,
            repeats_a_failure: false,
            machine,
            dag,
            nodes,
            is_ready,
            own,
            risks,
            exhaustions: FxHashMap::default(),
            has_uncounted: outlooks.iter().any(|outlook| outlook.is_uncounted),
        };
        for at in 0..it.upcoming.len() {
            let chance = it.history.estimate(it.upcoming[at].step, &it.query(at)).chance;
            it.own[it.nodes[at] as usize] = chance;
        }
        it.repeats_a_failure = it.has_unmended(plan);
        it.add_exhaustions(plan, outlooks);
        it.risks = it.dag.risks(&it.own);
        it.run_fails = it.chance_of_too_many(plan);
        it
    }

    fn has_unmended(&self, plan: &Plan) -> bool {
        // A step that could be reused and is not has changed, and so may what follows it.
        let all = || self.upcoming.iter().zip(&self.nodes);
        let changed = all().filter(|(it, _)| plan[it.step].settings.cache).map(|(_, &node)| node);
        let is_new = self.dag.with_descendants(changed);
        all().enumerate().any(|(at, (upcoming, &node))| {
            self.history.current(upcoming.step).is_failing(&self.query(at))
                && !self.dag.parents(node).iter().any(|&parent| is_new[parent as usize])
        })
    }

    /// The chance that a key runs out of rounds falls on its last one.
    fn add_exhaustions(&mut self, plan: &Plan, outlooks: &[Outlook]) {
        let rounds = self.upcoming.iter().enumerate();
        let rounds = rounds.filter(|(_, it)| closed_by(plan, it.step).is_some());
        let last: FxHashMap<_, _> =
            rounds.map(|(at, it)| ((it.step, it.key.clone()), at)).collect();
        for ((step, key), &at) in &last {
            if let Some(exhaustion) = self.history.rounds(*step).exhaustion(key) {
                self.add_exhaustion(at, exhaustion);
            }
        }
        for (step, outlook) in plan.step_ids().zip(outlooks) {
            let is_reused = |key: &&Key| !last.contains_key(&(step, (*key).clone()));
            for key in outlook.exhausted.iter().filter(is_reused).cloned() {
                let (meta, input_size, fingerprint) = Default::default();
                self.upcoming.push(Upcoming { step, key, meta, input_size, fingerprint });
                self.nodes.push(self.dag.add(std::iter::empty()));
                self.is_ready.push(true);
                self.own.push(0.0);
                self.add_exhaustion(self.upcoming.len() - 1, Exhaustion::certain());
            }
        }
    }

    fn add_exhaustion(&mut self, at: usize, exhaustion: Exhaustion) {
        let Exhaustion { chance, evidence, was_last } = exhaustion;
        self.repeats_a_failure |= was_last;
        let own = &mut self.own[self.nodes[at] as usize];
        if chance > *own {
            self.exhaustions.insert(at, evidence);
        }
        *own += (1.0 - *own) * chance;
    }

    pub(super) fn query(&self, at: usize) -> Query<'_> {
        let Upcoming { step, key, meta, input_size, fingerprint } = &self.upcoming[at];
        let (params, machine) = (self.history.params(*step), self.machine.as_deref());
        let circumstances = Circumstances { params, meta, input_size: Some(*input_size), machine };
        Query { key, circumstances, fingerprint: fingerprint.filter(|_| self.is_ready[at]) }
    }

    /// That it fails for good, once it has started.
    pub fn own(&self, at: usize) -> f64 {
        self.own[self.nodes[at] as usize]
    }

    /// That it never starts, since something that it needs fails.
    pub fn inherited(&self, at: usize) -> f64 {
        self.risks.inherited(self.nodes[at])
    }

    pub fn total(&self, at: usize) -> f64 {
        self.risks.total(self.nodes[at])
    }

    /// That it starts and fails.
    pub fn root_cause(&self, at: usize) -> f64 {
        self.risks.root_cause(self.nodes[at])
    }

    /// If not, some inherited chances are estimates, or some activations are not counted.
    pub fn is_exact(&self) -> bool {
        self.risks.is_exact && !self.has_uncounted
    }

    /// The likeliest root causes, at most so many, and each at least so likely.
    pub fn culprits(&self, most: usize, least: f64) -> Vec<Culprit> {
        let chances = (0..self.upcoming.len()).map(|at| (self.root_cause(at), at));
        let mut ranked = Vec::from_iter(chances.filter(|&(chance, _)| chance >= least));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let culprit = |(_, activation): (f64, usize)| {
            if let Some(evidence) = self.exhaustions.get(&activation).cloned() {
                return Culprit { activation, evidence };
            }
            let step = self.upcoming[activation].step;
            let estimate = self.history.estimate(step, &self.query(activation));
            Culprit { activation, evidence: estimate.evidence(self.history.params(step)) }
        };
        ranked.into_iter().take(most).map(culprit).collect()
    }

    fn chance_of_too_many(&self, plan: &Plan) -> f64 {
        let (mut survives, mut allowed) = (1.0, vec![Vec::new(); plan.steps.len()]);
        for (at, upcoming) in self.upcoming.iter().enumerate() {
            match forgiver(plan, upcoming.step) {
                Some(step) => allowed[step.index()].push(self.root_cause(at)),
                None => survives *= 1.0 - self.own(at),
            }
        }
        let within = |(step, chances): (StepId, Vec<f64>)| {
            at_most(plan[step].settings.allow_failures, &chances)
        };
        (1.0 - survives * plan.step_ids().zip(allowed).map(within).product::<f64>()).max(0.0)
    }
}

/// The step, or the caller of it, that allows the most failures.
fn forgiver(plan: &Plan, step: StepId) -> Option<StepId> {
    let allowance = |step: &StepId| plan[*step].settings.allow_failures;
    let callers = plan.with_callers(step);
    callers.filter(|step| allowance(step) > 0).max_by_key(allowance)
}

/// That no more than so many of some independent events happen.
fn at_most(allowance: u64, chances: &[f64]) -> f64 {
    if allowance >= chances.len() as u64 {
        return 1.0;
    }
    if allowance > EXACT_ALLOWANCE {
        return Poisson::new(chances.iter().sum()).map_or(1.0, |count| count.cdf(allowance));
    }
    let mut exactly = vec![0.0; allowance as usize + 1];
    exactly[0] = 1.0;
    for &chance in chances.iter().filter(|&&chance| chance > 0.0) {
        let mut one_fewer = 0.0;
        for now in &mut exactly {
            (*now, one_fewer) = (*now * (1.0 - chance) + one_fewer * chance, *now);
        }
    }
    exactly.iter().sum()
}

/// Also gives each job's node, and whether it reads only what is there before the run.
fn link(plan: &Plan, graph: &Graph) -> (Dag, Vec<u32>, Vec<bool>) {
    let (mut dag, mut nodes, mut is_ready) = (Dag::default(), Vec::new(), Vec::new());
    // For each file, the node that completes it.
    let mut makers = Vec::<Option<u32>>::with_capacity(graph.files.len());
    // A collection goes on without those.
    let is_dispensable = |file: usize| {
        graph.files[file].maker.is_some_and(|job| forgiver(plan, graph.jobs[job].step).is_some())
    };
    for job in &graph.jobs {
        for file in &graph.files[makers.len()..job.writes.start] {
            let is_made = file.members.iter().any(|&member| makers[member].is_some());
            let needed = file.members.iter().filter(|&&member| !is_dispensable(member));
            let node = is_made.then(|| dag.add(needed.filter_map(|&member| makers[member])));
            makers.push(node);
        }
        let node = dag.add(job.reads.iter().filter_map(|&file| makers[file]));
        makers.resize(job.writes.end, Some(node));
        nodes.push(node);
        is_ready.push(dag.parents(node).is_empty());
    }
    (dag, nodes, is_ready)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allowances_follow_the_binomial_distribution() {
        assert!((at_most(1, &[0.5; 4]) - 5.0 / 16.0).abs() < 1e-12);
        assert!((at_most(1000, &[0.01; 100_000]) - 0.5084).abs() < 1e-3);
        assert_eq!(at_most(2, &[1.0; 2]), 1.0);
    }
}
