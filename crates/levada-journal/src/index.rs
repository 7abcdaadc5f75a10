//! Finding earlier runs' records by fingerprint.

use crate::Journal;
use crate::db::values;
use crate::encoding::{self, KEY_BITS, NO_TAG};
use anyhow::Result;
use levada_model::record::{Record, RecordId, RunId};
use levada_model::{Digest, Fact, Fingerprint, Key};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::hash_map::Entry;

/// The records of one signature: 16 bytes of memory for each, and the rest read on demand.
#[derive(Default)]
pub struct Index {
    /// By tag, then newest first.
    slots: Vec<Slot>,
    /// For each value of a tag's leading bits, where its slots start.
    buckets: Vec<u32>,
    shift: u32,
    batches: Vec<(RunId, u32)>,
}

#[derive(Clone, Copy)]
struct Slot {
    tag: u64,
    batch: u32,
    position: u32,
}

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
        let mut verdicts = FxHashMap::default();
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
                let batch = index.batches.len() as u32;
                index.batches.push((RunId(row.int(0)?), row.int(1)?));
                let tags = row.bytes(3)?.as_chunks().0.iter().zip(0..);
                let slot = |(tag, position): (&_, _)| Slot {
                    tag: u64::from_le_bytes(*tag),
                    batch,
                    position,
                };
                index.slots.extend(tags.map(slot).filter(|slot| slot.tag != NO_TAG));
            }
            Ok(())
        })?;
        index.sort();
        Ok(index)
    }

    fn sort(&mut self) {
        self.slots.shrink_to_fit();
        // By run, so that one that is loaded again finds its own records before those of others.
        let age = |slot: &Slot| Reverse((self.batches[slot.batch as usize], slot.position));
        self.slots.sort_unstable_by(|a, b| a.tag.cmp(&b.tag).then_with(|| age(a).cmp(&age(b))));
        let bits = (self.slots.len() / 2).max(2).ilog2();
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
        slots.take(MOST_TRIED as usize).map(|slot| {
            let (run, batch) = self.batches[slot.batch as usize];
            (slot.tag, RecordId { run, batch, position: slot.position })
        })
    }
}
