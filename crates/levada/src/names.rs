//! Finding what the user named, or what they may have meant.

use crate::exit::invalid;
use crate::text;
use anyhow::Result;
use levada_model::{Plan, StepId};

/// Keeps the nearest of any number of names.
pub struct Nearest<'a> {
    wanted: &'a str,
    best: Option<String>,
    /// A name must be nearer than this.
    distance: usize,
    comparisons_left: u32,
}

impl<'a> Nearest<'a> {
    pub fn to(wanted: &'a str) -> Self {
        Self { wanted, best: None, distance: wanted.len() / 3 + 2, comparisons_left: 100_000 }
    }

    pub fn consider(&mut self, name: &str) {
        let hopeless = name.len().abs_diff(self.wanted.len()) >= self.distance;
        if self.distance <= 1 || self.comparisons_left == 0 {
            return;
        }
        // A file's name in place of its key, or a first part in place of the whole.
        let extends = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|rest| rest.starts_with(['.', '/']))
        };
        let distance = if extends(self.wanted, name) || extends(name, self.wanted) {
            1
        } else if hopeless {
            return;
        } else {
            self.comparisons_left -= 1;
            strsim::osa_distance(&self.wanted.to_lowercase(), &name.to_lowercase())
        };
        if distance < self.distance && distance < name.len() && name != self.wanted {
            (self.distance, self.best) = (distance, Some(name.to_owned()));
        }
    }

    pub fn suggestion(&self) -> Option<String> {
        self.best.as_ref().map(|name| format!("did you mean `{}`?", text::line(name)))
    }
}

/// The error for a name that is not among `known`.
pub fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let known: Vec<_> = known.collect();
    let mut nearest = Nearest::to(name);
    known.iter().for_each(|name| nearest.consider(name));
    let choices = || format!("choose from {}", text::some_of(&known, known.len() as u64));
    let hint = nearest.suggestion().unwrap_or_else(choices);
    invalid(format!("no {kind} `{}`; {hint}", text::line(name)))
}

pub fn step(plan: &Plan, name: &str) -> Result<StepId> {
    let known = plan.steps.iter().map(|step| step.name.as_str());
    plan.step_named(name).ok_or_else(|| unknown("step", name, known))
}

pub fn steps(plan: &Plan, names: &[String]) -> Result<Vec<StepId>> {
    names.iter().map(|name| step(plan, name)).collect()
}
