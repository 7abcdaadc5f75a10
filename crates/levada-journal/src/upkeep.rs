//! Going through all records, and noting that their bytes are gone.

use crate::Journal;
use crate::encoding;
use anyhow::{Result, bail};
use levada_model::Digest;
use levada_model::record::{Record, RunId};
use rusqlite::params;

#[derive(Clone, Copy)]
pub struct BatchHead {
    pub run: RunId,
    pub number: u32,
    pub signature: Digest,
}

impl Journal {
    /// Oldest first.
    pub fn batch_heads(&self) -> Result<Vec<BatchHead>> {
        let mut statement =
            self.db.prepare("SELECT run, number, signature FROM batches ORDER BY id")?;
        let head = |row: &rusqlite::Row| {
            Ok(BatchHead {
                run: RunId(row.get(0)?),
                number: row.get(1)?,
                signature: Digest(row.get(2)?),
            })
        };
        statement.query_and_then([], head)?.collect()
    }

    pub fn batch(&self, head: BatchHead) -> Result<Vec<Record>> {
        let sql = "SELECT length(tags) / 8, records FROM batches WHERE run = ? AND number = ?";
        let (count, records): (u32, Vec<u8>) = self
            .db
            .prepare_cached(sql)?
            .query_row([head.run.0, head.number], |row| row.try_into())?;
        (0..count).map(|position| encoding::decode_record(&records, position)).collect()
    }

    /// Replaces batches' records with ones that differ only in where their bytes lie. This is the one
    /// write that is not the holder's: a live run waits for it, so keep it short.
    pub fn replace_places(&mut self, batches: &[(BatchHead, Vec<Record>)]) -> Result<()> {
        self.db.execute_batch("PRAGMA synchronous = FULL")?;
        let transaction = self.db.transaction()?;
        for (head, records) in batches {
            transaction
                .prepare_cached("UPDATE batches SET records = ? WHERE run = ? AND number = ?")?
                .execute(params![
                    encoding::encode_records(records.iter())?,
                    head.run.0,
                    head.number
                ])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn check_integrity(&self) -> Result<()> {
        let verdict: String = self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            bail!("the journal is damaged: {verdict}");
        }
        Ok(())
    }
}
