//! The store and the journal, reduced to what survives a crash and what does not.

use crate::Bug;
use crate::behaviour::value_of;
use crate::log::Log;
use crate::random::{Random, mix};
use crate::reference::Site;
use crate::workflow::Workflow;
use levada_core::Past;
use levada_model::record::{Batch, Outputs, Record, RecordId, RunId};
use levada_model::{
    Content, Digest, Fingerprint, Hold, Key, PackId, Place, StepId, StreamId, Task,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct Home {
    synced: FxHashSet<PackId>,
    /// In the memory tier, or written and not yet synced.
    unsynced: FxHashSet<PackId>,
    packs: u64,
    /// Large files that workers have uploaded.
    pub objects: FxHashSet<Digest>,
    /// What each document that a fleet has made was made from.
    pub sources: FxHashMap<Digest, Vec<Digest>>,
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
    pub fn write(&mut self) -> PackId {
        self.packs += 1;
        self.unsynced.insert(PackId(self.packs));
        PackId(self.packs)
    }

    pub fn sync(&mut self) {
        self.synced.extend(self.unsynced.drain());
    }

    pub fn sync_pack(&mut self, pack: PackId) {
        self.synced.extend(self.unsynced.take(&pack));
    }

    pub fn lose_unsynced(&mut self) {
        self.unsynced.clear();
    }

    pub fn has(&self, content: &Content) -> bool {
        match &content.place {
            Place::Packed { pack, .. } => {
                self.synced.contains(pack) || self.unsynced.contains(pack)
            }
            Place::Object => self.objects.contains(&content.digest),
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
                let is_volatile = |content: &Content| match &content.place {
                    Place::Packed { pack, .. } => !self.synced.contains(pack),
                    Place::Object => !self.has(content),
                    place => matches!(place, Place::Passing { .. }),
                };
                if record.attempt.result.iter().flatten().any(|it| is_volatile(&it.content)) {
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

    pub fn batches_of(&self, run: RunId) -> u32 {
        let own = self.records.iter().filter(|(id, ..)| id.run == run);
        own.map(|(id, ..)| id.batch + 1).max().unwrap_or(0)
    }

    /// The newest record made for this key, or with `None` for any, unless its bytes are lost.
    fn newest(
        &self,
        horizon: usize,
        name: &(Digest, Fingerprint, Option<Key>),
    ) -> Option<(RecordId, Option<&Outputs>)> {
        let &at = self.index.get(name)?.iter().rfind(|&&at| at < horizon)?;
        let (id, _, record) = &self.records[at];
        let is_usable = |content: &Content| content.is_dropped() || self.has(content);
        let outputs = record.attempt.result.as_ref().ok();
        Some((*id, outputs.filter(|outputs| outputs.iter().all(|it| is_usable(&it.content)))))
    }

    pub fn check_not_durable(
        &self,
        task: &Task,
        signature: Digest,
        horizon: usize,
        workflow: &Workflow,
        run: RunId,
    ) -> Result<(), String> {
        for activation in &task.activations {
            let name = (signature, activation.fingerprint, Some(activation.key.clone()));
            if let Some((record, Some(outputs))) = self.newest(horizon, &name)
                && (workflow.is_cached(task.step) || record.run == run)
                && outputs.iter().all(|output| self.has(&output.content))
            {
                return Err(format!(
                    "s{} `{}` was durable, and runs again",
                    task.step.0, activation.key
                ));
            }
        }
        Ok(())
    }

    /// Takes away some stored bytes: as `gc` does, or else as a failing disk does.
    pub fn damage(&mut self, random: &mut Random, collects: bool) {
        let odds = random.pick(&[1, 2, 6]);
        let salt = random.number();
        let results = self.records.iter_mut().map(|(.., record)| &mut record.attempt.result);
        for output in results.flatten().flatten() {
            let is_taken = match output.content.place {
                Place::Packed { pack, .. } => random.one_in(odds) && self.synced.remove(&pack),
                // Several records may name one object.
                Place::Object
                    if mix(salt, value_of(&output.content)).is_multiple_of(odds as u64) =>
                {
                    self.objects.remove(&output.content.digest);
                    true
                }
                _ => false,
            };
            if is_taken {
                if collects {
                    output.content.place = Place::Dropped(Hold::default());
                } else if output.content.place == Place::Object || random.one_in(2) {
                    output.content.place = Place::Lost;
                }
            }
        }
    }
}

pub struct Recall<'a> {
    pub home: &'a Home,
    pub horizon: usize,
    pub bug: Option<Bug>,
    pub log: &'a mut Log,
}

impl Past for Recall<'_> {
    fn recall(
        &mut self,
        _: StepId,
        signature: Digest,
        fingerprint: Fingerprint,
        key: &Key,
    ) -> Option<(RecordId, Outputs)> {
        let find = |key| self.home.newest(self.horizon, &(signature, fingerprint, key));
        let (id, outputs) = find(Some(key.clone())).or_else(|| find(None))?;
        self.log.met_lost |= outputs.is_none();
        let mut outputs = outputs?.clone();
        let is_choice = outputs.first().is_some_and(|output| output.extension.is_empty());
        for output in outputs.iter_mut().filter(|output| output.content.is_dropped()) {
            self.log.met_dropped = true;
            if self.bug == Some(Bug::TrustDropped) {
                output.content.place = Place::Lost;
            }
        }
        (!(is_choice && self.bug == Some(Bug::ForgetChoices))).then_some((id, outputs))
    }
}

pub fn is_inline(content: &Content) -> bool {
    content.digest.0[1] < 16
}

/// A place for bytes that are not kept. They are there for as long as it is held.
pub fn pass_on(watched: &mut Vec<Weak<()>>) -> Place {
    let bytes = Arc::new(());
    watched.push(Arc::downgrade(&bytes));
    Place::Passing { hold: Hold::new(bytes), offset: 0 }
}
