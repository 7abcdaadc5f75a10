//! What a step's activations have shown of their time, memory and number.

use super::sums::Sums;
use levada_model::Digest;
use levada_model::advice::MemoryNeed;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Peaks are sampled, and differ from one activation to the next.
const MEMORY_MARGIN: f64 = 1.15;
/// A need is at most so many times the highest peak: a line says little far from its points.
const MOST_GROWTH: f64 = 4.0;
/// A highest peak that later runs do not repeat shrinks by this with each.
const FADING: f64 = 0.9;
/// Earlier runs count as so many activations, so that a run's own soon prevail.
const PAST_WEIGHT: f64 = 8.0;

/// By the steps' names.
pub type Lessons = BTreeMap<String, Lesson>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lesson {
    /// That of the step's identity.
    pub signature: Option<Digest>,
    /// Activations for each document that makes the step fire, in the last run that came to its end.
    pub ratio: Option<f64>,
    seconds: Sums,
    memory: Sums,
    most_memory: f64,
}

impl Lesson {
    /// `weight` is how many activations this one stands for.
    pub fn observe_time(&mut self, input_bytes: u64, seconds: f64, weight: f64) {
        self.seconds = self.seconds.and(Sums::point(input_bytes as f64, seconds, weight));
    }

    /// A peak of 0 was not measured.
    pub fn observe_memory(&mut self, input_bytes: u64, peak: u64) {
        if peak == 0 {
            return;
        }
        self.memory = self.memory.and(Sums::point(input_bytes as f64, peak as f64, 1.0));
        self.most_memory = self.most_memory.max(peak as f64);
    }

    /// With those of earlier runs. What a step showed before it was changed serves only until it
    /// shows something new.
    pub fn after(&self, past: &Self) -> Self {
        let ratio = self.ratio.or(past.ratio);
        if self.seconds.weight == 0.0 && self.memory.weight == 0.0 {
            return Self { ratio, ..*past };
        }
        if self.signature != past.signature {
            return Self { ratio, ..*self };
        }
        Self {
            signature: self.signature,
            ratio,
            seconds: past.seconds.at_most(PAST_WEIGHT).and(self.seconds),
            memory: past.memory.at_most(PAST_WEIGHT).and(self.memory),
            most_memory: self.most_memory.max(past.most_memory * FADING),
        }
    }

    pub fn seconds(&self, input_bytes: Option<f64>) -> Option<f64> {
        self.seconds.at(input_bytes)
    }

    pub fn grows_with_size(&self) -> bool {
        self.seconds.line().is_some()
    }

    /// `None` while it is too little to set aside.
    pub fn memory_need(&self) -> Option<MemoryNeed> {
        let (base, per_byte) = match self.memory.line() {
            Some(line) => (line.base + 3.0 * line.scatter, line.slope),
            None => (self.most_memory, 0.0),
        };
        let most = self.most_memory * MOST_GROWTH;
        let need =
            MemoryNeed { base: base * MEMORY_MARGIN, per_byte: per_byte * MEMORY_MARGIN, most };
        (MemoryNeed { base: most, ..need }.for_input(0) > 0).then_some(need)
    }
}
