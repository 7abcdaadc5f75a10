//! The meta fields of a step's `by`.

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

    /// Gives a group the key that its value has in the input that was crossed, so that they join.
    pub fn spelt_as_in(self, plan: &Plan) -> Self {
        let keys = Vec::from_iter(self.fields().iter().map(|field| unusual_keys(field, plan)));
        match keys.iter().all(BTreeMap::is_empty) {
            true => self,
            false => Self::Spelt { fields: self.fields().to_owned(), keys },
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

fn unusual_keys(field: &str, plan: &Plan) -> BTreeMap<String, String> {
    let bindings = plan.steps.iter().flat_map(|step| &step.bindings);
    let crossed = bindings.filter(|binding| binding.mode == Mode::Cross && binding.name == field);
    let mut keys = BTreeMap::new();
    for &stream in crossed.flat_map(|binding| &binding.streams) {
        if let Producer::Input(input) = plan[stream].producer
            && let Source::Values(values) = &plan[input].source
        {
            let texts = values.iter().map(|(key, value)| (value_text(value), key));
            let unusual = texts.filter(|(text, key)| text != *key);
            keys.extend(unusual.map(|(text, key)| (text.into(), key.clone())));
        }
    }
    keys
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
