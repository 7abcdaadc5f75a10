//! Executing a task, with passing mishaps.

use crate::random::Random;
use crate::workflow::Workflow;
use levada_model::plan::{RetryOn, Settings};
use levada_model::record::{Attempt, Cause, Failure, Outputs};
use levada_model::{Activation, Fingerprint, Key, StepId, Task};
use rustc_hash::FxHashMap;

pub struct Worker<'a> {
    workflow: &'a Workflow,
    mishaps: FxHashMap<(StepId, Fingerprint, Key), u32>,
    /// Failures go on for longer than retries do.
    pub has_outage: bool,
}

/// How often a failure of this cause is followed by another attempt.
pub fn retries(settings: &Settings, cause: Cause) -> u32 {
    let chosen = match cause {
        Cause::Exit(status) => settings.retry_on.contains(&RetryOn::Exit(status)),
        Cause::Timeout => settings.retry_on.contains(&RetryOn::Timeout),
        _ => false,
    };
    let asked = if chosen || settings.retry_on.is_empty() { settings.retries } else { 0 };
    if matches!(cause, Cause::Signal(_) | Cause::OutOfMemory) { asked.max(2) } else { asked }
}

impl<'a> Worker<'a> {
    pub fn new(workflow: &'a Workflow, has_outage: bool) -> Self {
        Self { workflow, mishaps: FxHashMap::default(), has_outage }
    }

    /// A task that was cancelled comes back with any part done, even none. The outputs are not
    /// placed anywhere yet.
    pub fn execute(
        &mut self,
        task: &Task,
        is_cancelled: bool,
        random: &mut Random,
    ) -> Vec<Attempt> {
        let length = task.activations.len();
        let done = match is_cancelled {
            true => random.below(length + 1),
            false if random.one_in(4) => 1 + random.below(length),
            false => length,
        };
        let nanos = [1_000, 2_000_000, 900_000_000][task.step.index() % 3];
        let mut attempts = Vec::new();
        for activation in &task.activations[..done] {
            // The record keeps the noise where a real one has the time.
            let started = random.number();
            let result = self.attempt(task, activation, started, random);
            let has_died = matches!(result, Err(Cause::Signal(_) | Cause::OutOfMemory));
            let result = result.map_err(|cause| Failure::new(cause, "simulated"));
            attempts.push(Attempt { started, nanos, peak_memory: 0, log: None, result });
            if has_died {
                break;
            }
        }
        attempts
    }

    fn attempt(
        &mut self,
        task: &Task,
        activation: &Activation,
        noise: u64,
        random: &mut Random,
    ) -> Result<Outputs, Cause> {
        let behaviour = &self.workflow.behaviours[task.step.index()];
        let outputs = behaviour.apply(activation, noise)?;
        if task.memory.unwrap_or(0) < behaviour.memory_needed {
            return Err(Cause::OutOfMemory);
        }
        if self.has_outage && random.one_in(4) {
            return Err(Cause::Raised);
        }
        if behaviour.memory_needed == 0 && random.one_in(12) {
            let cause = random.pick(&[Cause::Signal(9), Cause::Exit(75), Cause::Timeout]);
            let name = (task.step, activation.fingerprint, activation.key.clone());
            let mishaps = self.mishaps.entry(name).or_default();
            if *mishaps < retries(&self.workflow.plan[task.step].settings, cause) {
                *mishaps += 1;
                return Err(cause);
            }
        }
        Ok(outputs)
    }
}
