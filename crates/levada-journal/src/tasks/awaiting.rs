//! What a run still awaits: the tasks that are due, the next deadline, and ceasing to wait.

use super::{NEVER, Task, find, now, settle_overdue};
use crate::Journal;
use crate::db::{Db, values};
use anyhow::Result;
use levada_model::Fingerprint;
use levada_model::record::RunId;

/// Ends a run's wait for a task, and the task if no other run waits.
pub(super) fn stop_awaiting(db: &Db, run: RunId, task: i64) -> Result<()> {
    db.execute("DELETE FROM awaits WHERE run = ?1 AND task = ?2", &values![run, task])?;
    let sql = "UPDATE tasks SET state = 3, settled = ?2 WHERE id = ?1 AND state = 0
        AND NOT EXISTS (SELECT 1 FROM awaits WHERE task = ?1)";
    db.execute(sql, &values![task, now()]).map(drop)
}

impl Journal {
    /// The settled tasks that a run has yet to take, in the order in which they were settled.
    pub fn due_tasks(&self, run: RunId) -> Result<Vec<Task>> {
        let due = |db: &Db| {
            let rest = "JOIN awaits ON task = id WHERE awaits.run = ?1
                AND due < ?2 AND (due <= ?3 OR state <> 0) ORDER BY due, id";
            find(db, rest, &values![run, NEVER, now()])
        };
        let tasks = due(&self.db)?;
        if tasks.iter().all(|task| task.settled != task.deadline) {
            return Ok(tasks);
        }
        // An answer may be on its way that was given just in time.
        self.change_tasks(|db| {
            let tasks = due(db)?;
            tasks.iter().try_for_each(|task| settle_overdue(db, task)).map(|()| tasks)
        })
    }

    /// The earliest deadline among the tasks that a run awaits.
    pub fn next_deadline(&self, run: RunId) -> Result<Option<u64>> {
        let sql = "SELECT due FROM awaits WHERE run = ?1 AND due < ?2 ORDER BY due LIMIT 1";
        self.db.number(sql, &values![run, NEVER])
    }

    pub fn awaits_anything(&self, run: RunId) -> Result<bool> {
        self.db.finds("SELECT 1 FROM awaits WHERE run = ?1 LIMIT 1", &values![run])
    }

    /// Withdraws all that a run awaits.
    pub fn stop_awaiting(&self, run: RunId) -> Result<()> {
        self.keep_awaiting(run, None, |_| false)
    }

    /// Withdraws what a run awaits and no longer `needs`, and all that the earlier plain runs of
    /// `local_file` await.
    pub fn keep_awaiting(
        &self,
        run: RunId,
        local_file: Option<&str>,
        needs: impl Fn(Fingerprint) -> bool,
    ) -> Result<()> {
        let sql = "SELECT awaits.run, task, fingerprint FROM awaits JOIN tasks ON id = task
                WHERE awaits.run = ?1
            UNION ALL SELECT awaits.run, task, fingerprint FROM awaits JOIN tasks ON id = task
                WHERE local_file = ?2 AND awaits.run < ?1";
        let mut stale = self.db.all(sql, &values![run, local_file], |row| {
            Ok((RunId(row.int(0)?), row.int(1)?, Fingerprint(row.bytes(2)?.try_into()?)))
        })?;
        stale.retain(|&(waiter, _, fingerprint)| waiter != run || !needs(fingerprint));
        if stale.is_empty() {
            return Ok(());
        }
        self.change_tasks(|db| stale.iter().try_for_each(|it| stop_awaiting(db, it.0, it.1)))
    }
}
