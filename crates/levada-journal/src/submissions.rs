//! Runs that were given to servers, and the leases under which one server at a time writes each.

use crate::connection::random_token;
use crate::db::{Db, Durability, Turn, Value, values};
use crate::writing::RunRow;
use crate::{Journal, Progress};
use anyhow::{Context, Result, ensure};
use levada_model::record::{RunId, WriterId};
use levada_model::{Identity, Plan};
use std::time::SystemTime;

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

#[derive(Debug)]
struct Fenced(RunId);

impl std::fmt::Display for Fenced {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "run {} has been taken over", self.0.0)
    }
}

impl std::error::Error for Fenced {}

/// Whether a write was refused because its lease no longer holds.
pub fn is_fenced(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Fenced>())
}

impl Journal {
    /// Adds a run that no server holds yet. Waits while another handle has the upkeep turn.
    pub fn submit(
        &mut self,
        file: &str,
        plan: &Plan,
        identities: &[Identity],
        progress: &Progress,
        parcel: &[u8],
        priority: i32,
    ) -> Result<RunId> {
        let (row, token) = (RunRow::new(file, plan, identities, progress)?, random_token()?);
        let mut tried: Option<RunId> = None;
        self.db.transaction(Durability::Synced, |db| {
            db.await_turn(Turn::Upkeep)?;
            let sql = "SELECT 1 FROM submissions WHERE run = ?1 AND submitter = ?2";
            if let Some(run) = tried
                && db.finds(sql, &values![run, token])?
            {
                return Ok(run);
            }
            let run = *tried.insert(self.next_run()?);
            row.insert(db, run, SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64)?;
            let sql = "INSERT INTO submissions (run, priority, submitter, parcel)
                VALUES (?1, ?2, ?3, ?4)";
            db.execute(sql, &values![run, priority, token, parcel])?;
            Ok(run)
        })
    }

    /// The open ones, oldest first.
    pub fn submissions(&self) -> Result<Vec<Submission>> {
        let sql = "SELECT run, holder, epoch, priority, wanted_by, is_pinned, is_cancelled
            FROM submissions WHERE is_open = 1 ORDER BY run";
        self.db.all(sql, &[], |row| {
            Ok(Submission {
                run: RunId(row.int(0)?),
                holder: row.optional_text(1)?.map(str::to_owned),
                epoch: row.int(2)?,
                priority: row.int(3)?,
                wanted_by: row.optional_text(4)?.map(str::to_owned),
                is_pinned: row.flag(5)?,
                is_cancelled: row.flag(6)?,
            })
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
            "UPDATE submissions SET epoch = ?2 + 1, holder = ?3, acquirer = ?4, wanted_by = NULL
            WHERE run = ?1 AND epoch = ?2 AND is_open = 1";
        let swapped = "SELECT 1 FROM submissions
            WHERE run = ?1 AND epoch = ?2 + 1 AND holder = ?3 AND acquirer = ?4";
        let values = values![run, seen_epoch, server, self.token];
        let has_won = self.db.transaction(Durability::Synced, |db| {
            Ok(db.execute(swap, &values)? == 1 || db.finds(swapped, &values)?)
        })?;
        Ok(has_won.then(|| Lease { run, epoch: seen_epoch + 1 }))
    }

    /// Leaves the run for any server to take. Does nothing if the lease no longer holds.
    pub fn release(&self, lease: Lease) -> Result<()> {
        let sql = "UPDATE submissions SET holder = NULL WHERE run = ?1 AND epoch = ?2";
        self.amend(sql, &values![lease.run, lease.epoch]).map(drop)
    }

    /// Ends the submission. Does nothing if the lease no longer holds.
    pub fn close(&self, lease: Lease) -> Result<()> {
        let sql = "UPDATE submissions SET is_open = 0, holder = NULL, parcel = ?3
            WHERE run = ?1 AND epoch = ?2";
        self.amend(sql, &values![lease.run, lease.epoch, &Vec::new()]).map(drop)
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
            if let Some(Lease { run, epoch }) = self.fence {
                let sql = "SELECT 1 FROM submissions WHERE run = ?1 AND epoch = ?2";
                ensure!(db.finds_and_locks(sql, &values![run, epoch])?, Fenced(run));
            }
            body(db)
        })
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
