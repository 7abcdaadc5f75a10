//! The memory that each task needs of a process that several steps share.

use crate::sampling::Sampling;
use levada_sys::Child;
use std::collections::BTreeMap;
use std::time::Duration;

/// So much counts for every step, whichever came first: an interpreter and its usual imports.
const COMMON_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Gauge {
    /// Since the present task was first waited for.
    waiting: Option<Sampling>,
    peak: u64,
    /// What the process held after the last task, and how much of that each step had added.
    held: u64,
    kept: BTreeMap<u32, u64>,
}

impl Gauge {
    /// Takes a sample if one is due, and says how long it is until the next.
    pub fn tick(&mut self, child: &Child) -> Duration {
        let (is_due, until_next) = self.waiting.get_or_insert_with(Sampling::begin).tick();
        if is_due {
            self.peak = self.peak.max(child.sample_memory());
        }
        until_next
    }

    /// The peak of the task that has just ended, less what other steps keep in the process.
    pub fn take_peak(&mut self, child: &Child, step: u32) -> u64 {
        let memory = child.take_memory();
        let own = self.kept.entry(step).or_default();
        let others = self.held.saturating_sub(*own);
        (*own, self.held, self.waiting) = (memory.held.saturating_sub(others), memory.held, None);
        let peak = std::mem::take(&mut self.peak).max(memory.peak);
        peak.saturating_sub(others.saturating_sub(COMMON_BYTES))
    }
}
