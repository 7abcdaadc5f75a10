//! Which workers to ask for, and which requests to take back.

#[cfg(test)]
pub mod tests;

use crate::pace::Want;
use crate::terms::MIB;
use levada_model::fleet::Capacity;
use std::time::Duration;

/// For the worker itself and its memory tier.
const OVERHEAD: u64 = 256 * MIB;

#[derive(Clone, Debug)]
pub struct Limits {
    /// The largest worker on each kind of machine, the preferred kind first.
    pub shapes: Vec<Capacity>,
    /// For steps that do not say what they need.
    pub memory_per_cpu: u64,
    pub least_memory: u64,
    pub max_workers: usize,
    pub site: Option<String>,
    /// The longest time between two listings.
    pub poll: Duration,
}

/// In the order in which work is counted on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Joined,
    Starting,
    Waiting,
    /// It takes no more work, but is still one of `max_workers`.
    Leaving,
}

#[derive(Clone, Copy, Debug)]
pub struct Worker {
    pub size: Capacity,
    pub standing: Standing,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub ask: Vec<Capacity>,
    /// The indices of the waiting workers that nothing needs.
    pub spare: Vec<usize>,
}

struct Bin {
    worker: Worker,
    index: usize,
    free: Capacity,
    is_needed: bool,
}

/// Among equals, earlier `workers` are kept.
pub fn decide(wants: &[Want], workers: &[Worker], limits: &Limits) -> Decision {
    let bin = |index, worker: Worker| Bin { worker, index, free: worker.size, is_needed: false };
    let mut bins = Vec::from_iter(workers.iter().enumerate().map(|(at, &it)| bin(at, it)));
    bins.retain(|bin| bin.worker.standing != Standing::Leaving);
    bins.sort_by_key(|bin| bin.worker.standing);
    let mut ask = Vec::new();
    for want in wants {
        let mut rest = Rest { want, slots: want.slots, queued: want.queued, is_served: false };
        bins.iter_mut().for_each(|bin| rest.place(bin));
        while rest.is_short() && workers.len() + ask.len() < limits.max_workers {
            let taken = workers.len() + ask.len();
            let missing = rest.slots.min(rest.queued).max(1);
            // A slowly growing queue must not use up all the places on small workers.
            let slots = match limits.max_workers - taken {
                1 => u64::MAX,
                left if left <= taken => missing.max(want.slots - rest.slots),
                _ => missing,
            };
            let size = limits.size_for(want.needs, slots);
            let mut new = bin(usize::MAX, Worker { size, standing: Standing::Starting });
            rest.place(&mut new);
            bins.push(new);
            ask.push(size);
        }
    }
    bins.retain(|bin| bin.worker.standing == Standing::Waiting && !bin.is_needed);
    Decision { ask, spare: bins.iter().map(|bin| bin.index).collect() }
}

/// The part of a want that has no place yet.
struct Rest<'a> {
    want: &'a Want,
    slots: u64,
    queued: u64,
    is_served: bool,
}

impl Rest<'_> {
    fn is_short(&self) -> bool {
        self.queued > 0 && (self.slots > 0 || !self.is_served)
    }

    fn place(&mut self, bin: &mut Bin) {
        let (needs, Worker { size, standing }) = (self.want.needs, bin.worker);
        // The wait for a GPU can be long, and work that needs none must not share it.
        let is_a_detour = standing == Standing::Waiting && size.gpus > 0 && needs.gpus == 0;
        if !self.is_short() && standing != Standing::Joined || is_a_detour || !size.covers(needs) {
            return;
        }
        let mut slots = self.slots.min(bin.free.room_for(needs));
        // What already runs will not move to a new worker.
        if standing != Standing::Joined {
            slots = slots.min(self.queued);
            self.queued -= slots;
        }
        bin.is_needed |= slots > 0 || !self.is_served;
        bin.free.cpus -= slots as u32 * needs.cpus;
        bin.free.memory -= slots * needs.memory;
        bin.free.gpus -= slots as u32 * needs.gpus;
        self.slots -= slots;
        self.is_served = true;
    }
}

impl Limits {
    pub fn largest(&self) -> Capacity {
        self.shapes.iter().fold(Capacity::default(), |most, shape| Capacity {
            cpus: most.cpus.max(shape.cpus),
            memory: most.memory.max(shape.memory),
            gpus: most.gpus.max(shape.gpus),
        })
    }

    /// A worker for so many activations at once, or as many as fit. If no machine suits them, it
    /// is left to the system to say so.
    pub fn size_for(&self, needs: Capacity, slots: u64) -> Capacity {
        let Some(&shape) = self.shapes.iter().find(|shape| shape.covers(needs)) else {
            return needs;
        };
        let slots = slots.min(shape.room_for(needs));
        let cpus = slots as u32 * needs.cpus;
        let share = u64::from(cpus) * self.memory_per_cpu;
        let memory = (slots * needs.memory + OVERHEAD).max(share).max(self.least_memory);
        let memory = memory.next_multiple_of(MIB).min(shape.memory);
        Capacity { cpus, memory, gpus: slots as u32 * needs.gpus }
    }
}
