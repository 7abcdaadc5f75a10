//! The attempts of a task whose activations run one at a time, each with a log of its own.

use crate::Context;
use crate::filter::attempt_since;
use crate::log::Log;
use crate::slot::Slot;
use crate::stop::Stop;
use anyhow::Result;
use levada_model::Task;
use levada_model::record::{Attempt, Outputs};
use std::time::Instant;

/// Goes on while the task's budget lasts. `attempt` gets the activation's position and log, and
/// sets its peak memory.
pub fn one_by_one(
    context: &Context,
    slot: &Slot,
    task: &Task,
    secrets: &[Vec<u8>],
    mut attempt: impl FnMut(usize, &mut Log, &mut u64) -> Result<Outputs, Stop>,
) -> Result<Vec<Attempt>> {
    let (task_began, mut attempts) = (Instant::now(), Vec::new());
    for (at, activation) in task.activations.iter().enumerate() {
        if slot.is_cancelled() || (at > 0 && task_began.elapsed() >= task.budget) {
            break;
        }
        let (began, mut peak_memory) = (Instant::now(), 0);
        let mut log = Log::new(context, task.step, &activation.key, secrets);
        let result = match attempt(at, &mut log, &mut peak_memory) {
            Ok(outputs) => Ok(outputs),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(Stop::Cancelled) => break,
            Err(Stop::Fatal(error)) => return Err(error),
        };
        let ended = attempt_since(began, result);
        attempts.push(Attempt { peak_memory, log: log.finish()?, ..ended });
    }
    Ok(attempts)
}

/// Adds how clearing up after an attempt went, which matters only if there is an attempt to report.
pub fn and_cleared(outcome: Result<Outputs, Stop>, cleared: Result<()>) -> Result<Outputs, Stop> {
    match outcome {
        Ok(_) | Err(Stop::Failed(_)) => cleared.map_err(Stop::Fatal).and(outcome),
        _ => outcome,
    }
}
