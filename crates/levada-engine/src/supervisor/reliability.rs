//! How often workers fail, as all runs, servers and imported logs have seen it.

use super::attendance::{ALL_WORKERS, Attendance};
use crate::history::{Element, Watcher};
use anyhow::Result;
use levada_forecast::history::choice::Reliability;
use levada_forecast::history::mtbf::{self, Current, Exposure, Spread};
use levada_journal::Journal;
use levada_model::history::Observation;
use std::collections::BTreeMap;

pub struct Uptimes {
    watcher: Watcher,
    prior: f64,
    /// That of the imported log that ends last, which counts as the workers' past.
    imported: Vec<Observation>,
    workers: Vec<Observation>,
    machines: BTreeMap<String, Exposure>,
    average: Current,
    spread: Spread,
}

impl Uptimes {
    pub fn new(prior: f64) -> Self {
        let (imported, workers, machines, spread) = Default::default();
        let (watcher, average) = (Watcher::of_uptimes(), mtbf::current(&[], prior));
        Self { watcher, prior, imported, workers, machines, average, spread }
    }

    /// For the machines that attend now.
    pub fn reliability(&mut self, journal: &Journal, present: &Attendance) -> Result<Reliability> {
        let changes = self.watcher.changes(journal)?;
        if !changes.is_empty() {
            changes.into_iter().for_each(|element| self.take(element));
            self.average = mtbf::current(&[&self.imported[..], &self.workers].concat(), self.prior);
            self.spread = Spread::among(self.machines.values().copied());
        }
        let past = |path| self.machines.get(&path).copied().unwrap_or_default();
        let frailties = Vec::from_iter(present.uptimes().map(|it| self.spread.frailty(past(it))));
        let frailty = levada_forecast::history::mean(&frailties).unwrap_or(1.0);
        Ok(Reliability { average: self.average, frailty })
    }

    fn take(&mut self, Element { path, ring, analysis }: Element) {
        let stretches = || ring.oldest_first().copied().collect();
        let is_later = ring.newest().map(|it| it.time) >= self.imported.last().map(|it| it.time);
        match Vec::from_iter(path.split('/'))[..] {
            ["machines", _, _] => {
                _ = self.machines.insert(path, analysis.exposure.unwrap_or_default())
            }
            ["faults", _, _] if is_later => self.imported = stretches(),
            _ if path == ALL_WORKERS => self.workers = stretches(),
            _ => {}
        }
    }
}
