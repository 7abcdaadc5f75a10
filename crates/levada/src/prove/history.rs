//! What earlier runs tell of each step: how its attempts ended, and how long they took.

use anyhow::Result;
use levada_forecast::risk::Retries;
use levada_journal::{Journal, Run};
use levada_model::plan::Settings;
use levada_model::question::Respondent;
use levada_model::record::{Attempt, Fate, RecordId, RunId};
use levada_model::{Plan, StepId};
use rustc_hash::FxHashMap;

const MOST_RUNS: usize = 1000;
/// A step's older runs are not read once it has so many activations.
const ENOUGH: u64 = 100_000;

/// The attempts that followed the same number of failures.
#[derive(Clone, Copy, Default)]
pub struct Attempts {
    pub succeeded: u64,
    pub failed: u64,
    /// Failed in a way that `retry_on` leaves out.
    pub quit: u64,
    /// Of all of them, however they ended.
    pub seconds: f64,
}

#[derive(Clone, Default)]
pub struct Past {
    /// First attempts, then first retries, and so on.
    pub attempts: Vec<Attempts>,
    /// Activations whose `when` held, and did not.
    pub admitted: u64,
    pub declined: u64,
    /// Rounds that it completed, and those after which `until` was false.
    pub rounds: u64,
    pub repeats: u64,
}

/// One for each step. Runs in which a step had another command or function do not count for it.
pub fn of(plan: &Plan, journal: Option<&Journal>, file: &str) -> Result<Vec<Past>> {
    let mut past = vec![Past::default(); plan.steps.len()];
    if let Some(journal) = journal {
        for summary in journal.runs()?.iter().filter(|run| run.file == file).take(MOST_RUNS) {
            if let Some(run) = journal.run(summary.id)? {
                add_run(plan, journal, &run, &mut past)?;
            }
        }
    }
    // The record of an answer does not say how long it took. Only a timer's time is known.
    for (step, past) in plan.steps.iter().zip(&mut past) {
        let Some(question) = step.question() else { continue };
        let time = step.settings.timeout.filter(|_| question.to == Respondent::Clock);
        let once = |seconds| Attempts { succeeded: 1, seconds, ..Attempts::default() };
        past.attempts = Vec::from_iter(time.map(|time| once(time.as_secs_f64())));
    }
    Ok(past)
}

fn add_run(plan: &Plan, journal: &Journal, run: &Run, past: &mut [Past]) -> Result<()> {
    let then: FxHashMap<_, _> = run.plan.step_ids().map(|id| (&run.plan[id].name, id)).collect();
    let mut lasts = Vec::new();
    for (at, (step, past)) in plan.steps.iter().zip(&mut *past).enumerate() {
        let same = then.get(&step.name).filter(|&&id| run.plan[id].action == step.action);
        if let Some(&id) = same.filter(|_| past.admitted + past.declined < ENOUGH) {
            lasts.extend(count(journal, run.id, id, past)?.into_iter().map(|last| (at, id, last)));
        }
    }
    if lasts.is_empty() {
        return Ok(());
    }
    let mut retries = Retries::of(journal, run.id, lasts.iter().map(|&(.., last)| last))?;
    for (at, id, last) in lasts {
        let record = journal.record(last)?;
        let mut attempts = retries.take_before(&record, &run.plan[id].settings);
        attempts.push(record.attempt);
        past[at].add(&attempts, &plan.steps[at].settings);
    }
    Ok(())
}

/// Counts a step's activations, and returns the last attempts of those that this run executed.
fn count(journal: &Journal, run: RunId, step: StepId, past: &mut Past) -> Result<Vec<RecordId>> {
    let mut lasts = Vec::new();
    journal.entries(run, step, |entry| {
        match entry.fate {
            Fate::Declined => past.declined += 1,
            Fate::Executed(last)
            | Fate::Rebuilt(last)
            | Fate::Failed { record: Some(last), .. } => {
                past.admitted += 1;
                lasts.extend((last.run == run && past.admitted <= ENOUGH).then_some(last));
            }
            Fate::Reused(_) => past.admitted += 1,
            _ => {}
        }
        past.rounds += u64::from(entry.fate.success().is_some());
        past.repeats += u64::from(entry.round > 1);
        Ok(())
    })?;
    Ok(lasts)
}

impl Past {
    /// Attempts beyond today's `retries` are the engine's own, and count as part of the last.
    fn add(&mut self, attempts: &[Attempt], settings: &Settings) {
        let most = settings.retries as usize;
        self.attempts
            .resize(self.attempts.len().max(attempts.len().min(most + 1)), Attempts::default());
        for (number, attempt) in attempts.iter().enumerate() {
            let tally = &mut self.attempts[number.min(most)];
            tally.seconds += attempt.nanos as f64 / 1e9;
            match &attempt.result {
                _ if number >= most && number + 1 < attempts.len() => {}
                Ok(_) => tally.succeeded += 1,
                Err(failure)
                    if number < most
                        && number >= levada_core::retries(settings, failure.cause) as usize =>
                {
                    tally.quit += 1
                }
                Err(_) => tally.failed += 1,
            }
        }
    }
}
