//! When and where activations ran.

use super::cache::Index;
use super::{Browser, Spot, entry_of};
use crate::fate::record_of;
use crate::lanes::Lanes;
use anyhow::Result;
use levada_journal::paging::{Item, Series};
use levada_model::record::Fate;
use levada_model::{Key, StepId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A window with more activations than this shows only how busy each machine was.
const MOST_BARS: usize = 3000;

#[derive(Default)]
struct Spans {
    spans: Vec<Span>,
    machines: Vec<String>,
    /// The position in `machines` for each batch.
    batches: FxHashMap<u32, u32>,
    /// The earliest start and the latest end.
    extent: Option<(u64, u64)>,
}

/// Times are in microseconds since 1970.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
    spot: Spot,
    machine: u32,
    has_failed: bool,
}

/// The part of a run to show, in microseconds since 1970.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub buckets: usize,
}

#[derive(Default)]
pub struct Timeline {
    /// Of the whole run.
    pub extent: (u64, u64),
    pub shown: (u64, u64),
    /// By machine; that of a local run has no name.
    pub rows: BTreeMap<String, Row>,
}

#[derive(Default)]
pub struct Row {
    pub activations: u64,
    pub failed: u64,
    pub busy_micros: u64,
    /// For each step that ran here, the mean number of its activations under way in each bucket.
    pub load: Vec<(StepId, Vec<f64>)>,
    /// Empty if the window has too many.
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub step: StepId,
    pub key: Key,
    pub round: u32,
    pub start: u64,
    pub end: u64,
    pub has_failed: bool,
    /// Bars of one lane do not overlap.
    pub lane: usize,
}

impl Index for Spans {
    type Of = StepId;

    fn series(_: Browser, step: StepId) -> Series {
        Series::Entries(step)
    }

    fn add(&mut self, browser: Browser, _: StepId, spot: Spot, item: Item) -> Result<()> {
        let (Browser { journal, run, .. }, fate) = (browser, &entry_of(&item)?.fate);
        let Some(id) = record_of(fate).filter(|id| id.run == run.id) else { return Ok(()) };
        let machine = match self.batches.get(&id.batch) {
            Some(&machine) => machine,
            None => {
                let name = journal.machine(id)?;
                let known = self.machines.iter().position(|known| *known == name);
                self.machines.extend(known.is_none().then_some(name));
                let machine = known.unwrap_or(self.machines.len() - 1) as u32;
                *self.batches.entry(id.batch).or_insert(machine)
            }
        };
        let attempt = journal.record(id)?.attempt;
        let (start, end) = (attempt.started, attempt.started.saturating_add(attempt.nanos / 1000));
        let has_failed = matches!(fate, Fate::Failed { .. });
        self.spans.push(Span { start, end, spot, machine, has_failed });
        self.extent = widest(self.extent, Some((start, end)));
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.spans[..]) + self.batches.capacity() * size_of::<[u32; 2]>()
    }
}

fn widest(a: Option<(u64, u64)>, b: Option<(u64, u64)>) -> Option<(u64, u64)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Adds to each bucket the share of it that lies between two positions, which count in buckets.
fn spread(load: &mut [f64], from: f64, to: f64) {
    let end = load.len().min(to.ceil() as usize);
    for (bucket, load) in load[..end].iter_mut().enumerate().skip(from as usize) {
        *load += to.min(bucket as f64 + 1.0) - from.max(bucket as f64);
    }
}

impl Spans {
    /// Returns the spans in the window with their machines, unless there are more than `room`.
    fn tally(
        &self,
        step: StepId,
        buckets: usize,
        timeline: &mut Timeline,
        room: usize,
    ) -> Option<Vec<(Span, String)>> {
        let (from, to) = timeline.shown;
        let scale = buckets as f64 / (to - from) as f64;
        let (mut rows, mut shown) = (Vec::new(), Vec::new());
        rows.resize_with(self.machines.len(), Row::default);
        for span in self.spans.iter().filter(|span| span.start <= to && span.end >= from) {
            let (row, start, end) =
                (&mut rows[span.machine as usize], span.start.max(from), span.end.min(to));
            if row.load.is_empty() {
                row.load.push((step, vec![0.0; buckets]));
            }
            spread(&mut row.load[0].1, (start - from) as f64 * scale, (end - from) as f64 * scale);
            row.activations += 1;
            row.failed += u64::from(span.has_failed);
            row.busy_micros += end - start;
            if shown.len() <= room {
                shown.push((*span, self.machines[span.machine as usize].clone()));
            }
        }
        for (machine, own) in self.machines.iter().zip(rows) {
            let row = timeline.rows.entry(machine.clone()).or_default();
            row.activations += own.activations;
            row.failed += own.failed;
            row.busy_micros += own.busy_micros;
            row.load.extend(own.load);
        }
        (shown.len() <= room).then_some(shown)
    }
}

impl Browser<'_> {
    /// The last attempt of each activation that this run executed. Waiting takes no machine.
    pub fn timeline(self, window: Window) -> Result<Timeline> {
        let plan = &self.run.plan;
        let steps = || plan.step_ids().filter(|&step| plan[step].question().is_none());
        let mut extent = None;
        for step in steps() {
            extent = widest(extent, self.consult(step, |index: &Spans| index.extent)?);
        }
        let Some(extent) = extent else { return Ok(Timeline::default()) };
        let from = window.from.unwrap_or(extent.0).min(u64::MAX - 1);
        let shown = (from, window.to.unwrap_or(extent.1).max(from + 1));
        let mut timeline = Timeline { extent, shown, rows: BTreeMap::new() };
        let (mut few, mut room) = (Some(Vec::new()), MOST_BARS);
        for step in steps() {
            let tally = |index: &Spans| index.tally(step, window.buckets, &mut timeline, room);
            match (self.consult(step, tally)?, &mut few) {
                (Some(spans), Some(few)) => {
                    room -= spans.len();
                    few.push((step, spans));
                }
                _ => (few, room) = (None, 0),
            }
        }
        for (step, spans) in few.into_iter().flatten() {
            let spots = spans.iter().map(|(span, _)| span.spot);
            let names = self.fetch(Series::Entries(step), spots, |_, item| {
                entry_of(item).map(|entry| (entry.key.clone(), entry.round))
            })?;
            for ((Span { start, end, has_failed, .. }, machine), (key, round)) in
                spans.into_iter().zip(names)
            {
                let bar = Bar { step, key, round, start, end, has_failed, lane: 0 };
                timeline.rows.entry(machine).or_default().bars.push(bar);
            }
        }
        for Row { bars, .. } in timeline.rows.values_mut() {
            let mut lanes = Lanes::default();
            bars.sort_by_key(|bar| (bar.start, bar.end));
            bars.iter_mut().for_each(|bar| bar.lane = lanes.take(bar.start, bar.end));
        }
        Ok(timeline)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn buckets_keep_the_whole_of_a_span(a in 0.0..=8.0_f64, b in 0.0..=8.0_f64) {
            let mut load = [0.0; 8];
            super::spread(&mut load, a.min(b), a.max(b));
            prop_assert!((load.iter().sum::<f64>() - (a - b).abs()).abs() < 1e-9);
            prop_assert!(load.iter().all(|share| (0.0..=1.0).contains(share)));
        }
    }
}
