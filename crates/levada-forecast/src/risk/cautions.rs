//! What a run does about its risks: which activations go first, and which are left out.

use super::assessment::Assessment;
use levada_model::advice::{Cautions, Withheld};
use levada_model::{Key, StepId};
use rustc_hash::{FxHashMap, FxHashSet};

/// So many risky activations are enough to show that a run is doomed.
const MOST_HURRIED: usize = 32;
const LEAST_HURRIED: f64 = 0.02;
/// One that needs more cannot show anything soon, and their outputs would pile up.
const MOST_NEEDED: usize = 1000;

impl Assessment {
    /// With a threshold, those that are surely above it are withheld.
    pub fn cautions(&self, threshold: Option<f64>) -> Cautions {
        let mut withheld = FxHashMap::default();
        let mut is_withheld = Vec::new();
        for (at, threshold) in
            threshold.iter().flat_map(|&it| (0..self.nodes.len()).map(move |at| (at, it)))
        {
            if self.own(at) <= threshold {
                continue;
            }
            let (step, query) = (self.upcoming[at].step, self.query(at));
            let estimate = self.history.estimate(step, &query);
            if self.history.current(step).condemns(&query, &estimate, threshold) {
                let reason = estimate.evidence(self.history.params(step)).to_string();
                withheld
                    .insert(self.name(at), Withheld { fingerprint: estimate.fingerprint, reason });
                is_withheld.push(self.nodes[at]);
            }
        }
        Cautions { ranks: self.ranks(&self.dag.with_descendants(is_withheld)), withheld }
    }

    fn name(&self, at: usize) -> (StepId, Key) {
        (self.upcoming[at].step, self.upcoming[at].key.clone())
    }

    /// The most risk for the fewest activations comes first.
    fn ranks(&self, is_left_out: &[bool]) -> FxHashMap<(StepId, Key), u8> {
        let is_risky =
            |&at: &usize| self.own(at) >= LEAST_HURRIED && !is_left_out[self.nodes[at] as usize];
        let mut risky = Vec::from_iter((0..self.nodes.len()).filter(is_risky));
        risky.sort_by(|&a, &b| self.own(b).total_cmp(&self.own(a)));
        let with_needs = |at: usize| {
            let is_needed = self.dag.with_ancestors([self.nodes[at]]);
            let needed = (0..=at).filter(|&other| is_needed[self.nodes[other] as usize]);
            let needed = Vec::from_iter(needed.take(MOST_NEEDED + 1));
            (needed.len() <= MOST_NEEDED).then(|| (self.own(at) / needed.len() as f64, needed))
        };
        let mut goals = Vec::from_iter(risky.into_iter().take(MOST_HURRIED).filter_map(with_needs));
        goals.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut ranks = FxHashMap::default();
        for ((_, needed), rank) in goals.into_iter().zip(0..) {
            needed.into_iter().for_each(|at| _ = ranks.entry(self.name(at)).or_insert(rank));
        }
        ranks
    }

    /// The activations that need one of these.
    pub fn dependants(&self, of: impl Iterator<Item = (StepId, Key)>) -> Vec<(StepId, Key)> {
        let of: FxHashSet<_> = of.collect();
        let (roots, others): (Vec<_>, Vec<_>) =
            (0..self.nodes.len()).partition(|&at| of.contains(&self.name(at)));
        let is_below = self.dag.with_descendants(roots.into_iter().map(|at| self.nodes[at]));
        let below = others.into_iter().filter(|&at| is_below[self.nodes[at] as usize]);
        below.map(|at| self.name(at)).collect()
    }
}
