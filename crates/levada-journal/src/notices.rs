//! What the webhook has yet to be told. A notice is added in the transaction that marks its cause
//! as announced, and stays until a server has delivered it.

use crate::Journal;
use crate::connection::random_token;
use crate::db::{Db, Durability, Turn, values};
use crate::now;
use crate::tasks::Task;
use anyhow::Result;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// The same in each attempt.
    pub id: String,
    pub body: String,
    /// With the one that it is claimed for.
    pub attempts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaskNews {
    Opened,
    /// Its deadline passed with no answer.
    Overdue,
}

const TASKS_AT_ONCE: u32 = 256;

impl TaskNews {
    /// The condition of its index in `tasks`, and the change that ends that.
    fn sql(self) -> (&'static str, &'static str) {
        match self {
            Self::Opened => (
                "role IS NOT NULL AND state = 0 AND announced_opening <> opened",
                "announced_opening = opened",
            ),
            Self::Overdue => (
                "role IS NOT NULL AND deadline < 9223372036854775807
                    AND announced_deadline <> deadline AND (state = 0 OR settled = deadline)",
                "announced_deadline = deadline",
            ),
        }
    }
}

pub(crate) fn add(db: &Db, body: &str) -> Result<()> {
    let id = format!("{:016x}{:016x}", random_token()?, random_token()?);
    let sql = format!("INSERT INTO notices (id, body, due) VALUES (?1, ?2, {})", db.clock());
    db.execute(&sql, &values![&id, body]).map(drop)
}

impl Journal {
    /// Adds a notice for some of the people's tasks that have this news and no notice of it yet.
    pub fn announce_tasks(&self, news: TaskNews, body: impl Fn(&Task) -> String) -> Result<()> {
        let (is_new, mark) = news.sql();
        let time = if news == TaskNews::Opened { "opened" } else { "deadline" };
        let sql = format!(
            "SELECT id FROM tasks WHERE {is_new} AND {time} <= ?1 ORDER BY {time} LIMIT ?2"
        );
        let ids: Vec<i64> = self.db.all(&sql, &values![now(), TASKS_AT_ONCE], |row| row.int(0))?;
        if ids.is_empty() {
            return Ok(());
        }
        let sql = format!("UPDATE tasks SET {mark} WHERE id = ?1 AND {is_new}");
        self.db.transaction(Durability::Synced, |db| {
            db.await_turn(Turn::Tasks)?;
            for &id in &ids {
                if db.execute(&sql, &values![id])? == 1 {
                    self.task(id)?.iter().try_for_each(|task| add(db, &body(task)))?;
                }
            }
            Ok(())
        })
    }

    /// The one that has been due longest. No other server gets it for the time of the `claim`.
    pub fn claim_notice(&self, claim: Duration) -> Result<Option<Notice>> {
        let now = self.db.clock();
        let first =
            format!("SELECT id FROM notices WHERE due <= (SELECT {now}) ORDER BY due LIMIT 1");
        let Some(id) = self.db.one(&first, &[], |row| Ok(row.text(0)?.to_owned()))? else {
            return Ok(None);
        };
        let sql = format!(
            "UPDATE notices SET due = {now} + ?2, attempts = attempts + 1
            WHERE id = ?1 AND due <= {now} RETURNING body, attempts"
        );
        self.db.transaction(Durability::Expendable, |db| {
            db.one(&sql, &values![&id, i64::try_from(claim.as_millis())?], |row| {
                Ok(Notice { id: id.clone(), body: row.text(0)?.to_owned(), attempts: row.int(1)? })
            })
        })
    }

    /// Does nothing if it has been claimed again.
    pub fn postpone_notice(&self, notice: &Notice, pause: Duration) -> Result<()> {
        let now = self.db.clock();
        let sql = format!("UPDATE notices SET due = {now} + ?3 WHERE id = ?1 AND attempts = ?2");
        let values = values![&notice.id, notice.attempts, i64::try_from(pause.as_millis())?];
        self.db.transaction(Durability::Expendable, |db| db.execute(&sql, &values).map(drop))
    }

    pub fn remove_notice(&self, notice: &Notice) -> Result<()> {
        let sql = "DELETE FROM notices WHERE id = ?1";
        let remove = |db: &Db| db.execute(sql, &values![&notice.id]).map(drop);
        self.db.transaction(Durability::Expendable, remove)
    }
}
