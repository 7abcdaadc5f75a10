//! What the values of a monitored element say: their means, their next value, their MTBF.

pub mod arma;
pub mod choice;
pub mod faults;
pub mod mtbf;
pub mod replay;
mod simplex;

use arma::Arma;
use levada_model::history::{Ring, Unit};
use mtbf::Exposure;
use serde::{Deserialize, Serialize};

/// With fewer values no ARMA model is fitted.
const FEWEST_FOR_ARMA: usize = 30;
/// A fit is costly, so a model serves for so many further values.
const MODEL_LIFE: u64 = 64;
/// Or until so many values in a row lie this many standard errors from its forecasts.
const MISSES: usize = 3;
const MISS: f64 = 3.0;

/// `None` if there are no values.
pub fn mean(values: &[f64]) -> Option<f64> {
    weighted(values, |_| 1.0)
}

/// The oldest has the weight 1, the next 2, and so on.
pub fn weighted_mean(values: &[f64]) -> Option<f64> {
    weighted(values, |at| at as f64 + 1.0)
}

/// Each value weighs `rho` times as much as the next.
pub fn exponential_mean(values: &[f64], rho: f64) -> Option<f64> {
    weighted(values, |at| rho.powf((values.len() - 1 - at) as f64))
}

fn weighted(values: &[f64], weight: impl Fn(usize) -> f64) -> Option<f64> {
    let total = (0..values.len()).map(&weight).sum::<f64>();
    let sum = values.iter().enumerate().map(|(at, value)| weight(at) * value).sum::<f64>();
    (!values.is_empty()).then(|| sum / total)
}

/// What is stored beside an element's values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Analysis {
    pub mean: Option<f64>,
    pub weighted_mean: Option<f64>,
    /// The next value: by `arma` if there is one and it is plausible, or else the weighted mean.
    pub forecast: Option<f64>,
    pub arma: Option<Arma>,
    /// The ring's count when a model was last sought.
    pub fitted_at: u64,
    /// Up-time has these in place of all the above.
    pub exposure: Option<Exposure>,
    pub mtbf: Option<f64>,
    pub mtbf_low: Option<f64>,
    pub mtbf_high: Option<f64>,
}

impl Analysis {
    /// `earlier` is any earlier analysis of the same ring, or the default.
    pub fn of(ring: &Ring, earlier: &Self) -> Self {
        if ring.unit == Unit::Uptime {
            let exposure = Exposure::of(ring.slots());
            let (low, mtbf_high) = exposure.interval();
            let (mtbf, exposure) = (exposure.mtbf(), Some(exposure));
            return Self { exposure, mtbf, mtbf_low: Some(low), mtbf_high, ..Self::default() };
        }
        let values = ring.values();
        let age = ring.count().saturating_sub(earlier.fitted_at);
        let has_failed = |arma: &Arma| age >= MISSES as u64 && has_missed_lately(arma, &values);
        let is_due = earlier.fitted_at == 0
            || age >= MODEL_LIFE
            || earlier.arma.as_ref().is_some_and(has_failed);
        let (arma, fitted_at) = match is_due && values.len() >= FEWEST_FOR_ARMA {
            true => (Arma::best(&values), ring.count()),
            false => (earlier.arma.clone(), earlier.fitted_at),
        };
        let is_plausible =
            |next: &f64| next.is_finite() && (ring.unit == Unit::Number || *next > 0.0);
        let next = arma.as_ref().and_then(|arma| arma.forecast(&values, 1).pop());
        let (mean, weighted_mean) = (mean(&values), weighted_mean(&values));
        let forecast = next.map(|(next, _)| next).filter(is_plausible).or(weighted_mean);
        Self { mean, weighted_mean, forecast, arma, fitted_at, ..Self::default() }
    }
}

fn has_missed_lately(arma: &Arma, values: &[f64]) -> bool {
    let (earlier, latest) = values.split_at(values.len().saturating_sub(MISSES));
    let mut pairs = arma.forecast(earlier, MISSES).into_iter().zip(latest);
    pairs.all(|((expected, error), value)| (value - expected).abs() > MISS * error)
}
