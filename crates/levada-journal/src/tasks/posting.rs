//! A run's side of its tasks: finding or opening the one for each question, and taking its answer.

use super::assigning::Rota;
use super::awaiting::stop_awaiting;
use super::{Matter, NEVER, Task, TaskState, events, find, now, settle_overdue};
use crate::Journal;
use crate::db::{Db, values};
use anyhow::{Context, Result};
use levada_model::question::Respondent;
use levada_model::record::{RecordId, RunId};
use levada_model::{Digest, Fingerprint, Key};
use std::time::Duration;

/// The run that asks.
#[derive(Clone, Debug)]
pub struct Asker {
    pub run: RunId,
    file: String,
    started: i64,
    is_submitted: bool,
}

/// Which task answers an activation.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub fingerprint: Fingerprint,
    /// If runs that ask at the same time may share the task: its role, deadline and default.
    pub shared_terms: Option<Digest>,
    /// It may take what earlier runs were told.
    pub reuses: bool,
    /// No answer from before the run counts.
    pub is_forced: bool,
}

/// What a run has to say of its tasks. It is written after the documents and records that it names.
#[derive(Default)]
pub struct Posting {
    asked: Vec<Opening>,
    pub taken: Vec<(i64, RecordId)>,
    pub withdrawn: Vec<Fingerprint>,
}

struct Opening {
    request: Request,
    step: String,
    key: Key,
    event_key: Option<String>,
    timeout: Option<Duration>,
    matter: Matter,
}

impl Posting {
    pub fn ask(
        &mut self,
        request: Request,
        (step, key): (&str, Key),
        event_key: Option<String>,
        timeout: Option<Duration>,
        matter: Matter,
    ) {
        self.asked.push(Opening { request, step: step.into(), key, event_key, timeout, matter });
    }

    pub fn asked_keys(&self) -> impl Iterator<Item = &Key> {
        self.asked.iter().map(|opening| &opening.key)
    }

    pub fn is_empty(&self) -> bool {
        self.asked.is_empty() && self.taken.is_empty() && self.withdrawn.is_empty()
    }
}

impl Asker {
    pub(super) fn find(db: &Db, run: RunId) -> Result<Option<Self>> {
        let sql = "SELECT file, started, (SELECT count(*) FROM submissions WHERE run = ?1)
            FROM runs WHERE id = ?1";
        db.one(sql, &values![run], |row| {
            let (file, started) = (row.text(0)?.into(), row.int(1)?);
            Ok(Self { run, file, started, is_submitted: row.flag(2)? })
        })
    }

    /// For a dry run of this workflow file.
    pub fn imagined(run: RunId, file: String) -> Self {
        Self { run, file, started: now(), is_submitted: false }
    }

    /// Each `levada run` of a workflow goes on from the one before, so they have one scope.
    pub(super) fn scope(&self) -> String {
        if self.is_submitted { format!("run {}", self.run.0) } else { self.file.clone() }
    }

    fn scope_of(&self, request: Request) -> String {
        match request.shared_terms {
            Some(terms) if self.is_submitted => format!("terms {terms}"),
            // Its terms may be edited between one `levada run` and the next.
            _ => self.scope(),
        }
    }

    /// The task that stands for a request, if there is one.
    fn standing(&self, db: &Db, request: Request) -> Result<Option<Task>> {
        let (fingerprint, scope) = (&request.fingerprint.0[..], self.scope_of(request));
        let own = "WHERE fingerprint = ?1 AND scope = ?2 AND is_current = 1";
        let mut task = find(db, own, &values![fingerprint, &scope])?.pop();
        if task.is_none() && request.reuses {
            // What a person said holds for every workflow. An event was for one.
            let earlier = "WHERE fingerprint = ?1 AND is_current = 1 AND state = 1 AND CASE
                WHEN role IS NULL THEN settled < ?2 AND file = ?3 ELSE answered_by IS NOT NULL END
                ORDER BY settled DESC LIMIT 1";
            task = find(db, earlier, &values![fingerprint, self.started, &self.file])?.pop();
        }
        let Some(task) = task else { return Ok(None) };
        let is_spent = match task.state {
            TaskState::Open | TaskState::Withdrawn => false,
            _ if request.is_forced && task.settled < Some(self.started as u64) => true,
            TaskState::Answered => false,
            // Like any failure, it is reported by one run and tried again by the next.
            TaskState::Expired => {
                task.record.is_some_and(|record| record.run != self.run)
                    && !self.awaits(db, &task)?
            }
        };
        Ok((!is_spent).then_some(task))
    }

    fn awaits(&self, db: &Db, task: &Task) -> Result<bool> {
        db.finds("SELECT 1 FROM awaits WHERE run = ?1 AND task = ?2", &values![self.run, task.id])
    }

    fn open(&self, db: &Db, opening: &Opening, rota: &mut Rota) -> Result<()> {
        let Opening { request, step, key, event_key, timeout, matter } = opening;
        let standing = self.standing(db, *request)?;
        let id = match &standing {
            Some(task) => task.id,
            None => {
                let (fingerprint, scope) = (&request.fingerprint.0[..], self.scope_of(*request));
                let sql = "UPDATE tasks SET is_current = 0
                    WHERE fingerprint = ?1 AND scope = ?2 AND is_current = 1";
                db.execute(sql, &values![fingerprint, &scope])?;
                let sql = "INSERT INTO tasks (fingerprint, scope, run, file, step, key, matter,
                    opened, deadline) VALUES (?1, ?2, ?3, ?4, ?5, ?6, '', 0, 0) RETURNING id";
                let row = values![fingerprint, &scope, self.run, &self.file, step, key.as_str()];
                db.number(sql, &row)?.context("the journal gave a task no number")?
            }
        };
        let due = match standing {
            Some(task) if matches!(task.state, TaskState::Answered | TaskState::Expired) => {
                settle_overdue(db, &task)?;
                task.settled.unwrap_or(0) as i64
            }
            standing => {
                let open = standing.filter(|task| task.state == TaskState::Open);
                let opened = open.as_ref().map_or_else(now, |task| task.opened as i64);
                let micros = timeout.and_then(|it| i64::try_from(it.as_micros()).ok());
                let deadline = opened.saturating_add(micros.unwrap_or(NEVER));
                // A run that wakes asks all its open questions again.
                if let Some(task) = &open
                    && task.deadline.unwrap_or(NEVER as u64) == deadline as u64
                    && task.matter == *matter
                    && self.awaits(db, task)?
                {
                    return Ok(());
                }
                let (role, assignee, event_name) = match &matter.question.to {
                    Respondent::Person { role, assign, .. } => {
                        let assignee = match open.filter(|it| it.role.as_ref() == Some(role)) {
                            Some(task) => task.assignee,
                            None => rota.next(db, role, *assign)?,
                        };
                        (Some(role.as_str()), assignee, None)
                    }
                    Respondent::Event { name, .. } => (None, None, Some(name.as_str())),
                    Respondent::Clock => (None, None, None),
                };
                let sql = "UPDATE tasks SET state = 0, run = ?2, role = ?3, assignee = ?4,
                    event_name = ?5, event_key = ?6, matter = ?7, opened = ?8, deadline = ?9
                    WHERE id = ?1";
                let (text, assignee) = (serde_json::to_string(matter)?, assignee.as_deref());
                let key = event_key.as_deref();
                let row =
                    values![id, self.run, role, assignee, event_name, key, &text, opened, deadline];
                db.execute(sql, &row)?;
                db.execute("UPDATE awaits SET due = ?2 WHERE task = ?1", &values![id, deadline])?;
                deadline
            }
        };
        let local_file = (!self.is_submitted).then_some(self.file.as_str());
        let sql = "DELETE FROM awaits WHERE task = ?1 AND (run = ?2 OR local_file = ?3)";
        db.execute(sql, &values![id, self.run, local_file])?;
        let sql = "INSERT INTO awaits VALUES (?1, ?2, ?3, ?4)";
        db.execute(sql, &values![self.run, id, due, local_file])?;
        event_key.iter().try_for_each(|_| events::take_early(db, id))
    }
}

impl Journal {
    pub fn asker(&self, run: RunId) -> Result<Asker> {
        Asker::find(&self.db, run)?.with_context(|| format!("the journal has no run {}", run.0))
    }

    pub fn task_for(&self, asker: &Asker, request: Request) -> Result<Option<Task>> {
        asker.standing(&self.db, request)
    }

    pub(crate) fn post(&self, run: RunId, posting: &Posting) -> Result<()> {
        if posting.is_empty() {
            return Ok(());
        }
        let asker = self.asker(run)?;
        self.change_tasks(|db| {
            let mut rota = Rota::default();
            posting.asked.iter().try_for_each(|opening| asker.open(db, opening, &mut rota))?;
            for (task, record) in &posting.taken {
                let record = serde_json::to_string(record)?;
                db.execute("UPDATE tasks SET record = ?2 WHERE id = ?1", &values![*task, &record])?;
                stop_awaiting(db, run, *task)?;
            }
            for fingerprint in &posting.withdrawn {
                let sql = "SELECT id FROM tasks WHERE fingerprint = ?1 AND is_current = 1
                    AND EXISTS (SELECT 1 FROM awaits WHERE awaits.run = ?2 AND task = id)";
                let row = values![&fingerprint.0[..], run];
                for task in db.all(sql, &row, |row| row.int(0))? {
                    stop_awaiting(db, run, task)?;
                }
            }
            Ok(())
        })
    }

    /// For a run that is done: its events answer nothing more, and the `uncached` steps ask again.
    pub fn spend_answers(&self, asker: &Asker, uncached: &[&str]) -> Result<()> {
        let scope = asker.scope();
        let unspent = "SELECT 1 FROM events WHERE scope = ?1 AND is_spent = 0 LIMIT 1";
        let uncached = if asker.is_submitted { &[] } else { uncached };
        if uncached.is_empty() && !self.db.finds(unspent, &values![&scope])? {
            return Ok(());
        }
        self.change_tasks(|db| {
            // One that no task has taken is early for the next run.
            let sql = "UPDATE events SET is_spent = 1 WHERE scope = ?1 AND is_spent = 0
                AND EXISTS (SELECT 1 FROM tasks WHERE event = events.id AND event > 0)";
            db.execute(sql, &values![&scope])?;
            let sql =
                "UPDATE tasks SET is_current = 0 WHERE scope = ?1 AND step = ?2 AND is_current = 1";
            uncached.iter().try_for_each(|&step| db.execute(sql, &values![&scope, step]).map(drop))
        })
    }
}
