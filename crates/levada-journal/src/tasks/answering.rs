//! People's side of tasks: taking them on, passing them on, and answering them.

use super::{Answer, Attachment, Refusal, Task, TaskState, find, now, settle};
use crate::Journal;
use crate::db::{Db, values};
use anyhow::{Result, bail, ensure};
use levada_model::question::{Fields, Kind, MOST_ANSWER_BYTES};

/// Whether they may see the task at all is the caller's to check.
#[derive(Clone, Copy)]
pub struct Answerer<'a> {
    pub name: &'a str,
    /// They may act on a task that is assigned to somebody else.
    pub may_override: bool,
}

/// The task, if it is one for a person, is open, and is not somebody else's.
fn open_task(db: &Db, id: i64, who: Answerer) -> Result<Task> {
    let Some(task) = find(db, "WHERE id = ?1 AND role IS NOT NULL", &values![id])?.pop() else {
        bail!(Refusal::Unknown(format!("there is no task {id}")));
    };
    let why = match (task.state, &task.answered_by, &task.assignee) {
        (TaskState::Open, _, Some(other)) if other != who.name && !who.may_override => {
            format!("is assigned to {other}")
        }
        (TaskState::Open, ..) => return Ok(task),
        (TaskState::Answered, Some(other), _) => format!("was already answered by {other}"),
        (TaskState::Answered, ..) => "is past its deadline, and got its default answer".into(),
        (TaskState::Expired, ..) => "is past its deadline".into(),
        (TaskState::Withdrawn, ..) => "was withdrawn: no run needs it any more".into(),
    };
    bail!(Refusal::TooLate(format!("task {id} {why}")))
}

pub(super) fn check_size(fields: &Fields) -> Result<String> {
    let text = serde_json::to_string(fields)?;
    let too_large = format!("the fields take more than {} MiB", MOST_ANSWER_BYTES >> 20);
    ensure!(text.len() <= MOST_ANSWER_BYTES, Refusal::Invalid(too_large));
    Ok(text)
}

fn filled(task: &Task, given: &Fields, files: &[Attachment]) -> Result<Answer> {
    let form = task.matter.question.form().cloned().unwrap_or_default();
    let is_file = |name: &str| form.field(name).is_some_and(|field| field.kind == Kind::File);
    let (mut given, mut files) = (given.clone(), files.to_vec());
    given.retain(|name, value| !(is_file(name) && (value.is_null() || *value == "")));
    if let Some(name) = given.keys().find(|name| is_file(name)) {
        bail!(Refusal::Invalid(format!("`{name}` takes a file, not a value")));
    }
    for file in &mut files {
        let field = form.field(&file.field).filter(|field| field.kind == Kind::File);
        let no_field = format!("the form takes no file `{}`; it has {form}", file.field);
        file.field = field.ok_or(Refusal::Invalid(no_field))?.name.clone();
        let twice = Refusal::Invalid(format!("`{}` is given twice", file.field));
        ensure!(given.insert(file.field.clone(), file.name.clone().into()).is_none(), twice);
    }
    let fields = form.fill(&given).map_err(Refusal::Invalid)?;
    check_size(&fields)?;
    Ok(Answer { fields, files })
}

impl Journal {
    /// Durable when it returns. Of two that answer at once, one gets a [`Refusal`], and its files
    /// are discarded.
    pub fn answer(
        &self,
        id: i64,
        who: Answerer,
        fields: &Fields,
        files: &[Attachment],
    ) -> Result<Task> {
        let mut tried = None;
        let answered = self.change_tasks(|db| {
            let sql = "SELECT 1 FROM tasks WHERE id = ?1 AND settled = ?2 AND answered_by = ?3";
            if !tried.map_or(Ok(false), |at: i64| db.finds(sql, &values![id, at, who.name]))? {
                let answer = filled(&open_task(db, id, who)?, fields, files)?;
                settle(db, id, Some(&answer), Some(who.name), *tried.insert(now()))?;
            }
            Ok(find(db, "WHERE id = ?1", &values![id])?.swap_remove(0))
        });
        if answered.as_ref().is_err_and(|error| error.is::<Refusal>()) {
            self.discard_attachments(files)?;
        }
        answered
    }

    /// Claims a task, passes it on, or with no `assignee` leaves it to whoever claims it.
    pub fn assign(&self, id: i64, who: Answerer, assignee: Option<&str>) -> Result<Task> {
        self.change_tasks(|db| {
            let task = open_task(db, id, who)?;
            let role = task.role.as_deref().unwrap_or_default();
            let sql = "SELECT name FROM members WHERE role = ?1 ORDER BY name";
            let members = db.all(sql, &values![role], |row| Ok(row.text(0)?.to_owned()))?;
            if let Some(name) = assignee.filter(|&name| name != who.name)
                && !(members.is_empty() && who.may_override)
                && !members.iter().any(|member| member == name)
            {
                bail!(Refusal::Invalid(format!(
                    "`{name}` does not have the role `{role}`; those who do: {}",
                    members.join(", ")
                )));
            }
            db.execute("UPDATE tasks SET assignee = ?2 WHERE id = ?1", &values![id, assignee])?;
            Ok(Task { assignee: assignee.map(str::to_owned), ..task })
        })
    }
}
