//! The definitions, computed in the plainest way.

use levada_petri::Net;

pub type Marking = Vec<u64>;

pub fn fire(net: &Net, marking: &Marking, transition: usize) -> Option<Marking> {
    let (mut next, transition) = (marking.clone(), &net.transitions()[transition]);
    for &(place, weight) in &transition.inputs {
        next[place] = next[place].checked_sub(weight.into())?;
    }
    transition.outputs.iter().for_each(|&(place, weight)| next[place] += u64::from(weight));
    transition.is_present().then_some(next)
}

pub fn replay(net: &Net, sequence: &[usize]) -> Marking {
    sequence.iter().fold(net.initial_marking(), |marking, &at| fire(net, &marking, at).unwrap())
}

pub struct Chain {
    pub markings: Vec<Marking>,
    /// Transition, rate and target.
    pub firings: Vec<Vec<(usize, f64, usize)>>,
}

impl Chain {
    pub fn of(net: &Net, limit: usize) -> Option<Self> {
        let (mut markings, mut firings) = (vec![net.initial_marking()], Vec::new());
        while let Some(marking) = markings.get(firings.len()).cloned() {
            let mut own = Vec::new();
            for (at, transition) in net.present() {
                let Some(next) = fire(net, &marking, at) else { continue };
                let to = markings.iter().position(|it| *it == next).unwrap_or(markings.len());
                markings.extend((to == markings.len()).then_some(next));
                own.push((at, transition.rate, to));
            }
            firings.push(own);
            (markings.len() <= limit).then_some(())?;
        }
        Some(Self { markings, firings })
    }

    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.markings.len()
    }

    /// Where a wanted marking can be reached, through markings that are passable.
    pub fn leads_to(
        &self,
        wanted: impl Fn(usize) -> bool,
        passable: impl Fn(usize, usize) -> bool,
    ) -> Vec<bool> {
        let mut leads: Vec<_> = self.all().map(wanted).collect();
        for at in self.all().flat_map(|_| self.all()) {
            leads[at] |= self.firings[at].iter().any(|&(t, _, to)| passable(at, t) && leads[to]);
        }
        leads
    }

    /// Gauss-Jordan on `L x = cost + Σ rate x'`, over allowed firings, where no value is fixed.
    fn solve(
        &self,
        fixed: impl Fn(usize) -> Option<f64>,
        allowed: impl Fn(usize) -> bool,
        cost: f64,
    ) -> Vec<f64> {
        let count = self.markings.len();
        let mut rows = vec![vec![0.0; count + 1]; count];
        for (at, row) in rows.iter_mut().enumerate() {
            (row[at], row[count]) = fixed(at).map_or((0.0, cost), |value| (1.0, value));
            for &(transition, rate, to) in self.firings[at].iter().filter(|_| fixed(at).is_none()) {
                row[at] += rate;
                row[to] -= if allowed(transition) { rate } else { 0.0 };
            }
        }
        for pivot in self.all() {
            let own = rows[pivot].clone();
            for row in self.all().filter(|&row| row != pivot) {
                let factor = rows[row][pivot] / own[pivot];
                rows[row].iter_mut().zip(&own).for_each(|(cell, own)| *cell -= factor * own);
            }
        }
        self.all().map(|at| rows[at][count] / rows[at][at]).collect()
    }

    pub fn eventually(&self, goal: &[bool]) -> Vec<f64> {
        let leads = self.leads_to(|at| goal[at], |_, _| true);
        self.solve(|at| (goal[at] || !leads[at]).then(|| goal[at].into()), |_| true, 0.0)
    }

    pub fn exhaust(&self, allowed: &[usize], goal: &[bool]) -> Vec<f64> {
        let is_over = |at: usize| self.firings[at].iter().all(|it| !allowed.contains(&it.0));
        let leads = self.leads_to(|at| is_over(at) && goal[at], |_, t| allowed.contains(&t));
        self.solve(
            |at| (is_over(at) || !leads[at]).then(|| leads[at].into()),
            |t| allowed.contains(&t),
            0.0,
        )
    }

    pub fn time(&self, goal: &[bool]) -> f64 {
        let leads = self.leads_to(|at| goal[at], |_, _| true);
        let may_miss = self.leads_to(|at| !leads[at], |at, _| !goal[at]);
        let times = self.solve(|at| (goal[at] || may_miss[at]).then_some(0.0), |_| true, 1.0);
        if may_miss[0] { f64::INFINITY } else { times[0] }
    }

    /// Taylor series of the backward equations, in short steps.
    pub fn within(&self, goal: &[bool], time: f64) -> f64 {
        let mut values: Vec<f64> = goal.iter().map(|&holds| holds.into()).collect();
        for _ in 0..40 {
            let mut term = values.clone();
            for order in 1..14 {
                let slope = |at: usize| {
                    self.firings[at].iter().map(|it| it.1 * (term[it.2] - term[at])).sum::<f64>()
                };
                let next = |at: usize| {
                    if goal[at] { 0.0 } else { slope(at) * time / 40.0 / f64::from(order) }
                };
                term = self.all().map(next).collect();
                values.iter_mut().zip(&term).for_each(|(value, term)| *value += term);
            }
        }
        values[0]
    }
}
