//! How much work to do between checkpoints, by Young (1974) and Daly (2006). All in seconds.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    pub checkpoint: f64,
    pub restart: f64,
    /// Of the job as a whole.
    pub mtbf: f64,
}

impl Costs {
    pub fn young(self) -> f64 {
        (2.0 * self.checkpoint * self.mtbf).sqrt()
    }

    pub fn daly(self) -> f64 {
        let z = self.checkpoint / (2.0 * self.mtbf);
        if z < 1.0 {
            self.young() * (1.0 + z.sqrt() / 3.0 + z / 9.0) - self.checkpoint
        } else {
            self.mtbf
        }
    }

    /// The minimum of [`Costs::wall_time`], which Daly's formula approximates.
    pub fn exact(self) -> f64 {
        // With x the period over the MTBF, the derivative is 0 where this is.
        let excess = |x: f64| -(-x).ln_1p() - x - self.checkpoint / self.mtbf;
        self.mtbf * root(excess, 0.0, 1.0)
    }

    /// The expected time for so much work, with failures striking checkpoints and restarts too.
    pub fn wall_time(self, work: f64, period: f64) -> f64 {
        let cycle = ((period + self.checkpoint) / self.mtbf).exp_m1();
        self.mtbf * (self.restart / self.mtbf).exp() * cycle * work / period
    }

    /// The share of the time that goes to saving, restarting and redoing.
    pub fn waste(self, period: f64) -> f64 {
        1.0 - 1.0 / self.wall_time(1.0, period)
    }
}

/// Where a rising function crosses 0.
pub(crate) fn root(rising: impl Fn(f64) -> f64, mut low: f64, mut high: f64) -> f64 {
    for _ in 0..60 {
        let middle = low.midpoint(high);
        *(if rising(middle) < 0.0 { &mut low } else { &mut high }) = middle;
    }
    low.midpoint(high)
}
