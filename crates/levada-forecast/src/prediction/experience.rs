//! Finding the records from which each step's model is fitted.

use super::trend::Series;
use anyhow::Result;
use levada_journal::{Journal, Run, RunSummary, Timing, Witness};
use levada_model::record::RunId;
use levada_model::{Digest, Identity, Plan, StepId};
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::BTreeMap;

/// So many of the latest runs are searched for a step of the same name.
const RUNS_SEARCHED: usize = 500;
/// A step is fitted from so many runs at most.
const RUNS_USED: usize = 32;

/// Where a step's observations come from, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Its code, params and environment were as they are now.
    SameStep,
    /// A step of this name in a workflow of this name.
    EarlierVersion,
    /// A step of this name in an imported run, or for a trace in any run.
    Namesake,
}

/// Successful attempts, by run, the oldest first.
pub struct Experience {
    pub basis: Basis,
    pub runs: Vec<Vec<Witness>>,
}

/// What the steps to be predicted are.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Workflow(&'a [Identity]),
    /// With the digest of its text: if it was imported, its own times must not be used.
    Trace(&'a Digest),
}

/// One for each step.
pub fn gather(journal: &Journal, plan: &Plan, subject: Subject) -> Result<Vec<Option<Experience>>> {
    let mut others = None;
    let mut of_step = |step: StepId| {
        if let Subject::Workflow(identities) = subject
            && let Some(own) = same_step(journal, plan, identities, step)?
        {
            return Ok(Some(own));
        }
        let others = match &mut others {
            Some(others) => others,
            None => others.insert(candidates(journal, plan, subject)?),
        };
        by_name(journal, others, &plan[step].name)
    };
    plan.step_ids().map(&mut of_step).collect()
}

fn same_step(
    journal: &Journal,
    plan: &Plan,
    identities: &[Identity],
    step: StepId,
) -> Result<Option<Experience>> {
    let identity = &identities[step.index()];
    let mut runs = by_run(journal.witnesses(identity.signature(), |_| true)?);
    // Steps with the same code have the same signature, though their work may differ.
    if identities.iter().filter(|other| *other == identity).count() > 1 {
        let named = runs.iter().map(|run| of_namesake(journal, run, &plan[step].name));
        let mut named = named.collect::<Result<Vec<_>>>()?;
        named.retain(|run| !run.is_empty());
        runs = if named.is_empty() { runs } else { named };
    }
    Ok(Experience::new(Basis::SameStep, runs))
}

/// Those of one run's witnesses that its step of this name made.
fn of_namesake(journal: &Journal, witnesses: &[Witness], name: &str) -> Result<Vec<Witness>> {
    let run = witnesses[0].id.run;
    let Some(step) = journal.run(run)?.and_then(|run| run.plan.step_named(name)) else {
        return Ok(Vec::new());
    };
    let (all, mut own): (FxHashSet<_>, FxHashSet<_>) =
        (witnesses.iter().map(|it| it.id).collect(), FxHashSet::default());
    journal.entries(run, step, |entry| {
        own.extend(entry.fate.success().filter(|id| all.contains(id)));
        Ok(())
    })?;
    Ok(witnesses.iter().filter(|it| own.contains(&it.id)).cloned().collect())
}

/// A run that may have steps of the same names.
struct Candidate {
    id: RunId,
    signatures: BTreeMap<String, Digest>,
    basis: Basis,
    /// Most of its steps are the subject's. Other workflows have a `merge` or a `cat` too.
    is_akin: bool,
    lacks_times: bool,
}

fn candidates(journal: &Journal, plan: &Plan, subject: Subject) -> Result<Vec<Candidate>> {
    let itself = match subject {
        Subject::Trace(digest) => journal.import_of(digest)?,
        Subject::Workflow(_) => None,
    };
    let basis = |run: &RunSummary| match subject {
        _ if Some(run.id) == itself => None,
        Subject::Workflow(_) if run.import.is_none() => {
            (run.workflow == plan.name).then_some(Basis::EarlierVersion)
        }
        _ => Some(Basis::Namesake),
    };
    let mut found = Vec::new();
    for runs in [journal.runs()?, journal.imported_runs()?] {
        let fitting = runs.iter().filter_map(|run| Some((run, basis(run)?)));
        for (summary, basis) in fitting.take(RUNS_SEARCHED) {
            let Some(Run { id, plan: theirs, identities }) = journal.run(summary.id)? else {
                continue;
            };
            let names = theirs.steps.into_iter().map(|step| step.name);
            let signatures: BTreeMap<_, _> =
                names.zip(identities.iter().map(Identity::signature)).collect();
            let shared = plan.steps.iter().filter(|it| signatures.contains_key(&it.name)).count();
            let is_akin = 2 * shared > signatures.len().min(plan.steps.len());
            let lacks_times =
                summary.import.as_ref().is_some_and(|it| it.timing == Timing::Partial);
            found.push(Candidate { id, signatures, basis, is_akin, lacks_times });
        }
    }
    Ok(found)
}

fn by_name(journal: &Journal, others: &[Candidate], name: &str) -> Result<Option<Experience>> {
    let mut ranks = BTreeMap::<_, Vec<_>>::new();
    for run in others.iter().filter(|run| run.signatures.contains_key(name)) {
        ranks.entry((run.basis, !run.is_akin)).or_default().push(run);
    }
    for ((basis, _), runs) in ranks {
        let find = |id: RunId| runs.iter().find(|run| run.id == id);
        let (mut tried, mut found) = (FxHashSet::default(), Vec::new());
        for signature in runs.iter().map(|run| run.signatures[name]) {
            // Of a step's own versions, only the latest that ran is like today's.
            let is_enough = basis == Basis::EarlierVersion && !found.is_empty();
            if !is_enough && tried.insert(signature) {
                found.extend(journal.witnesses(signature, |run| find(run).is_some())?);
            }
        }
        let lacks_times = |it: &Witness| find(it.id.run).is_some_and(|run| run.lacks_times);
        found.retain(|it| it.record.attempt.nanos > 0 || !lacks_times(it));
        if let Some(experience) = Experience::new(basis, by_run(found)) {
            return Ok(Some(experience));
        }
    }
    Ok(None)
}

fn by_run(witnesses: Vec<Witness>) -> Vec<Vec<Witness>> {
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    witnesses.into_iter().for_each(|it| runs.entry(it.id.run).or_default().push(it));
    let surplus = runs.len().saturating_sub(RUNS_USED);
    runs.into_values().skip(surplus).collect()
}

pub fn seconds(witness: &Witness) -> f64 {
    witness.record.attempt.nanos as f64 / 1e9
}

impl Experience {
    fn new(basis: Basis, runs: Vec<Vec<Witness>>) -> Option<Self> {
        (!runs.is_empty()).then_some(Self { basis, runs })
    }

    /// That of the steps with this signature.
    pub fn of(journal: &Journal, signature: Digest) -> Result<Option<Self>> {
        Ok(Self::new(Basis::SameStep, by_run(journal.witnesses(signature, |_| true)?)))
    }

    pub fn witnesses(&self) -> impl Iterator<Item = &Witness> {
        self.runs.iter().flatten()
    }

    /// Against the input's size, for those witnesses that have the quantity.
    pub fn series(&self, quantity: impl Fn(&Witness) -> Option<f64>) -> Vec<Series> {
        self.points(|it| Some((it.record.input_size as f64, quantity(it)?)))
    }

    pub fn points(&self, point: impl Fn(&Witness) -> Option<(f64, f64)>) -> Vec<Series> {
        self.runs.iter().map(|run| run.iter().filter_map(&point).collect()).collect()
    }
}
