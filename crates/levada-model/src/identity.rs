//! What a step is, for the purpose of reuse.

use crate::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Found by the worker before a run. Whatever a step is given, it depends on; whatever is left out
/// here, it must not be given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// All that every activation of the step depends on, under names that `why` can show:
    /// "command", "param threshold", "code filters.py:mask", "program convert". Never the step's
    /// name, its resources, a secret's value or the project's location.
    pub ingredients: BTreeMap<String, Digest>,
    pub sees_key: bool,
    pub sees_meta: MetaSight,
    /// One for each of the step's bindings.
    pub bindings: Vec<Sight>,
    /// One instance is fed many documents, in key order.
    pub stateful: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum MetaSight {
    #[default]
    Nothing,
    /// Each is looked up with [`crate::Meta::get_as_variable`].
    Fields(Vec<String>),
    Everything,
}

/// How much a step can see of the documents under one binding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sight {
    /// Their bytes and extensions.
    pub content: bool,
    pub key: bool,
    pub meta: bool,
}

impl Identity {
    pub fn signature(&self) -> Digest {
        let sight =
            serde_json::json!([self.sees_key, self.sees_meta, self.bindings, self.stateful]);
        let ingredients = self.ingredients.iter().flat_map(|(name, d)| [name.as_bytes(), &d.0]);
        Digest::of_parts(ingredients.chain([sight.to_string().as_bytes()]))
    }
}

/// Something that a step was seen to use while it ran, such as "file tables/a.csv" with its digest
/// or "package numpy" with its version. A record is reused only while its facts still hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub value: String,
}
