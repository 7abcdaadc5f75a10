//! Events over independent steps that may or may not succeed, as polynomials in their indicators.
//! The form is unique, so an event is impossible exactly if it has no terms.

use std::collections::BTreeMap;

/// In steps named by all the terms of a product.
const MOST_WORK: usize = 2_000_000;

/// Maps sets of steps, in order, to the coefficient of "all these succeed".
#[derive(Clone, Default, PartialEq)]
pub struct Event(BTreeMap<Vec<u32>, i64>);

impl Event {
    pub fn all_succeed(steps: Vec<u32>) -> Self {
        Self([(steps, 1)].into())
    }

    pub fn constant(holds: bool) -> Self {
        if holds { Self::all_succeed(Vec::new()) } else { Self::default() }
    }

    fn add(&mut self, steps: Vec<u32>, coefficient: i64) {
        let sum = self.0.remove(&steps).unwrap_or(0) + coefficient;
        self.0.extend((sum != 0).then_some((steps, sum)));
    }

    pub fn negated(&self) -> Self {
        let mut opposite = Self::constant(true);
        self.0.iter().for_each(|(steps, coefficient)| opposite.add(steps.clone(), -coefficient));
        opposite
    }

    /// `None` if it would be too large, or its terms would cancel too many digits.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let (mut product, mut work) = (Self::default(), MOST_WORK);
        for (ours, a) in &self.0 {
            for (theirs, b) in &other.0 {
                work = work.checked_sub(ours.len() + theirs.len() + 16)?;
                let mut steps = [&ours[..], theirs].concat();
                steps.sort();
                steps.dedup();
                product.add(steps, a * b);
            }
        }
        (product.0.values().map(|it| it.abs()).sum::<i64>() <= 1 << 12).then_some(product)
    }

    /// `None` if so little is left of the terms that rounding would show.
    pub fn probability(&self, hazards: &[f64]) -> Option<f64> {
        if let Some(holds) = [false, true].into_iter().find(|&it| *self == Self::constant(it)) {
            return Some(holds.into());
        }
        let (mut whole, mut sum, mut size) = (0, 0.0, 0.0);
        for (steps, &coefficient) in &self.0 {
            let hazard: f64 = steps.iter().map(|&step| hazards[step as usize]).sum();
            // A term near 1 is kept as its distance from 1, which has all its digits.
            let is_near_one = hazard < 1.0;
            let term =
                coefficient as f64 * if is_near_one { (-hazard).exp_m1() } else { (-hazard).exp() };
            whole += if is_near_one { coefficient } else { 0 };
            (sum, size) = (sum + term, size + term.abs());
        }
        let probability = whole as f64 + sum;
        (probability >= size * 1e-8).then(|| crate::solve::uncertain(probability))
    }
}
