//! Properties of a workflow's net, from its graph where that tells them.

use super::closed::Closed;
use super::counting::{self, Ways};
use super::{FlowNet, attempts};
use crate::formula::{Course, Path, Question};
use crate::{Answer, Bound, Net, Properties, Prover, Query, Sequence, Verdict};

/// A workflow's properties are mostly known beforehand, so few markings are spent on them.
const FOR_PROPERTIES: usize = 200_000;
/// What is looked at of a net that is sure to exceed the limit.
const A_GLANCE: usize = 1000;

impl FlowNet {
    /// A workflow always ends dead, so here a deadlock is a dead marking in which some step has
    /// neither ended nor been blocked by a failure.
    pub fn properties(&self, limit: usize) -> Properties {
        if self.is_dag() {
            return self.properties_of_dag();
        }
        let prover = Prover::new(&self.net, self.worthwhile(&self.net, limit.min(FOR_PROPERTIES)));
        let space = prover.space();
        let is_stuck = |&at: &usize| {
            self.endings.iter().any(|places| places.iter().all(|&it| space.tokens(at, it) == 0))
        };
        let deadlock = match space.dead().find(is_stuck) {
            Some(at) => Verdict::shown(true, space.sequence_to(at)),
            // Every step waits only for earlier ones, each of which ends, and rounds are counted.
            None => Verdict::bare(Some(false)),
        };
        let (live, live_transitions) = (Verdict::bare(Some(false)), Some(Vec::new()));
        let mut found = Properties { deadlock, live, live_transitions, ..prover.properties() };
        // Most routes are for failures that may have no rate, and say nothing of the steps.
        if let Some(never) = &mut found.never_enabled {
            never.retain(|&at| !self.net.transitions[at].is_immediate);
        }
        found
    }

    fn properties_of_dag(&self) -> Properties {
        let own = Closed::of(self).own;
        let count = |counts_attempts: bool| {
            let ways = |(races, &own): (&Vec<_>, &f64)| {
                let attempts =
                    attempts::reachable(&self.net, races).len() * usize::from(counts_attempts);
                Ways { done: (own < 1.0).into(), otherwise: attempts as u64 + u64::from(own > 0.0) }
            };
            counting::count(&self.dag, &self.races.iter().zip(&own).map(ways).collect::<Vec<_>>())
        };
        let doomed = (0..).zip(&own).filter(|(_, own)| **own == 1.0).map(|(step, _)| step);
        let is_lost = self.dag.with_descendants(doomed);
        let mut never_enabled = Vec::new();
        for (races, step) in self.races.iter().zip(0..) {
            let starts = self.dag.parents(step).iter().all(|&parent| !is_lost[parent as usize]);
            let reached = if starts { attempts::reachable(&self.net, races).len() } else { 0 };
            never_enabled.extend(races[reached..].iter().flat_map(|race| race.transitions()));
        }
        never_enabled.retain(|&at| self.net.transitions[at].is_present());
        Properties {
            markings: count(true),
            firings: None,
            bound: Bound::Exactly { tokens: (!own.is_empty()).into(), witness: Vec::new() },
            dead_markings: count(false),
            deadlock: Verdict::bare(Some(false)),
            live: Verdict::bare(Some(false)),
            live_transitions: Some(Vec::new()),
            never_enabled: Some(never_enabled),
        }
    }

    /// Where no closed form answers, it explores only the steps that bear on the query.
    pub fn answer(&self, query: &Query, limit: usize) -> Answer {
        Closed::of(self).answer(&query.0).unwrap_or_else(|| {
            let places = match &query.0 {
                Question::Time(goal)
                | Question::Probability(Path {
                    course: Course::Eventually | Course::Within(_),
                    goal,
                    ..
                }) => goal.places(),
                _ => None,
            };
            let part = places.map(|places| self.net.bearing_on(places));
            let net = part.as_ref().unwrap_or(&self.net);
            Prover::new(net, self.worthwhile(net, limit)).answer(query)
        })
    }

    /// `n` plain steps that are equally deep can run side by side, which makes `2^n` markings.
    fn worthwhile(&self, part: &Net, limit: usize) -> usize {
        let (mut depths, mut widths) = (Vec::<usize>::new(), vec![0; self.dag.len()]);
        for (step, races) in self.races.iter().enumerate() {
            let parents = self.dag.parents(step as u32).iter();
            let depth = parents.map(|&parent| depths[parent as usize] + 1).max().unwrap_or(0);
            depths.push(depth);
            let runs = races.iter().any(|race| part.transitions[race.succeeds].is_present());
            widths[depth] += u32::from(runs && self.is_plain[step]);
        }
        let is_hopeless = widths.into_iter().any(|width| width > limit.max(1).ilog2());
        if is_hopeless { limit.min(A_GLANCE) } else { limit }
    }

    /// As [`Prover::parallel`]. Attempts of plain steps can run at once unless one needs the other.
    pub fn parallel(&self, one: usize, other: usize, limit: usize) -> Verdict {
        let step_of = |transition| {
            let has_it = |races: &Vec<attempts::Race>| {
                races.iter().any(|race| race.transitions().any(|own| own == transition))
            };
            self.races.iter().position(has_it).filter(|_| self.is_dag()).map(|it| (it, transition))
        };
        match step_of(one).zip(step_of(other)) {
            Some(pair) => self
                .way_to_both(pair.into())
                .map_or(Verdict::bare(Some(false)), |way| Verdict::shown(true, way)),
            None => Prover::new(&self.net, self.worthwhile(&self.net, limit)).parallel(one, other),
        }
    }

    /// Each of the pair is a step and one of its transitions.
    fn way_to_both(&self, pair: [(usize, usize); 2]) -> Option<Sequence> {
        let parents = pair.iter().flat_map(|&(step, _)| self.dag.parents(step as u32));
        let is_needed = self.dag.with_ancestors(parents.copied());
        if pair[0].0 == pair[1].0 || pair.iter().any(|&(step, _)| is_needed[step]) {
            return None;
        }
        let mut way = Vec::new();
        for (races, _) in self.races.iter().zip(is_needed).filter(|(_, is_needed)| *is_needed) {
            way.extend(attempts::leading_to(&self.net, races, |race| Some(race.succeeds))?);
        }
        for (step, transition) in pair {
            let wanted = |race: &attempts::Race| race.transitions().find(|&own| own == transition);
            way.extend(attempts::leading_to(&self.net, &self.races[step], wanted)?);
            way.pop();
        }
        Some(way)
    }
}
