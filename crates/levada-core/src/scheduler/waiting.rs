//! The order in which the steps that have queued work are served.
//!
//! By priority alone, the first step of a stream would run to its end while its outputs piled up.
//! So wherever more is queued than there are cores, consumers take on the priority of the steps
//! that feed them, and then win by being deeper.

use levada_model::{Plan, StepId};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Default, PartialEq)]
enum Depth {
    #[default]
    Empty,
    Shallow,
    Flooded,
}

#[derive(Clone, Default)]
struct Standing {
    depth: Depth,
    priority: u64,
    /// With what it has taken on.
    rank: u64,
    feeders: Vec<StepId>,
}

#[derive(Default)]
pub struct Waiting {
    steps: Vec<Standing>,
    order: BTreeSet<(u64, StepId)>,
    has_priorities: bool,
    flooded: usize,
    is_stale: bool,
}

impl Waiting {
    pub fn new(steps: usize) -> Self {
        Self { steps: vec![Standing::default(); steps], ..Self::default() }
    }

    pub fn prioritise(&mut self, plan: &Plan, levels: impl Iterator<Item = u64>) {
        for ((id, step), level) in plan.step_ids().zip(&mut self.steps).zip(levels) {
            (step.priority, step.feeders) = (level, plan.feeders(id));
        }
        (self.has_priorities, self.is_stale) = (true, true);
    }

    /// The step's queue now has this length.
    pub fn note(&mut self, id: StepId, queued: usize, cpus: usize) {
        let depth = match queued {
            0 => Depth::Empty,
            _ if queued <= cpus => Depth::Shallow,
            _ => Depth::Flooded,
        };
        let step = &mut self.steps[id.index()];
        let before = std::mem::replace(&mut step.depth, depth);
        if before == depth {
            return;
        }
        match depth {
            Depth::Empty => self.order.remove(&(step.rank, id)),
            _ => self.order.insert((step.rank, id)),
        };
        self.flooded += usize::from(depth == Depth::Flooded);
        self.is_stale |= self.has_priorities && self.flooded > 0;
        self.flooded -= usize::from(before == Depth::Flooded);
    }

    /// Brings the order up to date.
    pub fn settle(&mut self) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        // The highest rank at or above each step, among those that wait and those that are flooded.
        let mut highest = vec![(0, 0); self.steps.len()];
        for (step, id) in self.steps.iter_mut().zip((0..).map(StepId)) {
            let above = step.feeders.iter().map(|feeder| highest[feeder.index()]);
            let (waiting, flooded) = above.fold((0, 0), |a, b| (b.0.max(a.0), b.1.max(a.1)));
            let taken_on = if step.depth == Depth::Flooded { waiting } else { flooded };
            let rank = step.priority.max(taken_on);
            if rank != step.rank && self.order.remove(&(step.rank, id)) {
                self.order.insert((rank, id));
            }
            step.rank = rank;
            highest[id.index()] = match step.depth {
                Depth::Empty => (waiting, flooded),
                Depth::Shallow => (waiting.max(rank), flooded),
                Depth::Flooded => (rank, rank),
            };
        }
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// The first to be served comes first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = StepId> {
        self.order.iter().rev().map(|&(_, step)| step)
    }
}
