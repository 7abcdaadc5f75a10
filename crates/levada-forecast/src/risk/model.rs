//! One version of a step: each key's own record, over the odds of the step as a whole.

use super::evidence::{Basis, Evidence, is_surely_above};
use super::odds::{Count, Lead, Odds};
use super::traits::{Circumstances, Trait};
use levada_model::plan::Settings;
use levada_model::record::Cause;
use levada_model::{Fingerprint, Key, Meta};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What an outcome with other inputs or params is worth beside one with the same.
const VARIANT_WEIGHT: f64 = 0.5;
/// So many of a key's latest variants are searched for the one that an outcome belongs to.
const VARIANTS_SEARCHED: usize = 16;
/// The fewest and most tries that the step's odds are worth beside a key's own record.
const PRIOR_TRIES: (f64, f64) = (0.25, 2.0);
const PARAMS_NAMED: usize = 2;

/// How one execution of an activation ended.
pub struct Episode {
    pub key: Key,
    pub params: Meta,
    pub meta: Meta,
    pub input_size: u64,
    pub machine: Arc<str>,
    pub fingerprint: Fingerprint,
    /// Of each attempt that failed.
    pub causes: Vec<Cause>,
    pub has_succeeded: bool,
}

pub struct Query<'a> {
    pub key: &'a Key,
    pub circumstances: Circumstances<'a>,
    /// Unknown until its inputs are made.
    pub fingerprint: Option<Fingerprint>,
}

/// The episodes of a key with one fingerprint on one machine.
struct Variant {
    fingerprint: Fingerprint,
    params: Meta,
    machine: Arc<str>,
    count: Count,
    /// The attempts that followed a failed one.
    again: Count,
    cause: Option<Cause>,
    is_failing: bool,
}

#[derive(Default)]
pub struct Model {
    pub odds: Odds,
    variants: FxHashMap<Key, Vec<Variant>>,
    again: Count,
    /// How many more attempts today's settings would have given the latest failure.
    added_retries: i32,
}

#[derive(Default)]
pub struct Estimate<'a> {
    pub chance: f64,
    basis: Basis,
    /// The outcomes that speak loudest, and the traits that set the activation apart.
    lead: Lead<'a>,
    again: Count,
    /// With which it last failed, if its own record speaks.
    pub fingerprint: Option<Fingerprint>,
}

#[derive(Default)]
struct Record {
    count: Count,
    again: Count,
    last_failure: Option<(Cause, Fingerprint)>,
}

impl Model {
    /// An episode counts as it would have ended under today's settings.
    pub fn learn(&mut self, episode: &Episode, today: &Settings) {
        let Episode { key, params, meta, machine, fingerprint, causes, .. } = episode;
        let spare = |(number, &cause): (usize, &Cause)| {
            (levada_core::retries(today, cause).min(1 << 16) as i32 - number as i32, cause)
        };
        let mut spares = causes.iter().enumerate().map(spare);
        let last = spares.clone().next_back().filter(|_| !episode.has_succeeded);
        let fatal = spares.find(|&(spare, _)| spare <= 0).or(last);
        self.added_retries = fatal.map_or(self.added_retries, |(spare, _)| spare.max(0));
        let cause = fatal.map(|(_, cause)| cause);

        let variants = self.variants.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
        let is_it = |it: &Variant| it.fingerprint == *fingerprint && it.machine == *machine;
        let from = variants.len().saturating_sub(VARIANTS_SEARCHED);
        let at = variants[from..].iter().position(is_it).map_or(variants.len(), |at| from + at);
        if at == variants.len() {
            let (fingerprint, params, machine) = (*fingerprint, params.clone(), machine.clone());
            let (count, again, cause, is_failing) = Default::default();
            variants.push(Variant {
                fingerprint,
                params,
                machine,
                count,
                again,
                cause,
                is_failing,
            });
        }
        // The one that was tried last comes last.
        variants[at..].rotate_left(1);
        let Some(variant) = variants.last_mut() else { return };
        // One broken input that is tried run after run says no more of the others than it did.
        if !(variant.is_failing && cause.is_some()) {
            let (input_size, machine) = (Some(episode.input_size), Some(&**machine));
            self.odds.learn(&Circumstances { params, meta, input_size, machine }, cause);
        }
        for has_failed in causes.iter().map(|_| true).chain(episode.has_succeeded.then_some(false))
        {
            if std::mem::replace(&mut variant.is_failing, has_failed) {
                variant.again.add(has_failed);
                self.again.add(has_failed);
            }
        }
        variant.count.add(cause.is_some());
        variant.cause = cause.or(variant.cause);
    }

    /// `suspicion` is what other versions of the step suggest.
    pub fn estimate<'a>(&self, query: &Query<'a>, suspicion: f64) -> Estimate<'a> {
        let (odds, mut lead) = self.odds.chance(&query.circumstances);
        let prior = odds + (1.0 - odds) * suspicion / (1.0 + f64::from(self.odds.count().tries));
        let is_marked =
            lead.traits[0].is_some() && lead.count.rate(0.0) > self.odds.count().rate(0.0);
        let (same, varied) = self.records(query, is_marked && odds > 0.5);
        // The more often a failure repeats, the more a key's own record says.
        let repeats = self.again.rate(0.5);
        let weight = ((1.0 - repeats) / repeats).clamp(PRIOR_TRIES.0, PRIOR_TRIES.1);
        let chance = varied.count.rate_against(prior, weight.max(1.0) / VARIANT_WEIGHT);
        let chance = same.count.rate_against(chance, weight);
        let chance = chance * same.again.rate(repeats).powi(self.added_retries);

        let mut estimate = Estimate { chance, lead, again: self.again, ..Estimate::default() };
        let (basis, mut record) = match same.last_failure {
            Some(_) if same.count.tries > 1.0 || same.count.tries >= varied.count.tries => {
                (Basis::Itself, same)
            }
            _ => (Basis::Variants, varied.and(same)),
        };
        if let Some((cause, fingerprint)) = record.last_failure {
            lead.traits = if is_marked { lead.traits } else { [None; 2] };
            record.again = if record.again.tries > 0.0 { record.again } else { self.again };
            let lead = Lead { count: record.count, cause: Some(cause), ..lead };
            let (again, fingerprint) = (record.again, Some(fingerprint));
            estimate = Estimate { chance, basis, lead, again, fingerprint };
        } else if lead.count.failures == 0.0 {
            estimate.lead = self.odds.whole();
        }
        estimate
    }

    /// Whether the same activation has been tried, and failed the last time.
    pub fn is_failing(&self, query: &Query) -> bool {
        let variants = self.variants.get(query.key).into_iter().flatten();
        variants.rev().find(|variant| variant.is_like(query)).is_some_and(|it| it.is_failing)
    }

    /// Those of the key's episodes that were the same as this one, and the comparable others.
    fn records(&self, query: &Query, is_set_apart: bool) -> (Record, Record) {
        let (mut same, mut varied) = (Record::default(), Record::default());
        let now = &query.circumstances;
        for variant in self.variants.get(query.key).into_iter().flatten() {
            if variant.is_like(query) {
                same.add(variant);
            } else if match variant.cause {
                Some(_) => !self.is_explained(variant, now),
                None => !is_set_apart,
            } {
                varied.add(variant);
            }
        }
        (same, varied)
    }

    /// Whether its failures were owed to something that is different now.
    fn is_explained(&self, variant: &Variant, now: &Circumstances) -> bool {
        let is_doomed = |count: Count| count.failures >= 2.0 && count.rate(0.0) > 0.5;
        let then =
            Circumstances { params: &variant.params, machine: Some(&variant.machine), ..*now };
        let mut changed = then.choices().filter(|it| now.choices().all(|kept| kept != *it));
        is_doomed(variant.count) || changed.any(|it| is_doomed(self.odds.count_with(it)))
    }

    /// The outcomes of other keys count only with params, and on a machine, that have been tried.
    pub fn condemns(&self, query: &Query, estimate: &Estimate, threshold: f64) -> bool {
        let is_tried = |it: Trait| self.odds.count_with(it).tries > 0.0;
        let by_others = || {
            query.circumstances.choices().all(is_tried)
                && is_surely_above(self.odds.chance(&query.circumstances).1.count, threshold)
        };
        let own = estimate.lead.count;
        estimate.chance > threshold
            && match estimate.basis {
                Basis::Itself => {
                    is_surely_above(own, threshold) || (own.failures == own.tries && by_others())
                }
                Basis::Others => by_others(),
                _ => false,
            }
    }
}

impl Variant {
    fn is_like(&self, Query { circumstances: now, fingerprint, .. }: &Query) -> bool {
        fingerprint.map_or_else(|| self.params == *now.params, |it| it == self.fingerprint)
            && now.machine.is_none_or(|machine| *machine == *self.machine)
    }
}

impl Record {
    fn add(&mut self, variant: &Variant) {
        self.count.join(variant.count);
        self.again.join(variant.again);
        self.last_failure = variant.cause.map(|it| (it, variant.fingerprint)).or(self.last_failure);
    }

    fn and(mut self, other: Record) -> Record {
        self.count.join(other.count);
        self.again.join(other.again);
        Record { last_failure: other.last_failure.or(self.last_failure), ..self }
    }
}

impl Estimate<'_> {
    pub fn has_evidence(&self) -> bool {
        self.lead.count.failures > 0.0
    }

    pub fn of_earlier_version(self) -> Self {
        Self { basis: Basis::EarlierVersion, fingerprint: None, ..self }
    }

    pub fn evidence(&self, params: &Meta) -> Evidence {
        let Lead { traits, count, cause } = self.lead;
        let mut circumstances = Vec::from_iter(traits.iter().flatten().map(Trait::to_string));
        let is_few = params.iter().count() <= PARAMS_NAMED;
        if circumstances.is_empty() && self.basis == Basis::Itself && is_few {
            circumstances
                .extend(params.iter().map(|(name, it)| Trait::Field(name, it).to_string()));
        }
        let (failures, tries) = (count.failures as u64, count.tries as u64);
        let (retries, cured) =
            (self.again.tries as u64, (self.again.tries - self.again.failures) as u64);
        Evidence { basis: self.basis, failures, tries, circumstances, cause, retries, cured }
    }
}
