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
const MOST_TRIED: usize = 16;

impl Index {
    /// Loads what runs before `run` recorded, where the facts that they observed still hold.
    pub fn load(
        journal: &Journal,
        signature: Digest,
        run: RunId,
        mut holds: impl FnMut(&Fact) -> bool,
    ) -> Result<Self> {
        let mut index = Self::default();
        let mut verdicts = FxHashMap::default();
        let sql = "SELECT run, number, observed, tags FROM batches
            WHERE signature = ?1 AND run < ?2 ORDER BY id";
        journal.db.each(sql, &values![&signature, run], |row| {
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
        self.slots.sort_unstable_by_key(|slot| (slot.tag, Reverse((slot.batch, slot.position))));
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
        let tag = encoding::tag(fingerprint, key);
        let bucket = (tag >> self.shift) as usize;
        let slots = &self.slots[self.buckets[bucket] as usize..self.buckets[bucket + 1] as usize];
        let (before, after) = slots.split_at(slots.partition_point(|slot| slot.tag < tag));
        let alike = |slot: &&Slot| slot.tag >> KEY_BITS == tag >> KEY_BITS;
        let candidates =
            after.iter().take_while(alike).chain(before.iter().rev().take_while(alike));
        for slot in candidates.take(MOST_TRIED) {
            let (run, batch) = self.batches[slot.batch as usize];
            let id = RecordId { run, batch, position: slot.position };
            let record = journal.record(id)?;
            if record.fingerprint == fingerprint {
                return Ok(Some((id, record)));
            }
        }
        Ok(None)
    }
}
