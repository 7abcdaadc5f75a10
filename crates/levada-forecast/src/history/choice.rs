//! The supervisor's two choices for a step, each with the figures behind it. Times are seconds.

use super::mtbf::Current;
use crate::period::Costs;
use levada_model::checkpoint::{FIRST_PERIOD, Schedule};
use levada_model::plan::Keep;
use serde::{Deserialize, Serialize};

/// Below this, asking for checkpoints is itself most of their cost.
pub const SHORTEST_PERIOD: f64 = 0.1;
/// Stands in for a checkpoint's cost until one has been taken.
const ASSUMED_COST: f64 = 1.0;
/// The chance that a later run needs a step's documents again, until runs have shown it.
const PRIOR_NEED: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Chooser {
    Supervisor,
    Workflow,
    /// `levada set`.
    User,
}

/// How often the run's workers fail.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reliability {
    /// Of the average worker.
    pub average: Current,
    /// How many times as often the run's own machines fail.
    pub frailty: f64,
}

impl Reliability {
    pub fn mtbf(&self) -> f64 {
        self.average.mtbf / self.frailty
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeriodChoice {
    pub seconds: f64,
    pub by: Chooser,
    /// What Daly's formula gives.
    pub daly: f64,
    /// The share of the time that is expected to be wasted with `seconds`.
    pub waste: f64,
    /// `None` until one has been measured.
    pub checkpoint: Option<f64>,
    pub restart: Option<f64>,
    pub mtbf: f64,
    pub reliability: Reliability,
}

impl PeriodChoice {
    /// `set` overrides `written`.
    pub fn new(
        (written, set): (Schedule, Option<Schedule>),
        (checkpoint, restart): (Option<f64>, Option<f64>),
        reliability: Reliability,
    ) -> Self {
        let (cost, mtbf) = (checkpoint.unwrap_or(ASSUMED_COST), reliability.mtbf());
        let costs = Costs { checkpoint: cost, restart: restart.unwrap_or(cost), mtbf };
        // The first one comes early, since it tells the cost.
        let longest = checkpoint.map_or(FIRST_PERIOD.as_secs_f64(), |_| f64::INFINITY);
        let (seconds, by) = match set.unwrap_or(written) {
            Schedule::Every(period) if set.is_some() => (period.as_secs_f64(), Chooser::User),
            Schedule::Every(period) => (period.as_secs_f64(), Chooser::Workflow),
            _ => (costs.daly().max(SHORTEST_PERIOD).min(longest), Chooser::Supervisor),
        };
        let (daly, waste) = (costs.daly(), costs.waste(seconds).min(1.0));
        Self { seconds, by, daly, waste, checkpoint, restart, mtbf, reliability }
    }

    /// Waste is flat near its minimum, so a small drift is no news.
    pub fn is_like(&self, other: &Self) -> bool {
        let gist = |it: &Self| {
            let fixed = (it.by != Chooser::Supervisor).then_some(it.seconds);
            let known = (it.checkpoint.is_some(), it.restart.is_some());
            (it.by, fixed, known, it.reliability.average.evidence.failures)
        };
        gist(self) == gist(other) && is_near(self.daly, other.daly)
    }
}

/// What one activation's documents cost either way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stakes {
    pub bytes: f64,
    pub bytes_per_second: f64,
    /// To run it again, with the steps before it that are not stored.
    pub rebuild: f64,
    /// The chance that a later run needs them, and that a failure loses them in this one.
    pub needed_again: f64,
    pub lost: f64,
}

impl Stakes {
    /// From a 1 for each past run that needed the documents again, and a 0 for each that did not.
    pub fn chance_of_need(runs: &[f64]) -> f64 {
        ((runs.iter().sum::<f64>() + PRIOR_NEED) / (runs.len() as f64 + 1.0)).clamp(0.0, 1.0)
    }

    pub fn chance_of_loss(held_for: f64, mtbf: f64) -> f64 {
        -(-held_for / mtbf).exp_m1()
    }

    pub fn storing(&self) -> f64 {
        self.bytes / self.bytes_per_second
    }

    pub fn chance(&self) -> f64 {
        1.0 - (1.0 - self.needed_again) * (1.0 - self.lost)
    }

    pub fn expected_rebuilding(&self) -> f64 {
        self.chance() * self.rebuild
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeepChoice {
    pub stored: bool,
    pub keep: Keep,
    /// Who chose `keep`.
    pub by: Chooser,
    /// They are results, cannot be repeated, or are shown to someone.
    pub must_be_stored: bool,
    /// `None` until the step has been measured.
    pub stakes: Option<Stakes>,
}

impl KeepChoice {
    pub fn new(
        (written, set): (Keep, Option<Keep>),
        must_be_stored: bool,
        stakes: Option<Stakes>,
    ) -> Self {
        let (keep, by) = set.map_or((written, Chooser::Workflow), |set| (set, Chooser::User));
        let is_wanted = match keep {
            Keep::All => true,
            Keep::Needed => false,
            Keep::Auto => stakes.is_none_or(|it| it.storing() <= it.expected_rebuilding()),
        };
        Self { stored: must_be_stored || is_wanted, keep, by, must_be_stored, stakes }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let gist = |it: &Self| (it.stored, it.keep, it.by, it.stakes.is_some());
        let are_near = |(a, b): (Stakes, Stakes)| {
            is_near(a.storing(), b.storing())
                && is_near(a.expected_rebuilding(), b.expected_rebuilding())
        };
        gist(self) == gist(other) && self.stakes.zip(other.stakes).is_none_or(are_near)
    }
}

fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= 0.1 * a.min(b)
}
