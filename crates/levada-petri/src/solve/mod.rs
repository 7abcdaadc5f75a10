//! Probabilities and expected times in the Markov chain of a space.
//!
//! Components are solved one at a time, the last first. Whether a value is exactly 0, exactly 1 or
//! infinite follows from the graph, and only what is left is computed.

mod linear;
mod transient;

use crate::Net;
use crate::components::each_component;
use crate::formula::Course;
use crate::space::{Firing, Space};
use linear::System;
use std::cell::Cell;

/// Stands for the value of a marking that is to be found.
pub const OPEN: f64 = f64::NAN;

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// Only whether a probability is 0, 1, or in between.
    Possibility,
    Probability,
    Time,
}

/// Which bound to give where the work does not suffice for the value.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Low,
    High,
}

/// Keeps rounding from making a probability look impossible or certain.
pub fn uncertain(probability: f64) -> f64 {
    probability.clamp(f64::MIN_POSITIVE, 1.0_f64.next_down())
}

pub struct Solver<'a> {
    pub net: &'a Net,
    pub space: &'a Space,
    /// How many multiplications one computation may take.
    pub work: f64,
    /// Set once a bound was given in place of a value.
    pub is_loose: Cell<bool>,
}

impl Solver<'_> {
    pub fn rate(&self, firing: &Firing) -> f64 {
        self.net.transitions[firing.transition as usize].rate
    }

    /// Fills in the open values of the first `roots` markings, and of those that they lead to.
    /// A firing that `course` does not allow is worth 0. No marking of the frontier may be open.
    pub fn solve(
        &self,
        mut values: Vec<f64>,
        roots: usize,
        course: &Course,
        measure: Measure,
        side: Side,
    ) -> Vec<f64> {
        let is_open: Vec<_> = values.iter().map(|value| value.is_nan()).collect();
        let allows = |firing: &Firing| course.allows(firing.transition as usize);
        let follows = |firing: &Firing| is_open[firing.marking as usize] && allows(firing);
        let (mut rows, mut system) = (vec![0; values.len()], System::default());
        each_component(self.space, (0..roots).filter(|&at| is_open[at]), follows, |members| {
            // In the order of the search, the matrix has a narrow band.
            members.sort_unstable();
            members.iter().zip(0..).for_each(|(&at, row)| rows[at as usize] = row);
            system.clear();
            let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
            for at in members.iter().map(|&at| at as usize) {
                let takes_time = measure == Measure::Time && !self.space.is_vanishing(self.net, at);
                let (mut exit, mut gain) = (0.0, f64::from(takes_time));
                for firing in self.space.firings(at) {
                    let (to, rate) = (firing.marking as usize, self.rate(firing));
                    let value = if allows(firing) { values[to] } else { 0.0 };
                    if !value.is_nan() {
                        (exit, gain) = (exit + rate, gain + rate * value);
                        (least, most) = (least.min(value), most.max(value));
                    } else if to != at {
                        system.link(rows[to], rate);
                    }
                }
                system.end_row(exit, gain);
            }
            match evident(measure, least, most) {
                Some(value) => members.iter().for_each(|&at| values[at as usize] = value),
                None => {
                    let (solution, is_exact) = system.solve(side, self.work);
                    self.is_loose.set(self.is_loose.get() || !is_exact);
                    for (&at, &value) in members.iter().zip(solution) {
                        let is_time = measure == Measure::Time;
                        values[at as usize] = if is_time { value } else { uncertain(value) };
                    }
                }
            }
        });
        values
    }
}

/// The value of a whole component, if the range of the values at its exits tells it.
fn evident(measure: Measure, least: f64, most: f64) -> Option<f64> {
    let is_closed = least > most;
    match measure {
        Measure::Time => (is_closed || most == f64::INFINITY).then_some(f64::INFINITY),
        _ if is_closed => Some(0.0),
        _ if least == most => Some(least),
        Measure::Possibility => Some(0.5),
        Measure::Probability => None,
    }
}
