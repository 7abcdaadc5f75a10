//! The command line.

mod access;
mod backup;
mod cluster;
mod cwl;
mod exchange;
mod history;
mod home;
mod planning;
mod predict;
mod prove;
mod registry;
mod risk;
mod tasks;
mod web;

pub use access::{ProfileArgs, TokenAction, TokensArgs, UserAction, UsersArgs};
pub use backup::BackupArgs;
pub use cluster::{ServeArgs, SubmitArgs, WorkerArgs};
pub use cwl::CwlArgs;
pub use exchange::{ExportArgs, ExportFormat, ImportArgs};
pub use history::{HistoryArgs, SetArgs, with_plain_numbers};
pub use home::{HomeArg, Served};
pub use planning::PlanArgs;
pub use predict::{PredictArgs, WorkloadArgs};
pub use prove::ProveArgs;
pub use registry::{PublishArgs, RunsArgs, StartArgs, WorkflowsArgs};
pub use risk::RiskArgs;
pub use tasks::{AnswerArgs, OpenArgs, SignalArgs, TaskChoice, TaskCommand, TasksArgs};
pub use web::WebArgs;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use std::path::PathBuf;

/// Runs workflows of commands and functions over streams of documents
#[derive(Parser)]
#[command(
    name = "levada",
    version,
    after_help = "Exit status: 0 done, 1 something failed, 2 invalid workflow, input or usage, \
                  3 waiting for people or events, 130 interrupted"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub home: HomeArg,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a workflow; the same command again resumes or reuses
    Run(RunArgs),
    /// Run a CWL tool or workflow, as `cwl-runner` does
    Cwl(CwlArgs),
    /// Check a workflow and its inputs without running it
    Check(CheckArgs),
    /// Prove properties of a workflow or a Petri net, with probabilities and expected times
    Prove(ProveArgs),
    /// Say how long a run will take, from earlier runs or a sample
    Predict(PredictArgs),
    /// Find the number of nodes for each phase that meets a deadline or a budget
    Plan(PlanArgs),
    /// Say what is likely to fail, and why, from earlier runs
    Risk(RiskArgs),
    /// Draw a workflow
    Graph(GraphArgs),
    /// Start a small project that runs at once
    Init {
        #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
    /// Show how the latest run stands
    Status {
        #[command(flatten)]
        run: RunChoice,
        #[command(flatten)]
        format: Format,
    },
    /// List the runs, newest first
    Runs(RunsArgs),
    /// Show what a step printed, and why it failed
    Logs(ReportArgs),
    /// List the documents of a step or an input
    Ls(ReportArgs),
    /// Print one document, or all those of a step or an input
    Cat(Target),
    /// Show why something ran, was reused or still waits, and what it was made from
    Why(WhyArgs),
    /// Show, watch or feed the recorded attributes of machines, steps and your own elements
    History(HistoryArgs),
    /// Change a step's checkpoint period or `keep` in a live run
    Set(SetArgs),
    /// Run one activation again in a temporary folder, with today's code
    Reproduce(ReproduceArgs),
    /// List the open tasks of `ask` steps, or show, open or assign one
    Tasks(TasksArgs),
    /// Answer a task
    Answer(AnswerArgs),
    /// Send an event to the `wait` steps that await it
    Signal(SignalArgs),
    /// Measure this machine and the store, for predictions
    Calibrate(crate::calibrate::CalibrateArgs),
    /// Free space; a rerun still executes nothing, and what a step needs again is rebuilt
    Gc(GcArgs),
    /// Check the store against the journal, so that the next run rebuilds what is damaged
    Verify(Format),
    /// Copy the journal and the store into a new folder, while runs go on
    Backup(BackupArgs),
    /// Make a new home from a backup
    Restore(BackupArgs),
    /// Add other systems' traces to the journal, as past runs
    Import(ImportArgs),
    /// Write a run in a standard format
    Export(ExportArgs),
    /// Execute steps for a run or a server on another machine
    Worker(WorkerArgs),
    /// Hold submitted runs, alone or as one of several servers
    Serve(ServeArgs),
    /// Give a workflow to the servers to run
    Submit(SubmitArgs),
    /// Store a workflow with its code on the servers, as a version that never changes
    Publish(PublishArgs),
    /// List the published workflows, or the versions of one
    Workflows(WorkflowsArgs),
    /// Start a published workflow
    Start(StartArgs),
    /// Stop a submitted run
    Cancel { run: u32 },
    /// Hand a live run to another server, where it then stays
    Move {
        run: u32,
        /// The server's name, as `levada servers` shows it
        #[arg(value_name = "SERVER")]
        to: String,
    },
    /// List the servers, and the runs that each holds
    Servers(Format),
    /// Fetch the results of a submitted run
    Results {
        run: u32,
        /// A new or empty folder
        #[arg(default_value = "results", value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
    /// List, add or change the users of the web page and the API
    Users(UsersArgs),
    /// List, make or revoke tokens for the API
    Tokens(TokensArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of workflow files, for editors
    Schema,
}

impl Command {
    pub fn wants_json(&self) -> bool {
        match self {
            Self::Run(RunArgs { format, .. })
            | Self::Check(CheckArgs { format, .. })
            | Self::Prove(ProveArgs { format, .. })
            | Self::Plan(PlanArgs { format, .. })
            | Self::Predict(PredictArgs { format, .. })
            | Self::Risk(RiskArgs { format, .. })
            | Self::Status { format, .. }
            | Self::Runs(RunsArgs { format, .. })
            | Self::Logs(ReportArgs { format, .. })
            | Self::Ls(ReportArgs { format, .. })
            | Self::Why(WhyArgs { report: ReportArgs { format, .. }, .. })
            | Self::Tasks(TasksArgs { command: Some(TaskCommand::Show { format, .. }), .. })
            | Self::Tasks(TasksArgs { format, .. })
            | Self::Answer(AnswerArgs { format, .. })
            | Self::Signal(SignalArgs { format, .. })
            | Self::Calibrate(crate::calibrate::CalibrateArgs { format, .. })
            | Self::History(HistoryArgs { format, .. })
            | Self::Set(SetArgs { format, .. })
            | Self::Gc(GcArgs { format, .. })
            | Self::Worker(WorkerArgs { format, .. })
            | Self::Submit(SubmitArgs { format, .. })
            | Self::Backup(BackupArgs { format, .. })
            | Self::Restore(BackupArgs { format, .. })
            | Self::Publish(PublishArgs { format, .. })
            | Self::Workflows(WorkflowsArgs { format, .. })
            | Self::Start(StartArgs { format, .. })
            | Self::Import(ImportArgs { format, .. })
            | Self::Servers(format)
            | Self::Verify(format) => format.json,
            Self::Users(UsersArgs { json, .. }) | Self::Tokens(TokensArgs { json, .. }) => *json,
            Self::Graph(_)
            | Self::Cwl(_)
            | Self::Export(_)
            | Self::Init { .. }
            | Self::Cat(_)
            | Self::Reproduce(_)
            | Self::Completions { .. }
            | Self::Serve(_)
            | Self::Cancel { .. }
            | Self::Move { .. }
            | Self::Results { .. }
            | Self::Schema => false,
        }
    }

    /// Whether it only needs a home, so that a server can carry it out.
    pub fn is_about_the_home(&self) -> bool {
        if let Self::Export(ExportArgs { output, file: None, .. })
        | Self::Graph(GraphArgs { run: Some(_), output, .. }) = self
        {
            return output.is_none();
        }
        if let Self::History(_) | Self::Set(_) = self {
            return true;
        }
        if let Self::Users(_) | Self::Tokens(_) = self {
            return true;
        }
        match self {
            Self::Tasks(args) => return !matches!(args.command, Some(TaskCommand::Open(_))),
            Self::Signal(args) => return args.payload.is_none(),
            Self::Answer(_) => return true,
            _ => {}
        }
        use Command::{Cat, Gc, Logs, Ls, Runs, Status, Verify, Why};
        matches!(
            self,
            Status { .. } | Runs(_) | Logs(_) | Ls(_) | Cat(_) | Why(_) | Gc(_) | Verify(_)
        )
    }
}

#[derive(Args)]
pub struct Format {
    /// Report as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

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

#[derive(Args)]
#[command(
    after_help = "With no option, frees what no workflow's latest runs use. Options narrow one another."
)]
pub struct GcArgs {
    /// Free what no run has used for this long, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = levada_lang::parse_duration)]
    pub older_than: Option<std::time::Duration>,
    /// Free the longest unused first, until the store is this small
    #[arg(long, value_name = "SIZE", value_parser = levada_lang::parse_size)]
    pub max_size: Option<u64>,
    /// Free the documents of this step; may be repeated
    #[arg(long, value_name = "STEP")]
    pub step: Vec<String>,
    /// Free what this run used and no later one; may be repeated
    #[arg(long, value_name = "ID")]
    pub run: Vec<u32>,
    /// Say what would be freed, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, then `=`, then the value")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
