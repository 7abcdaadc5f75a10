//! The chance that an activation of one step fails, from the outcomes of those that were like it.
//!
//! Outcomes are counted in *contexts*: under each trait, each pair of traits, and all together. The
//! context that differs most credibly from the step as a whole gives a first answer. A logistic
//! regression, trained on each outcome as it comes, corrects that by the other contexts' rates and
//! by their latest outcomes. Its weights start at nothing, so recency counts only in a step whose
//! failures have been seen to come in bursts.

use super::traits::{Circumstances, Trait, hash};
use levada_model::record::Cause;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// What a context's counts keep at each new outcome: for the last few, and the last few dozen.
const MEMORIES: [f32; 2] = [0.6, 0.95];
const LEARNING_RATE: f64 = 0.06;
const LEAD_LEARNING_RATE: f64 = 0.4;
/// Damps the first steps of learning.
const INERTIA: f64 = 2.0;
/// Before any evidence, the odds against a trait mattering. They multiply for a pair.
const SCEPTICISM: f64 = 3.0;
/// So many of the traits that vary are paired.
const PAIRED: usize = 6;
/// Beyond this, only a failure opens a new context.
const MOST_CONTEXTS: usize = 500_000;
const INPUTS: usize = MEMORIES.len() + 1;
/// Keeps a context that has had one outcome only from pulling without bound.
const TRUST: f64 = 0.9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    pub failures: f32,
    pub tries: f32,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    all: Count,
    recent: [Count; MEMORIES.len()],
    cause: Option<Cause>,
}

#[derive(Clone, Copy, Default)]
struct Weight {
    value: f64,
    squared_gradients: f64,
}

#[derive(Default)]
struct Field {
    first_value: u64,
    varies: bool,
    powers: BTreeSet<i32>,
}

#[derive(Default)]
pub struct Odds {
    whole: Tally,
    tallies: FxHashMap<u64, Tally>,
    /// By the kinds of a context's traits.
    weights: FxHashMap<u64, [Weight; INPUTS]>,
    /// How far the leading context is overruled.
    lead_weight: Weight,
    fields: FxHashMap<u64, Field>,
}

#[derive(Clone, Copy)]
struct Context<'a> {
    kind: u64,
    id: u64,
    /// Neither, for the context of all traits.
    traits: [Option<Trait<'a>>; 2],
}

/// The likeness that tells most about an activation.
#[derive(Clone, Copy, Default)]
pub struct Lead<'a> {
    /// Neither, if nothing sets it apart from the step's others.
    pub traits: [Option<Trait<'a>>; 2],
    pub count: Count,
    /// Of the latest failure.
    pub cause: Option<Cause>,
}

struct Reading<'a> {
    chance: f64,
    lead: Lead<'a>,
    lead_input: f64,
    inputs: Vec<(u64, [f64; INPUTS])>,
}

impl Count {
    pub fn add(&mut self, has_failed: bool) {
        self.join(Count { failures: f32::from(has_failed), tries: 1.0 });
    }

    pub fn join(&mut self, other: Count) {
        (self.failures, self.tries) = (self.failures + other.failures, self.tries + other.tries);
    }

    /// The mean of a Beta distribution whose prior is worth one try.
    pub fn rate(self, prior: f64) -> f64 {
        self.rate_against(prior, 1.0)
    }

    /// With a prior that is worth so many.
    pub fn rate_against(self, prior: f64, tries: f64) -> f64 {
        (f64::from(self.failures) + prior * tries) / (f64::from(self.tries) + tries)
    }

    /// The rate, as far as the counts make it credible that the rate is not the usual one.
    fn credible_rate(self, usual: f64, scepticism: f64) -> f64 {
        let (rate, failures) = (self.rate(usual), f64::from(self.failures));
        let successes = f64::from(self.tries) - failures;
        let gain = failures * (rate / usual).ln() + successes * ((1.0 - rate) / (1.0 - usual)).ln();
        usual + (rate - usual) / (1.0 + scepticism * (-gain).exp())
    }
}

impl Tally {
    fn add(&mut self, cause: Option<Cause>) {
        self.all.add(cause.is_some());
        for (count, memory) in self.recent.iter_mut().zip(MEMORIES) {
            *count = Count { failures: count.failures * memory, tries: count.tries * memory };
            count.add(cause.is_some());
        }
        self.cause = cause.or(self.cause);
    }

    fn inputs(&self, usual: f64) -> [f64; INPUTS] {
        let [short, long] = self.recent;
        [short, long, self.all]
            .map(|count| (logit(usual + TRUST * (count.rate(usual) - usual)) - logit(usual)) / 2.0)
    }
}

impl Weight {
    /// AdaGrad.
    fn learn(&mut self, rate: f64, gradient: f64) {
        self.squared_gradients += gradient * gradient;
        self.value += rate * gradient / (INERTIA + self.squared_gradients).sqrt();
    }
}

impl Odds {
    pub fn count(&self) -> Count {
        self.whole.all
    }

    pub fn whole(&self) -> Lead<'static> {
        Lead { traits: [None; 2], count: self.whole.all, cause: self.whole.cause }
    }

    /// Those of the outcomes that had this trait.
    pub fn count_with(&self, like: Trait) -> Count {
        self.tallies.get(&hash(like)).map(|tally| tally.all).unwrap_or_default()
    }

    /// `cause` is `None` for a success.
    pub fn learn(&mut self, circumstances: &Circumstances, cause: Option<Cause>) {
        let failure = f64::from(cause.is_some());
        if let Some(reading) = self.read(circumstances) {
            let error = failure - reading.chance;
            self.lead_weight.learn(LEAD_LEARNING_RATE, error * reading.lead_input);
            for (kind, inputs) in reading.inputs {
                let weights = self.weights.entry(kind).or_default().iter_mut();
                weights
                    .zip(inputs)
                    .for_each(|(weight, input)| weight.learn(LEARNING_RATE, error * input));
            }
        }
        let traits = circumstances.traits();
        for mut it in traits.iter().copied() {
            let first = || Field { first_value: hash(it), ..Field::default() };
            let field = self.fields.entry(it.kind()).or_insert_with(first);
            field.varies |= field.first_value != hash(it);
            field.powers.extend(it.power().copied());
        }
        self.whole.add(cause);
        for Context { id, .. } in self.contexts(&traits) {
            if failure > 0.0 || self.tallies.len() < MOST_CONTEXTS || self.tallies.contains_key(&id)
            {
                self.tallies.entry(id).or_default().add(cause);
            }
        }
    }

    /// 0 if the step has never failed.
    pub fn chance<'a>(&self, circumstances: &Circumstances<'a>) -> (f64, Lead<'a>) {
        self.read(circumstances).map(|reading| (reading.chance, reading.lead)).unwrap_or_default()
    }

    fn read<'a>(&self, circumstances: &Circumstances<'a>) -> Option<Reading<'a>> {
        let usual = Some(self.whole.all.rate(0.0)).filter(|&rate| rate > 0.0)?.min(1.0 - 1e-6);
        let mut traits = circumstances.traits();
        traits.iter_mut().for_each(|it| self.move_to_nearest_seen(it));
        let mut lead = self.whole();
        let (mut lead_rate, mut inputs) = (usual, vec![(0, self.whole.inputs(usual))]);
        for Context { kind, id, traits } in self.contexts(&traits) {
            // One that has every outcome says nothing new.
            let is_part = |tally: &&Tally| tally.all.tries < self.whole.all.tries;
            let Some(tally) = self.tallies.get(&id).filter(is_part) else { continue };
            inputs.push((kind, tally.inputs(usual)));
            let width = traits.iter().flatten().count() as i32;
            let rate = tally.all.credible_rate(usual, SCEPTICISM.powi(width));
            if width > 0 && (rate - usual).abs() > (lead_rate - usual).abs() {
                (lead_rate, lead) = (rate, Lead { traits, count: tally.all, cause: tally.cause });
            }
        }
        let lead_input = (logit(lead_rate) - logit(usual)).clamp(-4.0, 4.0);
        let mut sum = logit(lead_rate) + self.lead_weight.value * lead_input;
        for (kind, inputs) in &inputs {
            let weights = self.weights.get(kind).into_iter().flatten();
            sum += weights.zip(inputs).map(|(weight, input)| weight.value * input).sum::<f64>();
        }
        Some(Reading { chance: 1.0 / (1.0 + (-sum).exp()), lead, lead_input, inputs })
    }

    /// An input that is larger than any before is judged by the largest.
    fn move_to_nearest_seen(&self, it: &mut Trait) {
        if let (Some(field), Some(power)) = (self.fields.get(&it.kind()), it.power()) {
            let (above, below) = (field.powers.range(*power..), field.powers.range(..*power));
            let nearest = above.take(1).chain(below.rev().take(1));
            *power = *nearest.min_by_key(|seen| seen.abs_diff(*power)).unwrap_or(power);
        }
    }

    fn contexts<'a>(&self, traits: &[Trait<'a>]) -> Vec<Context<'a>> {
        let single =
            |&it: &Trait<'a>| Context { kind: it.kind(), id: hash(it), traits: [Some(it), None] };
        let mut contexts = Vec::from_iter(traits.iter().map(single));
        let varies = |it: &Context| self.fields.get(&it.kind).is_some_and(|field| field.varies);
        let varied = Vec::from_iter(contexts.iter().copied().filter(varies));
        for (at, second) in varied.iter().enumerate().take(PAIRED) {
            contexts.extend(varied[..at].iter().map(|first| Context {
                kind: hash((first.kind, second.kind)),
                id: hash((first.id, second.id)),
                traits: [first.traits[0], second.traits[0]],
            }));
        }
        if varied.len() > 2 {
            let id = varied.iter().fold(0, |all, it| hash((all, it.id)));
            contexts.push(Context { kind: 1, id, traits: [None; 2] });
        }
        contexts
    }
}

fn logit(chance: f64) -> f64 {
    let chance = chance.clamp(1e-12, 1.0 - 1e-12);
    (chance / (1.0 - chance)).ln()
}
