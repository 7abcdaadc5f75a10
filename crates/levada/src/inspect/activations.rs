//! Finding the activation that the user means.

use super::View;
use crate::names::Nearest;
use crate::text;
use anyhow::Result;
use levada_model::record::{Entry, Fate};
use levada_model::{Key, StepId};
use std::cmp::Reverse;

pub use levada_inspect::fate::{fate_name, record_of};

/// `update [a] (round 3)`.
pub fn title(name: &str, key: &Key, round: u32) -> String {
    let keyed = text::keyed(name, key);
    if round == 0 { keyed } else { format!("{keyed} (round {round})") }
}

impl View {
    /// The activation that has this key, made a document with it, or was fed one.
    pub(super) fn activation(
        &self,
        step: StepId,
        key: &Key,
        round: Option<u32>,
    ) -> Result<Option<Entry>> {
        let rank = |entry: &Entry| (entry.key == *key, entry.round);
        let mut best: Option<Entry> = None;
        self.journal.entries(self.run.id, step, |entry| {
            if round.is_some_and(|round| round != entry.round) {
                return Ok(());
            }
            let made_it = || -> Result<bool> {
                let outputs = self.journal.outputs(self.plan(), step, &entry)?;
                Ok(outputs.iter().any(|output| output.key == *key))
            };
            let fits = entry.key == *key
                || entry.feed.iter().any(|call| call.key == *key)
                || ((!entry.feed.is_empty() || key.after(&entry.key).is_some()) && made_it()?);
            let replaces = |best: &Entry| (&best.key, best.round) == (&entry.key, entry.round);
            let outranks = fits && best.as_ref().is_none_or(|best| rank(best) < rank(&entry));
            if outranks || best.as_ref().is_some_and(replaces) {
                best = Some(entry);
            }
            Ok(())
        })?;
        Ok(best)
    }

    /// The activation that the user is most likely to be after, and whether it has the only key.
    pub(super) fn most_telling(
        &self,
        step: StepId,
        round: Option<u32>,
    ) -> Result<Option<(Entry, bool)>> {
        fn rank(entry: &Entry) -> (u8, &Key, Reverse<u32>) {
            let interest = match entry.fate {
                Fate::Failed { .. } => 0,
                Fate::Blocked => 1,
                Fate::Executed(_) | Fate::Rebuilt(_) => 2,
                Fate::Reused(_) => 3,
                Fate::Declined | Fate::Skipped | Fate::Withdrawn => 4,
            };
            (interest, &entry.key, Reverse(entry.round))
        }
        let (mut best, mut alone) = (None::<Entry>, true);
        self.journal.entries(self.run.id, step, |entry| {
            if round.is_none_or(|round| round == entry.round) {
                alone &= best.as_ref().is_none_or(|best| best.key == entry.key);
                if best.as_ref().is_none_or(|best| rank(&entry) < rank(best)) {
                    best = Some(entry);
                }
            }
            Ok(())
        })?;
        Ok(best.map(|entry| (entry, alone)))
    }

    pub(super) fn no_activation(
        &self,
        step: StepId,
        key: &Key,
        round: Option<u32>,
    ) -> anyhow::Error {
        let mut nearest = Nearest::to(key.as_str());
        let pass = self.journal.entries(self.run.id, step, |entry| {
            nearest.consider(entry.key.as_str());
            Ok(())
        });
        pass.err()
            .unwrap_or_else(|| self.unknown_key(&self.plan()[step].name, key, round, &nearest))
    }
}
