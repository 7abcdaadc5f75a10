//! Why an activation is thought to be risky, and whether that is reason enough to leave it out.

use super::odds::Count;
use levada_model::record::Cause;
use serde::Serialize;
use statrs::function::beta::checked_beta_reg;

/// How sure it must be that a chance is above the threshold. What is left out never clears its name.
const CERTAINTY: f64 = 0.95;

#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    pub basis: Basis,
    pub failures: u64,
    pub tries: u64,
    /// Such as "with `kmer=127`".
    pub circumstances: Vec<String>,
    pub cause: Option<Cause>,
    /// How many attempts followed a failure with nothing changed, and how many of those succeeded.
    pub retries: u64,
    pub cured: u64,
}

/// Whose outcomes were counted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Basis {
    Itself,
    /// The same key, with other inputs or params.
    Variants,
    #[default]
    Others,
    EarlierVersion,
    /// Keys that left a loop, or ran out of rounds.
    Rounds,
    /// The rounds that are on record for this key already.
    ReusedRounds,
}

/// What another attempt is likely to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cure {
    Cures,
    DoesNotCure,
    Unknown,
}

impl Evidence {
    pub fn cure(&self) -> Cure {
        match self.cured * 2 {
            _ if self.retries == 0 => Cure::Unknown,
            twice if twice >= self.retries => Cure::Cures,
            _ => Cure::DoesNotCure,
        }
    }
}

impl std::fmt::Display for Evidence {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { failures, tries, retries, cured, .. } = self;
        let subject = match self.basis {
            Basis::Itself | Basis::Variants => "",
            Basis::Others => "the step ",
            Basis::EarlierVersion => "another version of the step ",
            Basis::Rounds => {
                return write!(f, "the loop reached `max_rounds` {failures} of {tries} times");
            }
            Basis::ReusedRounds => {
                return write!(
                    f,
                    "its rounds are reused, and reach `max_rounds` with `until` false"
                );
            }
        };
        write!(f, "{subject}failed {failures} of {tries} times")?;
        if self.basis == Basis::Variants {
            write!(f, " as its inputs or params varied")?;
        } else if !self.circumstances.is_empty() {
            write!(f, " {}", self.circumstances.join(" and "))?;
        }
        self.cause.iter().try_for_each(|cause| write!(f, ", {cause}"))?;
        match self.cure() {
            Cure::Cures => write!(f, "; trying again cured {cured} of {retries}"),
            Cure::DoesNotCure => {
                write!(f, "; trying again failed {} of {retries}", retries - cured)
            }
            Cure::Unknown => Ok(()),
        }
    }
}

/// Under a uniform prior. For a threshold of 0.6, it takes 5 failures in 5 tries.
pub fn is_surely_above(count: Count, threshold: f64) -> bool {
    let (failures, tries) = (f64::from(count.failures), f64::from(count.tries));
    let below = || checked_beta_reg(1.0 + failures, 1.0 + tries - failures, threshold);
    failures > threshold * tries && below().is_ok_and(|below| 1.0 - below >= CERTAINTY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_of_five_is_enough_and_four_of_four_is_not() {
        let is_sure = |failures, tries| is_surely_above(Count { failures, tries }, 0.6);
        assert!(is_sure(5.0, 5.0) && is_sure(70.0, 100.0));
        assert!(!is_sure(4.0, 4.0) && !is_sure(65.0, 100.0) && !is_sure(0.0, 0.0));
    }
}
