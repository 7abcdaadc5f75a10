//! The run's accounts: what became of each activation, and the effects that journal it.

use crate::Effect;
use crate::token::Culprits;
use levada_model::plan::Mode;
use levada_model::record::{Batch, Entry, Fate, Parents, Problem, Record, RecordId, RunId, Tally};
use levada_model::{Activation, Arg, Digest, Fact, Key, Plan, StepId};
use std::sync::Arc;

/// For each step. The journal has the rest.
const PROBLEMS_TOLD: u32 = 5;
/// How many effects may lie between a batch and a record that joins it.
const NEIGHBOURHOOD: usize = 4 * Batch::MAX_RECORDS;
const FAILED_KEYS_KEPT: usize = 1000;

pub struct Ledger {
    pub run: RunId,
    plan: Arc<Plan>,
    pub effects: Vec<Effect>,
    pub tallies: Vec<Tally>,
    pub has_carried: Vec<bool>,
    /// For each stream, the steps whose failures left holes in it.
    pub holes: Vec<Culprits>,
    failures: Vec<Failures>,
    pub next_batch: u32,
}

#[derive(Clone, Default)]
struct Failures {
    /// With those of its inner steps.
    count: u64,
    keys: Vec<Key>,
    told: u32,
}

impl Ledger {
    pub fn new(run: RunId, plan: Arc<Plan>) -> Self {
        Self {
            run,
            effects: Vec::new(),
            tallies: vec![Tally::default(); plan.steps.len()],
            has_carried: vec![false; plan.streams.len()],
            holes: vec![Culprits::new(); plan.streams.len()],
            failures: vec![Failures::default(); plan.steps.len()],
            next_batch: 0,
            plan,
        }
    }

    /// Divides records among the next batches, which the caller must journal.
    pub fn batches_of(
        &mut self,
        signature: Digest,
        observed: &[Fact],
        machine: &str,
        mut records: impl ExactSizeIterator<Item = (Key, Record)>,
    ) -> Vec<Batch> {
        let mut batches = Vec::new();
        while records.len() > 0 {
            let records = records.by_ref().take(Batch::MAX_RECORDS).collect();
            let (number, observed, machine) = (self.next_batch, observed.into(), machine.into());
            batches.push(Batch { number, signature, observed, machine, records });
            self.next_batch += 1;
        }
        batches
    }

    /// Journals a record that no worker made, in one batch with its neighbours.
    pub fn record_alone(&mut self, signature: Digest, key: Key, record: Record) -> RecordId {
        let latest =
            self.effects.iter_mut().rev().take(NEIGHBOURHOOD).find_map(|effect| {
                if let Effect::Record(batch) = effect { Some(batch) } else { None }
            });
        match latest {
            Some(batch)
                if batch.signature == signature && batch.records.len() < Batch::MAX_RECORDS =>
            {
                let position = batch.records.len() as u32;
                batch.records.push((key, record));
                RecordId { run: self.run, batch: batch.number, position }
            }
            _ => {
                let id = RecordId { run: self.run, batch: self.next_batch, position: 0 };
                let batches = self.batches_of(signature, &[], "", [(key, record)].into_iter());
                self.effects.extend(batches.into_iter().map(Effect::Record));
                id
            }
        }
    }

    pub fn enter(&mut self, step: StepId, round: u32, activation: &Activation, fate: Fate) {
        let tally = &mut self.tallies[step.index()];
        match fate {
            Fate::Executed(_) => tally.executed += 1,
            Fate::Reused(_) => tally.reused += 1,
            Fate::Declined | Fate::Skipped | Fate::Withdrawn => tally.skipped += 1,
            Fate::Rebuilt(_) => tally.executed += 1,
            Fate::Blocked => tally.blocked += 1,
            Fate::Failed { .. } => {
                tally.failed += 1;
                self.plan
                    .with_callers(step)
                    .for_each(|step| self.failures[step.index()].count += 1);
                let keys = &mut self.failures[step.index()].keys;
                keys.extend((keys.len() < FAILED_KEYS_KEPT).then(|| activation.key.clone()));
            }
        }
        self.effects.push(Effect::Entry(step, self.entry(step, round, activation, fate)));
    }

    fn entry(&self, step: StepId, round: u32, activation: &Activation, fate: Fate) -> Entry {
        let parents =
            activation.args.iter().zip(&self.plan[step].bindings).map(|pair| match pair {
                (Arg::Missing, _) => Parents::Missing,
                (Arg::Document(document), _) => Parents::One((&**document).into()),
                (Arg::Collection(all), spec) if spec.mode == Mode::All => {
                    Parents::All(all.members.len() as u64)
                }
                (Arg::Collection(group), _) => {
                    Parents::Several(group.members.iter().map(|member| (&*member).into()).collect())
                }
            });
        Entry {
            key: activation.key.clone(),
            round,
            meta: activation.meta.clone(),
            parents: parents.collect(),
            feed: activation
                .feed
                .iter()
                .map(|call| self.entry(step, round, call, fate.clone()))
                .collect(),
            fate,
        }
    }

    pub fn tell(&mut self, problem: Problem) {
        let told = &mut self.failures[problem.step.index()].told;
        if *told < PROBLEMS_TOLD {
            *told += 1;
            self.effects.push(Effect::Problem(problem));
        }
    }

    /// Whether each of these steps, or a step that calls it, is within its `allow_failures`.
    pub fn tolerates(&self, culprits: &[StepId]) -> bool {
        let within = |step: StepId| {
            self.failures[step.index()].count <= self.plan[step].settings.allow_failures
        };
        culprits.iter().all(|&step| self.plan.with_callers(step).any(within))
    }

    fn failed_steps(&self) -> impl Iterator<Item = StepId> {
        self.plan.step_ids().filter(|step| self.tallies[step.index()].failed > 0)
    }

    pub fn has_failed(&self) -> bool {
        self.failed_steps().any(|step| !self.tolerates(&[step]))
    }

    pub fn allowed_failures(&self) -> Vec<(StepId, Vec<Key>)> {
        let with_keys = |step: StepId| {
            let mut keys = self.failures[step.index()].keys.clone();
            keys.sort();
            (step, keys)
        };
        self.failed_steps().filter(|&step| self.tolerates(&[step])).map(with_keys).collect()
    }
}
