//! The tasks of a home on this machine. Whoever can write to it may act on all of them.

use super::Office;
use crate::args::{HomeArg, SignalArgs, TaskChoice};
use crate::exit::invalid;
use crate::text;
use anyhow::{Context, Result};
use levada_engine::Home;
use levada_inspect::task::{SignalView, TaskView};
use levada_journal::Journal;
use levada_journal::tasks::{Answerer, Signal, Task, TaskFilter};
use levada_model::question::Fields;
use levada_model::record::RunId;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};

pub struct HomeOffice {
    home: Home,
    /// `None` before the first run.
    journal: Option<Journal>,
    user: String,
    /// The one whose documents are being fetched.
    fetched: OnceCell<Task>,
}

impl HomeOffice {
    pub fn open(home: &HomeArg) -> Result<Self> {
        let home = home.locate()?;
        let journal = crate::inspect::journal_of(&home)?;
        Ok(Self { home, journal, user: levada_sys::user_name(), fetched: OnceCell::new() })
    }

    fn find(&self, id: i64) -> Result<Task> {
        let task = self.journal.as_ref().map(|journal| journal.task(id)).transpose()?.flatten();
        let home = text::path(self.home.root());
        task.ok_or_else(|| invalid(format!("{home} has no task {id}; `levada tasks` lists them")))
    }

    fn change(
        &self,
        id: i64,
        change: impl FnOnce(&Journal, Answerer) -> Result<Task>,
    ) -> Result<TaskView> {
        self.find(id)?;
        let who = Answerer { name: &self.user, may_override: true };
        Ok((&change(&self.home.journal_to_write()?, who)?).into())
    }
}

impl Office for HomeOffice {
    fn list(&self, choice: &TaskChoice) -> Result<Vec<TaskView>> {
        let Some(journal) = &self.journal else { return Ok(Vec::new()) };
        let tasks = journal.tasks(&TaskFilter {
            includes_settled: choice.all,
            includes_waits: choice.waits,
            run: choice.run.map(RunId),
            step: choice.step.as_deref(),
            role: choice.role.as_deref(),
            assignee: choice.assignee.as_deref(),
            ..TaskFilter::default()
        })?;
        Ok(tasks.iter().map(Into::into).collect())
    }

    fn task(&self, id: i64) -> Result<TaskView> {
        Ok((&self.find(id)?).into())
    }

    fn fetch(&self, id: i64, position: usize, to: &Path) -> Result<()> {
        if self.fetched.get().is_none() {
            let _ = self.fetched.set(self.find(id)?);
        }
        let shown = self.fetched.get().and_then(|task| task.matter.documents.get(position));
        let (name, document) = shown.context("the task has changed; try again")?;
        (self.home.store().reader().materialise(&document.content, to)).with_context(|| {
            format!("`{name}` has changed or gone since it was asked about; `levada run` brings the task up to date")
        })
    }

    fn answer(&self, id: i64, fields: &Fields, files: &[(String, PathBuf)]) -> Result<TaskView> {
        self.change(id, |journal, who| {
            let attach = |(field, path): &(String, PathBuf)| {
                journal.attach(field, &path.to_string_lossy(), fs_err::File::open(path)?)
            };
            journal.answer(id, who, fields, &files.iter().map(attach).collect::<Result<Vec<_>>>()?)
        })
    }

    fn claim(&self, id: i64) -> Result<TaskView> {
        self.change(id, |journal, who| {
            journal.assign(id, Answerer { may_override: false, ..who }, Some(who.name))
        })
    }

    fn assign(&self, id: i64, user: Option<&str>) -> Result<TaskView> {
        self.change(id, |journal, who| journal.assign(id, who, user))
    }

    fn signal(&self, args: &SignalArgs, fields: &Fields) -> Result<SignalView> {
        if self.journal.is_none() {
            self.home.create()?;
        }
        let (name, key, id) = (&args.name, args.key.as_deref(), args.id.as_deref());
        let signal = Signal { name, key, run: args.run.map(RunId), id, fields, sender: &self.user };
        Ok(self.home.journal_to_write()?.signal(&signal)?.into())
    }
}
