//! The AND-join: one firing for each key, once all firing bindings have it.

use super::{Firing, Holding, Offer, Port, blank, fill};
use crate::token::Gap;
use levada_model::packing::{Ordered, Packable, PackedMap, Packer, Room, Sorter, Unpacker};
use levada_model::{Key, Meta};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cmp::Ordering;
use std::collections::BTreeMap;

/// What the bindings have offered for one key, in order of arrival.
type Parts = SmallVec<[Part; 1]>;

#[derive(Clone)]
struct Part {
    binding: usize,
    meta: Meta,
    holding: Holding,
}

#[derive(Clone, Default)]
struct Waiting(Parts);

#[derive(Clone)]
struct Leftover(Key, Parts);

pub struct Join {
    skip_unmatched: bool,
    waiting: PackedMap<Waiting>,
    room: Room,
}

impl Join {
    pub fn new(skip_unmatched: bool, room: &Room) -> Self {
        Self { skip_unmatched, waiting: PackedMap::new(room.clone()), room: room.clone() }
    }

    pub fn receive(&mut self, binding: usize, offer: Offer, ports: &[Port]) -> Option<Firing> {
        let Offer { key, meta, holding } = offer;
        let Waiting(mut parts) = self.waiting.remove(&key).unwrap_or_default();
        parts.push(Part { binding, meta, holding });
        if absent(ports, &parts).next().is_none() {
            return Some(combine(key, parts, ports));
        }
        self.waiting.insert_new(key, Waiting(parts));
        None
    }

    /// Settles the keys that some binding never had.
    pub fn close(&mut self, ports: &[Port], mut fire: impl FnMut(Firing)) {
        let waiting = std::mem::replace(&mut self.waiting, PackedMap::new(self.room.clone()));
        let mut leftovers = Sorter::new(self.room.clone());
        // A step that would have fanned out leaves one hole for all the keys below its own.
        let mut holes = FxHashMap::default();
        for (key, Waiting(parts)) in waiting.into_entries() {
            for part in &parts {
                if let Holding::Gap(gap) = &part.holding {
                    holes.insert((part.binding, key.clone()), gap.clone());
                }
            }
            leftovers.push(Leftover(key, parts));
        }
        let leftovers = leftovers.into_pile();
        let holes_above = |Leftover(key, parts): &Leftover| {
            let above = |binding| key.prefixes().find_map(|it| holes.get_key_value(&(binding, it)));
            Vec::from_iter(absent(ports, parts).filter(|_| !holes.is_empty()).filter_map(above))
        };
        let mut covering = FxHashSet::default();
        for leftover in leftovers.iter().take_while(|_| !holes.is_empty()) {
            covering.extend(holes_above(&leftover).into_iter().map(|((_, prefix), _)| prefix));
        }
        let mut unmatched = BTreeMap::<_, Vec<_>>::new();
        for leftover in leftovers {
            let (above, Leftover(key, mut parts)) = (holes_above(&leftover), leftover);
            for (&(binding, _), gap) in above {
                let holding = Holding::Gap(gap.clone());
                parts.push(Part { binding, meta: Meta::default(), holding });
            }
            let lacking = absent(ports, &parts).find(|&binding| !ports[binding].optional);
            match (combine(key, parts, ports), lacking) {
                (Firing::Gap(call, Gap::Skipped), _) if covering.contains(&call.key) => {}
                (Firing::Call(call), Some(_)) if self.skip_unmatched => {
                    fire(Firing::Gap(call, Gap::Skipped));
                }
                (Firing::Call(call), Some(_)) if has_no_document(&call) => {}
                (Firing::Call(call), Some(binding)) => {
                    unmatched.entry(binding).or_default().push(call)
                }
                (firing, _) => fire(firing),
            }
        }
        unmatched.into_iter().for_each(|(binding, calls)| fire(Firing::Unmatched(binding, calls)));
    }
}

fn has_no_document(call: &levada_model::Activation) -> bool {
    call.documents().next().is_none()
}

/// The firing bindings that have offered nothing.
fn absent(ports: &[Port], parts: &Parts) -> impl Iterator<Item = usize> {
    (0..ports.len()).filter(move |&binding| {
        ports[binding].fires && parts.iter().all(|part| part.binding != binding)
    })
}

fn combine(key: Key, parts: Parts, ports: &[Port]) -> Firing {
    let meta = Meta::agreed(parts.iter().map(|part| &part.meta));
    fill(blank(ports, key, meta), ports, parts.into_iter().map(|it| (it.binding, it.holding)))
}

impl Ordered for Leftover {
    fn order(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl Packable for Leftover {
    fn pack(&self, packer: &mut Packer) {
        self.0.pack(packer);
        packer.put_all(&self.1);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Self(unpacker.item(), unpacker.take_all())
    }
}

impl Packable for Waiting {
    fn pack(&self, packer: &mut Packer) {
        packer.put_all(&self.0);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Self(unpacker.take_all())
    }
}

impl Packable for Part {
    fn pack(&self, packer: &mut Packer) {
        packer.put(&self.binding);
        self.meta.pack(packer);
        self.holding.pack(packer);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Self { binding: unpacker.take(), meta: unpacker.item(), holding: unpacker.item() }
    }
}
