//! The simple model that predictions are shown beside: least squares for each step, and phases with
//! a barrier after each. The phases are those of Saito, Chiba, Sato and Matsuoka, "Optimization of
//! Resource Allocation for Data-intensive Workflow Applications".

use super::ranges::Estimate;
use super::speed::median;
use statrs::distribution::{ContinuousCDF, StudentsT};

const LEAST_CORRELATION: f64 = 0.75;

/// `intercept + slope * x`, or the median where the points make no line.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub intercept: f64,
    pub slope: f64,
    /// Of the residuals.
    pub deviation: f64,
    count: f64,
    mean_x: f64,
    /// The sum of the squares of x about its mean; infinite for a median.
    spread: f64,
}

impl Line {
    pub fn fit(points: &[(f64, f64)]) -> Option<Self> {
        let middle = median(points.iter().map(|point| point.1).collect())?;
        let sum = |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|it| term(it.0, it.1)).sum();
        let count = points.len() as f64;
        let (total_x, total_y): (f64, f64) = (sum(&|x, _| x), sum(&|_, y| y));
        let (mean_x, mean_y) = (total_x / count, total_y / count);
        let xx: f64 = sum(&|x, _| (x - mean_x).powi(2));
        let (xy, yy) =
            (sum(&|x, y| (x - mean_x) * (y - mean_y)), sum(&|_, y| (y - mean_y).powi(2)));
        let (intercept, slope, spread) =
            match points.len() >= 3 && xy / (xx * yy).sqrt() >= LEAST_CORRELATION {
                true => (mean_y - xy / xx * mean_x, xy / xx, xx),
                false => (middle, 0.0, f64::INFINITY),
            };
        let squares = sum(&|x, y| (y - intercept - slope * x).powi(2));
        let deviation = (squares / (count - 2.0).max(1.0)).sqrt();
        Some(Self { intercept, slope, deviation, count, mean_x, spread })
    }

    pub fn at(&self, x: f64) -> f64 {
        (self.intercept + self.slope * x).max(0.0)
    }

    /// The textbook's 90% prediction interval, which needs three points.
    pub fn interval(&self, x: f64) -> Option<Estimate> {
        let t = StudentsT::new(0.0, 1.0, self.count - 2.0).ok()?.inverse_cdf(0.95);
        let leverage = 1.0 / self.count + (x - self.mean_x).powi(2) / self.spread;
        let (expected, half) = (self.at(x), t * self.deviation * (1.0 + leverage).sqrt());
        Some(Estimate { expected, low: (expected - half).max(0.0), high: expected + half })
    }
}

/// Jobs that are all alike. Seconds and bytes are those of one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Phase {
    pub jobs: u64,
    pub compute: f64,
    pub read_bytes: f64,
    pub written_bytes: f64,
}

/// Rates are in bytes a second.
#[derive(Clone, Copy, Debug)]
pub struct Platform {
    pub nodes: u32,
    pub cores: u32,
    pub read_rate: f64,
    pub write_rate: f64,
}

impl Platform {
    pub fn job_seconds(&self, phase: &Phase) -> f64 {
        phase.read_bytes / self.read_rate + phase.compute + phase.written_bytes / self.write_rate
    }

    /// As published, where even a single job is spread over all cores.
    pub fn spread_evenly(&self, phases: &[Phase]) -> f64 {
        phases.iter().map(|phase| self.job_seconds(phase) * self.waves(phase)).sum()
    }

    pub fn in_whole_waves(&self, phases: &[Phase]) -> f64 {
        phases.iter().map(|phase| self.job_seconds(phase) * self.waves(phase).ceil()).sum()
    }

    fn waves(&self, phase: &Phase) -> f64 {
        phase.jobs as f64 / (f64::from(self.nodes) * f64::from(self.cores))
    }
}
