//! The time that a run spends outside its activations, read from the gaps in earlier runs.

use super::experience::Experience;
use super::speed::median;
use anyhow::Result;
use levada_journal::{Journal, RunSummary};
use levada_model::record::{Attempt, RunStatus};
use levada_model::{Plan, StepId};
use std::collections::BTreeMap;

/// A shorter gap lies within a batch.
const LEAST_HANDOVER: f64 = 20e-6;
/// With fewer gaps after a step, their median may be a process starting or importing.
const GAPS_TO_TELL: usize = 3;
const RUNS_READ: usize = 5;
/// These hold where no earlier run tells.
const USUAL_FIXED: f64 = 0.015;
const USUAL_HANDOVER: f64 = 100e-6;
const USUAL_PER_ACTIVATION: f64 = 3e-6;

/// In seconds.
#[derive(Clone, Debug, Default)]
pub struct Overhead {
    /// Once for the run: opening the home, starting filters, the last commit.
    pub fixed: f64,
    /// The coordinator's own work on each activation.
    pub per_activation: f64,
    /// One for each step.
    handovers: Vec<f64>,
}

/// An attempt, in seconds since its run began.
#[derive(Clone, Copy)]
struct Span {
    step: usize,
    start: f64,
    end: f64,
}

impl Overhead {
    /// From the end of one of the step's batches to the start of the next. For a filter, its outputs
    /// are hashed and taken in meanwhile.
    pub fn handover(&self, step: StepId) -> f64 {
        self.handovers.get(step.index()).copied().unwrap_or(0.0)
    }

    pub(super) fn learn(
        journal: &Journal,
        plan: &Plan,
        experiences: &[Option<Experience>],
    ) -> Result<Self> {
        let runs = timelines(journal, plan, experiences)?;
        let mut gaps = vec![Vec::new(); plan.steps.len()];
        runs.iter().flat_map(|(_, spans)| gaps_after(spans)).for_each(|it| gaps[it.0].push(it.1));
        let telling = |gaps: Vec<f64>| (gaps.len() >= GAPS_TO_TELL).then(|| median(gaps))?;
        let usual = telling(gaps.concat()).unwrap_or(USUAL_HANDOVER);
        let handovers = Vec::from_iter(gaps.into_iter().map(|gaps| telling(gaps).unwrap_or(usual)));
        // The least, since some runs also build an environment or wait for a person.
        let fixed = runs.iter().map(|(seconds, spans)| idle(*seconds, spans, &handovers));
        let fixed = fixed.reduce(f64::min).unwrap_or(USUAL_FIXED);
        Ok(Self { fixed, per_activation: USUAL_PER_ACTIVATION, handovers })
    }
}

/// The length and the attempts, by their starts, of the workflow's latest runs on this machine.
fn timelines(
    journal: &Journal,
    plan: &Plan,
    experiences: &[Option<Experience>],
) -> Result<Vec<(f64, Vec<Span>)>> {
    let mut attempts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (step, experience) in experiences.iter().enumerate() {
        let witnesses = experience.iter().flat_map(Experience::witnesses);
        for it in witnesses.filter(|it| it.machine.is_empty()) {
            let run = attempts.entry(it.id.run).or_default();
            run.insert((it.id.batch, it.id.position), (step, &it.record.attempt));
        }
    }
    let timeline = |run: &RunSummary| {
        let attempts = attempts.get(&run.id)?;
        let executed: u64 = run.progress.tallies.iter().map(|tally| tally.executed).sum();
        // What is missing from the picture would look like a gap.
        let is_whole = run.progress.status == RunStatus::Done
            && run.workflow == plan.name
            && executed == attempts.len() as u64;
        let span = |&(step, attempt): &(usize, &Attempt)| {
            let start = attempt.started.saturating_sub(run.started) as f64 / 1e6;
            Span { step, start, end: start + attempt.nanos as f64 / 1e9 }
        };
        let mut spans: Vec<_> = is_whole.then_some(attempts)?.values().map(span).collect();
        spans.sort_by(|a, b| a.start.total_cmp(&b.start));
        Some((run.progress.seconds, spans))
    };
    Ok(journal.runs()?.iter().filter_map(timeline).take(RUNS_READ).collect())
}

/// For each end that a start follows before another end does, its step and the time between them.
fn gaps_after(spans: &[Span]) -> Vec<(usize, f64)> {
    let mut by_end = spans.to_vec();
    by_end.sort_by(|a, b| a.end.total_cmp(&b.end));
    let gap = |pair: &[Span]| {
        let next = spans.partition_point(|span| span.start < pair[0].end - LEAST_HANDOVER);
        let start = spans[next..].iter().find(|span| span.end > pair[0].end)?.start;
        let gap = start - pair[0].end;
        (gap >= LEAST_HANDOVER && start <= pair[1].end).then_some((pair[0].step, gap))
    };
    by_end.windows(2).filter_map(gap).collect()
}

/// The time in which nothing ran, beyond the handovers.
fn idle(seconds: f64, spans: &[Span], handovers: &[f64]) -> f64 {
    let (mut busy_until, mut idle) = (0.0_f64, 0.0);
    for span in spans {
        idle += (span.start - busy_until).max(0.0);
        busy_until = busy_until.max(span.end + handovers[span.step]);
    }
    idle + (seconds - busy_until).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_handovers_or_else_fixed() {
        let spans = [(0, 1.0, 2.0), (0, 2.0, 3.0), (0, 3.5, 4.0), (1, 7.0, 9.0), (1, 8.0, 8.5)];
        let spans = spans.map(|(step, start, end)| Span { step, start, end });
        assert_eq!(gaps_after(&spans), [(0, 0.5), (0, 3.0)]);
        assert_eq!(idle(10.0, &spans, &[0.5, 0.0]), 1.0 + 2.5 + 1.0);
    }
}
