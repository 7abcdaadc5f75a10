//! Every combination of the firing bindings' documents, made one at a time.

use super::{Firing, Holding, Offer, Port, blank, fill};
use levada_model::{Arg, Key, Meta, Place};
use serde_json::Value;
use std::collections::VecDeque;
use std::ops::Range;

pub struct Cross {
    /// Each firing binding with all that it has offered.
    axes: Vec<(usize, Vec<Offer>)>,
    /// An arrival adds a block of combinations: itself with all that the other axes held then.
    blocks: VecDeque<Vec<Range<usize>>>,
    /// How many of the first block have been made.
    made: usize,
}

impl Cross {
    pub fn new(ports: &[Port]) -> Self {
        let axes =
            (0..ports.len()).filter(|&binding| ports[binding].fires).map(|b| (b, Vec::new()));
        Self { axes: axes.collect(), blocks: VecDeque::new(), made: 0 }
    }

    pub fn receive(&mut self, binding: usize, offer: Offer) {
        let range = |(axis, offers): &(usize, Vec<Offer>)| match *axis == binding {
            true => offers.len()..offers.len() + 1,
            false => 0..offers.len(),
        };
        let block: Vec<_> = self.axes.iter().map(range).collect();
        if block.iter().all(|range| !range.is_empty()) {
            self.blocks.push_back(block);
        }
        if let Some((_, offers)) = self.axes.iter_mut().find(|(axis, _)| *axis == binding) {
            offers.push(offer);
        }
    }

    pub fn next_firing(&mut self, ports: &[Port], base: &Key) -> Option<Firing> {
        let block = self.blocks.front()?;
        // Counts through the block like an odometer.
        let mut rest = self.made;
        let mut chosen = Vec::with_capacity(block.len());
        for (range, (binding, offers)) in block.iter().zip(&self.axes).rev() {
            chosen.push((*binding, &offers[range.start + rest % range.len()]));
            rest /= range.len();
        }
        chosen.reverse();
        self.made += 1;
        if self.made == block.iter().fold(1_usize, |size, range| size.saturating_mul(range.len())) {
            self.blocks.pop_front();
            self.made = 0;
        }
        let own_key = |offer: &Offer| offer.key.after(base).unwrap_or_else(|| offer.key.clone());
        let key = chosen.iter().fold(base.clone(), |key, (_, offer)| key.join(&own_key(offer)));
        let label = |(binding, offer): &(usize, &Offer)| {
            let value = value_of(offer).unwrap_or_else(|| own_key(offer).as_str().into());
            (ports[*binding].name.clone(), value)
        };
        let meta = Meta::agreed(chosen.iter().map(|(_, offer)| &offer.meta))
            .with(&chosen.iter().map(label).collect());
        let holdings = chosen.iter().map(|(binding, offer)| (*binding, offer.holding.clone()));
        Some(fill(blank(ports, key, meta), ports, holdings))
    }
}

/// One of an input's `values` that is not text keeps its type, so that conditions can compare it.
fn value_of(offer: &Offer) -> Option<Value> {
    let Holding::Arg(Arg::Document(document)) = &offer.holding else { return None };
    match &document.content.place {
        Place::Inline(json) if document.is_value && document.extension == ".json" => {
            serde_json::from_slice(json).ok()
        }
        _ => None,
    }
}
