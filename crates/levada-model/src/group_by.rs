//! The meta fields of a step's `by`.

use crate::StepId;
use crate::meta::value_text;
use crate::plan::{Mode, Plan, Producer, Source};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

/// Their values, joined by `/`, are the key of a group or of a stateful filter's instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum GroupBy {
    One(String),
    Several(Vec<String>),
    /// For each field, the numbers whose keys are not their usual text, as `1e-3` is not `0.001`.
    Spelt {
        fields: Vec<String>,
        keys: Vec<BTreeMap<String, String>>,
    },
}

impl GroupBy {
    pub fn fields(&self) -> &[String] {
        match self {
            Self::One(field) => std::slice::from_ref(field),
            Self::Several(fields) | Self::Spelt { fields, .. } => fields,
        }
    }

    /// The part of a key for this value of the field at that position.
    pub fn key_part<'a>(&'a self, field: usize, value: &'a Value) -> Cow<'a, str> {
        let text = value_text(value);
        let Self::Spelt { keys, .. } = self else { return text };
        keys.get(field)
            .and_then(|keys| keys.get(&*text))
            .filter(|_| value.is_number())
            .map_or(text, Into::into)
    }
}

impl Plan {
    /// Gives each group the key that its value has in the input that was crossed, so that they join.
    pub fn spell_groups(&mut self) {
        for step in self.step_ids() {
            let Some(by) = &self[step].by else { continue };
            let fields = by.fields().to_owned();
            let keys = Vec::from_iter(fields.iter().map(|field| self.unusual_keys(step, field)));
            if !keys.iter().all(BTreeMap::is_empty) {
                self.steps[step.index()].by = Some(GroupBy::Spelt { fields, keys });
            }
        }
    }

    fn unusual_keys(&self, step: StepId, field: &str) -> BTreeMap<String, String> {
        let steps = self.steps_before(step).into_iter().chain([step]);
        let bindings = steps.flat_map(|step| &self[step].bindings);
        let crossed = bindings.filter(|it| it.mode == Mode::Cross && it.name == field);
        let mut keys = BTreeMap::new();
        for &stream in crossed.flat_map(|binding| &binding.streams) {
            if let Producer::Input(input) = self[stream].producer
                && let Source::Values(values) = &self[input].source
            {
                for (key, value) in values {
                    let usual = value_text(value).into_owned();
                    let spelt = keys.entry(usual.clone()).or_insert_with(|| key.clone());
                    // Of two spellings, neither has the better claim.
                    if spelt != key {
                        *spelt = usual;
                    }
                }
            }
        }
        keys.retain(|usual, spelt| usual != spelt);
        keys
    }
}

impl Default for GroupBy {
    fn default() -> Self {
        Self::Several(Vec::new())
    }
}

impl From<&str> for GroupBy {
    fn from(field: &str) -> Self {
        Self::One(field.into())
    }
}

impl fmt::Display for GroupBy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.fields().join(", "))
    }
}
