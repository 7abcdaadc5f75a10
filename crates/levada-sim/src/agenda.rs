//! A virtual clock, with what is going to happen on it.

use std::collections::BTreeMap;
use std::time::Duration;

pub struct Agenda<T> {
    pub now: Duration,
    /// By when they happen, then by when they were planned.
    planned: BTreeMap<(Duration, u64), T>,
    count: u64,
}

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Self { now: Duration::ZERO, planned: BTreeMap::new(), count: 0 }
    }

    pub fn at(&mut self, time: Duration, happening: T) {
        self.count += 1;
        self.planned.insert((time, self.count), happening);
    }

    pub fn after(&mut self, wait: Duration, happening: T) {
        self.at(self.now + wait, happening);
    }

    pub fn planned(&self) -> impl Iterator<Item = (Duration, &T)> {
        self.planned.iter().map(|(&(time, _), happening)| (time, happening))
    }

    /// Goes on to the next happening. The clock never goes back.
    pub fn proceed(&mut self) -> Option<T> {
        let ((time, _), happening) = self.planned.pop_first()?;
        self.now = self.now.max(time);
        Some(happening)
    }
}
