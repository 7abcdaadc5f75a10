//! Priorities and learned memory at random: no advice, however wrong, may change a run's results.

use crate::random::{Random, mix};
use crate::workflow::Workflow;
use levada_core::{Core, Event};
use levada_model::StepId;
use levada_model::advice::{MemoryNeed, Priority};
use std::time::Duration;

/// Half of the workflows never get any.
pub fn at_times(core: &mut Core, workflow: &Workflow, now: Duration) {
    let (steps, streams) = (workflow.plan.steps.len(), workflow.plan.streams.len());
    let mut random = Random::new(mix(now.as_nanos() as u64, streams as u64));
    if streams % 2 == 0 || !random.one_in(8) {
        return;
    }
    let priority = |_| Priority { level: random.below(4) as u64, largest_first: random.one_in(2) };
    core.handle(Event::Prioritised((0..steps).map(priority).collect()));
    let base = workflow.capacity.memory as f64 * random.pick(&[0.0, 0.3, 0.6, 2.0]);
    let need = MemoryNeed { base, per_byte: random.pick(&[0.0, 1e7]), most: f64::INFINITY };
    core.handle(Event::Learned(StepId(random.below(steps) as u32), need));
}
