//! Several streams under one `each` or `cross` binding.

use super::{Offer, Port};
use crate::token::{Gap, Token};
use levada_model::Key;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Merge {
    seen: FxHashSet<Key>,
    /// Held back, since another stream may have the document that one skipped.
    holes: FxHashMap<Key, Vec<Token>>,
}

impl Merge {
    pub fn receive(&mut self, token: Token, port: &Port) -> Option<Offer> {
        let key = token.key().clone();
        match token.gap() {
            Some(Gap::Skipped) if self.seen.contains(&key) => None,
            Some(_) => {
                self.holes.entry(key).or_default().push(token);
                None
            }
            None if self.seen.insert(key.clone()) => {
                if let Some(mut holes) = self.holes.remove(&key) {
                    holes.retain(|hole| hole.gap() != Some(&Gap::Skipped));
                    self.holes.extend((!holes.is_empty()).then_some((key, holes)));
                }
                Some(token.into())
            }
            None => Some(Offer { holding: port.repeated_key(&key), ..token.into() }),
        }
    }

    pub fn close(self) -> Vec<Offer> {
        let common = |holes: Vec<Token>| Token::common_hole(&holes.iter().collect::<Vec<_>>());
        let mut offers: Vec<_> =
            self.holes.into_values().filter_map(common).map(Offer::from).collect();
        offers.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        offers
    }
}
