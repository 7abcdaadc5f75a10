//! The options of the commands that look at a run.

use super::Format;
use clap::Args;

#[derive(Args)]
pub struct RunChoice {
    /// Look at this run in place of the latest
    #[arg(long = "run", value_name = "ID")]
    pub id: Option<u32>,
}

#[derive(Args)]
pub struct Target {
    /// A step, an input or a named stream such as step.area
    pub step: String,
    /// One key of it
    pub key: Option<String>,
    /// In a loop, this round in place of the last
    #[arg(long, value_name = "N")]
    pub round: Option<u32>,
    #[command(flatten)]
    pub run: RunChoice,
}

#[derive(Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct WhyArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// How many members of each collection to follow
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub members: usize,
}

#[derive(Args)]
pub struct ReproduceArgs {
    #[command(flatten)]
    pub target: Target,
    /// Only fill the folder, and print its path
    #[arg(long)]
    pub no_run: bool,
}
