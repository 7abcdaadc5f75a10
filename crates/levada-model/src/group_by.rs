//! The meta fields of a step's `by`.

use crate::Spellings;
use crate::meta::value_text;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;

/// Their values, joined by `/`, are the key of a group or of a stateful filter's instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum GroupBy {
    One(String),
    Several(Vec<String>),
    /// With one of `keys` for each field.
    Spelt {
        fields: Vec<String>,
        keys: Vec<Spellings>,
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
        match self {
            Self::Spelt { keys, .. } => keys[field].key_of(value),
            _ => value_text(value),
        }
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
