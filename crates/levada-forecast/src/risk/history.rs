//! Reading from the journal how each step's activations have ended.

use super::evidence::Evidence;
use super::model::{Episode, Estimate, Model, Query};
use super::patience::Patience;
use super::retries::Retries;
use super::rounds::{Rounds, close_alike};
use super::traits::{Circumstances, hash};
use anyhow::Result;
use levada_core::is_exhaustion;
use levada_journal::{Journal, Run, RunQuery, RunSummary};
use levada_model::plan::Step;
use levada_model::record::{Fate, RunId};
use levada_model::{Identity, Key, Meta, Plan, StepId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MOST_RUNS: u32 = 1000;
/// A run looks ahead only if one of so many before it had a failure.
const RECENT_RUNS: u32 = 100;
/// The share of its risk that a step keeps when it is edited, until the new version has run.
pub(super) const AFTER_AN_EDIT: f64 = 0.25;
const PARAM: &str = "param ";

/// One for each step.
pub struct History(Vec<StepHistory>);

#[derive(Default)]
struct StepHistory {
    params: Meta,
    current: Model,
    /// Its other versions, and its namesakes in imported runs.
    earlier: Model,
    rounds: Rounds,
    has_run: bool,
}

/// For an activation of which nothing is known but its step and params.
pub struct StepRisk {
    pub chance: f64,
    pub evidence: Option<Evidence>,
}

/// A step of an earlier run that stands for one of today's.
#[derive(Clone, Copy)]
struct Counterpart {
    now: StepId,
    then: StepId,
    is_current: bool,
    /// Both close a loop, with the same `until` and `max_rounds`.
    closes_alike: bool,
}

/// Whether a step of the workflow, as it is now, failed in a recent run. With no failures, this is
/// one query.
pub fn has_failed_lately(
    journal: &Journal,
    (plan, identities): (&Plan, &[Identity]),
    patience: Patience,
) -> Result<bool> {
    let (mut latest, mut steps) = (None, Vec::new());
    for summary in journal.troubled_runs(&plan.name, RECENT_RUNS)? {
        patience.check()?;
        if journal.turn_to(summary.id, &mut latest)? {
            steps = latest.iter().flat_map(|run| counterparts(plan, identities, run)).collect();
        }
        if steps.iter().any(|it| it.is_current && failures(&summary, it.then) > 0) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn failures(run: &RunSummary, step: StepId) -> u64 {
    run.progress.tallies.get(step.index()).map_or(0, |tally| tally.failed)
}

/// A run on a sample has none: a step may fail there only because it gathers a part of the inputs.
fn counterparts<'a>(
    plan: &'a Plan,
    identities: &'a [Identity],
    run: &'a Run,
) -> impl Iterator<Item = Counterpart> + 'a {
    plan.step_ids().zip(identities).filter_map(|(now, identity)| {
        let then = run.plan.step_named(&plan[now].name).filter(|_| run.plan.sample.is_none())?;
        let theirs = version(&run.plan[then], run.identities.get(then.index())?);
        let is_current = theirs == version(&plan[now], identity);
        let closes_alike = close_alike((plan, now), (&run.plan, then));
        Some(Counterpart { now, then, is_current, closes_alike })
    })
}

/// Changes with the step's code and software, and with the limits that can make it fail.
fn version(step: &Step, identity: &Identity) -> u64 {
    let is_given = |name: &str| name.starts_with(PARAM) || name.starts_with("variable ");
    let own = Vec::from_iter(identity.ingredients.iter().filter(|(name, _)| !is_given(name)));
    hash((own, &step.settings.env, step.settings.memory, step.settings.timeout))
}

fn params_seen(step: &Step, identity: &Identity) -> Meta {
    let names = identity.ingredients.keys().filter_map(|name| name.strip_prefix(PARAM));
    names.filter_map(|name| Some((name.to_owned(), step.params.get(name)?.clone()))).collect()
}

impl History {
    /// One that knows of no failures.
    pub fn unread(
        (plan, identities): (&Plan, &[Identity]),
        has_run: impl Fn(StepId) -> bool,
    ) -> Self {
        let new = |(step, identity): (StepId, _)| StepHistory {
            params: params_seen(&plan[step], identity),
            has_run: has_run(step),
            ..StepHistory::default()
        };
        Self(plan.step_ids().zip(identities).map(new).collect())
    }

    /// A step's older runs are left unread once it has `enough` activations. Only runs before
    /// `before` count.
    pub fn read(
        journal: Option<&Journal>,
        (plan, identities): (&Plan, &[Identity]),
        before: Option<RunId>,
        enough: u64,
        patience: Patience,
    ) -> Result<Self> {
        let mut history = Self::unread((plan, identities), |_| false);
        let Some(journal) = journal else { return Ok(history) };
        let query = RunQuery {
            before,
            workflow: Some(&plan.name),
            limit: MOST_RUNS,
            ..RunQuery::default()
        };
        let mut summaries = journal.latest_runs(&query)?;
        let imports = journal.imported_runs()?.into_iter();
        let imports = imports.filter(|run| before.is_none_or(|before| run.id < before));
        summaries.extend(imports.take(MOST_RUNS as usize));

        let mut counts = vec![0; plan.steps.len()];
        // Only steps that failed, or would have with today's `retries`, are worth reading.
        let mut is_troubled = vec![false; plan.steps.len()];
        let (mut sources, mut latest, mut all_steps) = (Vec::new(), None, Vec::new());
        for summary in summaries {
            patience.check()?;
            let is_new = journal.turn_to(summary.id, &mut latest)?;
            let Some(run) = &latest else { continue };
            if is_new {
                all_steps = counterparts(plan, identities, run).collect();
            }
            let mut steps: Vec<Counterpart> = all_steps.clone();
            steps.retain(|Counterpart { now, then, .. }| {
                let executed =
                    summary.progress.tallies.get(then.index()).map_or(0, |it| it.executed);
                let (at, failed) = (now.index(), failures(&summary, *then));
                let is_read = counts[at] < enough && executed + failed > 0;
                counts[at] += executed + failed;
                let retries = run.plan[*then].settings.retries;
                is_troubled[at] |= is_read && (failed > 0 || retries > plan[*now].settings.retries);
                is_read
            });
            sources.push((run.id, summary.import.is_some(), steps));
        }
        history.0.iter_mut().zip(counts).for_each(|(step, count)| step.has_run = count > 0);
        for (run, is_imported, mut steps) in sources.into_iter().rev() {
            steps.retain(|step| is_troubled[step.now.index()]);
            if steps.is_empty() {
                continue;
            }
            patience.check()?;
            journal.turn_to(run, &mut latest)?;
            if let Some(run) = &latest {
                for step in steps.iter().filter(|step| step.closes_alike) {
                    for (key, is_exhausted) in loop_endings(journal, run.id, step.then)? {
                        let rounds = &mut history.0[step.now.index()].rounds;
                        rounds.learn(key, is_exhausted, step.is_current);
                    }
                }
                for (step, episode) in episodes(journal, run, &steps, is_imported, patience)? {
                    patience.check()?;
                    let StepHistory { current, earlier, .. } = &mut history.0[step.now.index()];
                    let model = if step.is_current { current } else { earlier };
                    model.learn(&episode, &plan[step.now].settings);
                }
            }
        }
        Ok(history)
    }

    /// In any version, or as a namesake in an imported run.
    pub fn has_run(&self, step: StepId) -> bool {
        self.0[step.index()].has_run
    }

    pub(super) fn params(&self, step: StepId) -> &Meta {
        &self.0[step.index()].params
    }

    pub(super) fn estimate<'a>(&self, step: StepId, query: &Query<'a>) -> Estimate<'a> {
        let StepHistory { current, earlier, .. } = &self.0[step.index()];
        if current.odds.count().failures + earlier.odds.count().failures == 0.0 {
            return Estimate::default();
        }
        let mut before = earlier.estimate(&Query { fingerprint: None, ..*query }, 0.0);
        let now = current.estimate(query, AFTER_AN_EDIT * before.chance);
        before.chance = now.chance;
        if now.has_evidence() { now } else { before.of_earlier_version() }
    }

    pub(super) fn current(&self, step: StepId) -> &Model {
        &self.0[step.index()].current
    }

    pub(super) fn rounds(&self, step: StepId) -> &Rounds {
        &self.0[step.index()].rounds
    }

    pub fn of_step(&self, step: StepId) -> StepRisk {
        let (params, meta, key) = (self.params(step), &Meta::default(), &Key::default());
        let circumstances = Circumstances { params, meta, input_size: None, machine: None };
        let estimate = self.estimate(step, &Query { key, circumstances, fingerprint: None });
        let evidence = estimate.has_evidence().then(|| estimate.evidence(params));
        StepRisk { chance: estimate.chance, evidence }
    }
}

/// For each key whose last round the run executed, whether it had run out of rounds.
fn loop_endings(journal: &Journal, run: RunId, closer: StepId) -> Result<FxHashMap<Key, bool>> {
    let mut endings = FxHashMap::default();
    journal.entries(run, closer, |entry| {
        match entry.fate {
            Fate::Executed(_) => endings.insert(entry.key, false),
            Fate::Failed { record: Some(last), failure }
                if last.run == run && is_exhaustion(&failure) =>
            {
                endings.insert(entry.key, true)
            }
            _ => endings.remove(&entry.key),
        };
        Ok(())
    })?;
    Ok(endings)
}

/// What the run itself executed. What never started, as for a failed input, counts nowhere.
fn episodes<'a>(
    journal: &Journal,
    run: &Run,
    steps: &'a [Counterpart],
    is_imported: bool,
    patience: Patience,
) -> Result<Vec<(&'a Counterpart, Episode)>> {
    let mut ended = Vec::new();
    for step in steps {
        journal.entries_of_work(run.id, step.then, |entry| {
            patience.check()?;
            let (last, cause) = match entry.fate {
                Fate::Executed(last) | Fate::Rebuilt(last) => (last, None),
                Fate::Failed { record: Some(last), failure } => {
                    (last, (!is_exhaustion(&failure)).then_some(failure.cause))
                }
                _ => return Ok(()),
            };
            ended
                .extend((last.run == run.id).then_some((step, entry.key, entry.meta, last, cause)));
            Ok(())
        })?;
    }
    let mut retries = Retries::of(journal, run.id, ended.iter().map(|it| it.3))?;
    let params = Vec::from_iter(
        run.plan.steps.iter().zip(&run.identities).map(|it| params_seen(it.0, it.1)),
    );
    let (mut episodes, mut batch) = (Vec::with_capacity(ended.len()), (None, Arc::<str>::from("")));
    for (step, key, meta, last, cause) in ended {
        patience.check()?;
        if batch.0 != Some(last.batch) {
            batch = (Some(last.batch), journal.machine(last)?.into());
        }
        let record = journal.record(last)?;
        let retried = retries.take_before(&record, &run.plan[step.then].settings);
        let causes = retried.into_iter().filter_map(|it| Some(it.result.err()?.cause)).chain(cause);
        // Within a run of ours, the order of ending is the scheduler's doing and no trend.
        let end = record.attempt.started + record.attempt.nanos / 1000;
        let order = if is_imported { end } else { hash((run.id, &key)) };
        let episode = Episode {
            key,
            params: params[step.then.index()].clone(),
            meta,
            input_size: record.input_size,
            machine: batch.1.clone(),
            fingerprint: record.fingerprint,
            causes: causes.collect(),
            has_succeeded: cause.is_none(),
        };
        episodes.push((order, step, episode));
    }
    episodes.sort_by_key(|it| it.0);
    Ok(episodes.into_iter().map(|(_, step, episode)| (step, episode)).collect())
}
