//! What is known of an activation before it starts, as the traits that failures are counted under.

use levada_model::{Meta, value_text};
use rustc_hash::FxHasher;
use serde_json::Value;
use std::hash::{Hash, Hasher};

/// Further fields are ignored.
const MOST_FIELDS: usize = 24;

#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    /// Those that the step can see.
    pub params: &'a Meta,
    pub meta: &'a Meta,
    pub input_size: Option<u64>,
    /// Empty for the machine of a local run.
    pub machine: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Trait<'a> {
    Field(&'a str, &'a Value),
    /// A number's power of two.
    Magnitude(&'a str, i32),
    Size(i32),
    Machine(&'a str),
}

impl<'a> Circumstances<'a> {
    pub fn traits(&self) -> Vec<Trait<'a>> {
        let fields = || self.params.iter().chain(self.meta.iter()).take(MOST_FIELDS);
        let magnitudes = fields().filter_map(|(name, value)| {
            Some(Trait::Magnitude(name, magnitude(value.as_f64().filter(|&it| it > 0.0)?)))
        });
        let size = self.input_size.map(|size| Trait::Size(magnitude((size as f64).max(0.5))));
        let exact = fields().map(|(name, value)| Trait::Field(name, value));
        exact.chain(size).chain(self.machine.map(Trait::Machine)).chain(magnitudes).collect()
    }

    /// What the user chooses for a whole run.
    pub fn choices(&self) -> impl Iterator<Item = Trait<'a>> {
        let params = self.params.iter().take(MOST_FIELDS);
        params
            .map(|(name, value)| Trait::Field(name, value))
            .chain(self.machine.map(Trait::Machine))
    }
}

fn magnitude(number: f64) -> i32 {
    number.log2().floor() as i32
}

impl Trait<'_> {
    /// The same for all values of one field.
    pub fn kind(&self) -> u64 {
        match *self {
            Trait::Field(name, _) => hash((0, name)),
            Trait::Magnitude(name, _) => hash((1, name)),
            Trait::Size(_) => hash(2),
            Trait::Machine(_) => hash(3),
        }
    }

    pub fn power(&mut self) -> Option<&mut i32> {
        match self {
            Trait::Magnitude(_, power) | Trait::Size(power) => Some(power),
            _ => None,
        }
    }
}

impl std::fmt::Display for Trait<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Trait::Field(name, value) => write!(f, "with `{name}={}`", value_text(value)),
            Trait::Magnitude(name, power) => {
                write!(f, "with `{name}` from {} to {}", 2_f64.powi(power), 2_f64.powi(power + 1))
            }
            Trait::Size(..0) => write!(f, "with empty inputs"),
            Trait::Size(power) => {
                let unit = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize / 10];
                write!(f, "with inputs of {} to {} {unit}", 1 << (power % 10), 2 << (power % 10))
            }
            Trait::Machine("") => write!(f, "on this machine"),
            Trait::Machine(host) => write!(f, "on {host}"),
        }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    value.hash(&mut hasher);
    hasher.finish()
}
