//! The kinds of node that `levada plan` chooses among.

use crate::profile::{duration, size};
use anyhow::{Result, ensure};
use serde::Deserialize;
use std::num::NonZeroU32;
use std::time::Duration;

/// The keys are described in `docs/planning.md`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeType {
    pub cpus: NonZeroU32,
    /// For one node and an hour.
    pub price: f64,
    #[serde(default, deserialize_with = "size")]
    pub memory: Option<u64>,
    #[serde(default, deserialize_with = "duration")]
    pub boot: Option<Duration>,
    #[serde(default, deserialize_with = "duration")]
    pub granularity: Option<Duration>,
    #[serde(default, deserialize_with = "duration")]
    pub minimum: Option<Duration>,
    pub max_nodes: Option<NonZeroU32>,
    pub speed: Option<f64>,
    /// A calibrated machine of this kind.
    pub machine: Option<String>,
}

impl NodeType {
    pub fn check(&self) -> Result<()> {
        let is_sound = |number: f64| (1e-9..=1e12).contains(&number);
        ensure!(is_sound(self.price), "`price` must be above 0; use 1 to count node hours");
        ensure!(
            self.speed.is_none_or(|it| (1e-3..=1e3).contains(&it)),
            "`speed` must be 0.001 to 1000"
        );
        ensure!(self.cpus.get() <= 4096, "`cpus` must be at most 4096");
        ensure!(self.memory.is_none_or(|bytes| bytes >= 16 << 20), "`memory` must be at least 16M");
        Ok(())
    }
}
