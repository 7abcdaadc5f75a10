//! The arguments of the commands for people and events.

use super::{Format, assignment};
use clap::{Args, Subcommand, ValueHint};
use std::path::PathBuf;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct TasksArgs {
    #[command(subcommand)]
    pub command: Option<TaskCommand>,
    #[command(flatten)]
    pub choice: TaskChoice,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct TaskChoice {
    /// Also those that are answered, expired or withdrawn
    #[arg(long)]
    pub all: bool,
    /// Also the awaited events and the timers
    #[arg(long)]
    pub waits: bool,
    /// Only those of this role
    #[arg(long)]
    pub role: Option<String>,
    /// Only those that are assigned to this user
    #[arg(long, value_name = "USER")]
    pub assignee: Option<String>,
    /// Only those of this step
    #[arg(long)]
    pub step: Option<String>,
    /// Only those of this run
    #[arg(long, value_name = "ID")]
    pub run: Option<u32>,
}

#[derive(Subcommand)]
pub enum TaskCommand {
    /// Show a task's prompt, form and documents
    Show {
        task: i64,
        #[command(flatten)]
        format: Format,
    },
    /// Fetch a task's documents, start your program on them, and hand back what you edited
    Open(OpenArgs),
    /// Take a task for yourself
    Claim { task: i64 },
    /// Give a task to somebody, or with no USER to whoever claims it
    Assign { task: i64, user: Option<String> },
}

#[derive(Args)]
pub struct OpenArgs {
    pub task: i64,
    /// The other fields of the answer; a terminal asks for those that are needed
    #[arg(value_name = "FIELD=VALUE", value_parser = assignment)]
    pub fields: Vec<(String, String)>,
    /// The command that gets the documents' paths [default: $LEVADA_OPENER, $VISUAL, $EDITOR or xdg-open]
    #[arg(long, visible_alias = "program", value_name = "COMMAND", value_hint = ValueHint::CommandString)]
    pub with: Option<String>,
    /// Only fetch the documents, into this new or empty folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with_all = ["with", "fields"])]
    pub into: Option<PathBuf>,
}

#[derive(Args)]
pub struct AnswerArgs {
    /// Its number, as `levada tasks` shows it
    pub task: i64,
    /// For a file, the value is its path
    #[arg(value_name = "FIELD=VALUE", value_parser = assignment)]
    pub fields: Vec<(String, String)>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct SignalArgs {
    /// The name that `wait:` gives
    pub name: String,
    /// A value that reads as a JSON number, true, false, null, list or object is one; others are text
    #[arg(value_name = "FIELD=VALUE", value_parser = assignment)]
    pub fields: Vec<(String, String)>,
    /// It is for this key alone [default: all keys]
    #[arg(long)]
    pub key: Option<String>,
    /// It is for this run [default: the one that waits for it, or else the first that will]
    #[arg(long, value_name = "ID")]
    pub run: Option<u32>,
    /// Your own id for the event; one that has come before is ignored
    #[arg(long)]
    pub id: Option<String>,
    /// A file with the fields as a JSON object, or - for standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub payload: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}
