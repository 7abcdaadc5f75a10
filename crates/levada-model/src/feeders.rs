//! Which steps a step depends on, seen through inner workflows.

use crate::plan::{Action, Producer};
use crate::{Plan, StepId, StreamId};

impl Plan {
    /// The steps whose documents this one reads, loops' feedback aside. All come before it.
    pub fn feeders(&self, step: StepId) -> Vec<StepId> {
        let streams = self[step].bindings.iter().flat_map(|binding| &binding.streams);
        let makers = streams.filter_map(|&stream| self.maker_of(stream));
        let mut feeders = Vec::from_iter(makers.chain(self[step].caller));
        feeders.sort_unstable();
        feeders.dedup();
        feeders
    }

    /// Like [`Plan::producer_of`], but for an inner workflow's output the step within it.
    pub fn maker_of(&self, stream: StreamId) -> Option<StepId> {
        if let Producer::Step { step, .. } = self[stream].producer
            && let Action::Workflow { exports } = &self[step].action
            && let Some(&(inner, _)) = exports.iter().find(|(_, outer)| *outer == stream)
        {
            return self.maker_of(inner);
        }
        self.producer_of(stream)
    }
}
