//! What a run did, and what must hold at its end.

use crate::Trace;
use crate::home::Home;
use crate::reference::Site;
use crate::workflow::Workflow;
use levada_core::Core;
use levada_model::plan::Mode;
use levada_model::record::{Entry, Fate, Parents};
use levada_model::{Document, Key, StepId, StreamId, Task};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// Entries, winners and deliveries are those of its last pass.
#[derive(Default)]
pub struct Log {
    pub entries: Vec<(Site, Fate)>,
    pub winners: BTreeMap<Site, StreamId>,
    pub delivered: Vec<Vec<Arc<Document>>>,
    pub started: Vec<(StepId, Key)>,
    pub due: Vec<(StepId, Key)>,
    pub restarts: u32,
    /// Another coordinator took over, and saw the records of the last.
    pub changed_hands: bool,
    pub met_dropped: bool,
    pub met_lost: bool,
    pub failed: bool,
    /// A fault changed its course.
    pub disturbed: bool,
    /// An activation may have failed through its workers, as none that was sound was there for it.
    pub was_wronged: bool,
}

impl Log {
    pub fn note_start(&mut self, task: &Task) {
        self.started.extend(task.activations.iter().map(|it| (task.step, it.key.clone())));
    }

    /// Returns the winners of `first` that the entry names.
    pub fn enter(
        &mut self,
        workflow: &Workflow,
        step: StepId,
        Entry { key, round, parents, fate, .. }: Entry,
        trace: &mut Trace,
    ) -> Vec<(Site, StreamId)> {
        let kind = match fate {
            Fate::Executed(_) => "executed",
            Fate::Reused(_) => "reused",
            Fate::Rebuilt(_) => "rebuilt",
            Fate::Failed { .. } => "failed",
            Fate::Declined | Fate::Skipped => "skipped",
            Fate::Blocked => "blocked",
            Fate::Withdrawn => "withdrawn",
        };
        trace.note(kind, format_args!("s{} round {round} `{key}`", step.0));
        let (site, mut winners) = ((step, round, key), Vec::new());
        for (binding, parent) in workflow.plan[step].bindings.iter().zip(parents) {
            if let (Mode::First, Parents::One(winner)) = (&binding.mode, parent) {
                winners.push((site.clone(), winner.stream));
            }
        }
        self.winners.extend(winners.iter().cloned());
        self.entries.push((site, fate));
        winners
    }

    /// For a run that was left to finish.
    pub fn check_end(&self, core: &Core, home: &Home, passing: &[Weak<()>]) -> Result<(), String> {
        if !core.is_complete() {
            return Err("the run is over but not complete".into());
        }
        let tallies = core.tallies();
        if tallies.iter().any(|tally| !tally.complete || tally.queued + tally.running > 0) {
            return Err(format!("the run is complete but its tallies are not: {tallies:?}"));
        }
        if passing.iter().any(|bytes| bytes.strong_count() > 0) {
            return Err("passing bytes are held after the run".into());
        }
        match self.delivered.iter().flatten().find(|it| !home.has(&it.content)) {
            Some(gone) => Err(format!("the result `{}` has no bytes", gone.key)),
            None => Ok(()),
        }
    }
}
