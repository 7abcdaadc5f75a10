//! The up-time, failures and load of a run's workers.

use super::Vitals;
use crate::history::{self, Feed};
use levada_model::clock;
use levada_model::fleet::{Load, WorkerId};
use levada_model::history::Observation;
use levada_sys::CpuTime;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

/// All workers' up-time together: each stretch is that between two failures of any of them.
pub const ALL_WORKERS: &str = "workers/uptime";

const FIRST_SAMPLE: Duration = Duration::from_secs(1);
const SAMPLE_PERIOD: Duration = Duration::from_secs(10);

/// Samples this machine's load.
pub struct Gauge {
    due: Instant,
    cpu: Option<CpuTime>,
}

impl Default for Gauge {
    fn default() -> Self {
        Self { due: Instant::now() + FIRST_SAMPLE, cpu: CpuTime::now() }
    }
}

impl Gauge {
    /// `None` unless a sample is due. The disk is that of `folder`.
    pub fn sample(&mut self, folder: &Path) -> Option<Load> {
        if Instant::now() < self.due {
            return None;
        }
        self.due = Instant::now() + SAMPLE_PERIOD;
        let before = std::mem::replace(&mut self.cpu, CpuTime::now());
        Some(Load {
            cpu: self.cpu.zip(before).and_then(|(now, before)| now.busy_share_since(before)),
            memory: levada_sys::used_memory_share(),
            disk_free: levada_sys::free_space(folder).ok(),
        })
    }
}

#[derive(Default)]
pub struct Attendance {
    stays: BTreeMap<WorkerId, Stay>,
}

struct Stay {
    machine: String,
    /// Until when its up-time has been added to its machine's, and to that of all.
    counted: Instant,
    pooled: Instant,
}

impl Attendance {
    pub fn take(&mut self, vitals: Vitals, when: Instant, feed: &mut Feed) {
        match vitals {
            Vitals::Alive(worker, machine, load) => {
                let stay = Stay { machine, counted: when, pooled: when };
                let stay = self.stays.entry(worker).or_insert(stay);
                let Some(Load { cpu, memory, disk_free }) = load else { return };
                stay.count(when, false, feed);
                let disk_free = disk_free.map(|bytes| bytes as f64);
                for (name, value) in [("cpu", cpu), ("memory", memory), ("disk-free", disk_free)] {
                    value.into_iter().for_each(|it| feed.add(&of_machine(&stay.machine, name), it));
                }
            }
            Vitals::Gone { worker, has_failed } if self.stays.contains_key(&worker) => {
                self.pool(when, has_failed, feed);
                self.stays
                    .remove(&worker)
                    .into_iter()
                    .for_each(|mut it| it.count(when, has_failed, feed));
            }
            Vitals::Gone { .. } => {}
        }
    }

    /// Adds the time until then to the up-time of all.
    pub fn pool(&mut self, when: Instant, has_failed: bool, feed: &mut Feed) {
        if !self.stays.is_empty() {
            let seconds = self.stays.values_mut().map(|stay| advance(&mut stay.pooled, when)).sum();
            feed.push(ALL_WORKERS, stretch(seconds, has_failed));
        }
    }

    pub fn dismiss_all(&mut self, feed: &mut Feed) {
        self.pool(Instant::now(), false, feed);
        std::mem::take(&mut self.stays)
            .values_mut()
            .for_each(|it| it.count(Instant::now(), false, feed));
    }

    /// For each worker, the path of its machine's up-time.
    pub fn uptimes(&self) -> impl Iterator<Item = String> {
        self.stays.values().map(|stay| of_machine(&stay.machine, "uptime"))
    }
}

impl Stay {
    fn count(&mut self, when: Instant, has_failed: bool, feed: &mut Feed) {
        let seconds = advance(&mut self.counted, when);
        feed.push(&of_machine(&self.machine, "uptime"), stretch(seconds, has_failed));
    }
}

/// Returns the seconds by which it moved.
fn advance(mark: &mut Instant, to: Instant) -> f64 {
    let passed = to.saturating_duration_since(*mark);
    *mark += passed;
    passed.as_secs_f64()
}

fn stretch(value: f64, has_failed: bool) -> Observation {
    Observation { time: clock::now(), value, censored: !has_failed }
}

fn of_machine(machine: &str, name: &str) -> String {
    format!("machines/{}/{name}", history::part(machine))
}
