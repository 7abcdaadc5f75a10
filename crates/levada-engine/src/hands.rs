//! Who executes a run's tasks: this process's worker, or else a crew.

use crate::checkpoints::{Checkpoints, LAST_CHECKPOINTS};
use crate::fleet::{Crew, FOREIGN};
use levada_model::fleet::WorkerId;
use levada_model::{Fact, Report, StepId, Task, TaskId};
use levada_worker::Worker;
use levada_worker::checkpoint::Pace;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// So many verdicts on facts are remembered.
const REMEMBERED: usize = 1 << 16;

/// Dropping it ends all that still runs, unless that was handed over.
pub struct Hands {
    /// Beside a crew, it only says how things stand on this machine.
    local: Worker,
    crew: Option<Arc<dyn Crew>>,
    pub checkpoints: Arc<Checkpoints>,
    interrupted: Arc<AtomicBool>,
    is_handed_over: bool,
    holds_here: FxHashMap<(StepId, Fact), bool>,
}

impl Hands {
    pub fn new(
        local: Worker,
        crew: Option<Arc<dyn Crew>>,
        checkpoints: Arc<Checkpoints>,
        interrupted: Arc<AtomicBool>,
    ) -> Self {
        local.keep_checkpoints_with(checkpoints.clone());
        Self {
            local,
            crew,
            checkpoints,
            interrupted,
            is_handed_over: false,
            holds_here: FxHashMap::default(),
        }
    }

    pub fn crew(&self) -> Option<&Arc<dyn Crew>> {
        self.crew.as_ref()
    }

    pub fn start(&mut self, task: Task) {
        match &self.crew {
            Some(crew) => crew.start(task),
            None => self.local.start(task),
        }
    }

    pub fn cancel(&self, worker: WorkerId, slot: usize, task: TaskId) {
        match (&self.crew, self.interrupted.load(Ordering::Relaxed)) {
            (Some(crew), true) => crew.suspend(worker, task, LAST_CHECKPOINTS),
            (Some(crew), false) => crew.cancel(worker, task),
            (None, true) => self.local.suspend(slot, task, LAST_CHECKPOINTS),
            (None, false) => self.local.cancel(slot, task),
        }
    }

    /// For the step's running and later activations, on all workers.
    pub fn set_checkpoint_pace(&self, step: StepId, pace: Pace) {
        self.checkpoints.set_pace(step, pace);
        self.crew.iter().for_each(|crew| crew.spread_periods());
    }

    /// Says whether there is anyone to leave at work.
    pub fn hand_over(&mut self) -> bool {
        self.crew.iter().for_each(|crew| crew.part(true));
        self.is_handed_over = self.crew.is_some();
        self.is_handed_over
    }

    pub fn is_handed_over(&self) -> bool {
        self.is_handed_over
    }

    pub fn holds(&self, step: StepId, fact: &Fact) -> bool {
        let Some(name) = fact.name.strip_prefix(FOREIGN) else {
            return self.local.holds(step, fact);
        };
        let fact = Fact { name: name.to_owned(), value: fact.value.clone() };
        self.crew.as_ref().is_some_and(|crew| crew.holds(step, &fact, &self.interrupted))
    }

    /// A later run can check here what is the same here, and so needs no worker to reuse it.
    pub fn mark_foreign_facts(&mut self, report: &mut Report) {
        if self.holds_here.len() > REMEMBERED {
            self.holds_here.clear();
        }
        for fact in report.observed.iter_mut().filter(|fact| !fact.name.starts_with(FOREIGN)) {
            let known = self.holds_here.entry((report.task.step, fact.clone()));
            if !*known.or_insert_with_key(|(step, fact)| self.local.vouches_for(*step, fact)) {
                fact.name.insert_str(0, FOREIGN);
            }
        }
    }
}

impl Drop for Hands {
    fn drop(&mut self) {
        self.crew.iter().for_each(|crew| crew.part(false));
    }
}
