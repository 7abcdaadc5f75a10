//! Karp and Miller's finite picture of an unbounded net. Every reachable marking equals one of its
//! nodes, except in the places where the node has "any number".

use crate::Net;
use crate::net::covers;
use rustc_hash::FxHashSet;

const ANY: u64 = u64::MAX;
/// In places compared or copied.
const WORK: usize = 200_000_000;
const MOST_WORDS: usize = 10_000_000;

pub struct Cover<'a> {
    net: &'a Net,
    nodes: Vec<Vec<u64>>,
}

impl<'a> Cover<'a> {
    /// `None` if it is too large, or the net has immediate transitions.
    pub fn of(net: &'a Net) -> Option<Self> {
        net.is_monotone().then(|| Self::from(net, net.initial_marking(), &mut { WORK }))?
    }

    fn from(net: &'a Net, start: Vec<u64>, work: &mut usize) -> Option<Self> {
        let mut seen = FxHashSet::from_iter([start.clone()]);
        let (mut nodes, mut parents, mut waiting) = (vec![start], vec![None], vec![0]);
        while let Some(at) = waiting.pop() {
            *work = work.checked_sub(net.transitions.len())?;
            for (_, transition) in net.present() {
                if !covers(&nodes[at], &transition.inputs) {
                    continue;
                }
                let mut next = nodes[at].clone();
                for (arcs, sign) in [(&transition.inputs, -1), (&transition.outputs, 1)] {
                    for &(place, weight) in arcs.iter().filter(|arc| nodes[at][arc.0] != ANY) {
                        next[place] = next[place].saturating_add_signed(sign * i64::from(weight));
                    }
                }
                for earlier in std::iter::successors(Some(at), |&at| parents[at]) {
                    *work = work.checked_sub(next.len())?;
                    if next.iter().zip(&nodes[earlier]).all(|(now, then)| now >= then) {
                        let grown = next.iter_mut().zip(&nodes[earlier]);
                        grown.filter(|(now, then)| **now > **then).for_each(|(now, _)| *now = ANY);
                    }
                }
                if nodes.len() * next.len() > MOST_WORDS {
                    return None;
                } else if seen.insert(next.clone()) {
                    waiting.push(nodes.len());
                    nodes.push(next);
                    parents.push(Some(at));
                }
            }
        }
        Some(Self { net, nodes })
    }

    pub fn unbounded_places(&self) -> Vec<usize> {
        let is_unbounded = |&place: &usize| self.nodes.iter().any(|node| node[place] == ANY);
        (0..self.net.places.len()).filter(is_unbounded).collect()
    }

    /// Whether some reachable marking has these tokens.
    pub fn reaches(&self, arcs: &[(usize, u32)]) -> bool {
        self.nodes.iter().any(|node| covers(node, arcs))
    }

    /// How many markings could be dead, if that is plainly finite.
    pub fn most_dead(&self) -> Option<usize> {
        let is_dead = |tokens: &[u64]| self.net.present().all(|(_, t)| !covers(tokens, &t.inputs));
        let mut candidates = FxHashSet::default();
        for node in &self.nodes {
            let mut least = floor(node);
            if is_dead(&least) {
                for place in (0..node.len()).filter(|&place| node[place] == ANY) {
                    least[place] = 1;
                    (!is_dead(&least)).then_some(())?;
                    least[place] = 0;
                }
                candidates.insert(least);
            }
        }
        Some(candidates.len())
    }

    /// For each transition: live if it can fire again from every node with "any" taken as none, and
    /// not live if from some node it cannot, even with any number.
    pub fn liveness(&self) -> Vec<Option<bool>> {
        let mut work = WORK;
        let mut liveness = vec![Some(true); self.net.transitions.len()];
        for node in &self.nodes {
            let [least, most] =
                [floor(node), node.clone()].map(|start| Self::from(self.net, start, &mut work));
            for (live, transition) in liveness.iter_mut().zip(&self.net.transitions) {
                let fires = |from: &Option<Self>| Some(from.as_ref()?.reaches(&transition.inputs));
                if fires(&most) == Some(false) {
                    *live = Some(false);
                } else if *live == Some(true) && fires(&least) != Some(true) {
                    *live = None;
                }
            }
        }
        liveness
    }
}

fn floor(node: &[u64]) -> Vec<u64> {
    node.iter().map(|&tokens| if tokens == ANY { 0 } else { tokens }).collect()
}
