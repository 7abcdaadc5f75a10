//! Reading, feeding and watching the attribute history, with its analyses kept up to date.

use anyhow::Result;
use levada_forecast::history::Analysis;
use levada_journal::{Journal, StoredElement};
use levada_model::history::{Observation, Ring, Unit};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Element {
    /// Its parts are joined by `/`.
    pub path: String,
    pub ring: Ring,
    pub analysis: Analysis,
}

impl From<StoredElement> for Element {
    fn from(StoredElement { path, ring, changed, analysis, analysed }: StoredElement) -> Self {
        let stored = serde_json::from_str(&analysis).unwrap_or_default();
        let analysis = if analysed == changed { stored } else { Analysis::of(&ring, &stored) };
        Self { path, ring, analysis }
    }
}

impl Element {
    /// The values are oldest first, and their times in seconds since 1970.
    pub fn json(&self) -> Value {
        let Self { path, ring, analysis } = self;
        let mut analysis = json!(analysis);
        if let Some(all) = analysis.as_object_mut() {
            all.retain(|name, value| !value.is_null() && name != "fitted_at");
        }
        let times = Vec::from_iter(ring.oldest_first().map(|it| it.time as f64 / 1e6));
        let mut all = json!({
            "element": path, "unit": ring.unit, "size": ring.size(), "count": ring.count(),
            "last": ring.last(), "values": ring.values(), "times": times, "analysis": analysis,
        });
        if ring.unit == Unit::Uptime {
            all["censored"] = ring.oldest_first().map(|it| it.censored).collect();
        }
        all
    }
}

/// The elements at or under a path, in the tree's order. The empty path has all.
pub fn read(journal: &Journal, under: &str) -> Result<Vec<Element>> {
    Watcher::new(under).changes(journal)
}

/// Learns of changes from the journal, whichever process or server made them.
pub struct Watcher {
    under: String,
    ending: &'static str,
    seen: i64,
}

impl Watcher {
    pub fn new(under: &str) -> Self {
        Self { under: under.to_owned(), ending: "", seen: 0 }
    }

    /// Of every up-time, wherever it is in the tree.
    pub fn of_uptimes() -> Self {
        Self { ending: "/uptime", ..Self::new("") }
    }

    /// The elements that have changed since the last call; at first, all.
    pub fn changes(&mut self, journal: &Journal) -> Result<Vec<Element>> {
        let changed = journal.elements(&self.under, self.ending, self.seen)?;
        self.seen = changed.iter().map(|it| it.changed).fold(self.seen, i64::max);
        Ok(changed.into_iter().map(Element::from).collect())
    }
}

/// Observations on their way to the journal.
#[derive(Default)]
pub struct Feed {
    /// Each ring is also the pattern for an element that is new.
    pending: BTreeMap<String, Ring>,
}

impl Feed {
    /// Up-time that is added so was ended by a failure.
    pub fn add(&mut self, path: &str, value: f64) {
        self.push(path, Observation { time: levada_model::clock::now(), value, censored: false });
    }

    pub fn push(&mut self, path: &str, observation: Observation) {
        let empty = || Ring::for_unit(unit_of(path));
        self.pending.entry(path.to_owned()).or_insert_with(empty).push(observation);
    }

    /// The size that this element gets if it is new. Call it before adding to it.
    pub fn size(&mut self, path: &str, size: usize) {
        self.pending.insert(path.to_owned(), Ring::new(unit_of(path), size));
    }

    /// Appends them to their elements, and returns those. If that fails, they stay pending.
    pub fn append_to(&mut self, journal: &Journal) -> Result<Vec<Element>> {
        self.write(journal, |old, new| {
            let Some(mut ring) = old else { return new.clone() };
            new.oldest_first().for_each(|&observation| ring.push(observation));
            ring
        })
    }

    /// The same, but the elements lose what they held.
    pub fn replace_in(&mut self, journal: &Journal) -> Result<Vec<Element>> {
        self.write(journal, |_, new| new.clone())
    }

    fn write(
        &mut self,
        journal: &Journal,
        merge: impl Fn(Option<Ring>, &Ring) -> Ring,
    ) -> Result<Vec<Element>> {
        if self.pending.is_empty() {
            return Ok(Vec::new());
        }
        let (paths, rings): (Vec<_>, Vec<_>) =
            self.pending.iter().map(|(path, ring)| (path.as_str(), ring)).unzip();
        let stored = journal.change_elements(&paths, |at, old| merge(old, rings[at]))?;
        self.pending.clear();
        // A fit may take a while, so it holds no lock.
        let changed = stored.first().map_or(0, |it| it.changed);
        let elements = Vec::from_iter(stored.into_iter().map(Element::from));
        let analyses =
            elements.iter().map(|it| (&*it.path, changed, json!(it.analysis).to_string()));
        journal.store_analyses(&Vec::from_iter(analyses))?;
        Ok(elements)
    }
}

/// An element's path gives its unit, so that all who feed it agree.
pub fn unit_of(path: &str) -> Unit {
    let mut parts = path.split('/');
    match (parts.next_back().unwrap_or_default(), parts.next().unwrap_or_default()) {
        ("uptime", _) => Unit::Uptime,
        ("cpu" | "memory", "machines") | ("needed-again", "steps") => Unit::Share,
        ("disk-free", "machines") | ("output-size", "steps") => Unit::Bytes,
        ("bytes-per-second", "store") => Unit::Bytes,
        ("checkpoint" | "restart" | "period" | "time", "steps") => Unit::Seconds,
        _ => Unit::Number,
    }
}

/// Any name as one part of a path.
pub fn part(name: &str) -> String {
    let plain = |c: char| if c == '/' || c.is_control() { '_' } else { c };
    if name.is_empty() { "_".to_owned() } else { name.chars().take(100).map(plain).collect() }
}
