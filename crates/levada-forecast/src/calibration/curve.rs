//! A rate as it changes with the number of concurrent clients.

use serde::{Deserialize, Serialize};

/// For some numbers of clients, the rate of all of them together. It is straight between those, and
/// level after the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(u32, f64)>")]
pub struct Curve(Vec<(u32, f64)>);

impl TryFrom<Vec<(u32, f64)>> for Curve {
    type Error = &'static str;

    fn try_from(points: Vec<(u32, f64)>) -> Result<Self, Self::Error> {
        let is_sound = points.first().is_some_and(|first| first.0 == 1)
            && points.is_sorted_by(|a, b| a.0 < b.0)
            && points.iter().all(|(_, rate)| rate.is_finite() && *rate > 0.0);
        is_sound.then_some(Self(points)).ok_or("a rate must be above 0, for 1 client and then more")
    }
}

impl Curve {
    /// Each client gets `rate`, up to so many.
    pub fn proportional(rate: f64, clients: u32) -> Self {
        let most = (clients > 1).then(|| (clients, rate * f64::from(clients)));
        Self([(1, rate)].into_iter().chain(most).collect())
    }

    pub fn points(&self) -> &[(u32, f64)] {
        &self.0
    }

    pub fn peak(&self) -> f64 {
        self.0.iter().map(|(_, rate)| *rate).fold(0.0, f64::max)
    }

    pub fn total(&self, clients: f64) -> f64 {
        let next = self.0.partition_point(|(count, _)| f64::from(*count) < clients);
        let (low, high) = (self.0[next.saturating_sub(1)], self.0[next.min(self.0.len() - 1)]);
        match high.0 - low.0 {
            0 => low.1,
            gap => low.1 + (high.1 - low.1) * (clients - f64::from(low.0)) / f64::from(gap),
        }
    }

    /// What one of so many clients gets.
    pub fn each(&self, clients: f64) -> f64 {
        self.total(clients) / clients.max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_straight_between_points_and_level_outside() {
        let curve = Curve::try_from(vec![(1, 10.0), (3, 20.0), (5, 16.0)]).unwrap();
        let totals = [0.0, 1.0, 2.0, 3.0, 4.0, 50.0].map(|clients| curve.total(clients));
        assert_eq!(totals, [10.0, 10.0, 15.0, 20.0, 18.0, 16.0]);
        assert_eq!((curve.each(8.0), curve.peak()), (2.0, 20.0));
    }

    #[test]
    fn unsound_points_are_refused() {
        for points in [vec![], vec![(2, 1.0)], vec![(1, 0.0)], vec![(1, 1.0), (1, 2.0)]] {
            assert!(Curve::try_from(points).is_err());
        }
    }
}
