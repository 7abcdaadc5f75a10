//! A quantity against input size, from sums that take each observation once.

use serde::{Deserialize, Serialize};

/// With a lower correlation, size says too little.
const LEAST_CORRELATION: f64 = 0.75;

/// The sums of products are taken about the means, which keeps them exact for large sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    pub weight: f64,
    pub mean_x: f64,
    pub mean_y: f64,
    xx: f64,
    xy: f64,
    yy: f64,
}

pub struct Line {
    pub base: f64,
    pub slope: f64,
    /// The standard deviation about it.
    pub scatter: f64,
}

impl Sums {
    pub fn point(x: f64, y: f64, weight: f64) -> Self {
        Self { weight, mean_x: x, mean_y: y, ..Self::default() }
    }

    pub fn and(self, other: Self) -> Self {
        let weight = self.weight + other.weight;
        if weight <= 0.0 {
            return self;
        }
        let (dx, dy) = (other.mean_x - self.mean_x, other.mean_y - self.mean_y);
        let (share, apart) = (other.weight / weight, self.weight * other.weight / weight);
        Self {
            weight,
            mean_x: self.mean_x + dx * share,
            mean_y: self.mean_y + dy * share,
            xx: self.xx + other.xx + dx * dx * apart,
            xy: self.xy + other.xy + dx * dy * apart,
            yy: self.yy + other.yy + dy * dy * apart,
        }
    }

    /// The same, counting as no more than so many observations.
    pub fn at_most(self, weight: f64) -> Self {
        let by = if self.weight > weight { weight / self.weight } else { 1.0 };
        let Self { weight, xx, xy, yy, .. } = self;
        Self { weight: weight * by, xx: xx * by, xy: xy * by, yy: yy * by, ..self }
    }

    /// Only one that clearly rises, over sizes that differ by more than a few percent.
    pub fn line(&self) -> Option<Line> {
        let Self { weight, mean_x, mean_y, xx, xy, yy } = *self;
        let is_spread = (xx / weight).sqrt() > 0.05 * mean_x;
        (weight > 2.5 && is_spread && xy > LEAST_CORRELATION * (xx * yy).sqrt()).then(|| {
            let slope = xy / xx;
            let scatter = ((yy - slope * xy).max(0.0) / (weight - 2.0)).sqrt();
            Line { base: mean_y - slope * mean_x, slope, scatter }
        })
    }

    /// The mean, unless there are both a size and a line.
    pub fn at(&self, x: Option<f64>) -> Option<f64> {
        let on_line = x.zip(self.line()).map(|(x, line)| (line.base + line.slope * x).max(0.0));
        on_line.or((self.weight > 0.0).then_some(self.mean_y))
    }
}
