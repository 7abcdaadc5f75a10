//! Logs of machines' faults, and InfiniteHBD's list of events.

use anyhow::{Context, Result, bail, ensure};
use levada_engine::history::{self, Feed};
use levada_forecast::history::faults::{Fault, FaultLog};
use levada_model::clock;
use serde::Deserialize;
use std::collections::{BTreeMap, VecDeque};

pub(super) const MOST_FAULTS: usize = 1_000_000;
/// With more, only their up-time together is kept.
const MOST_OWN_ELEMENTS: usize = 2000;
/// Smaller times count from the log's own start, and larger ones from 1970.
const EARLIEST_DATE: f64 = 1e9;
pub(super) const LATEST_DATE: f64 = 3e10;

pub struct NamedLog {
    pub log: FaultLog,
    /// Of the machines that failed, by their numbers.
    pub names: Vec<String>,
    /// What had to be assumed.
    pub warnings: Vec<&'static str>,
}

/// A machine's name, and the start and end of its fault in seconds.
pub(super) type Row = (String, f64, f64);

pub fn parse_events(text: &str) -> Result<NamedLog> {
    NamedLog::new(events(text)?, false)
}

#[derive(Deserialize)]
struct Event {
    node_id: serde_json::Value,
    /// In days.
    event_time: f64,
    event_type: Kind,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    FaultStart,
    FaultEnd,
}

fn events(text: &str) -> Result<Vec<Row>> {
    let mut events: Vec<Event> =
        serde_json::from_str(text).context("it is no list of fault events")?;
    events.sort_by(|a, b| a.event_time.total_cmp(&b.event_time));
    let (mut rows, mut open) = (Vec::<Row>::new(), BTreeMap::<_, VecDeque<usize>>::new());
    for Event { node_id, event_time, event_type } in events {
        let (name, time) = (levada_model::value_text(&node_id).to_string(), event_time * 86_400.0);
        let unrepaired = open.entry(name.clone()).or_default();
        match event_type {
            Kind::FaultStart => {
                unrepaired.push_back(rows.len());
                rows.push((name, time, f64::INFINITY));
            }
            // One that began before the log is no failure within it.
            Kind::FaultEnd => unrepaired.pop_front().into_iter().for_each(|at| rows[at].2 = time),
        }
    }
    Ok(rows)
}

impl NamedLog {
    pub(super) fn new(rows: Vec<Row>, is_dated: bool) -> Result<Self> {
        ensure!(!rows.is_empty(), "it has no faults");
        ensure!(rows.len() <= MOST_FAULTS, "it has over a million faults");
        let (mut numbers, mut names, mut faults) = (BTreeMap::new(), Vec::new(), Vec::new());
        let (mut first, mut last) = (f64::INFINITY, 0.0_f64);
        for (name, start, end) in rows {
            let is_time = |time| (0.0..LATEST_DATE).contains(&time);
            if !is_time(start) || !(is_time(end) || end == f64::INFINITY) {
                bail!("a fault of `{name}` has a time that is negative or too large");
            }
            ensure!(start <= end, "a fault of `{name}` ends before it starts");
            (first, last) = (first.min(start), last.max(if end.is_finite() { end } else { start }));
            let machine = *numbers.entry(name).or_insert_with_key(|name| {
                names.push(name.clone());
                names.len() - 1
            });
            faults.push(Fault { machine, start, end });
        }
        let start = if first < EARLIEST_DATE && !is_dated { 0.0 } else { first };
        ensure!(start < last, "it covers no time");
        let log = FaultLog { machines: names.len(), start, end: last, faults };
        Ok(Self { log, names, warnings: Vec::new() })
    }

    /// Its up-times, under this path. A log without dates is taken to end now.
    pub fn feed(&self, under: &str) -> Feed {
        let undated = (self.log.start == 0.0).then(clock::now);
        let shift = undated.map_or(0, |now| now.saturating_sub((self.log.end * 1e6) as u64));
        let mut all = vec![(format!("{under}/uptime"), self.log.uptime())];
        if self.names.len() <= MOST_OWN_ELEMENTS {
            let failed = FaultLog { machines: self.names.len(), ..self.log.clone() };
            let path = |name: &String| format!("{under}/machines/{}/uptime", history::part(name));
            all.extend(self.names.iter().map(path).zip(failed.uptime_by_machine()));
        }
        let mut feed = Feed::default();
        for (path, stretches) in all {
            for mut stretch in stretches {
                stretch.time += shift;
                feed.push(&path, stretch);
            }
        }
        feed
    }
}
