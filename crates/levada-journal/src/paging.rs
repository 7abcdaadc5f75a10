//! Reading a run's lineage page by page, for those who keep an index of it.

use crate::Journal;
use crate::db::values;
use crate::encoding::{self, ARRIVALS, ENTRIES, StoredArrival};
use anyhow::Result;
use levada_model::record::{Arrival, Entry, RunId};
use levada_model::{StepId, StreamId};

/// Pages that are numbered from 0. They are only added to, unless the run starts over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Series {
    Entries(StepId),
    Arrivals(StreamId),
}

pub enum Item {
    Entry(Entry),
    Arrival(Arrival),
}

pub struct Page {
    pub digest: Vec<u8>,
    pub items: Vec<Item>,
}

/// What one machine has done for recent runs.
pub struct MachineUse {
    /// Empty for the machine of a local run.
    pub machine: String,
    pub attempts: u64,
    pub latest_run: RunId,
}

impl Series {
    fn columns(self) -> (u8, u32) {
        match self {
            Self::Entries(step) => (ENTRIES, step.0),
            Self::Arrivals(stream) => (ARRIVALS, stream.0),
        }
    }

    fn decode(self, bytes: &[u8]) -> Result<Vec<Item>> {
        let (mut items, mut last_whole) = (Vec::new(), None);
        match self {
            Self::Entries(_) => encoding::decode_each(bytes, |entry| {
                items.push(Item::Entry(entry));
                Ok(())
            }),
            Self::Arrivals(_) => encoding::decode_each(bytes, |stored: StoredArrival| {
                items.push(Item::Arrival(stored.restore(&mut last_whole)?));
                Ok(())
            }),
        }?;
        Ok(items)
    }
}

impl Journal {
    pub fn page(&self, run: RunId, series: Series, number: u32) -> Result<Option<Page>> {
        let sql = "SELECT digest, bytes FROM lineage JOIN pages ON page = digest
            WHERE run = ?1 AND kind = ?2 AND owner = ?3 AND number = ?4";
        let (kind, owner) = series.columns();
        self.db.one(sql, &values![run, kind, owner, number], |row| {
            Ok(Page { digest: row.bytes(0)?.to_vec(), items: series.decode(row.bytes(1)?)? })
        })
    }

    pub fn page_digest(&self, run: RunId, series: Series, number: u32) -> Result<Option<Vec<u8>>> {
        let sql =
            "SELECT page FROM lineage WHERE run = ?1 AND kind = ?2 AND owner = ?3 AND number = ?4";
        let (kind, owner) = series.columns();
        self.db.one(sql, &values![run, kind, owner, number], |row| Ok(row.bytes(0)?.to_vec()))
    }

    /// Over the latest so many runs that were not imported.
    pub fn machine_use(&self, runs: u32) -> Result<Vec<MachineUse>> {
        let sql = "SELECT machine, CAST(sum(length(tags)) AS BIGINT), max(run) FROM batches
            WHERE run IN (SELECT id FROM runs WHERE id NOT IN (SELECT run FROM imports)
                ORDER BY id DESC LIMIT ?1)
            GROUP BY machine";
        self.db.all(sql, &values![runs], |row| {
            Ok(MachineUse {
                machine: row.text(0)?.to_owned(),
                attempts: row.int::<u64>(1)? / size_of::<u64>() as u64,
                latest_run: RunId(row.int(2)?),
            })
        })
    }
}
