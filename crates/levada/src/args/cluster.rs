//! The options of workers, servers and submissions.

use super::{Format, StepChoices, WorkflowArgs};
use clap::{Args, ValueHint};
use levada_lang::{parse_duration, parse_size};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
#[command(
    after_help = "With --home it keeps its files there, and otherwise among the temporary ones."
)]
pub struct WorkerArgs {
    /// The file `join` in the home of the run or server, or a copy of it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub join: PathBuf,
    /// How many cores to offer [default: all]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    pub jobs: Option<u32>,
    /// How much memory to offer [default: all]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory: Option<u64>,
    /// Also take the steps that have this `site`
    #[arg(long, value_name = "NAME")]
    pub site: Option<String>,
    /// The most memory for documents that are not yet stored [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_tier: Option<u64>,
    /// The most disk for documents that may be needed again [default: a quarter of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub disk: Option<u64>,
    /// Be gone after this long, having handed over all work
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub time_limit: Option<Duration>,
    /// Leave after this long without work
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub idle_timeout: Option<Duration>,
    /// Give up after this long without a coordinator
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "10m")]
    pub patience: Duration,
    /// The batch job or pod that it runs in
    #[arg(long, hide = true)]
    pub job: Option<String>,
    /// That job's limits, in words for messages
    #[arg(long, hide = true)]
    pub limits: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct ServeArgs {
    /// The HOST or HOST:PORT for workers and clients; 0.0.0.0 is every address [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// The HOST or HOST:PORT by which others reach this machine, if that is another
    #[arg(long, value_name = "ADDRESS")]
    pub advertise: Option<String>,
    /// The postgresql:// database that several servers share [default: SQLite in the home]
    #[arg(long, value_name = "URL", env = "LEVADA_JOURNAL", hide_env_values = true)]
    pub journal: Option<String>,
    /// The folder or s3:// prefix that several servers share [default: in the home]
    #[arg(long, value_name = "PLACE")]
    pub store: Option<String>,
    /// What other servers and `levada move` call it [default: HOST:PORT]
    #[arg(long)]
    pub name: Option<String>,
    /// Runs whose steps have this `site` move here
    #[arg(long, value_name = "NAME")]
    pub site: Option<String>,
    /// How many cores of this machine execute steps [default: all, or with --on none]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=4096))]
    pub jobs: Option<u32>,
    /// Ask a cluster for workers: slurm, kubernetes, or a profile of the settings
    #[arg(long, value_name = "PROFILE")]
    pub on: Option<String>,
    /// For each run, the most memory for documents that are not yet stored [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_tier: Option<u64>,
    #[command(flatten)]
    pub web: super::WebArgs,
}

#[derive(Args)]
pub struct SubmitArgs {
    #[command(flatten)]
    pub workflow: WorkflowArgs,
    #[command(flatten)]
    pub steps: StepChoices,
    #[command(flatten)]
    pub handling: Handling,

    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Handling {
    /// Each step up doubles the run's share of a busy worker
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-10..=10))]
    pub priority: i32,
    /// Show its progress until it ends or only waits, and exit as `levada run` would
    #[arg(long)]
    pub wait: bool,
}
