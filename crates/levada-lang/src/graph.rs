//! Directed graphs over the numbers below some count. `reads[n]` lists what `n` depends on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

fn readers(reads: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut readers = vec![Vec::new(); reads.len()];
    for (node, sources) in reads.iter().enumerate() {
        sources.iter().for_each(|&source| readers[source].push(node));
    }
    readers
}

/// All that `start` leads to and that was not yet `seen`, each after those that it leads to.
pub fn explore(edges: &[Vec<usize>], start: usize, seen: &mut [bool]) -> Vec<usize> {
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    if !std::mem::replace(&mut seen[start], true) {
        path.push((start, edges[start].iter()));
    }
    while let Some((node, rest)) = path.last_mut() {
        match rest.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
            Some(&next) => path.push((next, edges[next].iter())),
            None => {
                finished.push(*node);
                path.pop();
            }
        }
    }
    finished
}

/// Whether `node` is `source` or depends on it.
pub fn depends_on(reads: &[Vec<usize>], node: usize, source: usize) -> bool {
    explore(reads, node, &mut vec![false; reads.len()]).contains(&source)
}

/// The strongly connected components, each sorted, in the order of their first members.
pub fn components(reads: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut seen = vec![false; reads.len()];
    let finished: Vec<_> = (0..reads.len()).flat_map(|n| explore(reads, n, &mut seen)).collect();
    let readers = readers(reads);
    seen.fill(false);
    let found = finished.into_iter().rev().map(|node| explore(&readers, node, &mut seen));
    let mut components: Vec<_> = found.filter(|members| !members.is_empty()).collect();
    components.iter_mut().for_each(|members| members.sort_unstable());
    components.sort_unstable();
    components
}

/// Each node after those that it reads, and otherwise by number. What lies on a cycle or behind one
/// is left out.
pub fn stable_order(reads: &[Vec<usize>]) -> Vec<usize> {
    let readers = readers(reads);
    let mut waiting: Vec<_> = reads.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> =
        (0..reads.len()).filter(|&n| waiting[n] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &reader in &readers[node] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_component_is_what_depends_on_each_other(
            reads in prop::collection::vec(prop::collection::vec(0..8usize, 0..3), 8)
        ) {
            let components = components(&reads);
            prop_assert_eq!(components.concat().len(), 8);
            for (a, b) in (0..64).map(|n| (n / 8, n % 8)) {
                let together = components.iter().any(|c| c.contains(&a) && c.contains(&b));
                prop_assert_eq!(together, depends_on(&reads, a, b) && depends_on(&reads, b, a));
            }
        }
    }
}
