//! Going through all records, and noting that their bytes are gone.

use crate::Journal;
use crate::db::{Db, Durability, Turn, values};
use crate::encoding;
use anyhow::{Context, Result, bail};
use levada_model::Digest;
use levada_model::record::{Record, RunId};
use std::cell::Cell;

#[derive(Clone, Copy)]
pub struct BatchHead {
    pub run: RunId,
    pub number: u32,
    pub signature: Digest,
}

/// While it lasts, nothing is submitted to a shared journal and no other upkeep begins.
pub struct UpkeepTurn {
    holder: Option<Db>,
    is_lost: Cell<bool>,
}

impl UpkeepTurn {
    pub(crate) fn take(db: &Db, turn: Turn) -> Result<Self> {
        Ok(Self { holder: db.hold_turn(turn)?, is_lost: Cell::new(false) })
    }

    /// Fails if the turn has ended with its connection, so that a run may have begun unseen.
    pub fn confirm(&self) -> Result<()> {
        let answers = |holder: &Db| holder.finds("SELECT 1", &[]).is_ok();
        if self.is_lost.get() || !self.holder.as_ref().is_none_or(answers) {
            self.is_lost.set(true);
            bail!("the connection to the journal was lost meanwhile; run the command again");
        }
        Ok(())
    }
}

impl Journal {
    /// Waits for it. With SQLite it holds nothing: the lock on the home's folder is the turn.
    pub fn upkeep_turn(&self) -> Result<UpkeepTurn> {
        UpkeepTurn::take(&self.db, Turn::Upkeep)
    }

    /// Returns once no `gc` or `verify` of a shared journal is under way that began before the call.
    pub fn await_upkeep(&self) -> Result<()> {
        match self.db {
            Db::Sqlite(_) => Ok(()),
            _ => self.db.transaction(Durability::Expendable, |db| db.await_turn(Turn::Upkeep)),
        }
    }

    /// Oldest first. Imported runs have nothing to look after, and are left out.
    pub fn batch_heads(&self) -> Result<Vec<BatchHead>> {
        let sql = "SELECT run, number, signature FROM batches
            WHERE run NOT IN (SELECT run FROM imports) ORDER BY id";
        self.db.all(sql, &[], |row| {
            let signature = Digest(row.bytes(2)?.try_into().context("the journal is damaged")?);
            Ok(BatchHead { run: RunId(row.int(0)?), number: row.int(1)?, signature })
        })
    }

    pub fn batch(&self, head: BatchHead) -> Result<Vec<Record>> {
        let sql = "SELECT records, CAST(length(tags) AS BIGINT) FROM batches
            WHERE run = ?1 AND number = ?2";
        self.of_batch(sql, head.run, head.number, |row| {
            encoding::decode_records(row.bytes(0)?, row.int(1)?)
        })
    }

    /// Replaces batches' records with ones that differ only in where their bytes lie. With SQLite,
    /// live runs wait for this write, so keep it short.
    pub fn replace_places(&mut self, batches: &[(BatchHead, Vec<Record>)]) -> Result<()> {
        let encoded = batches.iter().map(|(_, records)| encoding::encode_records(records.iter()));
        let encoded: Vec<_> = encoded.collect::<Result<_>>()?;
        let sql = "UPDATE batches SET records = ?3 WHERE run = ?1 AND number = ?2";
        self.write(Durability::Synced, |db| {
            for ((head, _), records) in batches.iter().zip(&encoded) {
                db.execute(sql, &values![head.run, head.number, records])?;
            }
            Ok(())
        })
    }

    pub fn check_integrity(&self) -> Result<()> {
        match self.db.damage()? {
            Some(damage) => bail!("the journal is damaged: {damage}"),
            None => Ok(()),
        }
    }
}
