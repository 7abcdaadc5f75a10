//! Taking priorities and learned memory, and telling forecasts how the queues stand.

use super::Scheduler;
use crate::queue::Queue;
use levada_model::advice::{Backlog, MemoryNeed, Priority};
use levada_model::fleet::WorkerId;
use levada_model::{Plan, StepId};

/// So many of a queue's activations stand for all.
const SAMPLE: usize = 64;

impl Scheduler {
    pub fn prioritise(&mut self, plan: &Plan, priorities: &[Priority]) {
        self.waiting.prioritise(plan, priorities.iter().map(|priority| priority.level));
        for (queue, priority) in self.queues.iter_mut().zip(priorities) {
            queue.largest_first = priority.largest_first;
        }
        self.attention.stir();
    }

    pub fn expect_urgent_work(&mut self, expects: bool) {
        self.expects_urgent_work = expects;
    }

    /// What a step states itself stands.
    pub fn learn(&mut self, step: StepId, need: MemoryNeed) {
        let queue = &mut self.queues[step.index()];
        if queue.asked.memory == 0 {
            let before = queue.usual_needs();
            queue.learned = Some(need);
            if queue.usual_needs() != before {
                self.attention.stir();
            }
        }
    }

    /// A step is about to run, with this learned memory set aside on the worker.
    pub(super) fn note_learned(&mut self, step: StepId, worker: WorkerId, learned: u64) {
        let (queue, member) = (&self.queues[step.index()], &self.roster[worker]);
        let next = queue.usual_needs();
        // Other workers may now let its jobs be passed, or have room for the next.
        if queue.running == 0 || (queue.len > 0 && next.memory != learned) {
            self.attention.stir();
        }
        if queue.len > 0 && member.has_room_for(queue.needs(None)) && !member.has_room_for(next) {
            self.first_crowded.get_or_insert((step, next.memory));
        }
    }

    pub fn backlog(&self, step: StepId) -> Backlog {
        let queue = &self.queues[step.index()];
        let needs = queue.usual_needs();
        let members = self.roster.open().filter(|(_, member)| queue.runs_at(&member.site));
        let slots = members.map(|(_, member)| member.capacity.room_for(needs).max(1)).sum();
        Backlog { slots, mean_input: mean_input(queue) }
    }

    pub fn cpus(&self) -> usize {
        self.roster.cpus()
    }
}

fn mean_input(queue: &Queue) -> Option<f64> {
    let stride = queue.len.div_ceil(SAMPLE).max(1);
    let lanes = queue.lanes().filter_map(|lane| queue.lane(lane)).take(SAMPLE);
    let sizes = lanes.flat_map(|jobs| jobs.iter().step_by(stride));
    let (count, bytes) = sizes.fold((0.0, 0.0), |(count, bytes), job| {
        (count + 1.0, bytes + job.activation.input_size() as f64)
    });
    (count > 0.0).then(|| bytes / count)
}
