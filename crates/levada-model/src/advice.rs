//! What a run's scheduler is told of its steps by those who know their history.

use crate::{Fingerprint, Key, StepId};
use rustc_hash::FxHashMap;

/// Where a step stands when several wait for a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Priority {
    /// The highest goes first, and among equals the deepest. A step never overtakes those that it
    /// feeds by more than a round of the slots, so a stream's documents cannot pile up.
    pub level: u64,
    /// Its activations start in the order of their inputs' sizes.
    pub largest_first: bool,
}

/// The memory that an activation should be given, as a line over its input's size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemoryNeed {
    pub base: f64,
    pub per_byte: f64,
    /// Where the line levels off.
    pub most: f64,
}

impl MemoryNeed {
    /// Needs are rounded to this, so that like activations share batches and workers.
    const GRAIN: u64 = 16 << 20;
    /// Less is not worth setting aside.
    const LEAST: u64 = 64 << 20;
    /// More than any machine has, and safe to add up.
    const MOST: f64 = (1_u64 << 50) as f64;

    pub fn for_input(self, bytes: u64) -> u64 {
        let need = (self.base + self.per_byte * bytes as f64).min(self.most).min(Self::MOST) as u64;
        if need < Self::LEAST { 0 } else { need.next_multiple_of(Self::GRAIN) }
    }
}

/// How a step's queue stands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// How many of its activations the present workers can run at once.
    pub slots: u64,
    /// The mean size of the waiting activations' inputs.
    pub mean_input: Option<f64>,
}

/// What a run is told of the activations that are likely to fail, by step and key.
#[derive(Clone, Debug, Default)]
pub struct Cautions {
    /// These start before all others, the lowest rank first.
    pub ranks: FxHashMap<(StepId, Key), u8>,
    /// These fail without being started.
    pub withheld: FxHashMap<(StepId, Key), Withheld>,
}

#[derive(Clone, Debug)]
pub struct Withheld {
    /// If given, the activation is started after all when its inputs come out different.
    pub fingerprint: Option<Fingerprint>,
    pub reason: String,
}
