//! The command line.

mod access;
mod cluster;
mod command;
mod cwl;
mod exchange;
mod history;
mod home;
mod inspect;
mod planning;
mod predict;
mod prove;
mod registry;
mod risk;
mod run;
mod tasks;
mod upkeep;
mod web;

pub use access::{ProfileArgs, TokenAction, TokensArgs, UserAction, UsersArgs};
pub use cluster::{ServeArgs, SubmitArgs, WorkerArgs};
pub use command::Command;
pub use cwl::CwlArgs;
pub use exchange::{ExportArgs, ExportFormat, ImportArgs};
pub use history::{HistoryArgs, SetArgs, with_plain_numbers};
pub use home::{HomeArg, Served};
pub use inspect::{ReportArgs, ReproduceArgs, RunChoice, Target, WhyArgs};
pub use planning::PlanArgs;
pub use predict::{PredictArgs, WorkloadArgs};
pub use prove::ProveArgs;
pub use registry::{PublishArgs, RunsArgs, StartArgs, WorkflowsArgs};
pub use risk::RiskArgs;
pub use run::{CheckArgs, GraphArgs, GraphFormat, RunArgs, StepChoices, WorkflowArgs};
pub use tasks::{AnswerArgs, OpenArgs, SignalArgs, TaskChoice, TaskCommand, TasksArgs};
pub use upkeep::{BackupArgs, CalibrateArgs, GcArgs};
pub use web::WebArgs;

use clap::{Args, Parser};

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

#[derive(Args)]
pub struct Format {
    /// Report as JSON on standard output
    #[arg(long)]
    pub json: bool,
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
