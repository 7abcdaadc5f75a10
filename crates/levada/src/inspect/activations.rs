//! Finding the activation that the user means.

use super::View;
use crate::names::Nearest;
use crate::text;
use anyhow::Result;
use levada_inspect::lineage::Sought;
use levada_journal::paging::{Series, pages_of};
use levada_model::record::Entry;
use levada_model::{Key, StepId};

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
        let pages = self.lineage().outlines(Series::Entries(step), &Sought::makers_of(key))?;
        self.journal.entries_on(self.run.id, step, pages_of(pages), |entry| {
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

    pub(super) fn no_activation(
        &self,
        step: StepId,
        key: &Key,
        round: Option<u32>,
    ) -> anyhow::Error {
        let mut nearest = Nearest::to(key.as_str());
        let pass = self.lineage().outlines_near(Series::Entries(step), key).and_then(|pages| {
            self.journal.entries_on(self.run.id, step, pages_of(pages), |entry| {
                nearest.consider(entry.key.as_str());
                Ok(())
            })
        });
        pass.err()
            .unwrap_or_else(|| self.unknown_key(&self.plan()[step].name, key, round, &nearest))
    }
}
