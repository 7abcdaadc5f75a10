//! The memory that each task needs of a process that several steps share.

use crate::log::LIVE_PERIOD;
use levada_sys::Child;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const FIRST_SAMPLE: Duration = Duration::from_millis(20);
/// So much counts for every step, whichever came first: an interpreter and its usual imports.
const COMMON_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Gauge {
    /// When the present task was first waited for, and how long after that a sample is due.
    waiting: Option<(Instant, Duration)>,
    peak: u64,
    /// What the process held after the last task, and how much of that each step had added.
    held: u64,
    kept: BTreeMap<u32, u64>,
}

impl Gauge {
    /// Takes a sample if one is due, and says how long it is until the next.
    pub fn tick(&mut self, child: &Child) -> Duration {
        let (began, due) = self.waiting.get_or_insert_with(|| (Instant::now(), FIRST_SAMPLE));
        let now = began.elapsed();
        if now >= *due {
            self.peak = self.peak.max(child.sample_memory());
            *due = now + now.min(LIVE_PERIOD / 2);
        }
        *due - now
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
