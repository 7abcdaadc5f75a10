//! ARMA models of orders up to 2, fitted by their exact Gaussian likelihood.

use super::{mean, simplex};
use serde::{Deserialize, Serialize};
use std::array::from_fn;
use std::f64::consts::TAU;

pub const HIGHEST_ORDER: usize = 2;
/// Keeps roots off the unit circle, where no stationary start exists.
const MOST_CORRELATION: f64 = 0.9999;

type Vector = [f64; HIGHEST_ORDER + 1];
type Matrix = [Vector; HIGHEST_ORDER + 1];

/// `x[t] - mu = Σ phi[i] (x[t-i] - mu) + e[t] + Σ theta[j] e[t-j]`; `e` has the variance `sigma2`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arma {
    pub mu: f64,
    pub phi: Vec<f64>,
    pub theta: Vec<f64>,
    pub sigma2: f64,
}

impl Arma {
    /// The orders with the lowest AIC. `None` if nothing fits, as for a constant.
    pub fn best(values: &[f64]) -> Option<Self> {
        let orders = (0..=HIGHEST_ORDER).flat_map(|p| (0..=HIGHEST_ORDER).map(move |q| (p, q)));
        let half_aic = |(p, q)| {
            Self::fit(values, p, q).map(|it| ((p + q) as f64 - it.log_likelihood(values), it))
        };
        orders.filter_map(half_aic).min_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
    }

    /// The likeliest stationary and invertible model.
    pub fn fit(values: &[f64], p: usize, q: usize) -> Option<Self> {
        let centre = mean(values)?;
        if p.max(q) > HIGHEST_ORDER || values.iter().all(|&value| value == values[0]) {
            return None;
        }
        let model = |free: &[f64]| {
            let theta = stationary(&free[p..]).into_iter().map(|it| -it).collect();
            Self { mu: centre, phi: stationary(&free[..p]), theta, sigma2: 1.0 }.completed(values)
        };
        let (best, likelihood) = model(&simplex::minimise(p + q, |free| -model(free).1));
        likelihood.is_finite().then_some(best)
    }

    /// An autoregression of order 1 or 2 by ordinary least squares, and its intercept. It is quick,
    /// but need not be stationary.
    pub fn least_squares(values: &[f64], p: usize) -> Option<(f64, Self)> {
        let rows = values.len().checked_sub(p).filter(|_| (1..=HIGHEST_ORDER).contains(&p))?;
        let lagged = |lag: usize| &values[p - lag..][..rows];
        let centres: Vec<_> = (0..=p).map(|lag| mean(lagged(lag))).collect::<Option<_>>()?;
        let product = |i: usize, j: usize| {
            let pairs = lagged(i).iter().zip(lagged(j));
            pairs.map(|(a, b)| (a - centres[i]) * (b - centres[j])).sum::<f64>()
        };
        let phi = if p == 1 {
            vec![product(0, 1) / product(1, 1)]
        } else {
            let determinant = product(1, 1) * product(2, 2) - product(1, 2).powi(2);
            let solved = |i, j| product(0, i) * product(j, j) - product(0, j) * product(i, j);
            vec![solved(1, 2) / determinant, solved(2, 1) / determinant]
        };
        let explained =
            |of: &dyn Fn(usize) -> f64| (1..=p).map(|i| phi[i - 1] * of(i)).sum::<f64>();
        let intercept = centres[0] - explained(&|lag| centres[lag]);
        let sigma2 = (product(0, 0) - explained(&|lag| product(0, lag))) / rows as f64;
        let mu = intercept / (1.0 - explained(&|_| 1.0));
        mu.is_finite().then_some((intercept, Self { mu, phi, theta: Vec::new(), sigma2 }))
    }

    /// With the likeliest mean and variance for its coefficients, and its log-likelihood then.
    /// The filter is linear, so the errors on a series of ones tell how the mean moves the others.
    fn completed(self, values: &[f64]) -> (Self, f64) {
        let (mut filter, mut ones) = (Filter::new(&self), Vector::default());
        let (mut squares, mut cross, mut unit_squares, mut logs) = (0.0, 0.0, 0.0, 0.0);
        for value in values {
            let unit_error = 1.0 - ones[0];
            ones = filter.advanced(ones, unit_error);
            let (error, variance) = filter.observe(value - self.mu);
            squares += error * error / variance;
            cross += error * unit_error / variance;
            unit_squares += unit_error * unit_error / variance;
            logs += variance.ln();
        }
        let (count, shift) = (values.len() as f64, cross / unit_squares);
        let sigma2 = (squares - shift * cross) / count;
        let likelihood = -0.5 * (count * ((TAU * sigma2).ln() + 1.0) + logs);
        (Self { mu: self.mu + shift, sigma2, ..self }, likelihood)
    }

    pub fn log_likelihood(&self, values: &[f64]) -> f64 {
        let mut filter = Filter::new(self);
        let errors = values.iter().map(|value| filter.observe(value - self.mu));
        let errors = errors.map(|(error, variance)| (error, variance * self.sigma2));
        errors
            .map(|(error, variance)| -0.5 * ((TAU * variance).ln() + error * error / variance))
            .sum()
    }

    /// The values that are expected to follow, each with its standard error.
    pub fn forecast(&self, values: &[f64], steps: usize) -> Vec<(f64, f64)> {
        let mut filter = Filter::new(self);
        values.iter().for_each(|value| _ = filter.observe(value - self.mu));
        let next = |_| {
            let expected = (self.mu + filter.state[0], (filter.spread[0][0] * self.sigma2).sqrt());
            filter.state = filter.shifted(filter.state);
            filter.spread = filter.spread_after(filter.spread);
            expected
        };
        (0..steps).map(next).collect()
    }
}

/// Takes any numbers, as partial autocorrelations, to the coefficients of a stationary model.
fn stationary(free: &[f64]) -> Vec<f64> {
    let mut coefficients = Vec::from_iter(free.iter().map(|it| it.tanh() * MOST_CORRELATION));
    if let [first, second] = &mut coefficients[..] {
        *first *= 1.0 - *second;
    }
    coefficients
}

/// A Kalman filter whose first state is the next value. Variances are in units of `sigma2`.
struct Filter {
    phi: Vector,
    noise: Vector,
    state: Vector,
    spread: Matrix,
    /// The spread no longer changes, which spares most of the work.
    is_steady: bool,
}

impl Filter {
    fn new(model: &Arma) -> Self {
        let padded = |all: &[f64], at: usize| all.get(at).copied().unwrap_or(0.0);
        let phi: Vector = from_fn(|at| padded(&model.phi, at));
        let noise = from_fn(|at| at.checked_sub(1).map_or(1.0, |at| padded(&model.theta, at)));
        Self {
            phi,
            noise,
            state: Vector::default(),
            spread: stationary_spread(phi, noise),
            is_steady: false,
        }
    }

    /// Returns the error of the prediction, and its variance.
    fn observe(&mut self, value: f64) -> (f64, f64) {
        let (error, old) = (value - self.state[0], self.spread);
        self.state = self.advanced(self.state, error);
        if !self.is_steady {
            let known = from_fn(|i| from_fn(|j| old[i][j] - old[i][0] * old[0][j] / old[0][0]));
            self.spread = self.spread_after(known);
            self.is_steady = (0..old.len()).all(|i| (self.spread[i][i] - old[i][i]).abs() < 1e-12);
        }
        (error, old[0][0])
    }

    fn advanced(&self, [a, b, c]: Vector, error: f64) -> Vector {
        let [variance, with_b, with_c] = self.spread[0];
        self.shifted([a + error, b + error * with_b / variance, c + error * with_c / variance])
    }

    fn shifted(&self, [a, b, c]: Vector) -> Vector {
        [self.phi[0] * a + b, self.phi[1] * a + c, 0.0]
    }

    fn spread_after(&self, spread: Matrix) -> Matrix {
        let rows = spread.map(|row| self.shifted(row));
        let both: Matrix = from_fn(|j| self.shifted(from_fn(|i| rows[i][j])));
        from_fn(|i| from_fn(|j| both[i][j] + self.noise[i] * self.noise[j]))
    }
}

/// The sum of what all earlier noise leaves in the state; each round doubles its terms.
fn stationary_spread(phi: Vector, noise: Vector) -> Matrix {
    let times = |a: &Matrix, b: &Matrix| -> Matrix {
        from_fn(|i| from_fn(|j| a[i][0] * b[0][j] + a[i][1] * b[1][j] + a[i][2] * b[2][j]))
    };
    let mut step: Matrix = [[phi[0], 1.0, 0.0], [phi[1], 0.0, 1.0], [0.0; 3]];
    let mut sum: Matrix = from_fn(|i| from_fn(|j| noise[i] * noise[j]));
    for _ in 0..40 {
        if step.as_flattened().iter().all(|it| it.abs() < 1e-9) {
            break;
        }
        let further = times(&times(&step, &sum), &from_fn(|i| from_fn(|j| step[j][i])));
        sum = from_fn(|i| from_fn(|j| sum[i][j] + further[i][j]));
        step = times(&step, &step);
    }
    sum
}
