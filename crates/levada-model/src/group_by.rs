//! The meta fields of a step's `by`.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Their values, joined by `/`, are the key of a group or of a stateful filter's instance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum GroupBy {
    One(String),
    Several(Vec<String>),
}

impl GroupBy {
    pub fn fields(&self) -> &[String] {
        match self {
            Self::One(field) => std::slice::from_ref(field),
            Self::Several(fields) => fields,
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
