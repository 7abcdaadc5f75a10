//! Loops that reach `max_rounds`. That happens once for a key, however many rounds it takes, so it is
//! counted apart from the failures of activations.

use super::evidence::{Basis, Evidence};
use super::history::AFTER_AN_EDIT;
use super::odds::Count;
use levada_model::plan::Loop;
use levada_model::{Key, Plan, StepId};
use rustc_hash::FxHashMap;

/// How many tries the rate of all keys is worth beside a key's own record.
const PRIOR_TRIES: f64 = 0.5;

/// How the loop that a step closes has ended, under today's `until` and `max_rounds`.
#[derive(Default)]
pub struct Rounds {
    /// Each with whether it ran out of rounds the last time.
    by_key: FxHashMap<Key, (Count, bool)>,
    all: Count,
    /// With other versions of the step.
    earlier: Count,
}

pub struct Exhaustion {
    pub chance: f64,
    pub evidence: Evidence,
    /// The key's latest try ended so.
    pub was_last: bool,
}

impl Rounds {
    pub fn learn(&mut self, key: Key, is_exhausted: bool, is_current: bool) {
        if is_current {
            let (count, was_last) = self.by_key.entry(key).or_default();
            count.add(is_exhausted);
            *was_last = is_exhausted;
            self.all.add(is_exhausted);
        } else {
            self.earlier.add(is_exhausted);
        }
    }

    /// `None` if no key has ever run out of rounds.
    pub fn exhaustion(&self, key: &Key) -> Option<Exhaustion> {
        let (own, was_last) = self.by_key.get(key).copied().unwrap_or_default();
        let count = [own, self.all, self.earlier].into_iter().find(|it| it.failures > 0.0)?;
        let suspicion = AFTER_AN_EDIT * self.earlier.rate_against(0.0, 1.0);
        let chance = own.rate_against(self.all.rate_against(suspicion, 1.0), PRIOR_TRIES);
        Some(Exhaustion::new(chance, Basis::Rounds, count, was_last))
    }
}

impl Exhaustion {
    /// Of a key whose last round is on record already.
    pub fn certain() -> Self {
        Self::new(1.0, Basis::ReusedRounds, Count { failures: 1.0, tries: 1.0 }, true)
    }

    fn new(chance: f64, basis: Basis, count: Count, was_last: bool) -> Self {
        let (failures, tries) = (count.failures as u64, count.tries as u64);
        let (circumstances, cause, retries, cured) = Default::default();
        let evidence = Evidence { basis, failures, tries, circumstances, cause, retries, cured };
        Self { chance, evidence, was_last }
    }
}

/// Whether both steps close a loop, and on the same terms.
pub fn close_alike((plan, step): (&Plan, StepId), (other, theirs): (&Plan, StepId)) -> bool {
    closed_by(plan, step).zip(closed_by(other, theirs)).is_some_and(|(now, then)| {
        let until = now.until.text();
        let mut tested = plan[step].params.iter().filter(|(name, _)| until.contains(*name));
        (until, now.max_rounds) == (then.until.text(), then.max_rounds)
            && tested.all(|(name, value)| other[theirs].params.get(name) == Some(value))
    })
}

pub fn closed_by(plan: &Plan, step: StepId) -> Option<&Loop> {
    plan[step].in_loop.map(|cycle| &plan[cycle]).filter(|cycle| cycle.closer == step)
}
