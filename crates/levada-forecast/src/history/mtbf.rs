//! The mean time between failures, from stretches of up-time that failed or were censored.

use crate::period::root;
use levada_model::history::Observation;
use serde::{Deserialize, Serialize};

/// One worker's MTBF in seconds, until the history or the settings say otherwise.
pub const PRIOR: f64 = 86_400.0;

/// The log of the likelihood ratio at which the failure rate counts as having changed. This and
/// the next are multiplied by the burstiness.
const EVIDENCE: f64 = 7.0;
/// Fewer failures in quick succession may be a burst that passes, and no lasting rise.
const FEWEST_FOR_A_RISE: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exposure {
    /// Censored stretches included.
    pub uptime: f64,
    pub failures: u32,
}

impl Exposure {
    pub fn of<'a>(stretches: impl IntoIterator<Item = &'a Observation>) -> Self {
        stretches.into_iter().fold(Self::default(), Self::with)
    }

    pub(super) fn with(self, stretch: &Observation) -> Self {
        let failures = self.failures + u32::from(!stretch.censored);
        Self { uptime: self.uptime + stretch.value, failures }
    }

    fn less(self, part: Self) -> Self {
        Self { uptime: self.uptime - part.uptime, failures: self.failures - part.failures }
    }

    /// `None` until something has failed.
    pub fn mtbf(self) -> Option<f64> {
        (self.failures > 0).then(|| self.uptime / f64::from(self.failures))
    }

    /// The prior counts as one more stretch that failed.
    pub fn mtbf_with_prior(self, prior: f64) -> f64 {
        (self.uptime + prior) / f64::from(self.failures + 1)
    }

    /// The 90% confidence interval, which has no upper end until something has failed.
    pub fn interval(self) -> (f64, Option<f64>) {
        let end = |shape, level| self.uptime / gamma_quantile(shape, level);
        (end(self.failures + 1, 0.95), (self.failures > 0).then(|| end(self.failures, 0.05)))
    }

    /// At its own best rate, less a term that is the same however the stretches are split.
    fn log_likelihood(self) -> f64 {
        self.mtbf().map_or(0.0, |mtbf| -f64::from(self.failures) * mtbf.ln())
    }
}

/// Half the chi-squared quantile with twice as many degrees of freedom.
fn gamma_quantile(shape: u32, level: f64) -> f64 {
    let chance_below = |x: f64| {
        let mut log_term = -x;
        let poisson = (1..=shape).map(|k| {
            let term = log_term.exp();
            log_term += (x / f64::from(k)).ln();
            term
        });
        1.0 - poisson.sum::<f64>()
    };
    root(|x| chance_below(x) - level, 0.0, 2.0 * f64::from(shape) + 10.0)
}

/// Of a job that dies with any of its nodes.
pub fn of_job(nodes: impl IntoIterator<Item = f64>) -> f64 {
    nodes.into_iter().map(f64::recip).sum::<f64>().recip()
}

/// The MTBF as it is now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Current {
    pub mtbf: f64,
    /// What was observed since the rate last changed, or else in all.
    pub evidence: Exposure,
    /// Whether older stretches, or the prior, were set aside as being of another rate.
    pub has_changed: bool,
}

/// Uses all the stretches, oldest first, for as long as one rate explains them, and otherwise
/// those since it last changed. The prior counts as the oldest, so that a wrong one is set aside.
pub fn current(stretches: &[Observation], prior: f64) -> Current {
    let (mut recent, mut before) = (stretches, None);
    let mut all =
        Exposure::of(stretches).with(&Observation { time: 0, value: prior, censored: false });
    let burstiness = burstiness(stretches);
    while let Some((length, newer)) = likeliest_change(recent, all, burstiness) {
        before = Some(all.less(newer).mtbf().unwrap_or(prior));
        (recent, all) = (&recent[recent.len() - length..], newer);
    }
    let evidence = Exposure::of(recent);
    let mtbf = match before {
        None => evidence.mtbf_with_prior(prior),
        Some(before) => evidence.mtbf().unwrap_or(evidence.mtbf_with_prior(before)),
    };
    Current { mtbf, evidence, has_changed: before.is_some() }
}

/// How many of the newest stretches have a rate unlike that of the rest of `all`, if any do.
fn likeliest_change(
    stretches: &[Observation],
    all: Exposure,
    burstiness: f64,
) -> Option<(usize, Exposure)> {
    let (mut newer, mut best, mut most) = (Exposure::default(), None, EVIDENCE * burstiness);
    for (at, stretch) in stretches.iter().rev().enumerate() {
        newer = newer.with(stretch);
        let older = all.less(newer);
        if newer.uptime <= 0.0 || older.uptime <= 0.0 || older.failures == 0 {
            continue;
        }
        // A short past is soon outweighed, and the prior alone at once.
        let fewest = (FEWEST_FOR_A_RISE * burstiness).min(f64::from(2 * older.failures - 1));
        let is_rise = newer.mtbf().is_some_and(|mtbf| Some(mtbf) < older.mtbf());
        let ratio = newer.log_likelihood() + older.log_likelihood() - all.log_likelihood();
        if ratio > most && !(is_rise && f64::from(newer.failures) < fewest.floor()) {
            (best, most) = (Some((at + 1, newer)), ratio);
        }
    }
    best
}

/// How much more the number of failures varies than if each came on its own; at least 1. Only
/// neighbours are compared, so a change of rate does not add to it.
fn burstiness(stretches: &[Observation]) -> f64 {
    let pairs = stretches.windows(2).map(|pair| (pair[0].value, pair[1].value));
    let contrasts = pairs.map(|(a, b)| if a + b > 0.0 { ((a - b) / (a + b)).powi(2) } else { 1.0 });
    // For gamma-distributed stretches of shape k its mean is 1/(2k + 1), and the answer is 1/k.
    let contrast = (contrasts.sum::<f64>() + 3.0) / (stretches.len() as f64 + 8.0);
    (2.0 * contrast / (1.0 - contrast)).max(1.0)
}

/// How machines differ in their failure rates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    rate: f64,
    /// Of a machine's rate over that of all, beyond what chance explains.
    variance: f64,
}

impl Spread {
    pub fn among(machines: impl Iterator<Item = Exposure> + Clone) -> Self {
        let failures = machines.clone().map(|it| f64::from(it.failures)).sum::<f64>();
        let rate = failures / machines.clone().map(|it| it.uptime).sum::<f64>();
        if !rate.is_normal() {
            return Self::default();
        }
        let (mut excess, mut scale) = (0.0, 1.0);
        for Exposure { uptime, failures } in machines {
            let (seen, expected) = (f64::from(failures), uptime * rate);
            excess += (seen - expected).powi(2) - seen;
            scale += expected * expected;
        }
        Self { rate, variance: (excess / scale).max(0.0) }
    }

    /// How many times as often as the average a machine with this past is expected to fail.
    pub fn frailty(self, own: Exposure) -> f64 {
        let weight = |failures: f64| 1.0 + self.variance * failures;
        weight(own.failures.into()) / weight(own.uptime * self.rate)
    }
}
