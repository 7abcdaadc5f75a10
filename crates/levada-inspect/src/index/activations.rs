//! A step's activations, in key order.

use super::cache::Index;
use super::{
    Browser, Listing, Search, Spot, Stretch, entry_of, find, sort_keeping_latest, spilled,
};
use crate::fate::fate_name;
use anyhow::Result;
use levada_journal::paging::{Item, Series};
use levada_model::record::Entry;
use levada_model::{Key, StepId};

#[derive(Default)]
struct Activations {
    rows: Vec<Row>,
    /// The names of the states that occur.
    states: Vec<&'static str>,
    spilled: usize,
}

struct Row {
    key: Key,
    round: u32,
    spot: Spot,
    state: u8,
}

impl Index for Activations {
    type Of = StepId;

    fn series(_: Browser, step: StepId) -> Series {
        Series::Entries(step)
    }

    fn add(&mut self, _: Browser, _: StepId, spot: Spot, item: Item) -> Result<()> {
        let Entry { key, round, fate, .. } = entry_of(&item)?;
        let name = fate_name(fate);
        let state = self.states.iter().position(|&known| known == name).unwrap_or_else(|| {
            self.states.push(name);
            self.states.len() - 1
        });
        self.spilled += spilled(key);
        self.rows.push(Row { key: key.clone(), round: *round, spot, state: state as u8 });
        Ok(())
    }

    fn settle(&mut self) {
        sort_keeping_latest(&mut self.rows, |row| (&row.key, row.round));
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.rows[..]) + self.spilled
    }
}

impl Browser<'_> {
    /// By key and round. `state` is one of [`fate_name`]'s, and `search` sees only keys.
    pub fn activations(
        self,
        step: StepId,
        state: Option<&str>,
        search: &Search,
        stretch: Stretch,
    ) -> Result<Listing<Entry>> {
        let left = search.left_by_meta(std::iter::empty());
        let Listing { total, items } = self.consult(step, |index: &Activations| {
            let wanted: Vec<_> =
                index.states.iter().map(|&own| state.is_none_or(|state| state == own)).collect();
            let is_sought = |row: &&Row| {
                wanted[usize::from(row.state)]
                    && left.is_some_and(|left| search.is_met_by_key(left, row.key.as_str()))
            };
            stretch.of(index.rows.iter().filter(is_sought).map(|row| row.spot))
        })?;
        Ok(Listing { total, items: self.entries_at(step, items)? })
    }

    /// Of the given round, or else of the key's last.
    pub fn activation(self, step: StepId, key: &Key, round: Option<u32>) -> Result<Option<Entry>> {
        let spot = self.consult(step, |Activations { rows, .. }| {
            find(rows, key, round, |row| (&row.key, row.round)).map(|row| row.spot)
        })?;
        Ok(self.entries_at(step, spot)?.pop())
    }

    pub(super) fn entries_at(
        self,
        step: StepId,
        spots: impl IntoIterator<Item = Spot>,
    ) -> Result<Vec<Entry>> {
        self.fetch(Series::Entries(step), spots, |_, item| entry_of(item).cloned())
    }
}
