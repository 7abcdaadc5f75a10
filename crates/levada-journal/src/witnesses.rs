//! The latest successful attempts of one kind of step, for models to be fitted from.

use crate::db::values;
use crate::{BatchHead, Journal};
use anyhow::{Context, Result};
use levada_model::Digest;
use levada_model::record::{Record, RecordId, RunId};
use std::sync::Arc;

/// Reading stops at the first of these limits.
const MOST_BATCHES: u32 = 4000;
const MOST_RECORDS: usize = 20_000;
const MOST_OUTPUTS: usize = 200_000;

#[derive(Clone, Debug)]
pub struct Witness {
    pub id: RecordId,
    /// Empty for the machine of a local run.
    pub machine: Arc<str>,
    pub record: Record,
}

impl Journal {
    /// The latest kinds of step that both a local run and a worker have executed, each with a run of it.
    pub fn ran_here_and_elsewhere(&self, most: u32) -> Result<Vec<(Digest, RunId)>> {
        let sql =
            "SELECT signature, MAX(run) FROM batches WHERE run NOT IN (SELECT run FROM imports)
            GROUP BY signature HAVING MIN(LENGTH(machine)) = 0 AND MAX(LENGTH(machine)) > 0
            ORDER BY 2 DESC, 1 LIMIT ?1";
        self.db.all(sql, &values![most], |row| {
            let signature = row.bytes(0)?.try_into().context("the journal is damaged")?;
            Ok((Digest(signature), RunId(row.int(1)?)))
        })
    }

    /// The newest first, from the runs that are wanted.
    pub fn witnesses(
        &self,
        signature: Digest,
        is_wanted: impl Fn(RunId) -> bool,
    ) -> Result<Vec<Witness>> {
        let sql = "SELECT run, number, machine FROM batches
            WHERE signature = ?1 ORDER BY id DESC LIMIT ?2";
        let heads = self.db.all(sql, &values![&signature, MOST_BATCHES], |row| {
            let head = BatchHead { run: RunId(row.int(0)?), number: row.int(1)?, signature };
            Ok((head, Arc::<str>::from(row.text(2)?)))
        })?;
        let (mut found, mut outputs) = (Vec::new(), 0);
        for (head, machine) in heads.into_iter().filter(|(head, _)| is_wanted(head.run)) {
            for (record, position) in self.batch(head)?.into_iter().zip(0..) {
                let Ok(made) = &record.attempt.result else { continue };
                outputs += made.len();
                let id = RecordId { run: head.run, batch: head.number, position };
                found.push(Witness { id, machine: machine.clone(), record });
            }
            if found.len() >= MOST_RECORDS || outputs >= MOST_OUTPUTS {
                break;
            }
        }
        Ok(found)
    }
}
