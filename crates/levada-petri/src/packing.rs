//! Markings as a few machine words. Each place has a field with a spare bit above it, so that one
//! subtraction tests all the places of a word, and one addition shows any that overflows.

use crate::Net;
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
struct Field {
    word: usize,
    shift: u32,
    bits: u32,
}

/// What a transition takes from one word, and gives to it.
#[derive(Clone, Copy, Default)]
struct Change {
    word: usize,
    spare: u64,
    takes: u64,
    gives: u64,
}

impl Change {
    fn is_possible(&self, marking: &[u64]) -> bool {
        ((marking[self.word] | self.spare) - self.takes) & self.spare == self.spare
    }
}

pub struct Rule {
    pub transition: u32,
    /// Most rules fail on this one, which is kept in line.
    first: Change,
    rest: Vec<Change>,
}

impl Rule {
    pub fn is_enabled(&self, marking: &[u64]) -> bool {
        self.first.is_possible(marking) && self.rest.iter().all(|it| it.is_possible(marking))
    }

    /// Returns whether all places still fit their fields.
    pub fn fire(&self, marking: &mut [u64]) -> bool {
        let mut apply = |change: &Change| {
            let word = &mut marking[change.word];
            *word = *word - change.takes + change.gives;
            *word & change.spare == 0
        };
        apply(&self.first) && self.rest.iter().all(apply)
    }
}

pub struct Packing {
    fields: Vec<Field>,
    /// For each word, its spare bits.
    spare: Vec<u64>,
}

impl Packing {
    /// The narrowest that holds the initial marking and the weight of every arc.
    pub fn narrowest(net: &Net) -> Self {
        let mut most: Vec<_> = net.places.iter().map(|place| place.tokens.max(1)).collect();
        for &(place, weight) in net.present().flat_map(|(_, t)| t.inputs.iter().chain(&t.outputs)) {
            most[place] = most[place].max(weight);
        }
        Self::with_widths(most.into_iter().map(|most| most.ilog2() + 1))
    }

    fn with_widths(widths: impl Iterator<Item = u32>) -> Self {
        let (mut fields, mut spare, mut shift) = (Vec::new(), vec![0], 0);
        for bits in widths {
            if shift + bits >= u64::BITS {
                spare.push(0);
                shift = 0;
            }
            let word = spare.len() - 1;
            spare[word] |= 1 << (shift + bits);
            fields.push(Field { word, shift, bits });
            shift += bits + 1;
        }
        Self { fields, spare }
    }

    /// Makes room after an overflow, unless the field has 32 bits. All the fields that are as
    /// narrow grow too, so that a search starts again only a few times.
    pub fn widened(&self, overflown: &[u64]) -> Option<Self> {
        let is_full = |field: &&Field| overflown[field.word] >> (field.shift + field.bits) & 1 == 1;
        let bits = self.fields.iter().filter(is_full).map(|field| field.bits).max()?;
        let wider = if bits < 4 { bits + 1 } else { (bits * 2).min(u32::BITS) };
        (wider > bits).then(|| Self::with_widths(self.fields.iter().map(|it| it.bits.max(wider))))
    }

    pub fn words(&self) -> usize {
        self.spare.len()
    }

    pub fn pack(&self, tokens: impl IntoIterator<Item = (usize, u32)>) -> Vec<u64> {
        let mut marking = vec![0; self.words()];
        for (place, tokens) in tokens {
            let Field { word, shift, .. } = self.fields[place];
            marking[word] |= u64::from(tokens) << shift;
        }
        marking
    }

    pub fn tokens(&self, marking: &[u64], place: usize) -> u64 {
        let Field { word, shift, bits } = self.fields[place];
        marking[word] >> shift & ((1 << bits) - 1)
    }

    /// Whether no place has fewer tokens in `marking` than in `other`.
    pub fn covers(&self, marking: &[u64], other: &[u64]) -> bool {
        let words = marking.iter().zip(other).zip(&self.spare);
        words.into_iter().all(|((own, other), &spare)| ((own | spare) - other) & spare == spare)
    }

    /// Those of the immediate transitions, or of the timed ones.
    pub fn rules(&self, net: &Net, immediate: bool) -> Vec<Rule> {
        let chosen = net.present().filter(|(_, transition)| transition.is_immediate == immediate);
        let rule = |(at, transition): (usize, &crate::Transition)| {
            let mut changes = BTreeMap::new();
            for (arcs, is_input) in [(&transition.inputs, true), (&transition.outputs, false)] {
                for &(place, weight) in arcs {
                    let Field { word, shift, .. } = self.fields[place];
                    let blank = Change { word, spare: self.spare[word], ..Change::default() };
                    let change = changes.entry(word).or_insert(blank);
                    let side = if is_input { &mut change.takes } else { &mut change.gives };
                    *side |= u64::from(weight) << shift;
                }
            }
            let mut rest: Vec<Change> = changes.into_values().collect();
            rest.sort_by_key(|change| change.takes != 0 && change.takes != change.gives);
            Rule { transition: at as u32, first: rest.pop().unwrap_or_default(), rest }
        };
        chosen.map(rule).collect()
    }
}
