//! The options of `levada predict`.

use super::{Format, WorkflowArgs};
use clap::Args;

#[derive(Args)]
#[command(
    after_help = "FILE may also be a WfFormat or DAX trace. Only its graph and file sizes are used."
)]
pub struct PredictArgs {
    #[command(flatten)]
    pub workload: WorkloadArgs,
    /// How many cores the run will have [default: all of this machine's]
    #[arg(long, short = 'j', alias = "jobs", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=4096))]
    pub slots: Option<u32>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct WorkloadArgs {
    #[command(flatten)]
    pub workflow: WorkflowArgs,
    /// First run this many inputs of different sizes to learn from; the real run reuses that work
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub sample: Option<u32>,
}
