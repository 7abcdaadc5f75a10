//! The core's view of earlier runs.

use crate::desk::Desk;
use crate::hands::Hands;
use anyhow::Result;
use levada_core::Past;
use levada_journal::{Finder, Journal};
use levada_model::record::{Outputs, Record, RecordId, RunId};
use levada_model::{Digest, Fact, Fingerprint, Key, StepId};
use levada_store::Store;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

/// Each is loaded when its step first asks.
pub type Indexes = FxHashMap<(StepId, Digest), Finder>;

pub struct Recall<'a> {
    /// `None` when there is no earlier run.
    pub journal: Option<&'a Journal>,
    pub run: RunId,
    pub store: &'a Store,
    pub hands: &'a Hands,
    pub desk: Option<&'a Desk>,
    pub indexes: &'a mut Indexes,
    pub stale_facts: &'a mut BTreeSet<(StepId, Fact)>,
    pub fault: Option<anyhow::Error>,
}

impl Recall<'_> {
    fn find(
        &mut self,
        step: StepId,
        signature: Digest,
        fingerprint: Fingerprint,
        key: &Key,
    ) -> Result<Option<(RecordId, Record)>> {
        let store = self.store;
        let is_stored = |(_, record): &(RecordId, Record)| {
            let mut outputs = record.attempt.result.iter().flatten();
            outputs.all(|output| output.content.is_dropped() || store.has(&output.content))
        };
        if let Some(desk) = self.desk.filter(|desk| desk.answers(step, signature)) {
            return Ok(desk.recall(step, fingerprint)?.filter(is_stored));
        }
        let Some(journal) = self.journal else { return Ok(None) };
        let mut holds = |fact: &Fact| {
            let holds = self.hands.holds(step, fact);
            self.stale_facts.extend((!holds).then(|| (step, fact.clone())));
            holds
        };
        let finder = match self.indexes.entry((step, signature)) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Finder::new(journal, signature, self.run, &mut holds)?)
            }
        };
        // An older record is no stand-in for a lost one: it may be what `--force` replaced.
        let found = finder.find(journal, fingerprint, key, holds)?.filter(is_stored);
        if found.as_ref().is_some_and(|(_, record)| record.attempt.result.is_ok()) {
            self.hands.checkpoints.note_on_record(step, fingerprint, key);
        }
        Ok(found)
    }
}

impl Past for Recall<'_> {
    fn recall(
        &mut self,
        step: StepId,
        signature: Digest,
        fingerprint: Fingerprint,
        key: &Key,
    ) -> Option<(RecordId, Outputs)> {
        let found = self.find(step, signature, fingerprint, key);
        let (id, record) = found.map_err(|error| self.fault = Some(error)).ok()??;
        Some((id, record.attempt.result.ok()?))
    }
}
