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
    /// What waited for it has ceased to: its deadline passed, or it was withdrawn.
    Late,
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

    /// When this event last came, for that scope or, with none, for any.
    fn came(&self, db: &Db, scope: Option<&str>) -> Result<Option<i64>> {
        let sql = format!(
            "SELECT arrived FROM events WHERE name = ?1 AND key = ?2 AND {} AND {}
                ORDER BY id DESC LIMIT 1",
            if scope.is_some() { "scope IN ('', ?3)" } else { "?3 IS NULL" },
            if self.id.is_some() { "label = ?4" } else { "?4 IS NULL" },
        );
        db.number(&sql, &values![self.name, self.key.unwrap_or_default(), scope, self.id])
    }

    /// When the latest task that waited for this event opened, if it ended without one.
    fn missed(&self, db: &Db, scope: Option<&str>) -> Result<Option<i64>> {
        let sql = format!(
            "SELECT opened, event FROM tasks WHERE event_name = ?1 AND event_key = ?2 AND {}
                ORDER BY id DESC LIMIT 1",
            if scope.is_some() { "scope = ?3" } else { "?3 IS NULL" },
        );
        let row = values![self.name, self.key.unwrap_or_default(), scope];
        let latest = db.one(&sql, &row, |row| Ok((row.int(0)?, row.flag(1)?)))?;
        Ok(latest.filter(|&(_, had_event)| !had_event).map(|(opened, _)| opened))
    }

    /// For an event that nothing waits for: why it is not kept for what may come to wait.
    fn obstacle(&self, db: &Db, scope: Option<&str>) -> Result<Option<Signalled>> {
        let repeated = self.came(db, scope)?.map(|at| (at, Signalled::Repeated));
        let late = self.missed(db, scope)?.map(|at| (at, Signalled::Late));
        let Some((at, why)) = repeated.or(late) else {
            let sql = "SELECT 1 FROM submissions WHERE run = ?1 AND is_open = 0";
            let RunId(run) = self.run.unwrap_or_default();
            ensure!(
                !db.finds(sql, &values![run])?,
                Refusal::TooLate(format!("run {run} has ended"))
            );
            return Ok(None);
        };
        let sql = "SELECT run FROM submissions JOIN runs ON id = run
            WHERE is_open = 1 AND started > ?1 ORDER BY run DESC LIMIT 1";
        if let Some(run) =
            scope.map_or_else(|| db.number::<u32>(sql, &values![at]), |_| Ok(None))?
        {
            bail!(Refusal::Invalid(format!(
                "`{}` may be late for an earlier run, or early for run {run}; say which run it is for",
                self.name
            )));
        }
        Ok(Some(why))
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
            let named = signal.run.map(|_| signal.scope(db)).transpose()?.flatten();
            if signal.id.is_some() && signal.came(db, named.as_deref())?.is_some() {
                return Ok(Signalled::Repeated);
            }
            let scope = if named.is_some() { named } else { signal.scope(db)? };
            let waiting = signal.waiting(db, scope.as_deref(), i64::MAX)?;
            if waiting.is_empty()
                && let Some(why) = signal.obstacle(db, scope.as_deref())?
            {
                return Ok(why);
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
/// is any, and the newest of those.
pub(super) fn take_early(db: &Db, task: i64) -> Result<()> {
    let sql = "SELECT events.id, fields, sender, arrived, tasks.scope FROM tasks JOIN events
            ON name = event_name AND events.key IN ('', event_key) AND events.scope IN ('', tasks.scope)
        WHERE tasks.id = ?1 AND state = 0 AND is_spent = 0 AND NOT EXISTS (SELECT 1 FROM tasks AS used
            WHERE used.event = events.id AND used.event > 0
                AND used.step = tasks.step AND used.key = tasks.key)
        ORDER BY length(events.key) DESC, events.id DESC LIMIT 1";
    let early = db.one(sql, &values![task], |row| {
        let answer = Answer { fields: row.json(1)?, files: Vec::new() };
        Ok((row.int(0)?, answer, row.text(2)?.to_owned(), row.int(3)?, row.text(4)?.to_owned()))
    })?;
    let Some((event, answer, sender, arrived, scope)) = early else { return Ok(()) };
    db.execute("UPDATE events SET scope = ?2 WHERE id = ?1", &values![event, &scope])?;
    deliver(db, event, task, &answer, &sender, arrived)
}
