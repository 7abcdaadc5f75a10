//! The values of one monitored element, in a ring of bounded size.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Number,
    Seconds,
    Bytes,
    /// From 0 to 1.
    Share,
    /// Seconds of work, each stretch ended by a failure or censored.
    Uptime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// Microseconds since 1970.
    pub time: u64,
    pub value: f64,
    /// Of up-time: no failure has ended it.
    pub censored: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ring {
    pub unit: Unit,
    size: usize,
    slots: Vec<Observation>,
    count: u64,
}

impl Ring {
    pub const DEFAULT_SIZE: usize = 256;
    pub const LARGEST_SIZE: usize = 1024;

    /// The size is brought within 1 and [`Ring::LARGEST_SIZE`].
    pub fn new(unit: Unit, size: usize) -> Self {
        Self { unit, size: size.clamp(1, Self::LARGEST_SIZE), slots: Vec::new(), count: 0 }
    }

    /// Failures are rare and each one counts, so up-time gets the largest.
    pub fn for_unit(unit: Unit) -> Self {
        Self::new(unit, if unit == Unit::Uptime { Self::LARGEST_SIZE } else { Self::DEFAULT_SIZE })
    }

    /// Up-time goes on from a censored stretch in its slot, so quiet times push out no failure.
    pub fn push(&mut self, observation: Observation) {
        let newest = self.last().checked_sub(1).and_then(|at| self.slots.get_mut(at));
        if let Some(open) = newest.filter(|it| it.censored) {
            *open = Observation { value: open.value + observation.value, ..observation };
            return;
        }
        self.count += 1;
        let at = self.last() - 1;
        match self.slots.get_mut(at) {
            Some(oldest) => *oldest = observation,
            None => self.slots.push(observation),
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// How many slots were ever filled.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The newest slot, counting from 1; 0 if there is none.
    pub fn last(&self) -> usize {
        self.count.checked_sub(1).map_or(0, |before| (before % self.size as u64) as usize + 1)
    }

    pub fn slots(&self) -> &[Observation] {
        &self.slots
    }

    pub fn oldest_first(&self) -> impl DoubleEndedIterator<Item = &Observation> + Clone {
        let (newer, older) = self.slots.split_at(self.last().min(self.slots.len()));
        older.iter().chain(newer)
    }

    pub fn newest(&self) -> Option<&Observation> {
        self.oldest_first().next_back()
    }

    /// Oldest first.
    pub fn values(&self) -> Vec<f64> {
        self.oldest_first().map(|it| it.value).collect()
    }
}
