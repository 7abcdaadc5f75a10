//! The OR-join: for each key, a race between the binding's streams.

use super::Offer;
use crate::queue::Job;
use crate::token::{Signal, Token};
use levada_model::Key;
use rustc_hash::FxHashMap;

pub struct First {
    closed: Vec<bool>,
    /// `None` once decided.
    races: FxHashMap<Key, Option<Box<Race>>>,
    pub decisions: Decisions,
}

#[derive(Default)]
struct Race {
    /// The branch that won in an earlier run. It is awaited while it may still be reused.
    favourite: Option<usize>,
    /// In order of arrival, with their branches.
    arrived: Vec<(usize, Token)>,
    /// Work for other branches than the favourite.
    held: Vec<Job>,
}

#[derive(Default)]
pub struct Decisions {
    pub offers: Vec<Offer>,
    /// Winners that are not yet on record.
    pub choices: Vec<(Key, usize)>,
    pub released: Vec<Job>,
}

#[derive(PartialEq)]
pub enum Standing {
    Open,
    Favourite,
    Outsider,
    Lost,
}

impl First {
    pub fn new(branches: usize) -> Self {
        Self {
            closed: vec![false; branches],
            races: FxHashMap::default(),
            decisions: Decisions::default(),
        }
    }

    pub fn is_closed(&self) -> bool {
        !self.closed.contains(&false)
    }

    pub fn knows(&self, key: &Key) -> bool {
        self.races.contains_key(key)
    }

    pub fn open(&mut self, key: Key, favourite: Option<usize>) {
        let favourite = favourite.filter(|&branch| self.closed.get(branch) == Some(&false));
        self.races.insert(key, Some(Box::new(Race { favourite, ..Race::default() })));
    }

    pub fn standing(&self, branch: usize, key: &Key) -> Standing {
        match self.races.get(key).map(|race| race.as_ref().map(|race| race.favourite)) {
            None | Some(Some(None)) => Standing::Open,
            Some(Some(Some(favourite))) if favourite == branch => Standing::Favourite,
            Some(Some(Some(_))) => Standing::Outsider,
            Some(None) => Standing::Lost,
        }
    }

    /// For an outsider's job.
    pub fn hold(&mut self, job: Job) {
        if let Some(Some(race)) = self.races.get_mut(&job.activation.key) {
            race.held.push(job);
        }
    }

    /// The earlier winner has work to do again, so the race is run anew.
    pub fn drop_favourite(&mut self, key: &Key) {
        if let Some(Some(race)) = self.races.get_mut(key) {
            race.favourite = None;
        }
        self.decide(key);
    }

    /// A token's race must be open.
    pub fn receive(&mut self, branch: usize, signal: Signal) {
        match signal {
            Signal::Token(token) => {
                let key = token.key().clone();
                if let Some(Some(race)) = self.races.get_mut(&key) {
                    race.arrived.push((branch, token));
                    self.decide(&key);
                }
            }
            Signal::Close => {
                self.closed[branch] = true;
                let undecided = self.races.iter().filter(|(_, race)| race.is_some());
                let mut keys: Vec<_> = undecided.map(|(key, _)| key.clone()).collect();
                keys.sort_unstable();
                keys.iter().for_each(|key| self.decide(key));
            }
        }
    }

    fn decide(&mut self, key: &Key) {
        let Some(slot) = self.races.get_mut(key) else { return };
        let Some(race) = slot else { return };
        let has_spoken =
            |branch| self.closed[branch] || race.arrived.iter().any(|(b, _)| *b == branch);
        if race.favourite.is_some_and(|favourite| !has_spoken(favourite)) {
            return;
        }
        self.decisions.released.append(&mut race.held);
        let documents = race.arrived.iter().filter(|(_, token)| token.gap().is_none());
        let winner = documents.min_by_key(|(branch, _)| Some(*branch) != race.favourite);
        if winner.is_none() && !(0..self.closed.len()).all(has_spoken) {
            race.favourite = None;
            return;
        }
        if let Some((branch, _)) = winner.filter(|(branch, _)| Some(*branch) != race.favourite) {
            self.decisions.choices.push((key.clone(), *branch));
        }
        let hole =
            || Token::common_hole(&race.arrived.iter().map(|(_, hole)| hole).collect::<Vec<_>>());
        let token = winner.map(|(_, token)| token.clone()).or_else(hole);
        self.decisions.offers.extend(token.map(Offer::from));
        *slot = None;
    }
}
