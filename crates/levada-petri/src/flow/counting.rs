//! Counts the markings of a small DAG's net without making them. A step with no parent left is either
//! done, or not yet, and then all below it wait. Parts that share no edge multiply.

use crate::dag::Dag;
use rustc_hash::FxHashMap;

const MOST_PARTS: usize = 20_000;

/// A set of steps.
type Steps = u128;

/// In how many ways a step that has started can be done, and not done.
#[derive(Clone, Copy)]
pub struct Ways {
    pub done: u64,
    pub otherwise: u64,
}

struct Counter<'a> {
    ways: &'a [Ways],
    neighbours: Vec<Steps>,
    /// Each step with its descendants.
    below: Vec<Steps>,
    known: FxHashMap<Steps, u64>,
}

/// `None` if the graph is too large or too tangled, or the count exceeds 64 bits.
pub fn count(dag: &Dag, ways: &[Ways]) -> Option<u64> {
    let unused = (Steps::BITS as usize).checked_sub(dag.len())?;
    let mut below: Vec<Steps> = (0..dag.len()).map(|step| 1 << step).collect();
    let mut neighbours = vec![0; dag.len()];
    for step in (0..dag.len()).rev() {
        for parent in dag.parents(step as u32).iter().map(|&parent| parent as usize) {
            below[parent] |= below[step];
            neighbours[parent] |= 1 << step;
            neighbours[step] |= 1 << parent;
        }
    }
    let all = Steps::MAX.checked_shr(unused as u32).unwrap_or(0);
    Counter { ways, neighbours, below, known: FxHashMap::default() }.count(all)
}

impl Counter<'_> {
    fn count(&mut self, steps: Steps) -> Option<u64> {
        if steps == 0 {
            return Some(1);
        }
        let first = steps.trailing_zeros() as usize;
        let part = self.connected(first, steps);
        if !self.known.contains_key(&part) {
            (self.known.len() < MOST_PARTS).then_some(())?;
            let Ways { done, otherwise } = self.ways[first];
            let if_done = self.count(part & !(1 << first))?.checked_mul(done)?;
            let if_not = self.count(part & !self.below[first])?.checked_mul(otherwise)?;
            self.known.insert(part, if_done.checked_add(if_not)?);
        }
        self.known[&part].checked_mul(self.count(steps & !part)?)
    }

    fn connected(&self, start: usize, among: Steps) -> Steps {
        let (mut part, mut fresh): (Steps, Steps) = (0, 1 << start);
        while fresh != 0 {
            let step = fresh.trailing_zeros() as usize;
            part |= 1 << step;
            fresh = (fresh | self.neighbours[step]) & among & !part;
        }
        part
    }
}
