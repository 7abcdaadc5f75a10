//! Reading a run's lineage page by page, for those who keep an index of it.

use crate::Journal;
use crate::db::values;
use crate::encoding::{self, ARRIVALS, ENTRIES, REBUILT, StoredArrival};
use crate::outlines::Outline;
use anyhow::{Context, Result};
use levada_model::record::{Arrival, Entry, RunId};
use levada_model::{Digest, StepId, StreamId};
use std::ops::Range;

/// Bounds the memory that one answer of PostgreSQL takes.
pub(crate) const PAGES_AT_ONCE: u32 = 128;

/// The numbers of pages, a few at a time. Reading ends at the first page that is not there.
pub trait Pages: Iterator<Item = Range<u32>> {}

impl<T: Iterator<Item = Range<u32>>> Pages for T {}

pub fn all_pages() -> impl Pages {
    (0..).step_by(PAGES_AT_ONCE as usize).map(|first| first..first + PAGES_AT_ONCE)
}

pub fn pages_of(outlines: impl IntoIterator<Item = Outline>) -> impl Pages {
    outlines.into_iter().map(|outline| outline.page..outline.page + 1)
}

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

pub struct EntryPage {
    pub step: StepId,
    pub number: u32,
    /// The same for pages that give the same entries. `None` where rebuilds may replace some.
    pub digest: Option<Digest>,
}

/// What one machine has done for recent runs.
pub struct MachineUse {
    /// Empty for the machine of a local run.
    pub machine: String,
    pub attempts: u64,
    pub latest_run: RunId,
}

impl Series {
    pub(crate) fn columns(self) -> (u8, u32) {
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

    /// By step, then in order.
    pub fn entry_pages(&self, run: RunId) -> Result<Vec<EntryPage>> {
        let sql = "SELECT DISTINCT owner FROM lineage WHERE run = ?1 AND kind = ?2";
        let rebuilt: Vec<u32> = self.db.all(sql, &values![run, REBUILT], |row| row.int(0))?;
        let sql = "SELECT owner, number, page FROM lineage WHERE run = ?1 AND kind = ?2
            ORDER BY owner, number";
        self.db.all(sql, &values![run, ENTRIES], |row| {
            let step = StepId(row.int(0)?);
            let digest = Digest(row.bytes(2)?.try_into().context("the journal is damaged")?);
            let digest = (!rebuilt.contains(&step.0)).then_some(digest);
            Ok(EntryPage { step, number: row.int(1)?, digest })
        })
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
