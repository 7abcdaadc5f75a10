//! Finding tasks.

use super::{Task, find, now};
use crate::Journal;
use crate::db::{Value, values};
use anyhow::Result;
use levada_model::Key;
use levada_model::record::RunId;

/// Conditions on `tasks`, in which `?` is the time or a user's name.
const IS_OPEN: &str = "state = 0 AND deadline > ?";
const IS_FOR_USER: &str =
    "(assignee = ? OR assignee IS NULL AND role IN (SELECT role FROM members WHERE name = ?))";
const WAS_ANSWERED_BY_USER: &str = "answered_by = ? AND role IS NOT NULL";

/// Selects the runs for which [`Journal::has_task_in`] holds. It is given the names of two values.
pub(crate) fn runs_with_a_task(user: &str, now: &str) -> String {
    let (is_open, is_theirs) = (IS_OPEN.replace('?', now), IS_FOR_USER.replace('?', user));
    format!(
        "WITH theirs AS (SELECT id, run FROM tasks WHERE {is_open} AND role IS NOT NULL AND {is_theirs})
        SELECT run FROM theirs UNION SELECT awaits.run FROM theirs JOIN awaits ON task = theirs.id
        UNION SELECT run FROM tasks WHERE {}",
        WAS_ANSWERED_BY_USER.replace('?', user)
    )
}

/// By default, the open tasks for people.
#[derive(Clone, Default)]
pub struct TaskFilter<'a> {
    pub includes_settled: bool,
    /// Those for events and the clock.
    pub includes_waits: bool,
    pub run: Option<RunId>,
    pub step: Option<&'a str>,
    pub key: Option<&'a Key>,
    pub role: Option<&'a str>,
    pub assignee: Option<&'a str>,
    /// Only what this user may answer: tasks that are theirs, or of their roles and nobody's.
    pub open_to: Option<&'a str>,
    /// Only ids above this.
    pub after: i64,
    pub limit: Option<u32>,
}

impl<'a> TaskFilter<'a> {
    fn conditions(&self) -> (String, Vec<Value<'a>>) {
        let (mut sql, mut values) = (String::from("WHERE id > ?1"), vec![self.after.into()]);
        let mut require = |condition: &str, value: Option<Value<'a>>| {
            if let Some(value) = value {
                values.push(value);
                sql += &format!(" AND {}", condition.replace('?', &format!("?{}", values.len())));
            }
        };
        require(IS_OPEN, (!self.includes_settled).then(|| now().into()));
        require(
            "id IN (SELECT task FROM awaits WHERE run = ? UNION SELECT id FROM tasks WHERE run = ?)",
            self.run.map(Into::into),
        );
        require(
            "(step = ? OR substr(step, 1, length(?) + 1) = ? || '/')",
            self.step.map(Into::into),
        );
        require("key = ?", self.key.map(|key| key.as_str().into()));
        require("role = ?", self.role.map(Into::into));
        require("assignee = ?", self.assignee.map(Into::into));
        require(IS_FOR_USER, self.open_to.map(Into::into));
        sql += if self.includes_waits { "" } else { " AND role IS NOT NULL" };
        (sql, values)
    }
}

impl Journal {
    /// The oldest first.
    pub fn tasks(&self, filter: &TaskFilter) -> Result<Vec<Task>> {
        let (conditions, mut values) = filter.conditions();
        values.push(filter.limit.unwrap_or(u32::MAX).into());
        find(&self.db, &format!("{conditions} ORDER BY id LIMIT ?{}", values.len()), &values)
    }

    pub fn count_tasks(&self, filter: &TaskFilter) -> Result<u64> {
        let (conditions, values) = filter.conditions();
        let sql = format!("SELECT count(*) FROM tasks {conditions}");
        Ok(self.db.number(&sql, &values)?.unwrap_or(0))
    }

    pub fn task(&self, id: i64) -> Result<Option<Task>> {
        Ok(find(&self.db, "WHERE id = ?1", &values![id])?.pop())
    }

    /// Whether a task of the run is open to this user, or was answered by them.
    pub fn has_task_in(&self, run: RunId, user: &str) -> Result<bool> {
        let open = TaskFilter { run: Some(run), open_to: Some(user), ..TaskFilter::default() };
        let answered = WAS_ANSWERED_BY_USER.replace('?', "?2");
        let sql = format!("SELECT 1 FROM tasks WHERE run = ?1 AND {answered} LIMIT 1");
        Ok(self.db.finds(&sql, &values![run, user])?
            || !self.tasks(&TaskFilter { limit: Some(1), ..open })?.is_empty())
    }
}
