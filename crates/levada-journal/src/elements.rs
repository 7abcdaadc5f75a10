//! The attribute history: a tree of monitored elements, each with a ring of values.

use crate::Journal;
use crate::db::{Db, Durability, Value, values};
use anyhow::{Context, Result};
use levada_model::history::Ring;
use levada_model::record::RunId;

/// Beyond this, the elements of machines and steps that have been quiet longest make room.
pub const MOST_ELEMENTS: usize = 10_000;

/// Selects `?1` and all below it. `LIKE` would take `_` for a wildcard, and ignore case.
const UNDER: &str = "(?1 = '' OR path = ?1 OR substr(path, 1, length(?1) + 1) = ?1 || '/')";

pub struct StoredElement {
    pub path: String,
    pub ring: Ring,
    /// Changes are numbered from 1, across all elements.
    pub changed: i64,
    /// As JSON, and the change that it is of.
    pub analysis: String,
    pub analysed: i64,
}

/// There are [`MOST_ELEMENTS`], and none that could make room.
#[derive(Debug)]
pub struct HistoryIsFull;

impl std::fmt::Display for HistoryIsFull {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the history holds at most {MOST_ELEMENTS} elements")
    }
}

impl std::error::Error for HistoryIsFull {}

impl Journal {
    /// Those at or under a path, whose own ends so, and that changed after the change `since`.
    pub fn elements(&self, under: &str, ending: &str, since: i64) -> Result<Vec<StoredElement>> {
        let ends = "substr(path, length(path) - length(?2) + 1) = ?2";
        let condition = format!("{UNDER} AND {ends} AND changed > ?3");
        select(&self.db, &condition, &values![under, ending, since])
    }

    /// Makes or changes these elements, all at once. `change` gets the position of each path and
    /// its ring so far.
    pub fn change_elements(
        &self,
        paths: &[&str],
        change: impl Fn(usize, Option<Ring>) -> Ring,
    ) -> Result<Vec<StoredElement>> {
        self.db.transaction(Durability::Expendable, |db| {
            let (changed, mut all, mut has_grown) = (next_change(db)?, Vec::new(), false);
            for (at, &path) in paths.iter().enumerate() {
                let old = select(db, "path = ?1", &values![path])?.pop();
                has_grown |= old.is_none();
                let (ring, analysis, analysed) = match old {
                    Some(old) => (Some(old.ring), old.analysis, old.analysed),
                    None => (None, "{}".to_owned(), 0),
                };
                let ring = change(at, ring);
                let sql = "INSERT INTO elements VALUES (?1, ?2, 0, '{}', ?3) ON CONFLICT (path)
                    DO UPDATE SET changed = excluded.changed, ring = excluded.ring";
                db.execute(sql, &values![path, changed, &postcard::to_stdvec(&ring)?])?;
                all.push(StoredElement {
                    path: path.to_owned(),
                    ring,
                    changed,
                    analysis,
                    analysed,
                });
            }
            if has_grown {
                make_room(db, changed)?;
            }
            Ok(all)
        })
    }

    /// Each is a path, the change that was analysed, and JSON. One that comes too late is ignored.
    pub fn store_analyses(&self, analyses: &[(&str, i64, String)]) -> Result<()> {
        let sql =
            "UPDATE elements SET analysed = ?2, analysis = ?3 WHERE path = ?1 AND changed = ?2";
        self.db.transaction(Durability::Expendable, |db| {
            next_change(db)?;
            analyses.iter().try_for_each(|(path, changed, json)| {
                db.execute(sql, &values![*path, *changed, json]).map(drop)
            })
        })
    }

    /// Removes those at or under a path, and says how many there were.
    pub fn forget_elements(&self, under: &str) -> Result<usize> {
        self.db.transaction(Durability::Synced, |db| {
            next_change(db)?;
            db.execute(&format!("DELETE FROM elements WHERE {UNDER}"), &values![under])
        })
    }

    /// Notes the local run that is being monitored, or that none is any more. Says whether one
    /// was noted before.
    pub fn replace_monitored_run(&self, run: Option<RunId>) -> Result<bool> {
        self.db.transaction(Durability::Expendable, |db| {
            let before = db.execute("DELETE FROM monitored_runs", &[])?;
            db.insert(
                "INSERT INTO monitored_runs VALUES (?1)",
                run.into_iter().map(|run| values![run]),
            )?;
            Ok(before > 0)
        })
    }
}

fn select(db: &Db, condition: &str, values: &[Value]) -> Result<Vec<StoredElement>> {
    let sql =
        format!("SELECT path, ring, changed, analysis, analysed FROM elements WHERE {condition}");
    let mut all = db.all(&sql, values, |row| {
        Ok(StoredElement {
            path: row.text(0)?.to_owned(),
            ring: postcard::from_bytes(row.bytes(1)?).context("the history is damaged")?,
            changed: row.int(2)?,
            analysis: row.text(3)?.to_owned(),
            analysed: row.int(4)?,
        })
    })?;
    all.sort_unstable_by(|a, b| a.path.split('/').cmp(b.path.split('/')));
    Ok(all)
}

/// Also takes the writers' turn, until the transaction ends.
fn next_change(db: &Db) -> Result<i64> {
    db.execute("UPDATE history_clock SET changes = changes + 1", &[])?;
    db.number("SELECT changes FROM history_clock", &[])?.context("the history is damaged")
}

fn make_room(db: &Db, changed: i64) -> Result<()> {
    let count: usize = db.number("SELECT count(*) FROM elements", &[])?.unwrap_or(0);
    let excess = count.saturating_sub(MOST_ELEMENTS);
    let sql = "DELETE FROM elements WHERE path IN (SELECT path FROM elements
        WHERE changed < ?1 AND (substr(path, 1, 9) = 'machines/' OR substr(path, 1, 6) = 'steps/')
        ORDER BY changed LIMIT ?2)";
    if excess > 0 && db.execute(sql, &values![changed, i64::try_from(excess)?])? < excess {
        return Err(HistoryIsFull.into());
    }
    Ok(())
}
