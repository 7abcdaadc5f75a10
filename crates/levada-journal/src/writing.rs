//! Adding to the journal, in groups that are durable as a whole or not at all. Any write here may
//! be repeated.

use crate::db::{Db, Durability, Turn, values};
use crate::group::{BatchRow, Page};
use crate::{Group, Journal, Progress, encoding, finder};
use anyhow::{Result, ensure};
use levada_model::record::{RunId, RunStatus};
use levada_model::{Digest, Identity, Plan};

/// A new row of `runs`, with that of `progress`.
pub(crate) struct RunRow<'a> {
    workflow: &'a str,
    file: &'a str,
    plan: String,
    identities: String,
    progress: String,
}

impl<'a> RunRow<'a> {
    pub fn new(
        file: &'a str,
        plan: &'a Plan,
        identities: &[Identity],
        progress: &Progress,
    ) -> Result<Self> {
        Ok(Self {
            workflow: &plan.name,
            file,
            plan: serde_json::to_string(plan)?,
            identities: serde_json::to_string(identities)?,
            progress: serde_json::to_string(progress)?,
        })
    }

    pub fn insert(&self, db: &Db, run: RunId, started: u64) -> Result<()> {
        let (Self { workflow, file, plan, identities, progress }, started) =
            (self, i64::try_from(started)?);
        let sql = "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
        if db.execute(sql, &values![run, *workflow, *file, started, plan, identities])? == 0 {
            let sql = "SELECT 1 FROM runs WHERE id = ?1 AND started = ?2";
            ensure!(db.finds(sql, &values![run, started])?, "there is another run {}", run.0);
            return Ok(());
        }
        db.execute("INSERT INTO progress VALUES (?1, ?2)", &values![run, progress]).map(drop)
    }

    fn update(&self, db: &Db, run: RunId) -> Result<()> {
        let sql = "UPDATE runs SET plan = ?2, identities = ?3 WHERE id = ?1";
        db.execute(sql, &values![run, &self.plan, &self.identities])?;
        set_progress(db, run, &self.progress)
    }
}

impl Journal {
    /// The number that the next run will have.
    pub fn next_run(&self) -> Result<RunId> {
        let sql = "SELECT coalesce(max(id), 0) + 1 FROM runs";
        Ok(RunId(self.db.number(sql, &[])?.unwrap_or(1)))
    }

    /// The number that the run's next batch will have.
    pub fn batches_of(&self, run: RunId) -> Result<u32> {
        let sql = "SELECT number + 1 FROM batches WHERE run = ?1 ORDER BY number DESC LIMIT 1";
        Ok(self.db.number(sql, &values![run])?.unwrap_or(0))
    }

    /// Makes the run visible. It is synced with the first commit. Under a fence the run exists, and
    /// keeps its `started` and `file`.
    pub fn begin_run(
        &mut self,
        run: RunId,
        started: u64,
        file: &str,
        plan: &Plan,
        identities: &[Identity],
        progress: &Progress,
    ) -> Result<()> {
        let row = RunRow::new(file, plan, identities, progress)?;
        self.write(Durability::WithNextSync, |db| match self.fence {
            Some(_) => row.update(db, run),
            None => row.insert(db, run, started),
        })
    }

    /// The bytes that the group's records name must already be synced.
    pub fn commit(&mut self, run: RunId, group: &Group, progress: &Progress) -> Result<()> {
        // If only the progress of a server's unfinished run is lost, the run is loaded once more.
        let goes_on = matches!(progress.status, RunStatus::Running | RunStatus::Waiting);
        let can_wait = self.fence.is_some() && goes_on && group.batches.is_empty();
        let durability = if can_wait { Durability::WithNextSync } else { Durability::Synced };
        let progress = serde_json::to_string(progress)?;
        let pages = sorted_pages(group);
        let stamps = group.stamps.iter().map(|update| {
            encoding::encode_all(&update.stamps).map(|bytes| (update, Digest::of(&bytes), bytes))
        });
        let stamps: Vec<_> = stamps.collect::<Result<_>>()?;
        self.write(durability, |db| {
            // First, so that a repetition waits for the end of the attempt before it.
            set_progress(db, run, &progress)?;
            if group.voids_lineage {
                db.execute("DELETE FROM lineage WHERE run = ?1", &values![run])?;
            }
            add_batches(db, run, &group.batches, self.fence.is_some())?;
            add_pages(db, run, &pages)?;
            if !stamps.is_empty() {
                db.await_turn(Turn::Stamps)?;
            }
            for (update, digest, bytes) in &stamps {
                if update.replace {
                    db.execute("DELETE FROM stamps WHERE input = ?1", &values![&update.input])?;
                }
                let sql = "INSERT INTO stamps VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
                db.execute(sql, &values![&update.input, digest, bytes])?;
            }
            Ok(())
        })?;
        self.post(run, &group.tasks)
    }
}

fn set_progress(db: &Db, run: RunId, progress: &str) -> Result<()> {
    let sql = "UPDATE progress SET progress = ?2 WHERE run = ?1";
    ensure!(db.execute(sql, &values![run, progress])? == 1, "the journal has no run {}", run.0);
    Ok(())
}

pub(crate) fn add_batches(db: &Db, run: RunId, batches: &[BatchRow], lists: bool) -> Result<()> {
    if lists {
        finder::list(db, run, batches)?;
    }
    let sql = "INSERT INTO batches
        (run, number, signature, machine, observed, tags, records, is_listed)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO NOTHING";
    let rows = batches.iter().map(|batch| {
        let BatchRow { number, signature, machine, observed, tags, records } = batch;
        let is_listed = lists && finder::is_listed(batch);
        values![run, *number, signature, machine, observed, tags, records, is_listed]
    });
    if db.insert(sql, rows)? == batches.len() {
        return Ok(());
    }
    // Only a repetition may find its numbers taken. `gc` may have changed `records` since.
    let sql =
        "SELECT 1 FROM batches WHERE run = ?1 AND number = ?2 AND signature = ?3 AND tags = ?4";
    for BatchRow { number, signature, tags, .. } in batches {
        let is_same = db.finds(sql, &values![run, *number, signature, tags])?;
        ensure!(is_same, "run {} has another batch {number}", run.0);
    }
    Ok(())
}

/// Runs that add the same pages in the same order cannot deadlock.
pub(crate) fn sorted_pages(group: &Group) -> Vec<(Digest, &Page)> {
    let mut pages = Vec::from_iter(group.pages.iter().map(|it| (Digest::of(&it.bytes), it)));
    pages.sort_unstable_by_key(|(digest, _)| *digest);
    pages
}

pub(crate) fn add_pages(db: &Db, run: RunId, pages: &[(Digest, &Page)]) -> Result<()> {
    let sql = "INSERT INTO pages VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    db.insert(sql, pages.iter().map(|(digest, page)| values![digest, &page.bytes]))?;
    let sql = "INSERT INTO sieves VALUES (?1, ?2) ON CONFLICT DO NOTHING";
    let sieved = pages.iter().filter(|(_, page)| !page.sieve.is_empty());
    db.insert(sql, sieved.map(|(digest, page)| values![digest, &page.sieve]))?;
    let sql = "INSERT INTO lineage VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
    let rows = pages.iter().map(|(digest, Page { kind, owner, number, outline, .. })| {
        values![run, *kind, *owner, *number, digest, outline]
    });
    if db.insert(sql, rows.clone())? == pages.len() {
        return Ok(());
    }
    let sql = "SELECT 1 FROM lineage
        WHERE run = ?1 AND kind = ?2 AND owner = ?3 AND number = ?4 AND page = ?5";
    for row in rows {
        ensure!(db.finds(sql, &row[..5])?, "run {} has other lineage in this place", run.0);
    }
    Ok(())
}
