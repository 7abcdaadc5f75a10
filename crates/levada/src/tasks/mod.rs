//! `levada tasks`, `answer` and `signal`.

mod local;
mod open;
mod remote;
mod report;
pub mod signal;

use crate::args::{AnswerArgs, HomeArg, SignalArgs, TaskChoice, TaskCommand, TasksArgs};
use crate::exit::invalid;
use crate::{output, text};
use anyhow::{Result, ensure};
use levada_inspect::task::{SignalView, TaskView};
use levada_model::question::{Fields, Kind};
use std::path::{Path, PathBuf};

const NO_FILES: &str =
    "files do not travel by a join file; give --server the address of the servers' web page";

/// Where the tasks are.
pub trait Office {
    fn list(&self, choice: &TaskChoice) -> Result<Vec<TaskView>>;
    fn task(&self, id: i64) -> Result<TaskView>;
    /// Writes the document at this position of the task's to a new path.
    fn fetch(&self, id: i64, position: usize, to: &Path) -> Result<()>;
    /// Each file comes with the name of its field.
    fn answer(&self, id: i64, fields: &Fields, files: &[(String, PathBuf)]) -> Result<TaskView>;
    fn claim(&self, id: i64) -> Result<TaskView>;
    fn assign(&self, id: i64, user: Option<&str>) -> Result<TaskView>;
    fn signal(&self, args: &SignalArgs, fields: &Fields) -> Result<SignalView>;
}

fn office(home: &HomeArg) -> Result<Box<dyn Office>> {
    if let Some(url) = home.url() {
        return Ok(Box::new(remote::RemoteOffice::open(url)?));
    }
    ensure!(!home.is_remote(), invalid(NO_FILES));
    Ok(Box::new(local::HomeOffice::open(home)?))
}

pub fn tasks(args: &TasksArgs, home: &HomeArg) -> Result<()> {
    let office = office(home)?;
    match &args.command {
        None if args.format.json => print_json(&office.list(&args.choice)?),
        None => report::list(&office.list(&args.choice)?),
        Some(TaskCommand::Show { task, format }) if format.json => print_json(&office.task(*task)?),
        Some(TaskCommand::Show { task, .. }) => output::print(&report::whole(&office.task(*task)?)),
        Some(TaskCommand::Open(args)) => open::open(&*office, args),
        Some(TaskCommand::Claim { task }) => office.claim(*task).map(|task| tell(&task)),
        Some(TaskCommand::Assign { task, user }) => {
            office.assign(*task, user.as_deref()).map(|task| tell(&task))
        }
    }
}

pub fn answer(args: &AnswerArgs, home: &HomeArg) -> Result<()> {
    let office = office(home)?;
    let (fields, files) = sort_fields(&office.task(args.task)?, &args.fields)?;
    let task = office.answer(args.task, &fields, &files)?;
    tell(&task);
    if args.format.json { print_json(&task) } else { Ok(()) }
}

/// Tells values from the paths of files.
fn sort_fields(
    task: &TaskView,
    given: &[(String, String)],
) -> Result<(Fields, Vec<(String, PathBuf)>)> {
    let (mut fields, mut files) = (Fields::new(), Vec::new());
    for (name, value) in given {
        match task.form.field(name).filter(|field| field.kind == Kind::File && !value.is_empty()) {
            Some(field) => {
                ensure!(!HomeArg::is_served(), invalid(NO_FILES));
                let path = value.strip_prefix('@').filter(|_| !Path::new(value).exists());
                let path = Path::new(path.unwrap_or(value));
                let no_file = format!("`{name}` takes a file, and {} is none", text::path(path));
                ensure!(path.is_file(), invalid(no_file));
                files.push((field.name.clone(), path.to_owned()));
            }
            None => {
                let before = fields.insert(name.clone(), value.as_str().into());
                ensure!(before.is_none(), invalid(format!("`{name}` is given twice")));
            }
        }
    }
    Ok((fields, files))
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    output::print_json(&serde_json::to_value(value)?)
}

fn tell(task: &TaskView) {
    output::tell(&format!("{}: {}\n", report::title(task), text::line(&task.standing)));
}
