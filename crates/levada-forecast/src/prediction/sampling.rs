//! Choosing the few inputs that are run to learn from.

use levada_core::Item;
use levada_model::plan::{Mode, Producer, Sample};
use levada_model::{InputId, Key, Plan, StreamId};
use std::collections::{BTreeMap, BTreeSet};

/// Sizes that differ by less than this share tell nothing apart.
const ALIKE: f64 = 0.01;

/// Two samples, the first half of the second. Steps that gather so are seen at two sizes.
pub fn samples(plan: &Plan, inputs: &[Vec<Item>], count: usize) -> [Sample; 2] {
    let whole = references(plan);
    let mut inputs: Vec<_> = (plan.input_ids().zip(inputs))
        .filter(|(input, _)| !whole.contains(input))
        .map(|(input, items)| (input, sizes(items)))
        .collect();
    inputs.sort_by_key(|(_, sizes)| std::cmp::Reverse(sizes.values().sum::<u64>()));
    let mut bindings = plan.steps.iter().flat_map(|step| &step.bindings);
    let wants_neighbours = bindings.any(|binding| matches!(binding.mode, Mode::Lookup { .. }));

    let mut chosen = Vec::<Vec<Key>>::new();
    for (at, (_, sizes)) in inputs.iter().enumerate() {
        // Inputs that are joined must keep the same keys.
        let shares_keys = |other: &usize| {
            2 * inputs[*other].1.keys().filter(|key| sizes.contains_key(*key)).count() > sizes.len()
        };
        let joined = (0..at).find(shares_keys).map(|other| chosen[other].clone());
        chosen.push(joined.unwrap_or_else(|| choose(sizes, count, wants_neighbours)));
    }
    [2, 1].map(|stride| {
        let keys = chosen.iter().map(|keys| keys.iter().step_by(stride).cloned().collect());
        inputs.iter().map(|(input, _)| plan[*input].name.clone()).zip(keys).collect()
    })
}

fn sizes(items: &[Item]) -> BTreeMap<&Key, u64> {
    let mut sizes = BTreeMap::new();
    for item in items {
        if let Item::Document(document) = item {
            *sizes.entry(&document.key).or_default() += document.content.size;
        }
    }
    sizes
}

/// The middle one of each of so many equal shares by size, the smallest first.
fn choose(sizes: &BTreeMap<&Key, u64>, count: usize, wants_neighbours: bool) -> Vec<Key> {
    let mut ranked: Vec<_> = sizes.iter().map(|(&key, &size)| (size as f64, key)).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (all, count) = (ranked.len(), count.min(ranked.len()));
    // Documents that refer to one another, as overlapping tiles do, tend to be close in key order.
    if wants_neighbours && ranked.iter().all(|it| it.0 <= ranked[0].0 * (1.0 + ALIKE)) {
        return sizes.keys().skip((all - count) / 2).take(count).map(|&key| key.clone()).collect();
    }
    (0..count).map(|at| ranked[(2 * at + 1) * all / (2 * count)].1.clone()).collect()
}

/// The inputs that some step takes whole beside its firing documents. With a part of one of them,
/// the step would fail or do work that the real run cannot reuse.
fn references(plan: &Plan) -> BTreeSet<InputId> {
    let mut origins = vec![BTreeSet::new(); plan.streams.len()];
    for stream in plan.stream_ids() {
        if let Producer::Input(input) = plan[stream].producer {
            origins[stream.index()].insert(input);
        }
    }
    let mut whole = BTreeSet::new();
    for id in plan.step_ids() {
        let step = &plan[id];
        let of = |fires: bool| -> BTreeSet<InputId> {
            let bindings = step.bindings.iter().filter(|it| it.mode.fires() == fires);
            let streams = bindings.flat_map(|binding| &binding.streams);
            streams.flat_map(|stream| origins[stream.index()].iter().copied()).collect()
        };
        let (firing, others) = (of(true), of(false));
        if !firing.is_empty() && step.caller.is_none() {
            whole.extend(others.difference(&firing));
        }
        let is_own = |stream: &StreamId| plan.producer_of(*stream) == Some(id);
        for stream in plan.stream_ids().filter(is_own) {
            origins[stream.index()] = if firing.is_empty() { &others } else { &firing }.clone();
        }
    }
    whole
}
