//! What runs await from people, events and the clock. Runs ask (`posting`) and wait (`awaiting`),
//! people answer (`answering`), other systems signal (`events`), and all may read (`listing`).

mod answering;
mod assigning;
mod attachments;
mod awaiting;
mod events;
mod listing;
mod posting;
mod wording;

pub use answering::Answerer;
pub use attachments::{Attachment, MOST_ATTACHED_BYTES};
pub use events::{Signal, Signalled};
pub use listing::TaskFilter;
pub(crate) use listing::runs_with_a_task;
pub use posting::{Asker, Posting, Request};

use crate::db::{Db, Durability, Row, Turn, Value, values};
use crate::{Journal, now};
use anyhow::Result;
use levada_model::question::{Fields, Question};
use levada_model::record::{RecordId, RunId};
use levada_model::{Document, Fingerprint, Key, Meta};
use serde::{Deserialize, Serialize};

const NEVER: i64 = i64::MAX;

/// Times are microseconds since 1970.
#[derive(Clone, Debug)]
pub struct Task {
    pub id: i64,
    pub fingerprint: Fingerprint,
    /// The latest that asked.
    pub run: RunId,
    pub step: String,
    pub key: Key,
    /// Only a task for a person has one.
    pub role: Option<String>,
    pub assignee: Option<String>,
    pub matter: Matter,
    pub opened: u64,
    pub deadline: Option<u64>,
    pub state: TaskState,
    /// When it ceased to be open.
    pub settled: Option<u64>,
    pub answer: Option<Answer>,
    /// `None` if the deadline answered.
    pub answered_by: Option<String>,
    pub record: Option<RecordId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matter {
    pub workflow: String,
    pub round: u32,
    pub question: Question,
    pub meta: Meta,
    /// What a person is shown, each under the name of its binding.
    pub documents: Vec<(String, Document)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub fields: Fields,
    pub files: Vec<Attachment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    Open,
    Answered,
    /// Its deadline passed, and it had no default.
    Expired,
    /// No run needs it any more.
    Withdrawn,
}

/// Why an answer, a claim or an event was not taken. Nothing was changed.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub enum Refusal {
    Unknown(String),
    Invalid(String),
    /// Somebody else, or the deadline, came first.
    TooLate(String),
}

const COLUMNS: &str = "id, fingerprint, tasks.run, step, key, role, assignee, matter, opened, \
    deadline, state, settled, answer, answered_by, record";

/// The tasks that the rest of a query finds. One whose deadline has passed is read as settled then,
/// whether or not that is written yet.
fn find(db: &Db, rest: &str, values: &[Value]) -> Result<Vec<Task>> {
    let now = now() as u64;
    db.all(&format!("SELECT {COLUMNS} FROM tasks {rest}"), values, |row| {
        let mut task = read(row)?;
        if task.state == TaskState::Open && task.deadline.is_some_and(|deadline| deadline <= now) {
            let default = task.matter.question.default.clone();
            task.state = if default.is_some() { TaskState::Answered } else { TaskState::Expired };
            task.answer = default.map(|fields| Answer { fields, files: Vec::new() });
            task.settled = task.deadline;
        }
        Ok(task)
    })
}

fn read(row: Row) -> Result<Task> {
    use TaskState::{Answered, Expired, Open, Withdrawn};
    let text = |column| row.optional_text(column).map(|text| text.map(str::to_owned));
    let state = [Open, Answered, Expired, Withdrawn][row.int::<usize>(10)?.min(3)];
    Ok(Task {
        id: row.int(0)?,
        fingerprint: Fingerprint(row.bytes(1)?.try_into()?),
        run: RunId(row.int(2)?),
        step: row.text(3)?.into(),
        key: Key::new(row.text(4)?),
        role: text(5)?,
        assignee: text(6)?,
        matter: row.json(7)?,
        opened: row.int(8)?,
        deadline: Some(row.int(9)?).filter(|&deadline| deadline != NEVER as u64),
        state,
        settled: Some(row.int(11)?).filter(|_| state != Open),
        answer: row.optional_text(12)?.map(serde_json::from_str).transpose()?,
        answered_by: text(13)?,
        record: row.optional_text(14)?.map(serde_json::from_str).transpose()?,
    })
}

/// Writes how an open task ended, and wakes the runs that await it.
fn settle(db: &Db, id: i64, answer: Option<&Answer>, by: Option<&str>, at: i64) -> Result<()> {
    let state = if answer.is_some() { TaskState::Answered } else { TaskState::Expired };
    let answer = answer.map(serde_json::to_string).transpose()?;
    let sql = "UPDATE tasks SET state = ?2, answer = ?3, answered_by = ?4, settled = ?5
        WHERE id = ?1 AND state = 0";
    if db.execute(sql, &values![id, state as u8, answer.as_deref(), by, at])? == 1 {
        db.execute("UPDATE awaits SET due = ?2 WHERE task = ?1", &values![id, at])?;
        let sql = "UPDATE submissions SET wakes_at = 0
            WHERE run IN (SELECT run FROM awaits WHERE task = ?1)";
        db.execute(sql, &values![id])?;
    }
    Ok(())
}

/// Writes down what a deadline has decided.
fn settle_overdue(db: &Db, task: &Task) -> Result<()> {
    match (task.state, task.settled) {
        (TaskState::Answered | TaskState::Expired, Some(at)) if task.settled == task.deadline => {
            settle(db, task.id, task.answer.as_ref(), None, at as i64)
        }
        _ => Ok(()),
    }
}

impl Journal {
    /// Tasks are changed by one at a time. The turn comes before any lock on a submission, since an
    /// answer needs both.
    fn change_tasks<T>(&self, mut body: impl FnMut(&Db) -> Result<T>) -> Result<T> {
        self.db.transaction(Durability::Synced, |db| {
            db.await_turn(Turn::Tasks)?;
            self.check_fence(db)?;
            body(db)
        })
    }
}
