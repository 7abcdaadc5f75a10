//! How many nodes a run should have in each of its phases.

use crate::Plan;
use crate::fleet::Demand;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

pub const MOST_NODES: u32 = 10_000;

/// What `levada plan --save` writes, as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// The cores of each node.
    pub cpus: u32,
    /// In bytes. Without it, a node gets what the cluster gives so many cores.
    #[serde(default)]
    pub memory: Option<u64>,
    /// Nodes are asked for this long before they are needed.
    #[serde(default)]
    pub boot_seconds: f64,
    pub phases: Vec<Phase>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    pub steps: Vec<String>,
    /// With those that are only kept for later.
    pub nodes: u32,
    /// How long it should take. Without that, no node is asked for ahead.
    #[serde(default)]
    pub seconds: Option<f64>,
}

impl Schedule {
    /// Says what is wrong, if it cannot be followed in a run of this plan.
    pub fn check(&self, plan: &Plan) -> Result<(), String> {
        let mut times = self.phases.iter().filter_map(|it| it.seconds).chain([self.boot_seconds]);
        let mut steps = self.phases.iter().flat_map(|phase| &phase.steps);
        if let Some(step) = steps.find(|name| plan.step_named(name).is_none()) {
            return Err(format!("the workflow has no step `{step}`; make the plan again"));
        }
        match () {
            _ if self.phases.is_empty() => Err("it has no phases".into()),
            _ if self.cpus == 0 => Err("`cpus` must be at least 1".into()),
            _ if self.memory == Some(0) => Err("`memory` must be above 0".into()),
            _ if times.any(|seconds| seconds < 0.0) => Err("a time is below 0".into()),
            _ if self.phases.iter().any(|phase| !(1..=MOST_NODES).contains(&phase.nodes)) => {
                Err(format!("each phase must have 1 to {MOST_NODES} `nodes`"))
            }
            _ => Ok(()),
        }
    }

    pub fn most_nodes(&self) -> u32 {
        self.phases.iter().map(|phase| phase.nodes).max().unwrap_or(0)
    }
}

/// Follows a schedule by the run's progress, and not by the clock alone. Real runs and simulated
/// ones share it.
pub struct Follower {
    pub schedule: Schedule,
    phase_of: BTreeMap<String, usize>,
    /// The present phase, and when its work began.
    present: Option<(usize, f64)>,
}

impl Follower {
    pub fn new(schedule: Schedule) -> Self {
        let phases = schedule.phases.iter().enumerate();
        let places =
            phases.flat_map(|(at, it)| it.steps.iter().map(move |step| (step.clone(), at)));
        Self { phase_of: places.collect(), schedule, present: None }
    }

    /// The first that still has work. `None` until there has been any.
    pub fn phase(&self) -> Option<usize> {
        self.present.map(|(phase, _)| phase)
    }

    /// How many nodes there should be now, with those that are starting.
    pub fn nodes(&mut self, demands: &[Demand], now: Duration) -> u32 {
        let (now, boot) = (now.as_secs_f64(), self.schedule.boot_seconds);
        let busy = demands.iter().filter_map(|demand| self.phase_of.get(&demand.step));
        self.present = match (busy.min().copied(), self.present) {
            (Some(phase), Some((before, _))) if phase != before => Some((phase, now)),
            (phase, None) if !demands.is_empty() => Some((phase.unwrap_or(0), now + boot)),
            _ => self.present,
        };
        self.stages().take_while(|&(from, _)| from <= now).map(|it| it.1).max().unwrap_or(0)
    }

    /// When the nodes of a later phase are next to be asked for.
    pub fn next_alarm(&self, now: Duration) -> Option<Duration> {
        let next = self.stages().map(|(from, _)| from).find(|&from| from > now.as_secs_f64())?;
        Duration::try_from_secs_f64(next + 1e-6).ok()
    }

    /// For the present phase and each later one: from when it wants its nodes, and how many.
    fn stages(&self) -> impl Iterator<Item = (f64, u32)> {
        let Schedule { phases, boot_seconds, .. } = &self.schedule;
        let (first, began) = self.present.unwrap_or((phases.len(), 0.0));
        // With no boot time, asking ahead would only buy nodes for a phase that is late.
        let ahead = phases[first..].windows(2).filter(|_| *boot_seconds > 0.0);
        let later = ahead.scan(began - boot_seconds, |from, pair| {
            *from += pair[0].seconds?;
            Some((*from, pair[1].nodes))
        });
        phases.get(first).map(|phase| (0.0, phase.nodes)).into_iter().chain(later)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Capacity;

    /// The nodes wanted at each of these seconds, at which these steps have work.
    fn story<const N: usize>(boot_seconds: f64, story: [(u64, &str); N]) -> [u32; N] {
        let phase = |(step, nodes): (&str, u32)| Phase {
            steps: vec![step.into()],
            nodes,
            seconds: Some(100.0),
        };
        let phases = [("a", 5), ("b", 1), ("c", 8)].map(phase).into();
        let mut follower = Follower::new(Schedule { cpus: 1, memory: None, boot_seconds, phases });
        let demand = |step: char| Demand {
            step: step.into(),
            needs: Capacity::default(),
            is_memory_learned: false,
            site: None,
            queued: 1,
            running: 0,
            each: None,
        };
        story.map(|(second, steps)| {
            follower.nodes(&Vec::from_iter(steps.chars().map(demand)), Duration::from_secs(second))
        })
    }

    #[test]
    fn the_first_phase_with_work_decides() {
        let told = [(0, ""), (1, "a"), (500, "ac"), (501, ""), (502, "b"), (900, "bx"), (901, "c")];
        assert_eq!(story(0.0, told), [0, 5, 5, 5, 1, 1, 8]);
        assert_eq!(story(0.0, [(0, "x")]), [5]);
        assert_eq!(story(0.0, [(0, "c")]), [8]);
    }

    #[test]
    fn nodes_are_asked_for_a_boot_ahead() {
        assert_eq!(story(30.0, [(0, "a"), (150, "b"), (219, "b"), (220, "b")]), [5, 1, 1, 8]);
    }
}
