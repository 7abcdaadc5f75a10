//! Failure probabilities of a graph of activations, in closed form.
//!
//! Failures are independent, an activation needs all its parents, and other branches go on. So it
//! starts exactly if none of its ancestors fails, each counted once however many paths lead to it.
//! Chances are added up as *hazards*, `-ln(1 - chance)`.
//!
//! ```
//! let mut dag = levada_petri::dag::Dag::default();
//! let top = dag.add([]);
//! let (left, right) = (dag.add([top]), dag.add([top]));
//! let join = dag.add([left, right]);
//! let risks = dag.risks(&[0.1, 0.5, 0.0, 0.0]);
//! assert!((risks.inherited(join) - 0.55).abs() < 1e-12);
//! ```

mod bitsets;
mod sketch;

/// Stands for a certain failure: `exp` of minus this is 0, and sums of it stay finite.
const CERTAIN: f64 = 800.0;
/// How many nodes and edges the exact methods may visit, which takes about a second.
const EXACT_WORK: usize = 200_000_000;
/// A join with so few ancestors is summed exactly, whatever the size of the graph.
const FEW_ANCESTORS: usize = 64;

/// Activations are numbered from 0, each after its parents.
#[derive(Clone, Debug, Default)]
pub struct Dag {
    ends: Vec<usize>,
    parents: Vec<u32>,
}

pub struct Risks {
    own: Vec<f64>,
    above: Vec<f64>,
    /// If not, some inherited hazards are estimates, with a standard error of at most 9%.
    pub is_exact: bool,
}

pub(crate) fn hazard(chance: f64) -> f64 {
    if chance > 0.0 { (-(-chance.min(1.0)).ln_1p()).min(CERTAIN) } else { 0.0 }
}

fn chance(hazard: f64) -> f64 {
    if hazard > 0.0 { -(-hazard).exp_m1() } else { 0.0 }
}

impl Risks {
    /// That it never starts, because an ancestor fails.
    pub fn inherited(&self, node: u32) -> f64 {
        chance(self.above[node as usize])
    }

    /// That it starts and fails.
    pub fn root_cause(&self, node: u32) -> f64 {
        (-self.above[node as usize]).exp() * chance(self.own[node as usize])
    }

    /// That it is not done, for either reason.
    pub fn total(&self, node: u32) -> f64 {
        chance(self.above[node as usize] + self.own[node as usize])
    }

    /// That any activation fails. This is always exact.
    pub fn run_fails(&self) -> f64 {
        chance(self.own.iter().sum())
    }
}

impl Dag {
    /// Gives the new activation's number.
    ///
    /// # Panics
    /// If a parent has not been added.
    pub fn add(&mut self, parents: impl IntoIterator<Item = u32>) -> u32 {
        let node = self.len() as u32;
        self.parents.extend(parents);
        self.ends.push(self.parents.len());
        assert!(self.parents(node).iter().all(|&parent| parent < node), "parents come first");
        node
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn parents(&self, node: u32) -> &[u32] {
        let start = node.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.parents[start..self.ends[node as usize]]
    }

    fn nodes(&self) -> std::ops::Range<u32> {
        0..self.len() as u32
    }

    /// For each activation, whether it is one of these or one of them needs it.
    pub fn with_ancestors(&self, nodes: impl IntoIterator<Item = u32>) -> Vec<bool> {
        let mut marked = self.marks(nodes);
        for node in self.nodes().rev() {
            if marked[node as usize] {
                self.parents(node).iter().for_each(|&parent| marked[parent as usize] = true);
            }
        }
        marked
    }

    /// For each activation, whether it is one of these or needs one of them.
    pub fn with_descendants(&self, nodes: impl IntoIterator<Item = u32>) -> Vec<bool> {
        let mut marked = self.marks(nodes);
        for node in self.nodes() {
            marked[node as usize] |= self.parents(node).iter().any(|&up| marked[up as usize]);
        }
        marked
    }

    fn marks(&self, nodes: impl IntoIterator<Item = u32>) -> Vec<bool> {
        let mut marked = vec![false; self.len()];
        nodes.into_iter().for_each(|node| marked[node as usize] = true);
        marked
    }

    /// The ancestors that may fail, the likeliest first.
    pub fn causes(&self, node: u32, own: &[f64]) -> Vec<u32> {
        let is_above = self.with_ancestors(self.parents(node).iter().copied());
        let is_cause = |&node: &u32| is_above[node as usize] && own[node as usize] > 0.0;
        let mut causes: Vec<_> = self.nodes().filter(is_cause).collect();
        causes.sort_by(|&a, &b| own[b as usize].total_cmp(&own[a as usize]));
        causes
    }

    /// `own` has, for each activation, the chance that it fails for good once it has started.
    ///
    /// # Panics
    /// If `own` has another length than the graph.
    pub fn risks(&self, own: &[f64]) -> Risks {
        self.risks_within(own, EXACT_WORK)
    }

    /// Like [`risks`](Self::risks), with another limit on the work before it estimates.
    pub fn risks_within(&self, own: &[f64], work: usize) -> Risks {
        assert_eq!(own.len(), self.len(), "one chance for each activation");
        let own: Vec<_> = own.iter().copied().map(hazard).collect();
        let risky: Vec<_> = self.nodes().filter(|&node| own[node as usize] > 0.0).collect();
        let size = self.len() + self.parents.len();
        let (above, is_exact) = if size.saturating_mul(risky.len().div_ceil(64)) <= work {
            (bitsets::hazards_above(self, &own, &risky), true)
        } else {
            self.hazards_by_joins(&own, work)
        };
        Risks { own, above, is_exact }
    }

    /// Only joins need their sets of ancestors. Those are walked while the work allows.
    fn hazards_by_joins(&self, own: &[f64], mut spare_work: usize) -> (Vec<f64>, bool) {
        let mut above = vec![0.0; self.len()];
        let mut walk = Walk { seen_by: vec![u32::MAX; self.len()], stack: Vec::new() };
        let mut estimates = None;
        for node in self.nodes() {
            let through =
                self.parents(node).iter().map(|&up| above[up as usize] + own[up as usize]);
            let (least, most) = through.fold((0.0, 0.0), |(max, sum), it| (it.max(max), sum + it));
            above[node as usize] = if least == most {
                most
            } else {
                let mut work = spare_work + FEW_ANCESTORS;
                let sum = walk.sum(self, own, node, &mut work);
                spare_work = spare_work.min(work);
                sum.unwrap_or_else(|| {
                    let all = estimates.get_or_insert_with(|| sketch::hazards_above(self, own));
                    all[node as usize].clamp(least, most)
                })
            };
        }
        (above, estimates.is_none())
    }
}

struct Walk {
    seen_by: Vec<u32>,
    stack: Vec<u32>,
}

impl Walk {
    fn sum(&mut self, dag: &Dag, own: &[f64], join: u32, work: &mut usize) -> Option<f64> {
        let mut sum = 0.0;
        self.stack.clear();
        self.stack.push(join);
        while let Some(node) = self.stack.pop() {
            for &parent in dag.parents(node) {
                *work = work.checked_sub(1)?;
                if std::mem::replace(&mut self.seen_by[parent as usize], join) != join {
                    sum += own[parent as usize];
                    self.stack.push(parent);
                }
            }
        }
        Some(sum)
    }
}
