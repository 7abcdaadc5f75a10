//! A `lookup` binding: the document whose key is the value of a meta field.

use super::{Holding, no_field};
use crate::token::{Gap, Token};
use levada_model::packing::{PackedMap, Room};
use levada_model::{Key, Meta, Spellings};

pub struct Lookup {
    pub field: String,
    keys: Spellings,
    tokens: PackedMap<Token>,
}

impl Lookup {
    pub fn new(field: String, keys: Spellings, room: Room) -> Self {
        Self { field, keys, tokens: PackedMap::new(room) }
    }

    pub fn receive(&mut self, token: Token) {
        // Of merged streams, one may have skipped the key that another has.
        let earlier = self.tokens.remove(token.key()).filter(|_| token.gap().is_some());
        self.tokens.insert_new(token.key().clone(), earlier.unwrap_or(token));
    }

    /// `base` is the key of the frame. The error is the key that was not found.
    pub fn find(&self, base: &Key, meta: &Meta) -> Result<Holding, Key> {
        let Self { field, keys, tokens } = self;
        let Some(value) = meta.get(field) else {
            return Ok(Holding::Fault(no_field("lookup", field, meta)));
        };
        let key = Key::new(keys.key_of(value));
        if key.is_empty() {
            return Ok(Holding::Gap(Gap::Skipped));
        }
        let inner = base.join(&key);
        let hole_above = || {
            inner.prefixes().find_map(|prefix| tokens.get(&prefix).filter(|t| t.gap().is_some()))
        };
        let token = tokens.get(&inner).or_else(|| tokens.get(&key)).or_else(hole_above);
        token.map(Holding::from).ok_or(key)
    }
}
