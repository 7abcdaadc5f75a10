//! The commands.

use super::*;
use clap::{Subcommand, ValueHint};
use std::path::PathBuf;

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
    Calibrate(CalibrateArgs),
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
            | Self::Calibrate(CalibrateArgs { format, .. })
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
        match self {
            Self::Export(ExportArgs { output, file: None, .. })
            | Self::Graph(GraphArgs { run: Some(_), output, .. }) => output.is_none(),
            Self::Tasks(args) => !matches!(args.command, Some(TaskCommand::Open(_))),
            Self::Signal(args) => args.payload.is_none(),
            Self::Status { .. }
            | Self::Runs(_)
            | Self::Logs(_)
            | Self::Ls(_)
            | Self::Cat(_)
            | Self::Why(_)
            | Self::History(_)
            | Self::Set(_)
            | Self::Answer(_)
            | Self::Users(_)
            | Self::Tokens(_)
            | Self::Gc(_)
            | Self::Verify(_) => true,
            _ => false,
        }
    }
}
