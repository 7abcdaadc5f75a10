//! Runs that were given to servers, and the leases under which one server at a time writes each.

use crate::connection::random_token;
use crate::db::{Db, Durability, Row, Turn, Value, values};
use crate::writing::RunRow;
use crate::{Journal, Progress, notices, now};
use anyhow::{Context, Result, ensure};
use levada_model::record::{RunId, WriterId};
use levada_model::{Identity, Plan};
use std::time::Duration;

/// It holds until another is acquired for the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub run: RunId,
    pub epoch: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    pub run: RunId,
    pub holder: Option<String>,
    pub epoch: u32,
    pub priority: i32,
    /// The server that it is to move to.
    pub wanted_by: Option<String>,
    pub is_pinned: bool,
    pub is_cancelled: bool,
}

pub struct NewSubmission<'a> {
    pub file: &'a str,
    pub plan: &'a Plan,
    pub identities: &'a [Identity],
    pub progress: &'a Progress,
    /// All that a server needs to take it, apart from the code of its `version`.
    pub parcel: &'a [u8],
    pub version: Option<u32>,
    pub priority: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SubmissionCounts {
    pub held: u64,
    /// For a server to take them.
    pub queued: u64,
    /// For people, events or a time.
    pub waiting: u64,
}

const SUBMISSIONS: &str =
    "SELECT run, holder, epoch, priority, wanted_by, is_pinned, is_cancelled FROM submissions";

fn submission(row: Row) -> Result<Submission> {
    Ok(Submission {
        run: RunId(row.int(0)?),
        holder: row.optional_text(1)?.map(str::to_owned),
        epoch: row.int(2)?,
        priority: row.int(3)?,
        wanted_by: row.optional_text(4)?.map(str::to_owned),
        is_pinned: row.flag(5)?,
        is_cancelled: row.flag(6)?,
    })
}

#[derive(Debug, thiserror::Error)]
#[error("run {} has been taken over", .0.0)]
struct Fenced(RunId);

/// Whether a write was refused because its lease no longer holds.
pub fn is_fenced(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Fenced>())
}

impl Journal {
    /// Adds runs that no server holds yet, all or none. Waits while another handle has the upkeep
    /// turn.
    pub fn submit(&mut self, runs: &[NewSubmission]) -> Result<Vec<RunId>> {
        let rows = runs.iter().map(|it| RunRow::new(it.file, it.plan, it.identities, it.progress));
        let (rows, token) = (rows.collect::<Result<Vec<_>>>()?, random_token()?);
        let numbers = |first: RunId| (first.0..).map(RunId).take(runs.len());
        let mut tried: Option<RunId> = None;
        let first = self.db.transaction(Durability::Synced, |db| {
            db.await_turn(Turn::Upkeep)?;
            let sql = "SELECT 1 FROM submissions WHERE run = ?1 AND submitter = ?2";
            if let Some(first) = tried
                && db.finds(sql, &values![first, token])?
            {
                return Ok(first);
            }
            let first = *tried.insert(self.next_run()?);
            for ((run, new), row) in numbers(first).zip(runs).zip(&rows) {
                row.insert(db, run, levada_model::clock::now())?;
                let sql = "INSERT INTO submissions (run, priority, submitter, parcel, version)
                    VALUES (?1, ?2, ?3, ?4, nullif(?5, 0))";
                let version = new.version.unwrap_or(0);
                db.execute(sql, &values![run, new.priority, token, new.parcel, version])?;
            }
            Ok(first)
        })?;
        Ok(numbers(first).collect())
    }

    /// Those that a server holds, oldest first.
    pub fn submissions(&self) -> Result<Vec<Submission>> {
        let sql = format!("{SUBMISSIONS} WHERE holder IS NOT NULL ORDER BY run");
        self.db.all(&sql, &[], submission)
    }

    /// If it is open.
    pub fn submission(&self, run: RunId) -> Result<Option<Submission>> {
        let sql = format!("{SUBMISSIONS} WHERE run = ?1 AND is_open = 1");
        self.db.one(&sql, &values![run], submission)
    }

    /// Those that no server holds and one should. Of each kind (cancelled, ready, past a deadline),
    /// only the `most` that come first.
    pub fn due_submissions(&self, most: u32) -> Result<Vec<Submission>> {
        let unheld = format!("{SUBMISSIONS} WHERE is_open = 1 AND holder IS NULL");
        let order = "ORDER BY wakes_at, (epoch = 0), priority DESC, run LIMIT ?3";
        let sql = format!("{unheld} AND wakes_at BETWEEN ?1 AND ?2 {order}");
        let mut due = self.db.all(&sql, &values![0, 0, most], submission)?;
        due.extend(self.db.all(&sql, &values![1, now(), most], submission)?);
        let sql =
            format!("{SUBMISSIONS} WHERE is_open = 1 AND is_cancelled = 1 ORDER BY run LIMIT ?1");
        let cancelled = self.db.all(&sql, &values![most], submission)?;
        due.extend(cancelled.into_iter().filter(|it| it.holder.is_none()));
        due.sort_unstable_by_key(|it| it.run);
        due.dedup_by_key(|it| it.run);
        Ok(due)
    }

    /// Whether it only waits, and nothing that it awaits has happened yet.
    pub fn is_unloaded(&self, run: RunId) -> Result<bool> {
        let sql = "SELECT 1 FROM submissions
            WHERE run = ?1 AND is_open = 1 AND holder IS NULL AND is_cancelled = 0 AND wakes_at > ?2";
        self.db.finds(sql, &values![run, now()])
    }

    /// Reads an index of all open ones, so it is not for a server's rounds.
    pub fn count_submissions(&self) -> Result<SubmissionCounts> {
        let count = |condition: &str, values: &[Value]| {
            let sql = format!("SELECT count(*) FROM submissions WHERE {condition}");
            anyhow::Ok(self.db.number(&sql, values)?.unwrap_or(0))
        };
        let now = values![now()];
        Ok(SubmissionCounts {
            held: count("holder IS NOT NULL", &[])?,
            queued: count("is_open = 1 AND holder IS NULL AND wakes_at <= ?1", &now)?,
            waiting: count("is_open = 1 AND holder IS NULL AND wakes_at > ?1", &now)?,
        })
    }

    /// Empty once the submission is closed.
    pub fn parcel(&self, run: RunId) -> Result<Vec<u8>> {
        let sql = "SELECT parcel FROM submissions WHERE run = ?1";
        let parcel = self.db.one(sql, &values![run], |row| Ok(row.bytes(0)?.to_vec()))?;
        parcel.with_context(|| format!("run {} was not submitted to a server", run.0))
    }

    /// `None` if the run is closed, or was acquired since `seen_epoch`. Only the handle that won
    /// gets the same lease by asking again.
    pub fn acquire(&self, run: RunId, seen_epoch: u32, server: &str) -> Result<Option<Lease>> {
        let swap =
            "UPDATE submissions SET epoch = ?2 + 1, holder = ?3, acquirer = ?4, wanted_by = NULL,
                wakes_at = 0
            WHERE run = ?1 AND epoch = ?2 AND is_open = 1";
        let swapped = "SELECT 1 FROM submissions
            WHERE run = ?1 AND epoch = ?2 + 1 AND holder = ?3 AND acquirer = ?4";
        let values = values![run, seen_epoch, server, self.token];
        // The holder's `new_writer` syncs it, before any worker learns of the lease.
        let has_won = self.db.transaction(Durability::WithNextSync, |db| {
            Ok(db.execute(swap, &values)? == 1 || db.finds(swapped, &values)?)
        })?;
        Ok(has_won.then(|| Lease { run, epoch: seen_epoch + 1 }))
    }

    /// Leaves the run for any server to take. Does nothing if the lease no longer holds.
    pub fn release(&self, lease: Lease) -> Result<()> {
        let sql = "UPDATE submissions SET holder = NULL WHERE run = ?1 AND epoch = ?2";
        self.amend(sql, &values![lease.run, lease.epoch]).map(drop)
    }

    /// Leaves a run that only waits, until something that it awaits is settled or its deadline
    /// passes. Does nothing if the lease no longer holds.
    pub fn park(&self, lease: Lease) -> Result<()> {
        let sql = "UPDATE submissions SET holder = NULL,
                wakes_at = coalesce((SELECT min(due) FROM awaits WHERE run = ?1), 0)
            WHERE run = ?1 AND epoch = ?2 AND holder IS NOT NULL";
        // If it is lost, the run is loaded once more.
        self.db.transaction(Durability::WithNextSync, |db| {
            // So an answer either shows in `awaits` here, or comes later and wakes the run.
            db.await_turn(Turn::Tasks)?;
            db.execute(sql, &values![lease.run, lease.epoch]).map(drop)
        })
    }

    /// Leaves a run for a while, or until another of its tasks is settled. Does nothing if the lease
    /// no longer holds.
    pub fn postpone(&self, lease: Lease, pause: Duration) -> Result<()> {
        let sql = "UPDATE submissions SET holder = NULL, wakes_at = ?3
            WHERE run = ?1 AND epoch = ?2 AND holder IS NOT NULL";
        let due = now() + i64::try_from(pause.as_micros())?;
        self.amend(sql, &values![lease.run, lease.epoch, due]).map(drop)
    }

    /// Ends the submission, and leaves the `notice` for the webhook. Does nothing if the lease no
    /// longer holds.
    pub fn close(&self, lease: Lease, notice: Option<&str>) -> Result<()> {
        let sql = "UPDATE submissions SET is_open = 0, holder = NULL, parcel = ?3
            WHERE run = ?1 AND epoch = ?2 AND is_open = 1";
        self.db.transaction(Durability::Synced, |db| {
            let is_closed = db.execute(sql, &values![lease.run, lease.epoch, &Vec::new()])? == 1;
            notice.filter(|_| is_closed).map_or(Ok(()), |body| notices::add(db, body))
        })
    }

    /// Says whether the submission is open.
    pub fn request_move(&self, run: RunId, server: &str, pin: bool) -> Result<bool> {
        let sql =
            "UPDATE submissions SET wanted_by = ?2, is_pinned = ?3 WHERE run = ?1 AND is_open = 1";
        self.amend(sql, &values![run, server, pin])
    }

    /// Says whether the submission is open.
    pub fn request_cancel(&self, run: RunId) -> Result<bool> {
        let sql = "UPDATE submissions SET is_cancelled = 1 WHERE run = ?1 AND is_open = 1";
        self.amend(sql, &values![run])
    }

    fn amend(&self, sql: &str, values: &[Value]) -> Result<bool> {
        self.db.transaction(Durability::Synced, |db| Ok(db.execute(sql, values)? == 1))
    }

    /// From now on, this handle writes runs, records and results only while the lease holds.
    pub fn fence(&mut self, lease: Lease) {
        self.fence = Some(lease);
    }

    /// A transaction during which the lease, if there is one, cannot change hands.
    pub(crate) fn write<T>(
        &self,
        durability: Durability,
        mut body: impl FnMut(&Db) -> Result<T>,
    ) -> Result<T> {
        self.db.transaction(durability, |db| {
            self.check_fence(db)?;
            body(db)
        })
    }

    pub(crate) fn check_fence(&self, db: &Db) -> Result<()> {
        if let Some(Lease { run, epoch }) = self.fence {
            let sql = "SELECT 1 FROM submissions WHERE run = ?1 AND epoch = ?2";
            ensure!(db.finds_and_locks(sql, &values![run, epoch])?, Fenced(run));
        }
        Ok(())
    }

    /// A number that is never given twice.
    pub fn new_writer(&mut self, run: RunId) -> Result<WriterId> {
        self.write(Durability::Synced, |db| {
            let sql = "UPDATE journal SET next_writer = next_writer + 1 RETURNING next_writer - 1";
            let writer: u32 =
                db.number(sql, &[])?.context("the journal is damaged: it has no name")?;
            let sql =
                "UPDATE submissions SET first_writer = ?2 WHERE run = ?1 AND first_writer IS NULL";
            db.execute(sql, &values![run, writer])?;
            Ok(WriterId(writer))
        })
    }

    /// No pack of the run has a lower writer, now or later.
    pub fn first_writer(&self, run: RunId) -> Result<WriterId> {
        let sql =
            "SELECT coalesce(first_writer, next_writer) FROM submissions, journal WHERE run = ?1";
        Ok(WriterId(self.db.number(sql, &values![run])?.unwrap_or(run.0)))
    }
}
