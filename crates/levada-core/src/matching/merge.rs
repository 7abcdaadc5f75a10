//! Several streams under one `each` or `cross` binding.

use super::{Offer, Port};
use crate::token::{Gap, Token};
use levada_model::Key;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Merge {
    seen: FxHashSet<Key>,
    /// Held back, since another stream may have the document that one skipped.
    holes: FxHashMap<Key, Token>,
}

impl Merge {
    pub fn receive(&mut self, token: Token, port: &Port) -> Option<Offer> {
        let key = token.key().clone();
        match token.gap() {
            Some(Gap::Skipped) if self.seen.contains(&key) || self.holes.contains_key(&key) => None,
            Some(_) => {
                self.holes.insert(key, token);
                None
            }
            None if self.seen.insert(key.clone()) => {
                if self.holes.get(&key).is_some_and(|hole| hole.gap() == Some(&Gap::Skipped)) {
                    self.holes.remove(&key);
                }
                Some(token.into())
            }
            None => Some(Offer { holding: port.repeated_key(&key), ..token.into() }),
        }
    }

    pub fn close(self) -> Vec<Offer> {
        let mut offers: Vec<Offer> = self.holes.into_values().map(Offer::from).collect();
        offers.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        offers
    }
}
