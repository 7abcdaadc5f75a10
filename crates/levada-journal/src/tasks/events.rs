//! Events from outside. Each is kept, and answers each step and key that waits for it once.

use super::answering::check_size;
use super::{Answer, Asker, Refusal, now, settle};
use crate::Journal;
use crate::db::{Db, values};
use anyhow::{Context, Result, bail, ensure};
use levada_model::Key;
use levada_model::question::Fields;
use levada_model::record::RunId;

pub struct Signal<'a> {
    pub name: &'a str,
    /// With none, it is for every key.
    pub key: Option<&'a str>,
    /// With none, it is for the one run that waits for it, or else the first that will.
    pub run: Option<RunId>,
    /// The sender's own id for it, by which a repetition is known for sure.
    pub id: Option<&'a str>,
    pub fields: &'a Fields,
    pub sender: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signalled {
    /// To so many activations.
    Delivered(u64),
    /// Nothing waits for it yet.
    Kept,
    /// It had come before, and the first stands.
    Repeated,
}

impl Signal<'_> {
    fn check(&self) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let why = format!("an event's name has only a-z, 0-9 and `_`, unlike `{}`", self.name);
        ensure!(!self.name.is_empty() && self.name.chars().all(is_plain), Refusal::Invalid(why));
        for text in [self.name].into_iter().chain(self.key).chain(self.id) {
            let why = format!("a name, key or id has at most {} bytes, and no NUL", Key::MAX_BYTES);
            ensure!(text.len() <= Key::MAX_BYTES && !text.contains('\0'), Refusal::Invalid(why));
        }
        // A script's unset variable must not make it an event for all keys.
        ensure!(self.key != Some(""), Refusal::Invalid("the key is empty".into()));
        Ok(())
    }

    /// The open tasks that it answers, each with its scope and run.
    fn waiting(&self, db: &Db, scope: Option<&str>, most: i64) -> Result<Vec<(i64, String, u32)>> {
        let sql = format!(
            "SELECT id, scope, run FROM tasks WHERE state = 0 AND event_name = ?1 AND deadline > ?2
                AND {} AND {} LIMIT ?5",
            if self.key.is_some() { "event_key = ?3" } else { "?3 IS NULL" },
            if scope.is_some() { "scope = ?4" } else { "?4 IS NULL" },
        );
        let row = values![self.name, now(), self.key, scope, most];
        db.all(&sql, &row, |row| Ok((row.int(0)?, row.text(1)?.to_owned(), row.int(2)?)))
    }

    fn scope(&self, db: &Db) -> Result<Option<String>> {
        if let Some(run) = self.run {
            let unknown = Refusal::Unknown(format!("there is no run {}", run.0));
            return Ok(Some(Asker::find(db, run)?.ok_or(unknown)?.scope()));
        }
        let Some((_, scope, run)) = self.waiting(db, None, 1)?.pop() else { return Ok(None) };
        let sql = "SELECT run FROM tasks WHERE state = 0 AND event_name = ?1 AND deadline > ?2
            AND scope <> ?3";
        let sql = match self.key {
            Some(_) => format!("{sql} AND event_key = ?4 LIMIT 1"),
            None => format!("{sql} AND ?4 IS NULL LIMIT 1"),
        };
        if let Some(other) = db.number::<u32>(&sql, &values![self.name, now(), &scope, self.key])? {
            bail!(Refusal::Invalid(format!(
                "several runs wait for `{}`, such as {run} and {other}; say which run it is for",
                self.name
            )));
        }
        Ok(Some(scope))
    }

    /// Whether this event has come before, for that scope or, with none, for any.
    fn has_come(&self, db: &Db, scope: Option<&str>) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM events WHERE name = ?1 AND key = ?2 AND {} AND {} LIMIT 1",
            if scope.is_some() { "scope IN ('', ?3)" } else { "?3 IS NULL" },
            if self.id.is_some() { "label = ?4" } else { "?4 IS NULL" },
        );
        db.finds(&sql, &values![self.name, self.key.unwrap_or_default(), scope, self.id])
    }
}

impl Journal {
    /// Durable when it returns.
    pub fn signal(&self, signal: &Signal) -> Result<Signalled> {
        signal.check()?;
        let fields = check_size(signal.fields)?;
        let answer = Answer { fields: signal.fields.clone(), files: Vec::new() };
        self.change_tasks(|db| {
            // Without a run, an id stands for one event in the whole home.
            if signal.id.is_some() && signal.run.is_none() && signal.has_come(db, None)? {
                return Ok(Signalled::Repeated);
            }
            let scope = signal.scope(db)?;
            let waiting = signal.waiting(db, scope.as_deref(), i64::MAX)?;
            if (signal.id.is_some() || waiting.is_empty())
                && signal.has_come(db, scope.as_deref())?
            {
                return Ok(Signalled::Repeated);
            }
            let sql = "INSERT INTO events (name, key, scope, label, fields, sender, arrived)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) RETURNING id";
            let Signal { name, key, id, sender, .. } = *signal;
            let (key, scope, at) = (key.unwrap_or_default(), scope.unwrap_or_default(), now());
            let event = db.number(sql, &values![name, key, &scope, id, &fields, sender, at])?;
            let event = event.context("the journal gave an event no number")?;
            for (task, ..) in &waiting {
                deliver(db, event, *task, &answer, sender, at)?;
            }
            Ok(match waiting.len() {
                0 => Signalled::Kept,
                count => Signalled::Delivered(count as u64),
            })
        })
    }
}

fn deliver(db: &Db, event: i64, task: i64, answer: &Answer, sender: &str, at: i64) -> Result<()> {
    db.execute("UPDATE tasks SET event = ?2 WHERE id = ?1", &values![task, event])?;
    settle(db, task, Some(answer), Some(sender), at)
}

/// Answers a task that has just opened with an event that came early: one for its own key if there
/// is any, and the oldest of those.
pub(super) fn take_early(db: &Db, task: i64) -> Result<()> {
    let sql = "SELECT events.id, fields, sender, arrived, tasks.scope FROM tasks JOIN events
            ON name = event_name AND events.key IN ('', event_key) AND events.scope IN ('', tasks.scope)
        WHERE tasks.id = ?1 AND state = 0 AND NOT EXISTS (SELECT 1 FROM tasks AS used
            WHERE used.event = events.id AND used.event > 0
                AND used.step = tasks.step AND used.key = tasks.key)
        ORDER BY length(events.key) DESC, events.id LIMIT 1";
    let early = db.one(sql, &values![task], |row| {
        let answer = Answer { fields: row.json(1)?, files: Vec::new() };
        Ok((row.int(0)?, answer, row.text(2)?.to_owned(), row.int(3)?, row.text(4)?.to_owned()))
    })?;
    let Some((event, answer, sender, arrived, scope)) = early else { return Ok(()) };
    db.execute("UPDATE events SET scope = ?2 WHERE id = ?1", &values![event, &scope])?;
    deliver(db, event, task, &answer, &sender, arrived)
}
