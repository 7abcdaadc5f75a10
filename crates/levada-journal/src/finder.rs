//! Finding a record without reading those of all runs.
//!
//! An [`Index`] is the quickest way for a large run, but a server's 100,000th small run should not
//! load what all the others made. So servers also list the records of their small batches by tag,
//! and a run looks those up one by one until it has asked so often that loading them is cheaper.

use crate::db::{Db, values};
use crate::encoding::{self, KEY_BITS, NO_TAG};
use crate::group::BatchRow;
use crate::index::MOST_TRIED;
use crate::{Index, Journal};
use anyhow::Result;
use levada_model::record::{Record, RecordId, RunId};
use levada_model::{Digest, Fact, Fingerprint, Key};

/// Bounds on what one run lists, so that large runs do not pay for a row for each record.
const LISTED_BATCHES: u32 = 256;
const LISTED_RECORDS: usize = 256;
/// One look-up costs about as much as loading so many batches.
const BATCHES_PER_LOOKUP: u32 = 8;

pub struct Finder {
    signature: Digest,
    before: RunId,
    index: Index,
    /// `None` once the index has the listed records too.
    lookups: Option<u32>,
}

impl Finder {
    /// For what runs before `before` recorded, where the facts that they observed still hold.
    pub fn new(
        journal: &Journal,
        signature: Digest,
        before: RunId,
        holds: impl FnMut(&Fact) -> bool,
    ) -> Result<Self> {
        let is_whole = !has_more_listed(journal, signature, BATCHES_PER_LOOKUP)?;
        let index = Index::load_some(journal, signature, before, is_whole, holds)?;
        Ok(Self { signature, before, index, lookups: (!is_whole).then_some(0) })
    }

    /// As [`Index::find`].
    pub fn find(
        &mut self,
        journal: &Journal,
        fingerprint: Fingerprint,
        key: &Key,
        mut holds: impl FnMut(&Fact) -> bool,
    ) -> Result<Option<(RecordId, Record)>> {
        self.lookups = self.lookups.map(|lookups| lookups.saturating_add(1));
        if let Some(lookups) = self.lookups.filter(|lookups| lookups.is_power_of_two())
            && !has_more_listed(
                journal,
                self.signature,
                lookups.saturating_mul(BATCHES_PER_LOOKUP),
            )?
        {
            self.index = Index::load(journal, self.signature, self.before, &mut holds)?;
            self.lookups = None;
        }
        if self.lookups.is_none() {
            return self.index.find(journal, fingerprint, key);
        }

        let tag = encoding::tag(fingerprint, key);
        let mut candidates = Vec::from_iter(self.index.candidates(tag));
        candidates.extend(self.listed(journal, tag, tag)?);
        let first = tag >> KEY_BITS << KEY_BITS;
        candidates.extend(self.listed(journal, first, first | ((1 << KEY_BITS) - 1))?);
        candidates.sort_unstable_by_key(|&(own, id)| (own == tag, id.run, id.batch, id.position));
        candidates.dedup();
        for (_, id) in candidates.into_iter().rev() {
            let record = journal.record(id)?;
            if record.fingerprint == fingerprint && journal.observed(id)?.iter().all(&mut holds) {
                return Ok(Some((id, record)));
            }
        }
        Ok(None)
    }

    fn listed(&self, journal: &Journal, first: u64, last: u64) -> Result<Vec<(u64, RecordId)>> {
        // As a row, the upper bound lets the database skip the later runs of one tag.
        let sql = "SELECT tag, run, batch, position FROM listed_records
            WHERE tag >= ?1 AND (tag, run) < (?2, ?3) AND run < ?3
            ORDER BY tag DESC, run DESC, batch DESC, position DESC LIMIT ?4";
        let values = values![first.cast_signed(), last.cast_signed(), self.before, MOST_TRIED];
        journal.db.all(sql, &values, |row| {
            let id =
                RecordId { run: RunId(row.int(1)?), batch: row.int(2)?, position: row.int(3)? };
            Ok((row.int::<i64>(0)?.cast_unsigned(), id))
        })
    }
}

fn has_more_listed(journal: &Journal, signature: Digest, than: u32) -> Result<bool> {
    let sql = "SELECT 1 FROM batches WHERE signature = ?1 AND is_listed = 1 LIMIT 1 OFFSET ?2";
    journal.db.finds(sql, &values![&signature, than])
}

/// Whether a server lists the records of this batch.
pub(crate) fn is_listed(batch: &BatchRow) -> bool {
    batch.number < LISTED_BATCHES && batch.tags.len() <= LISTED_RECORDS * size_of::<u64>()
}

pub(crate) fn list(db: &Db, run: RunId, batches: &[BatchRow]) -> Result<()> {
    let rows = batches.iter().filter(|batch| is_listed(batch)).flat_map(|batch| {
        let tags = batch.tags.as_chunks().0.iter().map(|tag| u64::from_le_bytes(*tag));
        let reusable = tags.zip(0_u32..).filter(|&(tag, _)| tag != NO_TAG);
        reusable.map(move |(tag, position)| values![tag.cast_signed(), run, batch.number, position])
    });
    let sql = "INSERT INTO listed_records VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
    db.insert(sql, rows).map(drop)
}
