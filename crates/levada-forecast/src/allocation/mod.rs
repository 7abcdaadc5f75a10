//! How many nodes to have in each phase of a run, for the least cost or the least time.
//!
//! `billing` prices one allocation, `search` finds those that no other beats, and `choosing` picks
//! among them by a costlier check.

mod billing;
mod choosing;
mod search;
#[cfg(test)]
mod tests;

pub use billing::Billing;
pub use choosing::{Goal, Outcome, choose};
pub use search::{by_phase, fixed_sizes, unbeaten};

/// Steps that run together. The next phase starts when they have all ended.
#[derive(Clone, Debug)]
pub struct Phase {
    pub steps: Vec<String>,
    pub activations: u64,
    /// On one node, on two, and so on. Never empty.
    pub seconds: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    /// For each phase, the nodes that it works with.
    pub nodes: Vec<u32>,
    /// The same, with those that cost no more to keep for a later phase than to start again.
    pub held: Vec<u32>,
    /// With the first nodes' boot.
    pub seconds: f64,
    pub billed_seconds: f64,
}

impl Phase {
    /// Jobs that are all alike, in whole waves.
    pub fn in_waves(name: String, jobs: u64, seconds: f64, cores: u32, most_nodes: u32) -> Self {
        let on = |nodes: u64| jobs.div_ceil(nodes * u64::from(cores)) as f64 * seconds;
        let seconds = (1..=most_nodes.max(1).into()).map(on).collect();
        Self { steps: vec![name], activations: jobs, seconds }
    }

    pub fn on(&self, nodes: u32) -> f64 {
        self.seconds[(nodes as usize).min(self.seconds.len()) - 1]
    }
}
