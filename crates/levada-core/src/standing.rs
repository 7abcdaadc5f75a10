//! Questions about how a run stands. None of them changes it.

use crate::Core;
use levada_model::advice::Backlog;
use levada_model::fleet::Demand;
use levada_model::record::Tally;
use levada_model::{Key, StepId, StreamId};

impl Core {
    /// Its documents are results, cannot be repeated, or are shown to someone.
    pub fn must_keep(&self, step: StepId) -> bool {
        self.wiring.steps[step.index()].must_be_kept()
    }

    /// Whether it may build on what another run did.
    pub fn may_reuse(&self, step: StepId) -> bool {
        self.wiring.steps[step.index()].reusable
    }

    /// Whether [`Core::demands`] has any.
    pub fn has_work(&self) -> bool {
        let scheduler = &self.scheduler;
        !self.stopped && (scheduler.has_queued() || !scheduler.is_idle())
    }

    /// The work that wants workers now.
    pub fn demands(&self) -> Vec<Demand> {
        if self.stopped { Vec::new() } else { self.scheduler.demands(&self.plan) }
    }

    /// The first step whose learned memory left cores idle, with that memory.
    pub fn first_crowded(&self) -> Option<(StepId, u64)> {
        self.scheduler.first_crowded
    }

    pub fn backlog(&self, step: StepId) -> Backlog {
        self.scheduler.backlog(step)
    }

    /// Those of the workers that take work.
    pub fn cpus(&self) -> usize {
        self.scheduler.cpus()
    }

    /// Whether this run has use for the step.
    pub fn wants(&self, step: StepId) -> bool {
        self.wiring.members(self.plan[step].caller).binary_search(&step).is_ok()
    }

    /// Every wanted step has dealt with every key.
    pub fn is_complete(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether no more will come in a stream of the workflow itself.
    pub fn is_closed(&self, stream: StreamId) -> bool {
        let is_complete = |step: StepId| self.ledger.tallies[step.index()].complete;
        self.is_complete() || self.plan.producer_of(stream).is_some_and(is_complete)
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Some step has failed more often than it may, or something was withheld.
    pub fn has_failed(&self) -> bool {
        self.ledger.has_failed() || !self.left_out().is_empty()
    }

    pub fn tallies(&self) -> Vec<Tally> {
        let tally = |step: StepId| {
            let (queued, running) = self.scheduler.load(step);
            let tally = self.ledger.tallies[step.index()];
            Tally { queued: tally.queued + queued, running, ..tally }
        };
        self.plan.step_ids().map(tally).collect()
    }

    /// The first key of each busy slot's batch.
    pub fn running(&self) -> Vec<(StepId, Key)> {
        self.scheduler.running().map(|(_, task)| (task.step, task.first_key.clone())).collect()
    }

    /// The first keys of each step that failed within its allowance.
    pub fn allowed_failures(&self) -> Vec<(StepId, Vec<Key>)> {
        self.ledger.allowed_failures()
    }

    /// Streams that are read or delivered, and that have held nothing so far.
    pub fn empty_streams(&self) -> impl Iterator<Item = StreamId> {
        let empty = |stream: &StreamId| !self.ledger.has_carried[stream.index()];
        self.plan.stream_ids().filter(empty).filter(|&stream| self.wiring.is_used(stream))
    }

    /// Whether a stream is whole so far: it is wanted, and lacks nothing through a failure that
    /// was not allowed.
    pub fn is_whole(&self, stream: StreamId) -> bool {
        self.wiring.is_used(stream) && self.ledger.tolerates(&self.ledger.holes[stream.index()])
    }
}
