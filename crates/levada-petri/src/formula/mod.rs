//! Queries in DS3, with their names resolved against a net.

mod lex;
mod parse;

use crate::{Arcs, Mistake, Net};
use std::cmp::Ordering;

/// A question about the initial marking of the net for which it was parsed.
#[derive(Clone, Debug, PartialEq)]
pub struct Query(pub(crate) Question);

impl Query {
    pub fn parse(text: &str, net: &Net) -> Result<Self, Mistake> {
        parse::parse(text, net).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Whether(Formula),
    Probability(Path),
    Time(Formula),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Constant(bool),
    Dead,
    Tokens(usize, Comparison, u64),
    Chance(Box<Path>, Comparison, f64),
    Not(Box<Formula>),
    And(Vec<Formula>),
    Or(Vec<Formula>),
    /// `<program> formula`: the path has a probability above 0.
    Possible(Box<Path>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// What the first marking must have.
    pub tokens: Arcs,
    pub course: Course,
    pub goal: Formula,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Course {
    /// This transition is the very next to fire.
    Next(usize),
    /// Only the transitions marked here fire, until none of them is enabled.
    Exhaust(Vec<bool>),
    Eventually,
    Within(f64),
}

impl Course {
    pub fn allows(&self, transition: usize) -> bool {
        match self {
            Self::Next(only) => transition == *only,
            Self::Exhaust(allowed) => allowed[transition],
            Self::Eventually | Self::Within(_) => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Greater,
}

/// In the order in which `and` is the least of its parts, and `or` the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Unknown,
    Yes,
}

impl Truth {
    pub fn of(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }

    pub fn negated(self) -> Self {
        if self == Self::Unknown { self } else { Self::of(self == Self::No) }
    }
}

/// A probability this near to a threshold, relatively, is equal to it. 0 and 1 are told exactly.
const ROUNDING: f64 = 1e-9;

impl Comparison {
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::AtLeast => order.is_ge(),
            Self::Greater => order.is_gt(),
        }
    }

    /// For a probability that lies between `low` and `high`.
    pub fn judge(self, low: f64, high: f64, threshold: f64) -> Truth {
        let slack = ROUNDING * threshold.min(1.0 - threshold);
        let order = |value: f64| match (value - threshold).abs() <= slack {
            true => Ordering::Equal,
            false => value.total_cmp(&threshold),
        };
        let (low, high) = (order(low), order(high));
        let between = Ordering::Equal.max(low).min(high);
        match [low, between, high].map(|order| self.accepts(order)) {
            [true, true, true] => Truth::Yes,
            [false, false, false] => Truth::No,
            _ => Truth::Unknown,
        }
    }
}

impl Formula {
    pub fn negated(self) -> Self {
        Self::Not(self.into())
    }

    /// Its truth in one marking, as far as that alone tells.
    pub fn holds_in(&self, marking: &[u64], is_dead: bool) -> Truth {
        let of = |part: &Formula| part.holds_in(marking, is_dead);
        match self {
            Self::Constant(holds) => Truth::of(*holds),
            Self::Dead => Truth::of(is_dead),
            Self::Tokens(place, test, count) => Truth::of(test.accepts(marking[*place].cmp(count))),
            Self::Not(inner) => of(inner).negated(),
            Self::And(parts) => parts.iter().map(of).min().unwrap_or(Truth::Yes),
            Self::Or(parts) => parts.iter().map(of).max().unwrap_or(Truth::No),
            Self::Chance(..) | Self::Possible(_) => Truth::Unknown,
        }
    }

    /// The places that it names, if their tokens alone decide it.
    pub fn places(&self) -> Option<Vec<usize>> {
        match self {
            Self::Constant(_) => Some(Vec::new()),
            Self::Tokens(place, ..) => Some(vec![*place]),
            Self::Not(inner) => inner.places(),
            Self::And(parts) | Self::Or(parts) => {
                parts.iter().map(Self::places).collect::<Option<Vec<_>>>().map(|all| all.concat())
            }
            Self::Dead | Self::Chance(..) | Self::Possible(_) => None,
        }
    }

    /// Its truth, given that of each largest part that is not `!`, `&` or `|`.
    pub fn combine(&self, of_part: &mut impl FnMut(&Formula) -> Truth) -> Truth {
        match self {
            Self::Not(inner) => inner.combine(of_part).negated(),
            Self::And(parts) => {
                parts.iter().fold(Truth::Yes, |all, it| all.min(it.combine(of_part)))
            }
            Self::Or(parts) => parts.iter().fold(Truth::No, |any, it| any.max(it.combine(of_part))),
            part => of_part(part),
        }
    }
}
