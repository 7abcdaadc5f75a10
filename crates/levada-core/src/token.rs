//! What travels along a stream.

use levada_model::{Document, Key, Meta, StepId};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum Signal {
    Token(Token),
    /// No more will come, in this round.
    Close,
}

#[derive(Clone, Debug)]
pub enum Token {
    Document(Arc<Document>),
    Hole(Arc<Hole>),
}

/// Stands where a document would have been, and for all keys that would have extended its key.
#[derive(Clone, Debug)]
pub struct Hole {
    pub key: Key,
    pub meta: Meta,
    pub gap: Gap,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    Skipped,
    /// Because these steps failed.
    Failed(Culprits),
    /// The key left its loop in an earlier round. Nothing is counted or journalled for it.
    Left,
}

pub type Culprits = SmallVec<[StepId; 2]>;

pub fn add_culprits(known: &mut Culprits, more: &[StepId]) {
    for step in more {
        if !known.contains(step) {
            known.push(*step);
        }
    }
}

impl Gap {
    pub fn failed(step: StepId) -> Self {
        Gap::Failed(smallvec![step])
    }

    /// Why something is missing that needed both.
    pub fn and(self, other: &Gap) -> Gap {
        match (self, other) {
            (Gap::Left, _) | (_, Gap::Left) => Gap::Left,
            (Gap::Failed(mut culprits), Gap::Failed(more)) => {
                add_culprits(&mut culprits, more);
                Gap::Failed(culprits)
            }
            (Gap::Skipped, other) => other.clone(),
            (failed, Gap::Skipped) => failed,
        }
    }
}

/// Adds a reason to those that are known, if any.
pub fn widen(known: &mut Option<Gap>, gap: &Gap) {
    *known = Some(known.take().unwrap_or(Gap::Skipped).and(gap));
}

impl Hole {
    pub fn skip(key: Key, meta: Meta) -> Self {
        Self { key, meta, gap: Gap::Skipped }
    }
}

impl From<Hole> for Token {
    fn from(hole: Hole) -> Self {
        Token::Hole(Arc::new(hole))
    }
}

impl Token {
    pub fn key(&self) -> &Key {
        match self {
            Token::Document(document) => &document.key,
            Token::Hole(hole) => &hole.key,
        }
    }

    pub fn meta(&self) -> &Meta {
        match self {
            Token::Document(document) => &document.meta,
            Token::Hole(hole) => &hole.meta,
        }
    }

    pub fn gap(&self) -> Option<&Gap> {
        match self {
            Token::Document(_) => None,
            Token::Hole(hole) => Some(&hole.gap),
        }
    }

    /// One hole for several streams' holes of one key, the same in whatever order they came.
    pub fn common_hole(holes: &[&Token]) -> Option<Token> {
        let key = holes.first()?.key().clone();
        let meta = Meta::agreed(holes.iter().map(|hole| hole.meta()));
        let gap = holes.iter().filter_map(|hole| hole.gap()).fold(Gap::Skipped, Gap::and);
        Some(Hole { key, meta, gap }.into())
    }

    /// What later rounds of a loop see of this key.
    pub fn as_left(&self) -> Token {
        Hole { key: self.key().clone(), meta: self.meta().clone(), gap: Gap::Left }.into()
    }
}
