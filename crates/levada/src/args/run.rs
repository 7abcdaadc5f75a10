//! The options of the commands that take a workflow: `run`, `check` and `graph`.

use super::{Format, assignment, risk};
use clap::{Args, ValueEnum, ValueHint};
use std::path::PathBuf;

#[derive(Args, Default)]
pub struct WorkflowArgs {
    /// The workflow file, or its folder [default: levada.yaml]
    #[arg(value_hint = ValueHint::AnyPath)]
    pub file: Option<PathBuf>,
    /// For a .cwl file, the file with its inputs
    #[arg(value_hint = ValueHint::FilePath)]
    pub job: Option<String>,
    /// Run CWL tools on this machine even if they hint at a container
    #[arg(long)]
    pub no_container: bool,
    /// Set a param; the value takes the type of its default
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub param: Vec<(String, String)>,
    /// Read params from a YAML or JSON file; -p overrides it
    #[arg(long = "params", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub params_file: Option<PathBuf>,
    /// Replace an input's pattern or path
    #[arg(short, long, value_name = "NAME=PATTERN", value_parser = assignment)]
    pub input: Vec<(String, String)>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub workflow: WorkflowArgs,
    /// How many cores of this machine to use [default: all, or with --on none]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=4096))]
    pub jobs: Option<u32>,
    /// Ask a cluster for workers: slurm, kubernetes, or a profile of the settings
    #[arg(long, value_name = "PROFILE")]
    pub on: Option<String>,
    /// Grow and shrink by phase, as in this file from `levada plan --save`
    #[arg(long, value_name = "FILE", requires = "on", value_hint = ValueHint::FilePath)]
    pub follow: Option<PathBuf>,
    /// Let workers join at this HOST or HOST:PORT; 0.0.0.0 is every address
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// The HOST or HOST:PORT by which workers reach this machine, if that is another
    #[arg(long, value_name = "ADDRESS")]
    pub advertise: Option<String>,
    #[command(flatten)]
    pub steps: StepChoices,
    /// Say what is due, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Leave out what has surely more than this chance of failing, and what needs it [default: 0.6]
    #[arg(long, value_name = "CHANCE", num_args = 0..=1, default_missing_value = risk::THRESHOLD)]
    #[arg(value_parser = risk::chance, conflicts_with_all = ["dry_run", "watch"])]
    pub skip_risky: Option<f64>,
    /// Stay until people, events and timers have answered, in place of exiting with 3
    #[arg(long, conflicts_with = "dry_run")]
    pub wait: bool,
    /// Run again whenever input files have arrived or answers have come, until interrupted
    #[arg(long, conflicts_with_all = ["dry_run", "wait"])]
    pub watch: bool,
    /// With --watch, a file has arrived once it has not changed for this long
    #[arg(long, value_name = "DURATION", default_value = "2s", requires = "watch")]
    #[arg(value_parser = levada_lang::parse_duration)]
    pub settle: std::time::Duration,
    /// The most memory for documents that are not yet stored [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = levada_lang::parse_size)]
    pub memory_tier: Option<u64>,
    /// Show only failures and warnings
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct StepChoices {
    /// Run only this step and what it needs; may be repeated
    #[arg(long, value_name = "STEP")]
    pub until: Vec<String>,
    /// Execute this step even where it could be reused; may be repeated
    #[arg(long, value_name = "STEP")]
    pub force: Vec<String>,
    /// Stop at the first failure that is not allowed
    #[arg(long)]
    pub fail_fast: bool,
    /// Store every step's documents, even where the workflow has `keep: needed`
    #[arg(long)]
    pub keep_all: bool,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub workflow: WorkflowArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct GraphArgs {
    #[command(flatten)]
    pub workflow: WorkflowArgs,
    /// Draw the workflow as this run had it, in place of FILE
    #[arg(long, value_name = "ID", conflicts_with = "WorkflowArgs")]
    pub run: Option<u32>,
    /// [default: by the extension of --output, or else svg]
    #[arg(short, long)]
    pub format: Option<GraphFormat>,
    /// Write to this file (.svg, .dot, .gv or .mmd) in place of standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GraphFormat {
    Svg,
    Dot,
    Mermaid,
}
