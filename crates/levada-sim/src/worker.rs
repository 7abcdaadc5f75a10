//! The slots: they check what they are given, and execute it with passing mishaps.

use crate::home::Home;
use crate::random::Random;
use crate::workflow::Workflow;
use levada_model::plan::{RetryOn, Settings};
use levada_model::record::{Attempt, Cause, Failure, Outputs};
use levada_model::{Activation, Fingerprint, Hold, Key, Place, Report, StepId, Task};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

pub struct Worker<'a> {
    workflow: &'a Workflow,
    /// What each busy slot has set aside: cores, memory and GPUs.
    busy: BTreeMap<usize, (u32, u64, Vec<u32>)>,
    mishaps: FxHashMap<(StepId, Fingerprint, Key), u32>,
    /// Failures go on for longer than retries do.
    pub has_outage: bool,
    pub passing: Vec<Weak<()>>,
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
        let (busy, mishaps, passing) = Default::default();
        Self { workflow, busy, mishaps, has_outage, passing }
    }

    pub fn admit(&mut self, task: &Task, home: &Home) -> Result<(), String> {
        let (capacity, asked) = (self.workflow.capacity, &self.workflow.plan[task.step].settings);
        let memory = task.memory.unwrap_or(0);
        if task.cpus != asked.cpus.min(capacity.cpus)
            || task.gpus.len() as u32 != asked.gpus.min(capacity.gpus)
            || memory < asked.memory.unwrap_or(0).min(capacity.memory)
        {
            return Err(format!("{:?} is not given what its step asks for", task.id));
        }
        let was_busy =
            self.busy.insert(task.slot, (task.cpus, memory, task.gpus.clone())).is_some();
        let mut gpus: Vec<_> = self.busy.values().flat_map(|taken| &taken.2).collect();
        gpus.sort();
        if was_busy
            || self.busy.values().map(|taken| taken.0).sum::<u32>() > capacity.cpus
            || self.busy.values().map(|taken| taken.1).sum::<u64>() > capacity.memory
            || !gpus.iter().copied().chain([&capacity.gpus]).is_sorted_by(|a, b| a < b)
        {
            return Err(format!("{:?} exceeds the capacity: {:?}", task.id, self.busy));
        }
        let mut documents = task.activations.iter().flat_map(Activation::documents);
        match documents.find(|document| !home.has(&document.content)) {
            Some(gone) => {
                Err(format!("{:?} is given `{}`, whose bytes are gone", task.id, gone.key))
            }
            None => Ok(()),
        }
    }

    /// A task that was cancelled comes back with any part done, even none.
    pub fn execute(
        &mut self,
        task: Task,
        is_cancelled: bool,
        home: &mut Home,
        random: &mut Random,
    ) -> Report {
        self.busy.remove(&task.slot);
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
            let mut result = self.attempt(&task, activation, started, random);
            for output in result.iter_mut().flatten() {
                output.content.place = match task.keep {
                    _ if output.content.digest.0[0] < 16 => Place::Inline(Default::default()),
                    true => home.write(),
                    false => self.pass_on(),
                };
            }
            let has_died = matches!(result, Err(Cause::Signal(_) | Cause::OutOfMemory));
            let result = result.map_err(|cause| Failure::new(cause, "simulated"));
            attempts.push(Attempt { started, nanos, peak_memory: 0, log: None, result });
            if has_died {
                break;
            }
        }
        Report { task, attempts, observed: Vec::new() }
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

    fn pass_on(&mut self) -> Place {
        let bytes = Arc::new(());
        self.passing.push(Arc::downgrade(&bytes));
        Place::Passing { hold: Hold::new(bytes), offset: 0 }
    }
}
