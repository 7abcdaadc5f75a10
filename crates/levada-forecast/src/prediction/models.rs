//! The fitted models of a workflow's steps.

use super::baseline::Line;
use super::experience::{self, Basis, Experience, Subject, seconds};
use super::machines;
use super::overhead::Overhead;
use super::ranges::{Caution, Doubt, Trial};
use super::references::PastReferences;
use super::speed::Slowness;
use super::trend::{Series, Trend};
use anyhow::Result;
use levada_journal::{Journal, Witness};
use levada_model::{Plan, StepId};
use std::collections::BTreeMap;

/// Until the observations say otherwise, the share of a step's time that is due to its input's size,
pub const TIME_GROWTH: f64 = 0.6;
/// and that of its memory.
const MEMORY_GROWTH: f64 = 0.3;
/// The doubt in a time that was measured on other code.
const OTHER_VERSION: f64 = 0.15;
/// So many of each step's latest runs are predicted from those before, to see how far off that is.
const RUNS_TRIED: usize = 4;
const TELLING_SHARE: f64 = 0.05;

pub struct StepModel {
    pub basis: Basis,
    pub observations: usize,
    /// An activation's wall time, with the I/O that it did when it was observed.
    pub seconds: Trend,
    /// The same against its own inputs, for a trace's step that has mostly read
    /// [reference data](super::references).
    pub seconds_by_own_input: Option<Trend>,
    /// The same against the bytes that it writes, where a trace gives those.
    pub seconds_by_output: Option<Trend>,
    /// `None` if it was never measured.
    pub memory: Option<Trend>,
    pub plain_seconds: Line,
    /// Beyond that of the trend: the observations are of other code or other machines.
    pub deviation: f64,
}

#[derive(Default)]
pub struct Models {
    /// One for each step, once they are fitted.
    pub steps: Vec<Option<StepModel>>,
    pub caution: Caution,
    pub overhead: Overhead,
    pub(super) experiences: Vec<Option<Experience>>,
}

impl Models {
    /// Enough to expand a workflow, but not to time it.
    pub fn unfitted(journal: Option<&Journal>, plan: &Plan, subject: Subject) -> Result<Self> {
        let experiences = match journal {
            Some(journal) => experience::gather(journal, plan, subject)?,
            None => plan.steps.iter().map(|_| None).collect(),
        };
        Ok(Self { experiences, ..Self::default() })
    }

    pub fn has_history(&self, step: StepId) -> bool {
        let fitted = self.steps.get(step.index());
        fitted.map_or(self.experiences[step.index()].is_some(), Option::is_some)
    }

    pub fn fit(journal: Option<&Journal>, plan: &Plan, subject: Subject) -> Result<Self> {
        let Self { experiences, .. } = Self::unfitted(journal, plan, subject)?;
        let (mut overhead, mut machines) = (Overhead::default(), BTreeMap::new());
        let mut references = PastReferences::default();
        match (journal, subject) {
            (Some(journal), Subject::Workflow(identities)) => {
                overhead = Overhead::learn(journal, plan, &experiences)?;
                machines = machines::compare(journal, (plan, identities), &experiences)?;
            }
            (Some(journal), Subject::Trace(_)) => {
                references = PastReferences::find(journal, &experiences)?;
            }
            (None, _) => {}
        }
        let (is_trace, mut trials) = (matches!(subject, Subject::Trace(_)), Vec::new());
        let mut fit = |step: usize, experience: &Experience| {
            let name = &plan.steps[step].name;
            let slowness = |it: &Witness| machines.get(&*it.machine);
            let factors: BTreeMap<_, _> =
                machines.iter().map(|(machine, it)| (machine.as_str(), it.factor(name))).collect();
            let factor = |it: &Witness| factors.get(&*it.machine).copied().unwrap_or(1.0);
            let time = |it: &Witness| seconds(it) * factor(it);
            let times = experience.series(|it| Some(time(it)));
            let own = experience.points(|it| Some((references.own_bytes(it)? as f64, time(it))));
            let is_own_usual = 2 * own.concat().len() > experience.witnesses().count();
            trials.extend(try_out(if is_own_usual { &own } else { &times }));
            let carried = experience.witnesses().filter_map(slowness).map(Slowness::deviation);
            let observations = experience.witnesses().count();
            let deviation = (carried.sum::<f64>() / observations as f64)
                .hypot(if experience.basis == Basis::EarlierVersion { OTHER_VERSION } else { 0.0 });
            let peak = |it: &Witness| Some(it.record.attempt.peak_memory as f64);
            let peaks = experience.series(|it| peak(it).filter(|&bytes| bytes > 0.0));
            let by_output = is_trace.then(|| experience.points(|it| Some((written(it), time(it)))));
            Some(StepModel {
                basis: experience.basis,
                observations,
                seconds: Trend::fit(&times, TIME_GROWTH)?,
                seconds_by_own_input: Trend::fit(&own, TIME_GROWTH).filter(|_| is_own_usual),
                seconds_by_output: by_output.and_then(|runs| Trend::fit(&runs, TIME_GROWTH)),
                memory: Trend::fit(&peaks, MEMORY_GROWTH),
                plain_seconds: Line::fit(&times.concat())?,
                deviation,
            })
        };
        let steps = experiences.iter().enumerate().map(|(at, it)| fit(at, it.as_ref()?)).collect();
        // How far off the shortest steps were says little of a makespan.
        let longest = trials.iter().map(|trial| trial.actual).fold(0.0, f64::max);
        trials.retain(|trial| trial.actual.max(trial.predicted) >= TELLING_SHARE * longest);
        let caution = Caution::learn(&trials);
        Ok(Self { steps, caution, overhead, experiences })
    }
}

impl StepModel {
    /// An activation's time by the bytes that it reads, those of them that are its own, and those that
    /// it writes, in a run with so many activations.
    pub fn timer(&self, activations: usize) -> impl Fn(u64, Option<u64>, u64) -> (f64, Doubt) {
        let by_input = self.seconds.for_run_of(activations);
        let by_own_input = self.seconds_by_own_input.as_ref().map(|it| it.for_run_of(activations));
        let by_output = self.seconds_by_output.as_ref().map(|it| it.for_run_of(activations));
        move |read, own, written| {
            let ask = |trend: &Trend, bytes| (trend.at(bytes as f64), trend.doubt(bytes as f64));
            // With one sample, its file passes for reference data. Then and now must agree on that.
            let (trend, bytes) = by_own_input.as_ref().zip(own).unwrap_or((&by_input, read));
            let (seconds, doubt) = ask(trend, bytes);
            let Some((other, other_doubt)) = by_output.as_ref().map(|it| ask(it, written)) else {
                return (seconds, doubt);
            };
            // Each counts by its precision. They rest on the same runs, so the doubt is no less.
            let share = doubt.shared.powi(2) / (doubt.shared.powi(2) + other_doubt.shared.powi(2));
            (seconds.powf(1.0 - share) * other.powf(share), doubt)
        }
    }
}

fn written(witness: &Witness) -> f64 {
    witness.record.attempt.result.iter().flatten().map(|output| output.content.size as f64).sum()
}

fn try_out(runs: &[Series]) -> impl Iterator<Item = Trial> {
    (1..runs.len()).rev().take(RUNS_TRIED).filter_map(|at| {
        let (run, count) = (&runs[at], runs[at].len());
        let trend = Trend::fit(&runs[..at], TIME_GROWTH)?.for_run_of(count);
        let size = run.iter().map(|point| point.0).sum::<f64>() / count as f64;
        Some(Trial {
            predicted: run.iter().map(|point| trend.at(point.0)).sum(),
            deviation: trend.doubt(size).over(count),
            actual: run.iter().map(|point| point.1).sum(),
        })
    })
}
