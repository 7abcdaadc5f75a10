//! How much longer steps take on one machine than on another, from work that both have done.

use std::collections::{BTreeMap, BTreeSet};

/// The logarithms of the ratios of times.
pub struct Slowness {
    by_name: BTreeMap<Words, Ratio>,
    usual: f64,
    /// Of a step's ratio from the usual one.
    deviation: f64,
}

/// Those of a step's name, which mostly tell its program: `merged_bam` and `BAM_MERGED` are one.
type Words = BTreeSet<String>;

struct Ratio {
    median: f64,
    observations: f64,
}

impl Slowness {
    /// Each is a step's name, its time on the machine in question, and that on the other for the
    /// same input.
    pub fn learn<'a>(pairs: impl IntoIterator<Item = (&'a str, f64, f64)>) -> Option<Self> {
        let mut seen = BTreeMap::<_, Vec<_>>::new();
        for (step, here, there) in pairs.into_iter().filter(|it| it.1 > 0.0 && it.2 > 0.0) {
            seen.entry(words(step)).or_default().push((here / there).ln());
        }
        let ratio = |(name, own): (Words, Vec<f64>)| {
            Some((name, Ratio { observations: own.len() as f64, median: median(own)? }))
        };
        let by_name: BTreeMap<_, _> = seen.into_iter().filter_map(ratio).collect();
        let usual = median(by_name.values().map(|it| it.median).collect())?;
        // Of a normal distribution, half lies within two thirds of a deviation.
        let deviation =
            1.5 * median(by_name.values().map(|it| (it.median - usual).abs()).collect())?;
        Some(Self { by_name, usual, deviation })
    }

    /// Programs gain unequally from a machine. So the usual ratio gives way to the step's own, or
    /// failing that to those of names like its own, as they have been seen more often.
    pub fn factor(&self, step: &str) -> f64 {
        let name = words(step);
        let is_seen = self.by_name.contains_key(&name);
        let tells = |other: &Words| match is_seen {
            true => *other == name,
            false => !other.is_disjoint(&name) && (other.is_subset(&name) || name.is_subset(other)),
        };
        let (mut beyond_usual, mut weight) = (0.0, 1.0);
        for (_, ratio) in self.by_name.iter().filter(|(other, _)| tells(other)) {
            beyond_usual += ratio.observations * (ratio.median - self.usual);
            weight += ratio.observations;
        }
        (self.usual + beyond_usual / weight).exp()
    }

    /// The doubt that carrying a time over adds.
    pub fn deviation(&self) -> f64 {
        self.deviation
    }
}

fn words(name: &str) -> Words {
    let words = name.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((upper + values[(values.len() - 1) / 2]) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn factor(step: &str) -> f64 {
        let pairs = [("a", 2.0, 1.0), ("b", 4.0, 2.0), ("bwa_mem", 8.0, 1.0), ("d", 0.0, 1.0)];
        (Slowness::learn(pairs).unwrap().factor(step) * 1e6).round() / 1e6
    }

    #[test]
    fn an_unseen_step_gets_the_usual_ratio_and_a_seen_one_leans_to_its_own() {
        assert_eq!(["d", "bwa_mem"].map(factor), [2.0, 4.0]);
        assert!(Slowness::learn([]).is_none());
    }

    #[test]
    fn a_name_is_like_another_if_it_has_all_its_words() {
        assert_eq!(["BWA", "tumour_bwa_mem", "bwa_index", "_"].map(factor), [4.0, 4.0, 2.0, 2.0]);
    }
}
