//! The AND-join: one firing for each key, once all firing bindings have it.

use super::{Firing, Holding, Offer, Port, blank, fill};
use crate::token::Gap;
use levada_model::{Key, Meta};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

/// What the bindings have offered for one key, in order of arrival.
type Parts = SmallVec<[(usize, Meta, Holding); 1]>;

pub struct Join {
    skip_unmatched: bool,
    waiting: FxHashMap<Key, Parts>,
}

impl Join {
    pub fn new(skip_unmatched: bool) -> Self {
        Self { skip_unmatched, waiting: FxHashMap::default() }
    }

    pub fn receive(&mut self, binding: usize, offer: Offer, ports: &[Port]) -> Option<Firing> {
        let part = (binding, offer.meta, offer.holding);
        let mut waiting = match self.waiting.entry(offer.key) {
            Entry::Occupied(waiting) => waiting,
            Entry::Vacant(new) => new.insert_entry(Parts::new()),
        };
        waiting.get_mut().push(part);
        if absent(ports, waiting.get()).next().is_some() {
            return None;
        }
        let (key, parts) = waiting.remove_entry();
        Some(combine(key, parts, ports))
    }

    /// Settles the keys that some binding never had.
    pub fn close(&mut self, ports: &[Port]) -> Vec<Firing> {
        let mut leftovers: Vec<_> = std::mem::take(&mut self.waiting).into_iter().collect();
        leftovers.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        // A step that would have fanned out leaves one hole for all the keys below its own.
        let mut holes = FxHashMap::default();
        for (key, parts) in &leftovers {
            for (binding, _, holding) in parts {
                if let Holding::Gap(gap) = holding {
                    holes.insert((*binding, key.clone()), gap.clone());
                }
            }
        }
        let mut covering = FxHashSet::default();
        for (key, parts) in &mut leftovers {
            for binding in absent(ports, parts).collect::<Vec<_>>() {
                let above =
                    key.prefixes().find_map(|prefix| holes.get_key_value(&(binding, prefix)));
                if let Some(((_, prefix), gap)) = above {
                    covering.insert(prefix.clone());
                    parts.push((binding, Meta::default(), Holding::Gap(gap.clone())));
                }
            }
        }
        let (mut firings, mut unmatched) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (key, parts) in leftovers {
            let lacking = absent(ports, &parts).find(|&binding| !ports[binding].optional);
            match (combine(key, parts, ports), lacking) {
                (Firing::Gap(call, Gap::Skipped), _) if covering.contains(&call.key) => {}
                (Firing::Call(call), Some(_)) if self.skip_unmatched => {
                    firings.push(Firing::Gap(call, Gap::Skipped));
                }
                (Firing::Call(call), Some(_)) if has_no_document(&call) => {}
                (Firing::Call(call), Some(binding)) => {
                    unmatched.entry(binding).or_default().push(call)
                }
                (firing, _) => firings.push(firing),
            }
        }
        firings.extend(
            unmatched.into_iter().map(|(binding, calls)| Firing::Unmatched(binding, calls)),
        );
        firings
    }
}

fn has_no_document(call: &levada_model::Activation) -> bool {
    call.args.iter().all(|arg| arg.documents().is_empty())
}

/// The firing bindings that have offered nothing.
fn absent(ports: &[Port], parts: &Parts) -> impl Iterator<Item = usize> {
    (0..ports.len())
        .filter(move |&binding| ports[binding].fires && parts.iter().all(|part| part.0 != binding))
}

fn combine(key: Key, parts: Parts, ports: &[Port]) -> Firing {
    let meta = Meta::agreed(parts.iter().map(|(_, meta, _)| meta));
    fill(
        blank(ports, key, meta),
        ports,
        parts.into_iter().map(|(binding, _, holding)| (binding, holding)),
    )
}
