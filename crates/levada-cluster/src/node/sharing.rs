//! How runs share a worker: whichever has used least for its priority goes next.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// When a task ends, the run's next one is a round trip away. Its core is held for so long, or else
/// runs would simply take turns, whatever their priorities and the lengths of their tasks.
const ANTICIPATION: Duration = Duration::from_millis(50);
/// A run that had nothing to do can catch up on so many core-seconds at most.
const CREDIT: f64 = 1.0;

pub struct Share {
    weight: f64,
    /// Core-seconds, divided by the weight.
    pub used: f64,
    /// When each task ended that has not been followed yet, and its cores.
    ended: VecDeque<(Instant, u32)>,
}

impl Share {
    /// Each step of priority doubles the share.
    pub fn new(priority: i32) -> Self {
        Self { weight: 2_f64.powi(priority), used: 0.0, ended: VecDeque::new() }
    }

    pub fn charge(&mut self, cpus: u32, time: Duration) {
        self.used += f64::from(cpus) * time.as_secs_f64() / self.weight;
    }

    /// `leader` is the least that any busy run has used.
    pub fn keep_up_with(&mut self, leader: f64) {
        self.used = self.used.max(leader - CREDIT / self.weight);
    }

    pub fn note_end(&mut self, cpus: u32) {
        self.ended.push_back((Instant::now(), cpus));
    }

    pub fn note_start(&mut self) {
        self.ended.pop_front();
    }

    pub fn anticipated_cpus(&mut self) -> u32 {
        self.ended.retain(|(when, _)| when.elapsed() < ANTICIPATION);
        self.ended.iter().map(|(_, cpus)| cpus).sum()
    }
}
