//! When a running task is looked at: soon, since most are short, and then ever more rarely.

use crate::log::LIVE_PERIOD;
use std::time::{Duration, Instant};

const FIRST_SAMPLE: Duration = Duration::from_millis(20);

pub struct Sampling {
    began: Instant,
    due: Duration,
}

impl Sampling {
    pub fn begin() -> Self {
        Self { began: Instant::now(), due: FIRST_SAMPLE }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Says whether a sample is to be taken now, and how long it is until the next.
    pub fn tick(&mut self) -> (bool, Duration) {
        let now = self.elapsed();
        let is_due = now >= self.due;
        if is_due {
            self.due = now + now.min(LIVE_PERIOD / 2);
        }
        (is_due, self.due - now)
    }
}
