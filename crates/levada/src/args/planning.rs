//! The arguments of `levada plan`.

use super::{Format, WorkloadArgs};
use clap::{Args, ValueHint};
use levada_lang::{parse_duration, parse_size};
use levada_settings::NodeType;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
#[command(after_help = "With neither --deadline nor --budget, shows only time against cost. \
                        Exits with 1 if no plan is feasible.")]
pub struct PlanArgs {
    #[command(flatten)]
    pub workload: WorkloadArgs,
    /// Plan for these phases in place of a workflow: a JSON list of {name, jobs, seconds}
    #[arg(long, value_name = "FILE", conflicts_with_all = ["WorkflowArgs", "sample"], value_hint = ValueHint::FilePath)]
    pub phases: Option<PathBuf>,
    /// Find the cheapest plan that takes no longer, such as 2h30m
    #[arg(long, value_name = "DURATION", group = "goal", value_parser = parse_duration)]
    pub deadline: Option<Duration>,
    /// Find the fastest plan that costs no more
    #[arg(long, value_name = "AMOUNT", group = "goal", value_parser = amount)]
    pub budget: Option<f64>,
    /// Consider only this node type of the settings; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "OneType")]
    pub node: Vec<String>,
    /// Write the plan to this file, for `levada run --follow`
    #[arg(long, value_name = "FILE", requires = "goal", value_hint = ValueHint::FilePath)]
    pub save: Option<PathBuf>,
    /// Draw time against cost in this .svg file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub picture: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "One node type, in place of the settings'")]
    pub one_type: OneType,
}

#[derive(Args)]
#[group(requires_all = ["cpus", "price"])]
pub struct OneType {
    /// The cores of a node
    #[arg(long, value_name = "N")]
    cpus: Option<NonZeroU32>,
    /// For one node and an hour
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    price: Option<f64>,
    /// The memory of a node [default: enough]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// From asking for a node until it works [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    boot: Option<Duration>,
    /// A node's time is billed in whole periods of this [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    granularity: Option<Duration>,
    /// The least time that a node is billed for [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    minimum: Option<Duration>,
    /// The most nodes at once [default: 100]
    #[arg(long, value_name = "N")]
    max_nodes: Option<NonZeroU32>,
    /// Of a core, where that of the earlier runs is 1 [default: 1]
    #[arg(long, value_name = "FACTOR")]
    speed: Option<f64>,
}

impl OneType {
    pub fn node_type(&self) -> Option<NodeType> {
        let Self { cpus, price, memory, boot, granularity, minimum, max_nodes, speed } = *self;
        let (cpus, price, machine) = (cpus?, price?, None);
        Some(NodeType {
            cpus,
            price,
            memory,
            boot,
            granularity,
            minimum,
            max_nodes,
            speed,
            machine,
        })
    }
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
    amount.ok_or("write a number above 0, with a point and no currency, such as 12.50")
}
