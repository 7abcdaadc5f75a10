//! The options of `levada import` and `levada export`.

use super::{Format, RunChoice};
use clap::{Args, ValueEnum, ValueHint};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct ImportArgs {
    /// WfFormat, Pegasus DAX, a job log of SWF or Galaxy, or a log of machines' faults; plain or gzipped
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// How many machines a fault log covers, with those that never failed [default: those named]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub machines: Option<u32>,
    /// Import nothing, but show what a job on so many nodes would waste under the log's faults
    #[arg(long, value_name = "NODES", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub replay: Vec<u32>,
    /// How long that job takes to checkpoint, and to restart
    #[arg(long, value_name = "DURATION", value_delimiter = ',', default_value = "60s,300s")]
    #[arg(requires = "replay", value_parser = checkpoint_cost)]
    pub cost: Vec<Duration>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct ExportArgs {
    pub format: ExportFormat,
    /// For `pnml`, a workflow, DAX or PNML file in place of a run
    #[arg(conflicts_with = "id", value_hint = ValueHint::AnyPath)]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunChoice,
    /// Write here in place of standard output, gzipped if it ends in .gz; a crate needs a new
    /// folder or a .zip
    #[arg(short, long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    #[arg(required_if_eq("format", "ro-crate"))]
    pub output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "output")]
    pub force: bool,
    /// In a crate, describe the inputs and outputs without copying them
    #[arg(long)]
    pub no_data: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ExportFormat {
    /// The graph, file sizes and run times, as WfFormat 1.5
    Wfformat,
    /// The workflow, its code and data, and what was done, as a Workflow Run RO-Crate
    RoCrate,
    /// A timeline that Perfetto opens
    Trace,
    /// The workflow as a Petri net, with rates from its runs
    Pnml,
}

fn checkpoint_cost(text: &str) -> Result<Duration, String> {
    let cost = levada_lang::parse_duration(text)?;
    if cost.is_zero() { Err("a checkpoint takes some time".into()) } else { Ok(cost) }
}
