//! The store and the journal, reduced to what survives a crash and what does not.

use crate::random::Random;
use crate::reference::Site;
use levada_model::record::{Batch, Outputs, Record, RecordId, RunId};
use levada_model::{Content, Digest, Fingerprint, Hold, Key, PackId, Place, StreamId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Home {
    synced: FxHashSet<PackId>,
    /// In the memory tier, or written and not yet synced.
    unsynced: FxHashSet<PackId>,
    packs: u64,
    /// Oldest first.
    records: Vec<(RecordId, Key, Record)>,
    positions: FxHashMap<RecordId, usize>,
    /// The successful records, with and without their keys.
    index: FxHashMap<(Digest, Fingerprint, Option<Key>), Vec<usize>>,
    /// The winners of `first` that the lineage names.
    pub winners: BTreeMap<Site, StreamId>,
}

/// What is committed at once.
#[derive(Default)]
pub struct Group {
    pub batches: Vec<Batch>,
    pub winners: Vec<(Site, StreamId)>,
}

impl Group {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.winners.is_empty()
    }
}

impl Home {
    pub fn write(&mut self) -> Place {
        self.packs += 1;
        self.unsynced.insert(PackId(self.packs));
        Place::Packed { pack: PackId(self.packs), offset: 0 }
    }

    pub fn sync(&mut self) {
        self.synced.extend(self.unsynced.drain());
    }

    pub fn lose_unsynced(&mut self) {
        self.unsynced.clear();
    }

    pub fn has(&self, content: &Content) -> bool {
        match &content.place {
            Place::Packed { pack, .. } => {
                self.synced.contains(pack) || self.unsynced.contains(pack)
            }
            Place::Dropped(_) | Place::Lost => false,
            Place::Passing { hold, .. } => hold.get::<()>().is_some(),
            _ => true,
        }
    }

    pub fn commit(&mut self, run: RunId, group: Group) -> Result<(), String> {
        self.winners.extend(group.winners);
        for Batch { number, signature, records, .. } in group.batches {
            for ((key, record), position) in records.into_iter().zip(0..) {
                let (id, at) = (RecordId { run, batch: number, position }, self.records.len());
                let is_volatile = |place: &Place| match place {
                    Place::Packed { pack, .. } => !self.synced.contains(pack),
                    place => matches!(place, Place::Passing { .. }),
                };
                if record.attempt.result.iter().flatten().any(|o| is_volatile(&o.content.place)) {
                    return Err(format!("the record of `{key}` is journalled before its bytes"));
                }
                if self.positions.insert(id, at).is_some() {
                    return Err(format!("two records are journalled as {id:?}"));
                }
                if record.attempt.result.is_ok() {
                    for key in [None, Some(key.clone())] {
                        self.index
                            .entry((signature, record.fingerprint, key))
                            .or_default()
                            .push(at);
                    }
                }
                self.records.push((id, key, record));
            }
        }
        Ok(())
    }

    /// A pass sees the records that were there when it began.
    pub fn horizon(&self) -> usize {
        self.records.len()
    }

    pub fn record(&self, id: RecordId) -> Option<&Record> {
        Some(&self.records[*self.positions.get(&id)?].2)
    }

    /// The newest record none of whose bytes are lost: one made for this key, or with `None` any.
    pub fn newest(
        &self,
        horizon: usize,
        name: &(Digest, Fingerprint, Option<Key>),
    ) -> Option<(RecordId, &Outputs)> {
        let positions = self.index.get(name)?.iter().rev().filter(|&&at| at < horizon);
        let mut found = positions.filter_map(|&at| {
            let (id, _, record) = &self.records[at];
            Some((*id, record.attempt.result.as_ref().ok()?))
        });
        found.find(|(_, outputs)| {
            outputs.iter().all(|output| output.content.is_dropped() || self.has(&output.content))
        })
    }

    /// Takes away some stored bytes: as `gc` does, or else as a failing disk does.
    pub fn damage(&mut self, random: &mut Random, collects: bool) {
        let odds = random.pick(&[1, 2, 6]);
        let results = self.records.iter_mut().map(|(.., record)| &mut record.attempt.result);
        for output in results.flatten().flatten() {
            if let Place::Packed { pack, .. } = output.content.place
                && random.one_in(odds)
                && self.synced.remove(&pack)
            {
                if collects {
                    output.content.place = Place::Dropped(Hold::default());
                } else if random.one_in(2) {
                    output.content.place = Place::Lost;
                }
            }
        }
    }
}
