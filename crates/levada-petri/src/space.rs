//! The reachable markings and the firings between them, found breadth first.

use crate::packing::{Packing, Rule};
use crate::{Net, Sequence};

/// A net with many places or transitions reaches the limit sooner: each marking of the limit
/// allows so many words of memory, and so many tests of a transition.
const WORDS_PER_MARKING: usize = 24;
const TESTS_PER_MARKING: usize = 400;
/// Keeps the numbers of markings and firings within 32 bits.
const HIGHEST_LIMIT: usize = 150_000_000;
/// An unbounded net shows it again and again, so after the first markings a sample is tested.
const PUMP_SAMPLE: usize = 64;
const LONGEST_PUMP: usize = 4096;

#[derive(Clone, Copy)]
pub struct Firing {
    /// The marking at the other end.
    pub marking: u32,
    pub transition: u32,
}

/// Markings are numbered in the order found, the initial one 0. Where a limit stopped the search,
/// the last ones are the *frontier*: their firings are not known.
pub struct Space {
    packing: Packing,
    words: Vec<u64>,
    starts: Vec<u32>,
    firings: Vec<Firing>,
    /// How each marking was first reached.
    origins: Vec<Firing>,
    /// A marking, and a later one on the same path that has more tokens and nowhere fewer.
    pub pump: Option<(usize, usize)>,
}

impl Space {
    /// Stops past `limit` markings, or past `if_unbounded` once the net is known to be so.
    pub fn explore(net: &Net, limit: usize, if_unbounded: usize) -> Self {
        let mut packing = Packing::narrowest(net);
        loop {
            let words = packing.pack(net.places.iter().map(|place| place.tokens).enumerate());
            let origins = vec![Firing { marking: 0, transition: 0 }];
            let mut space =
                Self { packing, words, starts: vec![0], firings: Vec::new(), origins, pump: None };
            let overflown = space.search(net, limit.min(HIGHEST_LIMIT), if_unbounded).err();
            match overflown.and_then(|marking| space.packing.widened(&marking)) {
                Some(wider) => packing = wider,
                None => return space,
            }
        }
    }

    /// The error is a marking that does not fit the packing.
    fn search(&mut self, net: &Net, mut limit: usize, if_unbounded: usize) -> Result<(), Vec<u64>> {
        let classes = [true, false].map(|immediate| self.packing.rules(net, immediate));
        let allowance = limit.max(100_000);
        let most_expanded = allowance * TESTS_PER_MARKING / net.present().count().max(1);
        let seeks_pump = net.is_monotone();
        let mut index = Index::of(self, 1024);
        let (mut marking, mut next) = (self.words.clone(), self.words.clone());
        let mut enabled: Vec<&Rule> = Vec::new();
        while !self.is_complete()
            && self.len() <= limit.max(1)
            && self.expanded() <= most_expanded
            && self.words.len() + self.firings.len() <= allowance * WORDS_PER_MARKING
        {
            let from = self.expanded();
            marking.copy_from_slice(self.marking(from));
            enabled.clear();
            for rules in &classes {
                if enabled.is_empty() {
                    enabled.extend(rules.iter().filter(|rule| rule.is_enabled(&marking)));
                }
            }
            for &rule in &enabled {
                next.copy_from_slice(&marking);
                if !rule.fire(&mut next) {
                    return Err(next);
                }
                let origin = Firing { marking: from as u32, transition: rule.transition };
                let to = index.find_or_add(self, &next, origin);
                self.firings.push(Firing { marking: to, ..origin });
            }
            self.starts.push(self.firings.len() as u32);
            let is_sampled = from < PUMP_SAMPLE * PUMP_SAMPLE || from.is_multiple_of(PUMP_SAMPLE);
            if seeks_pump && is_sampled && self.pump.is_none() {
                self.pump = self.covered_by(from).map(|earlier| (earlier, from));
                limit = if self.pump.is_some() { limit.min(if_unbounded) } else { limit };
            }
        }
        Ok(())
    }

    fn covered_by(&self, at: usize) -> Option<usize> {
        let mut earlier = self.ancestry(at).skip(1).take(LONGEST_PUMP);
        earlier.find(|&other| self.packing.covers(self.marking(at), self.marking(other)))
    }

    /// From this marking back to the initial one.
    fn ancestry(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| (at > 0).then(|| self.origins[at].marking as usize))
    }

    /// A shortest way to this marking.
    pub fn sequence_to(&self, at: usize) -> Sequence {
        let later = self.ancestry(at).filter(|&at| at > 0);
        let mut sequence: Vec<_> = later.map(|at| self.last_fired(at)).collect();
        sequence.reverse();
        sequence
    }

    /// The end of that way, for any marking but the initial one.
    pub fn last_fired(&self, at: usize) -> usize {
        self.origins[at].transition as usize
    }

    pub fn len(&self) -> usize {
        self.origins.len()
    }

    /// The markings below this number are not on the frontier.
    pub fn expanded(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn is_complete(&self) -> bool {
        self.expanded() == self.len()
    }

    pub fn firing_count(&self) -> usize {
        self.firings.len()
    }

    /// For a marking that is not on the frontier.
    pub fn firings(&self, at: usize) -> &[Firing] {
        &self.firings[self.starts[at] as usize..self.starts[at + 1] as usize]
    }

    pub fn dead(&self) -> impl Iterator<Item = usize> {
        (0..self.expanded()).filter(|&at| self.firings(at).is_empty())
    }

    /// Whether it is left at once, by an immediate transition.
    pub fn is_vanishing(&self, net: &Net, at: usize) -> bool {
        self.firings(at)
            .first()
            .is_some_and(|it| net.transitions[it.transition as usize].is_immediate)
    }

    fn marking(&self, at: usize) -> &[u64] {
        let words = self.packing.words();
        &self.words[at * words..][..words]
    }

    pub fn tokens(&self, at: usize, place: usize) -> u64 {
        self.packing.tokens(self.marking(at), place)
    }

    pub fn has(&self, at: usize, arcs: &[(usize, u32)]) -> bool {
        arcs.iter().all(|&(place, weight)| self.tokens(at, place) >= weight.into())
    }
}

/// A hash table of markings' numbers, with linear probing.
struct Index {
    slots: Vec<u32>,
}

const EMPTY: u32 = u32::MAX;

impl Index {
    fn of(space: &Space, size: usize) -> Self {
        let mut index = Self { slots: vec![EMPTY; size] };
        for at in 0..space.len() {
            let slot = index.probe(space.marking(at), |_| false);
            index.slots[slot] = at as u32;
        }
        index
    }

    fn probe(&self, marking: &[u64], is_it: impl Fn(usize) -> bool) -> usize {
        let hash = marking.iter().fold(0_u64, |hash, &word| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        });
        let bits = self.slots.len().ilog2();
        let mut slot = (hash.wrapping_mul(0xd6e8_feb8_6659_fd93) >> (64 - bits)) as usize;
        while self.slots[slot] != EMPTY && !is_it(self.slots[slot] as usize) {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn find_or_add(&mut self, space: &mut Space, marking: &[u64], origin: Firing) -> u32 {
        // Word by word, as a call of `memcmp` costs more than comparing one or two.
        let slot =
            self.probe(marking, |at| space.marking(at).iter().zip(marking).all(|(a, b)| a == b));
        if self.slots[slot] != EMPTY {
            return self.slots[slot];
        }
        let number = space.len() as u32;
        self.slots[slot] = number;
        space.words.extend_from_slice(marking);
        space.origins.push(origin);
        if space.len() * 2 > self.slots.len() {
            *self = Self::of(space, self.slots.len() * 4);
        }
        number
    }
}
