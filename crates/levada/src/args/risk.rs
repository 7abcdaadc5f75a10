//! The options of `levada risk`.

use super::{Format, WorkflowArgs};
use clap::{Args, ValueHint};
use std::path::PathBuf;

#[derive(Args)]
pub struct RiskArgs {
    #[command(flatten)]
    pub workflow: WorkflowArgs,
    /// As for a run of only this step and what it needs; may be repeated
    #[arg(long, value_name = "STEP")]
    pub until: Vec<String>,
    /// As for a run that executes this step even where it could be reused; may be repeated
    #[arg(long, value_name = "STEP")]
    pub force: Vec<String>,
    /// As for a run on the worker of this host, or on `any` [default: this machine]
    #[arg(long, value_name = "HOST")]
    pub machine: Option<String>,
    /// In place of a workflow, score the model on a job log in the Standard Workload Format
    #[arg(long, value_name = "LOG", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["file", "param", "params_file", "input", "until", "force", "machine"])]
    pub replay: Option<PathBuf>,
    /// The chance above which `levada run --skip-risky` would leave an activation out
    #[arg(long, value_name = "CHANCE", default_value = THRESHOLD, value_parser = chance)]
    pub threshold: f64,
    #[command(flatten)]
    pub format: Format,
}

pub const THRESHOLD: &str = "0.6";

pub fn chance(text: &str) -> Result<f64, &'static str> {
    let chance = text.parse().ok().filter(|chance| (0.0..1.0).contains(chance));
    chance.ok_or(
        "give a chance from 0 to below 1, such as 0.6; a workflow file goes before this option",
    )
}
