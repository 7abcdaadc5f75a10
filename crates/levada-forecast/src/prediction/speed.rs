//! How much longer steps take on one machine than on another, from work that both have done.

use std::collections::BTreeMap;

/// The logarithms of the ratios of times.
pub struct Slowness<Step> {
    by_step: BTreeMap<Step, Vec<f64>>,
    usual: f64,
    /// Of a step's ratio from the usual one.
    deviation: f64,
}

impl<Step: Ord> Slowness<Step> {
    /// Each pair is a step's time on the machine in question, and on the other for the same input.
    pub fn learn(pairs: impl IntoIterator<Item = (Step, f64, f64)>) -> Option<Self> {
        let mut by_step = BTreeMap::<_, Vec<_>>::new();
        for (step, here, there) in pairs.into_iter().filter(|it| it.1 > 0.0 && it.2 > 0.0) {
            by_step.entry(step).or_default().push((here / there).ln());
        }
        let steps: Vec<_> = by_step.values().filter_map(|own| median(own.clone())).collect();
        let usual = median(steps.clone())?;
        // Of a normal distribution, half lies within two thirds of a deviation.
        let deviation = 1.5 * median(steps.iter().map(|step| (step - usual).abs()).collect())?;
        Some(Self { by_step, usual, deviation })
    }

    /// A step's own ratio counts for more as it has been seen more often.
    pub fn factor(&self, step: &Step) -> f64 {
        let own = self.by_step.get(step).cloned().unwrap_or_default();
        let trust = own.len() as f64 / (own.len() as f64 + 1.0);
        (self.usual + trust * median(own).map_or(0.0, |own| own - self.usual)).exp()
    }

    /// The doubt that carrying a time over adds.
    pub fn deviation(&self) -> f64 {
        self.deviation
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((upper + values[(values.len() - 1) / 2]) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unseen_step_gets_the_usual_ratio_and_a_seen_one_leans_to_its_own() {
        let pairs = [("a", 2.0, 1.0), ("b", 4.0, 2.0), ("c", 8.0, 1.0), ("d", 0.0, 1.0)];
        let slowness = Slowness::learn(pairs).unwrap();
        assert_eq!(["d", "c"].map(|step| (slowness.factor(&step) * 1e6).round()), [2e6, 4e6]);
        assert!(Slowness::<u8>::learn([]).is_none());
    }
}
