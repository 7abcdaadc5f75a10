//! Places, transitions and weighted arcs.

use crate::mistake::{self, Mistake};
use std::collections::HashMap;

/// Places with their weights, in order and each once.
pub type Arcs = Vec<(usize, u32)>;
/// Transitions that fire one after another, from the initial marking.
pub type Sequence = Vec<usize>;

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub name: String,
    /// A second name, which others may share.
    pub label: Option<String>,
    pub tokens: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transition {
    pub name: String,
    /// A second name, which others may share.
    pub label: Option<String>,
    /// Firings per unit of time, however many tokens there are. At 0 it is as if absent.
    pub rate: f64,
    /// It takes no time and goes before any timed transition. Its rate is a weight among its like.
    pub is_immediate: bool,
    pub inputs: Arcs,
    pub outputs: Arcs,
}

pub(crate) fn merged(arcs: impl IntoIterator<Item = (usize, u32)>) -> Arcs {
    let mut arcs: Arcs = arcs.into_iter().filter(|&(_, weight)| weight > 0).collect();
    arcs.sort_unstable();
    arcs.dedup_by(|later, first| {
        let is_same = later.0 == first.0;
        first.1 = first.1.saturating_add(if is_same { later.1 } else { 0 });
        is_same
    });
    arcs
}

impl Transition {
    pub fn timed(
        name: impl Into<String>,
        rate: f64,
        inputs: impl IntoIterator<Item = (usize, u32)>,
        outputs: impl IntoIterator<Item = (usize, u32)>,
    ) -> Self {
        let (inputs, outputs) = (merged(inputs), merged(outputs));
        Self { name: name.into(), label: None, rate, is_immediate: false, inputs, outputs }
    }

    pub fn is_present(&self) -> bool {
        self.rate > 0.0
    }

    /// The places whose number of tokens it changes.
    pub(crate) fn changes(&self) -> impl Iterator<Item = usize> {
        let taken = self.inputs.iter().filter(|arc| self.outputs.binary_search(arc).is_err());
        let given = self.outputs.iter().filter(|arc| self.inputs.binary_search(arc).is_err());
        taken.chain(given).map(|&(place, _)| place)
    }
}

pub(crate) fn covers(marking: &[u64], arcs: &[(usize, u32)]) -> bool {
    arcs.iter().all(|&(place, weight)| marking[place] >= weight.into())
}

/// Beyond these, sums and products of rates would leave the range of floats.
pub(crate) fn check_rate(rate: f64) -> Result<f64, &'static str> {
    let is_valid = rate == 0.0 || (1e-100..=1e100).contains(&rate);
    is_valid.then_some(rate).ok_or("a rate is 0, or a number from 1e-100 to 1e100")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Net {
    pub name: String,
    pub(crate) places: Vec<Place>,
    pub(crate) transitions: Vec<Transition>,
    place_numbers: HashMap<String, usize>,
    transition_numbers: HashMap<String, usize>,
}

impl Net {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Gives its number. A name that another place has gets a number appended.
    pub fn add_place(&mut self, name: impl Into<String>, tokens: u32) -> usize {
        let name = enter(&mut self.place_numbers, name.into());
        self.places.push(Place { name, label: None, tokens });
        self.places.len() - 1
    }

    /// Gives its number. A name that another transition has gets a number appended.
    ///
    /// # Panics
    /// If an arc names a place that has not been added.
    pub fn add_transition(&mut self, mut transition: Transition) -> usize {
        transition.name = enter(&mut self.transition_numbers, transition.name);
        for arcs in [&mut transition.inputs, &mut transition.outputs] {
            *arcs = merged(std::mem::take(arcs));
            assert!(arcs.iter().all(|&(place, _)| place < self.places.len()), "places come first");
        }
        self.transitions.push(transition);
        self.transitions.len() - 1
    }

    pub fn places(&self) -> &[Place] {
        &self.places
    }

    pub fn transitions(&self) -> &[Transition] {
        &self.transitions
    }

    /// Those whose rate is above 0, with their numbers.
    pub fn present(&self) -> impl Iterator<Item = (usize, &Transition)> {
        self.transitions.iter().enumerate().filter(|(_, transition)| transition.is_present())
    }

    pub fn initial_marking(&self) -> Vec<u64> {
        self.places.iter().map(|place| place.tokens.into()).collect()
    }

    /// By its name, or else by its label.
    pub fn place_named(&self, name: &str) -> Result<usize, Mistake> {
        let names = self.places.iter().map(|place| (&*place.name, place.label.as_deref()));
        self.place_numbers.get(name).map_or_else(|| labelled("place", name, names), |&at| Ok(at))
    }

    /// By its name, or else by its label.
    pub fn transition_named(&self, name: &str) -> Result<usize, Mistake> {
        let names = self.transitions.iter().map(|own| (&*own.name, own.label.as_deref()));
        let found = self.transition_numbers.get(name);
        found.map_or_else(|| labelled("transition", name, names), |&at| Ok(at))
    }

    /// Without immediate transitions, more tokens never disable anything.
    pub(crate) fn is_monotone(&self) -> bool {
        self.present().all(|(_, transition)| !transition.is_immediate)
    }

    /// The net without the transitions that have no bearing on these places.
    pub(crate) fn bearing_on(&self, mut places: Vec<usize>) -> Self {
        let mut changers = vec![Vec::new(); self.places.len()];
        for (at, transition) in self.present() {
            transition.changes().for_each(|place| changers[place].push(at));
        }
        let mut part = self.clone();
        part.transitions.iter_mut().for_each(|transition| transition.rate = 0.0);
        while let Some(place) = places.pop() {
            for at in std::mem::take(&mut changers[place]) {
                if !part.transitions[at].is_present() {
                    part.transitions[at].rate = self.transitions[at].rate;
                    places.extend(self.transitions[at].inputs.iter().map(|&(place, _)| place));
                }
            }
        }
        part
    }
}

fn enter(numbers: &mut HashMap<String, usize>, mut name: String) -> String {
    while numbers.contains_key(&name) {
        name = format!("{name}_{}", numbers.len());
    }
    numbers.insert(name.clone(), numbers.len());
    name
}

fn labelled<'a>(
    what: &str,
    wanted: &str,
    all: impl Iterator<Item = (&'a str, Option<&'a str>)> + Clone,
) -> Result<usize, Mistake> {
    let mut found = all.clone().enumerate().filter(|(_, (_, label))| *label == Some(wanted));
    Err(Mistake::new(match (found.next(), found.next()) {
        (Some((at, _)), None) => return Ok(at),
        (Some((_, (one, _))), Some((_, (other, _)))) => {
            format!("several {what}s are called `{wanted}`; write an id: `{one}` or `{other}`")
        }
        _ => {
            let known = all.flat_map(|(name, label)| [name].into_iter().chain(label));
            mistake::unknown(what, wanted, known)
        }
    }))
}
