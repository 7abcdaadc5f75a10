//! The tasks of a server, within the rights of the user's token.

use super::Office;
use crate::args::{SignalArgs, TaskChoice};
use anyhow::{Context, Result};
use levada_inspect::task::{SignalView, TaskView};
use levada_model::question::Fields;
use levada_web::client::{self, Addressee, Remote};
use std::cell::RefCell;
use std::path::{Path, PathBuf};

pub struct RemoteOffice {
    remote: Remote,
    /// For each document of the task that was last asked for.
    are_directories: RefCell<Vec<bool>>,
}

impl RemoteOffice {
    pub fn open(url: &str) -> Result<Self> {
        Ok(Self { remote: Remote::new(url)?, are_directories: RefCell::default() })
    }
}

impl Office for RemoteOffice {
    fn list(&self, choice: &TaskChoice) -> Result<Vec<TaskView>> {
        self.remote.tasks(client::TaskChoice {
            run: choice.run,
            step: choice.step.clone(),
            role: choice.role.clone(),
            assignee: choice.assignee.clone(),
            all: choice.all,
            waits: choice.waits,
            ..Default::default()
        })
    }

    fn task(&self, id: i64) -> Result<TaskView> {
        let task: TaskView = self.remote.get(&format!("/api/tasks/{id}"))?;
        self.are_directories.replace(task.documents.iter().map(|it| it.is_directory).collect());
        Ok(task)
    }

    fn fetch(&self, id: i64, position: usize, to: &Path) -> Result<()> {
        let is_directory = self.are_directories.borrow().get(position).copied();
        self.remote.fetch(id, position, is_directory.context("the task has changed")?, to)
    }

    fn answer(&self, id: i64, fields: &Fields, files: &[(String, PathBuf)]) -> Result<TaskView> {
        self.remote.answer(id, fields, files)
    }

    fn claim(&self, id: i64) -> Result<TaskView> {
        self.remote.post(&format!("/api/tasks/{id}/claim"), &())
    }

    fn assign(&self, id: i64, user: Option<&str>) -> Result<TaskView> {
        self.remote.assign(id, user)
    }

    fn signal(&self, args: &SignalArgs, fields: &Fields) -> Result<SignalView> {
        let to = Addressee { key: args.key.clone(), run: args.run, id: args.id.clone() };
        self.remote.signal(&args.name, &to, fields)
    }
}
