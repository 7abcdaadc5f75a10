//! The chance of reaching a goal within a time, by uniformisation: every marking is made to tick at
//! the same rate, so that the number of ticks in that time is Poisson.

use super::{Measure, OPEN, Side, Solver, uncertain};
use crate::formula::Course;

/// Weights that are smaller than the largest by this factor are left out.
const NEGLIGIBLE: f64 = 1e-30;
const PRECISION: f64 = 1e-11;
/// With more ticks than this, it pays to know the value for unlimited time, and to stop there.
const MANY_TICKS: f64 = 2000.0;
const MOST_IMMEDIATE_SWEEPS: usize = 10_000;

/// The open markings that can reach the goal, each with its row.
#[derive(Default)]
struct Chain {
    markings: Vec<u32>,
    starts: Vec<u32>,
    links: Vec<(u32, f64)>,
    /// Each row's rate into the goal, and its rate to anywhere else than itself.
    rates: Vec<(f64, f64)>,
    timed: Vec<u32>,
    vanishing: Vec<u32>,
}

impl Chain {
    fn inflow(&self, row: usize, values: &[f64]) -> f64 {
        let links = &self.links[self.starts[row] as usize..self.starts[row + 1] as usize];
        links.iter().fold(self.rates[row].0, |sum, &(to, rate)| sum + rate * values[to as usize])
    }

    /// Passes values back through the markings that take no time. Returns the sweeps that it took.
    fn settle(&self, values: &mut [f64]) -> usize {
        let is_steady = |_: &usize| {
            self.vanishing.iter().rev().fold(true, |is_steady, &row| {
                let value = self.inflow(row as usize, values) / self.rates[row as usize].1;
                let before = std::mem::replace(&mut values[row as usize], value);
                is_steady && (value - before).abs() <= value * 1e-15
            })
        };
        (1..MOST_IMMEDIATE_SWEEPS).find(is_steady).unwrap_or(MOST_IMMEDIATE_SWEEPS)
    }
}

impl Solver<'_> {
    /// Like [`solve`](Self::solve), for values of 0 and 1 that count only up to `time`.
    pub fn within(&self, given: Vec<f64>, roots: usize, time: f64, side: Side) -> Vec<f64> {
        let solve =
            |measure, side| self.solve(given.clone(), roots, &Course::Eventually, measure, side);
        let mut values = solve(Measure::Possibility, side);
        let chain = self.chain(&given, &values);
        let tick_rate =
            chain.timed.iter().map(|&row| chain.rates[row as usize].1).fold(0.0, f64::max);
        let mean = tick_rate * time;
        let ceiling = (mean > MANY_TICKS).then(|| solve(Measure::Probability, Side::High));
        let ceiling =
            |row: usize| ceiling.as_ref().map_or(1.0, |all| all[chain.markings[row] as usize]);
        let wanted = chain.markings.partition_point(|&at| (at as usize) < roots);
        let (first, weights) = poisson(mean, self.work);
        let mut tails = weights.clone();
        (1..tails.len()).rev().for_each(|at| tails[at - 1] += tails[at]);

        // The chance to have reached the goal after so many ticks.
        let mut reached = vec![0.0; chain.markings.len()];
        let (mut next, mut sums, mut work) = (reached.clone(), vec![0.0; wanted], self.work);
        let at_once = self.at_once(&given, roots);
        for tick in 0_usize.. {
            let sweeps = chain.settle(&mut reached);
            let (weight, tail) = match tick.checked_sub(first) {
                Some(at) => (weights[at], tails.get(at + 1).copied().unwrap_or(0.0)),
                None => (0.0, 1.0),
            };
            sums.iter_mut().zip(&reached).for_each(|(sum, reached)| *sum += weight * reached);
            let bounds = |row: usize| [reached[row], ceiling(row)].map(|it| sums[row] + tail * it);
            let is_exact =
                (0..wanted).map(bounds).all(|[low, high]| high <= low * (1.0 + PRECISION));
            work -= (sweeps * (chain.links.len() + reached.len()) + 16) as f64;
            let is_stuck = sweeps == MOST_IMMEDIATE_SWEEPS;
            if is_exact || is_stuck || work < 0.0 {
                self.is_loose.set(self.is_loose.get() || !is_exact || is_stuck);
                for (row, at) in chain.markings[..wanted].iter().map(|&at| at as usize).enumerate()
                {
                    let [low, high] = bounds(row);
                    let value = if side == Side::Low {
                        low
                    } else if is_stuck {
                        1.0
                    } else {
                        high
                    };
                    let is_evident = at_once[at] == 1.0 || (at_once[at] == 0.0 && time == 0.0);
                    values[at] = if is_evident { at_once[at] } else { uncertain(value) };
                }
                break;
            }
            for row in chain.timed.iter().map(|&row| row as usize) {
                let stays = tick_rate - chain.rates[row].1;
                next[row] = (chain.inflow(row, &reached) + stays * reached[row]) / tick_rate;
            }
            std::mem::swap(&mut reached, &mut next);
        }
        values
    }

    /// Whether the goal is impossible, possible or certain before any time has passed.
    fn at_once(&self, given: &[f64], roots: usize) -> Vec<f64> {
        let value = |(at, &value): (usize, &f64)| match value.is_nan() {
            true if self.space.is_vanishing(self.net, at) => OPEN,
            true => 0.0,
            false => value,
        };
        let values = given.iter().enumerate().map(value).collect();
        self.solve(values, roots, &Course::Eventually, Measure::Possibility, Side::Low)
    }

    fn chain(&self, given: &[f64], possible: &[f64]) -> Chain {
        let has_row = |at: usize| given[at].is_nan() && possible[at] > 0.0;
        let markings: Vec<_> = (0..given.len() as u32).filter(|&at| has_row(at as usize)).collect();
        let mut rows = vec![0; given.len()];
        markings.iter().zip(0..).for_each(|(&at, row)| rows[at as usize] = row);
        let mut chain = Chain { starts: vec![0], ..Chain::default() };
        for (at, row) in markings.iter().map(|&at| at as usize).zip(0..) {
            let (mut to_goal, mut total) = (0.0, 0.0);
            for firing in self.space.firings(at).iter().filter(|it| it.marking as usize != at) {
                let (to, rate) = (firing.marking as usize, self.rate(firing));
                total += rate;
                match has_row(to) {
                    true => chain.links.push((rows[to], rate)),
                    false => to_goal += rate * possible[to],
                }
            }
            chain.starts.push(chain.links.len() as u32);
            chain.rates.push((to_goal, total));
            let is_vanishing = self.space.is_vanishing(self.net, at);
            if is_vanishing { &mut chain.vanishing } else { &mut chain.timed }.push(row);
        }
        Chain { markings, ..chain }
    }
}

/// The first count that matters, and the chances of the counts from there on. A mean that `work`
/// could never reach gets none.
fn poisson(mean: f64, work: f64) -> (usize, Vec<f64>) {
    if mean > 2.0 * work {
        return (usize::MAX, Vec::new());
    }
    let mode = mean as usize;
    let times = |weight: &mut f64, factor: f64| {
        *weight *= factor;
        (*weight > NEGLIGIBLE).then_some(*weight)
    };
    let mut weights: Vec<_> = (1..=mode).rev().map(|n| n as f64 / mean).scan(1.0, times).collect();
    let first = mode - weights.len();
    weights.reverse();
    weights.push(1.0);
    weights.extend((mode + 1..).map(|n| mean / n as f64).scan(1.0, times));
    let total: f64 = weights.iter().sum();
    (first, weights.into_iter().map(|weight| weight / total).collect())
}
