//! The time that a run spends outside its activations, read from the gaps in earlier runs.

use super::experience::Experience;
use super::speed::median;
use anyhow::Result;
use levada_journal::{Journal, RunSummary};
use levada_model::Plan;
use levada_model::record::RunStatus;
use std::collections::BTreeMap;

/// A shorter gap lies within a batch, and a longer one is a process starting or importing.
const HANDOVER: std::ops::Range<f64> = 20e-6..10e-3;
const RUNS_READ: usize = 5;

/// In seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overhead {
    /// Once for the run: opening the home, starting filters, the last commit.
    pub fixed: f64,
    /// From the end of one batch to the start of the next.
    pub per_batch: f64,
    /// The coordinator's own work on each activation.
    pub per_activation: f64,
}

impl Overhead {
    /// Where no earlier run tells.
    const USUAL: Self = Self { fixed: 0.015, per_batch: 100e-6, per_activation: 3e-6 };

    pub(super) fn learn(
        journal: &Journal,
        plan: &Plan,
        experiences: &[Option<Experience>],
    ) -> Result<Self> {
        let mut attempts = BTreeMap::<_, BTreeMap<_, _>>::new();
        let witnesses = experiences.iter().flatten().flat_map(Experience::witnesses);
        for it in witnesses.filter(|it| it.machine.is_empty()) {
            let span = (it.record.attempt.started, it.record.attempt.nanos);
            attempts.entry(it.id.run).or_default().insert((it.id.batch, it.id.position), span);
        }
        let measure = |run: &RunSummary| {
            let attempts = attempts.get(&run.id)?;
            let executed: u64 = run.progress.tallies.iter().map(|tally| tally.executed).sum();
            // What is missing from the picture would look like a gap.
            let is_whole = run.progress.status == RunStatus::Done
                && run.workflow == plan.name
                && executed == attempts.len() as u64;
            is_whole.then(|| Self::of_run(run, attempts.values().copied().collect()))
        };
        let runs: Vec<_> = journal.runs()?.iter().filter_map(measure).take(RUNS_READ).collect();
        // The least, since some runs also build an environment or wait for a person.
        let fixed = runs.iter().map(|run| run.fixed).reduce(f64::min);
        let per_batch = median(runs.iter().map(|run| run.per_batch).collect());
        Ok(Self {
            fixed: fixed.unwrap_or(Self::USUAL.fixed),
            per_batch: per_batch.unwrap_or(Self::USUAL.per_batch),
            ..Self::USUAL
        })
    }

    /// Each attempt has its start in microseconds since 1970, and its nanoseconds.
    fn of_run(run: &RunSummary, mut attempts: Vec<(u64, u64)>) -> Self {
        attempts.sort_unstable();
        let (mut busy_until, mut idle, mut handovers) = (0.0_f64, 0.0, Vec::new());
        for (started, nanos) in attempts {
            let start = started.saturating_sub(run.started) as f64 / 1e6;
            match start - busy_until {
                gap if gap >= HANDOVER.end || busy_until == 0.0 => idle += gap,
                gap if HANDOVER.contains(&gap) => handovers.push(gap),
                _ => {}
            }
            busy_until = busy_until.max(start + nanos as f64 / 1e9);
        }
        let per_batch = match handovers.len() {
            0 => Self::USUAL.per_batch,
            count => handovers.iter().sum::<f64>() / count as f64,
        };
        let fixed = idle + (run.progress.seconds - busy_until).max(0.0);
        Self { fixed, per_batch, ..Self::USUAL }
    }
}
