//! Finding earlier runs' records by fingerprint.

use crate::Journal;
use crate::db::values;
use crate::encoding::{self, KEY_BITS, NO_TAG};
use anyhow::{Context, Result};
use levada_model::record::{Record, RecordId, RunId};
use levada_model::{Digest, Fact, Fingerprint, Key};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::hash_map::Entry;

/// The records of one signature: 13 bytes of memory for each, and the rest read on demand.
#[derive(Default)]
pub struct Index {
    /// By tag, then newest first.
    slots: Vec<Slot>,
    /// For each value of a tag's leading bits, where its slots start.
    buckets: Vec<u32>,
    shift: u32,
    /// Each with the ordinal of its first record.
    batches: Vec<(RunId, u32, u32)>,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    tag: u64,
    /// Counts through the records of all batches.
    ordinal: u32,
}

impl Slot {
    fn record(self, batches: &[(RunId, u32, u32)]) -> RecordId {
        let (run, batch, first) = batches[batches.partition_point(|it| it.2 <= self.ordinal) - 1];
        RecordId { run, batch, position: self.ordinal - first }
    }
}

const SLOTS_PER_BUCKET: usize = 4;
const RESERVED_FROM: u32 = 1 << 18;

/// Tags are short, so two fingerprints can share one. Trying all the records of the other, which
/// equal inputs make many, would be quadratic.
pub(crate) const MOST_TRIED: u32 = 16;

impl Index {
    /// Loads what runs before `run` recorded, where the facts that they observed still hold.
    pub fn load(
        journal: &Journal,
        signature: Digest,
        run: RunId,
        holds: impl FnMut(&Fact) -> bool,
    ) -> Result<Self> {
        Self::load_some(journal, signature, run, true, holds)
    }

    pub(crate) fn load_some(
        journal: &Journal,
        signature: Digest,
        run: RunId,
        with_listed: bool,
        mut holds: impl FnMut(&Fact) -> bool,
    ) -> Result<Self> {
        let mut index = Self::default();
        let (mut verdicts, mut count) = (FxHashMap::default(), 0_u32);
        let sql = "SELECT run, number, observed, tags FROM batches
            WHERE signature = ?1 AND is_listed <= ?3 AND run < ?2";
        journal.db.each(sql, &values![&signature, run, with_listed], |row| {
            let valid = match verdicts.entry(row.text(2)?.to_owned()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    let facts: Vec<Fact> = serde_json::from_str(new.key())?;
                    *new.insert(facts.iter().all(&mut holds))
                }
            };
            if valid {
                let (tags, first) = (row.bytes(3)?.as_chunks().0, count);
                count =
                    count.checked_add(tags.len() as u32).context("a step has too many records")?;
                // Growing by doubling would hold it twice for a moment.
                if first < RESERVED_FROM && count >= RESERVED_FROM {
                    index.slots.reserve_exact(records_under(journal, signature)?);
                }
                index.batches.push((RunId(row.int(0)?), row.int(1)?, first));
                let slot =
                    |(tag, ordinal): (&_, _)| Slot { tag: u64::from_le_bytes(*tag), ordinal };
                let slots = tags.iter().zip(first..).map(slot);
                index.slots.extend(slots.filter(|slot| slot.tag != NO_TAG));
            }
            Ok(())
        })?;
        index.sort();
        Ok(index)
    }

    fn sort(&mut self) {
        // By run, so that one that is loaded again finds its own records before those of others.
        let age = |slot: &Slot| {
            let RecordId { run, batch, position } = slot.record(&self.batches);
            Reverse((run, batch, position))
        };
        self.slots.sort_unstable_by_key(|slot| slot.tag);
        let alike = self.slots.chunk_by_mut(|a, b| a.tag == b.tag);
        alike.filter(|slots| slots.len() > 1).for_each(|slots| slots.sort_by_cached_key(age));
        let bits = (self.slots.len() / SLOTS_PER_BUCKET).max(2).ilog2();
        self.shift = u64::BITS - bits;
        self.buckets = vec![0; (1 << bits) + 1];
        for slot in &self.slots {
            self.buckets[(slot.tag >> self.shift) as usize + 1] += 1;
        }
        for at in 1..self.buckets.len() {
            self.buckets[at] += self.buckets[at - 1];
        }
    }

    /// The newest record made for this key, or else one made for another. The
    /// preference keeps a rerun the same when equal inputs gave different outputs.
    pub fn find(
        &self,
        journal: &Journal,
        fingerprint: Fingerprint,
        key: &Key,
    ) -> Result<Option<(RecordId, Record)>> {
        if self.slots.is_empty() {
            return Ok(None);
        }
        for (_, id) in self.candidates(encoding::tag(fingerprint, key)) {
            let record = journal.record(id)?;
            if record.fingerprint == fingerprint {
                return Ok(Some((id, record)));
            }
        }
        Ok(None)
    }

    /// The records that may have this tag's fingerprint, each with its own tag.
    pub(crate) fn candidates(&self, tag: u64) -> impl Iterator<Item = (u64, RecordId)> {
        let bucket = (tag >> self.shift) as usize;
        let slots = &self.slots[self.buckets[bucket] as usize..self.buckets[bucket + 1] as usize];
        let (before, after) = slots.split_at(slots.partition_point(|slot| slot.tag < tag));
        let alike = move |slot: &&Slot| slot.tag >> KEY_BITS == tag >> KEY_BITS;
        let slots = after.iter().take_while(alike).chain(before.iter().rev().take_while(alike));
        slots.take(MOST_TRIED as usize).map(|slot| (slot.tag, slot.record(&self.batches)))
    }
}

fn records_under(journal: &Journal, signature: Digest) -> Result<usize> {
    let sql = "SELECT CAST(sum(length(tags)) AS BIGINT) FROM batches WHERE signature = ?1";
    Ok(journal.db.number(sql, &values![&signature])?.unwrap_or(0) / size_of::<u64>())
}
