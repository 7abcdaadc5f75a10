//! From a model's own doubt to a 90% range, widened by how far earlier predictions missed.

use serde::Serialize;

/// 90% of a normal distribution lies within so many deviations.
pub const NORMAL_90: f64 = 1.644_853_626_951_472;
/// A machine differs by this much from one day to the next, whatever the observations show.
const DRIFT: f64 = 0.05;
/// So many misses count as much as the assumption that doubts are right as they are.
const MISSES_TO_TRUST: f64 = 10.0;
/// That small doubts proved too small says little of large ones, which are not multiplied.
const MOST_ADDED: f64 = 0.3;

/// A value with the range that should hold nine outcomes in ten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimate {
    pub expected: f64,
    pub low: f64,
    pub high: f64,
}

/// Deviations of a logarithm.
#[derive(Clone, Copy, Debug, Default)]
pub struct Doubt {
    /// By which all of a step's activations are off together.
    pub shared: f64,
    /// By which each is off besides.
    pub own: f64,
}

impl Doubt {
    pub(super) fn new(shared: f64, own: f64) -> Self {
        Self { shared: shared.hypot(DRIFT), own }
    }

    /// For the mean of so many activations.
    pub fn over(self, activations: usize) -> f64 {
        self.shared.hypot(self.own / (activations.max(1) as f64).sqrt())
    }
}

/// How many times its stated doubt a prediction tends to be off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caution(pub f64);

/// A prediction beside what came about.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub predicted: f64,
    pub deviation: f64,
    pub actual: f64,
}

impl Default for Caution {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Caution {
    /// That with which nine in ten of these would have been in range.
    pub fn learn(trials: &[Trial]) -> Self {
        let misses = trials.iter().map(|it| (it.actual / it.predicted).ln().abs() / it.deviation);
        let mut misses: Vec<_> = misses.filter(|miss| miss.is_finite()).collect();
        misses.sort_by(f64::total_cmp);
        let Some(ninth) = misses.get(misses.len() * 9 / 10) else { return Self::default() };
        let trust = misses.len() as f64 / (misses.len() as f64 + MISSES_TO_TRUST);
        Self((ninth / NORMAL_90).clamp(0.5, 3.0).powf(trust))
    }

    pub fn adjust(self, deviation: f64) -> f64 {
        (self.0 * deviation).min(deviation + MOST_ADDED)
    }

    pub fn around(self, expected: f64, deviation: f64) -> Estimate {
        let factor = (NORMAL_90 * self.adjust(deviation)).exp();
        Estimate { expected, low: expected / factor, high: expected * factor }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_misses_set_the_width() {
        let trial = |at| Trial { predicted: 1.0, deviation: 0.1, actual: (at as f64 / 2e3).exp() };
        let trials: Vec<_> = (-1000..1000).map(trial).collect();
        let range = Caution::learn(&trials).around(1.0, 0.1);
        let held = trials.iter().filter(|it| (range.low..range.high).contains(&it.actual)).count();
        assert!((1780..1820).contains(&held), "{held}");
        assert_eq!(Caution::learn(&[]), Caution::default());
    }
}
