//! What workers offer a run, and what a run asks of them.

use crate::{Content, Fingerprint};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// One stay of a worker in a run: one that comes back gets a new number.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct WorkerId(pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub cpus: u32,
    pub memory: u64,
    pub gpus: u32,
}

impl Capacity {
    pub fn covers(self, needs: Self) -> bool {
        self.cpus >= needs.cpus && self.memory >= needs.memory && self.gpus >= needs.gpus
    }

    /// How many activations fit.
    pub fn room_for(self, needs: Self) -> u64 {
        let by_cpus = self.cpus.checked_div(needs.cpus).map(u64::from);
        let by_gpus = self.gpus.checked_div(needs.gpus).map(u64::from);
        let each = [by_cpus, by_gpus, self.memory.checked_div(needs.memory)];
        each.into_iter().flatten().min().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// Empty for the machine of a local run.
    pub machine: String,
    pub capacity: Capacity,
    pub site: Option<String>,
    /// What it has done or is doing for a coordinator that is gone.
    pub claims: Vec<Fingerprint>,
    /// Documents that were not kept, but that it still has.
    pub held: Vec<Content>,
}

/// How a machine stands. What could not be read is `None`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Load {
    /// The shares that are in use.
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
    pub disk_free: Option<u64>,
}

/// Activations of one step that need the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub step: String,
    /// For one activation.
    pub needs: Capacity,
    /// The memory is only expected: it was not stated, nor raised for a retry.
    pub is_memory_learned: bool,
    pub site: Option<String>,
    pub queued: u64,
    pub running: u64,
    /// The mean time of an activation so far, if any has ended.
    pub each: Option<Duration>,
}

impl Demand {
    pub fn without_learned_memory(&self) -> Self {
        let memory = if self.is_memory_learned { 0 } else { self.needs.memory };
        Self { needs: Capacity { memory, ..self.needs }, is_memory_learned: false, ..self.clone() }
    }
}
