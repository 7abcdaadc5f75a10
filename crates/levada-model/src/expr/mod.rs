//! The conditions of `when`, `until` and `where`.
//!
//! They read like Python, but nothing is converted silently: a sheet's cell `"10"` is not compared
//! with the number 9, and only a Boolean is true or false.

mod claims;
mod eval;
mod lex;
mod operand;
mod parse;
#[cfg(test)]
mod tests;

pub use claims::{About, Claim};

use crate::plan::Params;
use crate::{Key, Meta};
use parse::Term;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// Serialises as its text.
#[derive(Clone)]
pub struct Expr {
    text: String,
    term: Arc<Term>,
}

/// What a condition can see.
pub struct Scope<'a> {
    pub key: &'a Key,
    pub meta: &'a Meta,
    pub params: &'a Params,
    /// The step's input of that name, if it has one.
    pub input: &'a dyn Fn(&str) -> Option<&'a crate::Arg>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SyntaxError {
    pub message: String,
    /// In bytes of the text.
    pub range: Range<usize>,
}

/// A name in a condition that can be checked before anything runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mention<'a> {
    Input(&'a str),
    /// What follows an input's name and a dot.
    InputField(&'a str),
    Param(&'a str),
}

impl Mention<'_> {
    pub const INPUT_FIELDS: [&'static str; 3] = ["key", "meta", "size"];
}

impl Expr {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Ok(Self { term: Arc::new(parse::parse(text)?), text: text.into() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each with its place in the text.
    pub fn mentions(&self) -> Vec<(Mention<'_>, Range<usize>)> {
        let mut found = Vec::new();
        self.term.find_mentions(&mut found);
        found
    }

    /// The error says, for people, why there is no answer.
    pub fn holds(&self, scope: &Scope) -> Result<bool, String> {
        eval::Evaluator { text: &self.text, scope }.truth(&self.term)
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Expr").field(&self.text).finish()
    }
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(|e| de::Error::custom(e.message))
    }
}
