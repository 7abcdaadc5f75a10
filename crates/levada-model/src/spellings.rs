//! How a swept number becomes a key again, since a meta field has only its value.

use crate::meta::value_text;
use crate::plan::{Binding, Mode, Plan, Producer, Source};
use crate::{GroupBy, StepId, StreamId};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The numbers whose keys are not their usual text, as `1e-3` is not `0.001`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spellings(BTreeMap<String, String>);

impl Spellings {
    pub fn key_of<'a>(&'a self, value: &'a Value) -> Cow<'a, str> {
        let text = value_text(value);
        self.0.get(&*text).filter(|_| value.is_number()).map_or(text, Into::into)
    }
}

impl Plan {
    /// Lets groups and lookups key a number as the input of `values` that leads to them does.
    pub fn spell_keys(&mut self) {
        let is_usual = |(key, value): &(String, Value)| value_text(value) == *key;
        if self.stream_ids().flat_map(|stream| self.swept_numbers(stream)).all(is_usual) {
            return;
        }
        for step in self.step_ids() {
            self.spell_group(step);
            for at in 0..self[step].bindings.len() {
                self.spell_lookup(step, at);
            }
        }
    }

    fn spell_group(&mut self, step: StepId) {
        let Some(by) = &self[step].by else { return };
        let crossed = |field: &String| {
            self.spellings(
                self.streams_into(step, |it| it.mode == Mode::Cross && it.name == *field),
            )
        };
        let keys = Vec::from_iter(by.fields().iter().map(crossed));
        if keys.iter().any(|it| !it.0.is_empty()) {
            let fields = by.fields().to_owned();
            self.steps[step.index()].by = Some(GroupBy::Spelt { fields, keys });
        }
    }

    fn spell_lookup(&mut self, step: StepId, at: usize) {
        let Binding { mode: Mode::Lookup { .. }, streams, .. } = &self[step].bindings[at] else {
            return;
        };
        let producers = streams.iter().filter_map(|&stream| self.producer_of(stream));
        let earlier = producers.flat_map(|step| self.streams_into(step, |it| it.mode.fires()));
        let found = self.spellings(earlier.chain(streams.iter().copied()));
        if let Mode::Lookup { keys, .. } = &mut self.steps[step.index()].bindings[at].mode {
            *keys = found;
        }
    }

    /// Those that the chosen bindings of this step, and of the steps before it, read.
    fn streams_into(&self, step: StepId, is_chosen: impl Fn(&Binding) -> bool) -> Vec<StreamId> {
        let steps = self.steps_before(step).into_iter().chain([step]);
        let bindings = steps.flat_map(|step| &self[step].bindings).filter(|it| is_chosen(it));
        bindings.flat_map(|binding| binding.streams.iter().copied()).collect()
    }

    /// With their keys, if the stream is an input of `values`.
    fn swept_numbers(&self, stream: StreamId) -> impl Iterator<Item = &(String, Value)> {
        let values = if let Producer::Input(input) = self[stream].producer
            && let Source::Values(values) = &self[input].source
        {
            &values[..]
        } else {
            &[]
        };
        values.iter().filter(|(_, value)| value.is_number())
    }

    fn spellings(&self, streams: impl IntoIterator<Item = StreamId>) -> Spellings {
        let mut keys = BTreeMap::new();
        for (key, value) in streams.into_iter().flat_map(|stream| self.swept_numbers(stream)) {
            let usual = value_text(value).into_owned();
            let spelt = keys.entry(usual.clone()).or_insert_with(|| key.clone());
            // Of two spellings, neither has the better claim.
            if spelt != key {
                *spelt = usual;
            }
        }
        keys.retain(|usual, spelt| usual != spelt);
        Spellings(keys)
    }
}
