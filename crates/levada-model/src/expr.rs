//! The conditions of `when`, `until` and `where`.

use crate::plan::Params;
use crate::{Key, Meta};
use serde::{Deserialize, Serialize};

/// Serialises as its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr(String);

/// What a condition can see.
pub struct Scope<'a> {
    pub key: &'a Key,
    pub meta: &'a Meta,
    pub params: &'a Params,
    /// The step's input of that name, if it has one.
    pub input: &'a dyn Fn(&str) -> Option<&'a crate::Arg>,
}

impl Expr {
    pub fn text(&self) -> &str {
        &self.0
    }

    /// The error says, for people, why there is no answer.
    pub fn holds(&self, _scope: &Scope) -> Result<bool, String> {
        todo!()
    }
}
