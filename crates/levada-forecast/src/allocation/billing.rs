//! What an allocation is billed.

use super::{Allocation, Phase};

/// In seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Billing {
    /// From asking for a node until it works. That is paid for too.
    pub boot: f64,
    /// A lease is rounded up to a multiple of this.
    pub granularity: f64,
    pub minimum: f64,
}

impl Billing {
    /// For one node, from when it is asked for until it leaves.
    pub fn billed(&self, lease: f64) -> f64 {
        let lease = lease.max(self.minimum);
        // Sums of times that fill a period exactly must not start another.
        let periods = (lease / self.granularity - 1e-9).ceil();
        if self.granularity > 0.0 { periods * self.granularity } else { lease }
    }

    /// For the first phases, as many as there are counts. A phase with n nodes uses the first n.
    pub fn price(&self, phases: &[Phase], nodes: Vec<u32>) -> Allocation {
        let mut starts = vec![0.0];
        for (phase, &count) in phases.iter().zip(&nodes) {
            starts.push(starts[starts.len() - 1] + phase.on(count));
        }
        let mut levels = nodes.clone();
        levels.sort_unstable();
        levels.dedup();
        let (mut held, mut billed_seconds, mut below) = (nodes.clone(), 0.0, 0);
        // All the nodes between two levels work in the same phases.
        for level in levels {
            let used = Vec::from_iter((0..nodes.len()).filter(|&at| nodes[at] >= level));
            let (billed, leases) = self.cheapest_leases(&used, &starts);
            for at in leases.into_iter().flatten().filter(|&at| nodes[at] < level) {
                held[at] += level - below;
            }
            billed_seconds += billed * f64::from(level - std::mem::replace(&mut below, level));
        }
        Allocation { seconds: self.boot + starts[nodes.len()], nodes, held, billed_seconds }
    }

    pub fn price_fixed(&self, phases: &[Phase], count: u32) -> Allocation {
        self.price(phases, vec![count; phases.len()])
    }

    /// Divides the phases that a node works in into leases. Of equal ways, it keeps the node.
    fn cheapest_leases(
        &self,
        used: &[usize],
        starts: &[f64],
    ) -> (f64, Vec<std::ops::Range<usize>>) {
        // For the first so many of `used`: the least bill, and where its last lease begins.
        let mut best = vec![(0.0, 0)];
        for (last, &phase) in used.iter().enumerate() {
            let follows_gap = |&first: &usize| first == 0 || used[first - 1] + 1 < used[first];
            let bill = |first: usize| {
                let lease = self.boot + starts[phase + 1] - starts[used[first]];
                (best[first].0 + self.billed(lease), first)
            };
            let bills = (0..=last).filter(follows_gap).map(bill);
            let least = bills.reduce(|least, it| if it.0 < least.0 { it } else { least });
            best.extend(least);
        }
        let (mut leases, mut end) = (Vec::new(), used.len());
        while end > 0 {
            leases.push(used[best[end].1]..used[end - 1] + 1);
            end = best[end].1;
        }
        (best[used.len()].0, leases)
    }
}
