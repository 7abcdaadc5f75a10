//! The attempts that failed, among them those that were retried and so have no entry.

use crate::db::values;
use crate::{Journal, encoding};
use anyhow::Result;
use levada_model::record::{Record, RecordId, RunId};

impl Journal {
    /// In the order in which they were recorded.
    pub fn failed_attempts(&self, run: RunId) -> Result<Vec<(RecordId, Record)>> {
        let sql = "SELECT number, records, CAST(length(tags) AS BIGINT) FROM batches
            WHERE run = ?1 ORDER BY number";
        let mut failed = Vec::new();
        self.db.each(sql, &values![run], |row| {
            let batch = row.int(0)?;
            let records = encoding::decode_records(row.bytes(1)?, row.int(2)?)?;
            let ids = (0..).map(|position| RecordId { run, batch, position });
            failed.extend(ids.zip(records).filter(|(_, record)| record.attempt.result.is_err()));
            Ok(())
        })?;
        Ok(failed)
    }
}
