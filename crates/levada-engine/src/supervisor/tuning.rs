//! Making each step's choices from the history, and remaking them as it changes.

use super::attendance::Attendance;
use super::reliability::Uptimes;
use super::{KEEP, Order, PERIOD, SET_KEEP, SET_PERIOD, Work};
use crate::Home;
use crate::history::{self, Element, Feed, Watcher};
use anyhow::Result;
use levada_forecast::history::choice::{KeepChoice, PeriodChoice, Stakes};
use levada_journal::Journal;
use levada_model::checkpoint::{Happened, Schedule};
use levada_model::clock;
use levada_model::plan::Keep;
use levada_model::record::{RunId, Tally};
use levada_model::{Plan, StepId};
use levada_worker::checkpoint::Pace;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

const STORE_SPEED: &str = "store/bytes-per-second";
/// For a store that cannot be probed, such as S3.
const ASSUMED_SPEED: f64 = 100e6;
const PROBE_BYTES: usize = 8 << 20;
const PROBE_LIFE: Duration = Duration::from_secs(3600);

pub struct Tuning {
    pub run: RunId,
    pub home: Home,
    plan: Arc<Plan>,
    steps: Vec<Step>,
    work: Vec<Work>,
    uptimes: Uptimes,
    /// Of the workflow's steps and of the store.
    watchers: [Watcher; 2],
    elements: BTreeMap<String, Element>,
    has_probed: bool,
}

struct Step {
    schedule: Option<Schedule>,
    must_be_stored: bool,
    period: Option<PeriodChoice>,
    keep: Option<KeepChoice>,
}

impl Tuning {
    /// Each step comes with its checkpoints, and with whether its documents must be stored.
    pub fn new(
        run: RunId,
        plan: Arc<Plan>,
        steps: impl Iterator<Item = (Option<Schedule>, bool)>,
        home: Home,
    ) -> Self {
        let step = |(schedule, must_be_stored)| Step {
            schedule,
            must_be_stored,
            period: None,
            keep: None,
        };
        Self {
            run,
            steps: steps.map(step).collect(),
            work: vec![Work::default(); plan.steps.len()],
            uptimes: Uptimes::new(home.prior_mtbf()),
            watchers: [&format!("steps/{}", history::part(&plan.name)), STORE_SPEED]
                .map(Watcher::new),
            elements: BTreeMap::new(),
            has_probed: false,
            plan,
            home,
        }
    }

    pub fn has_steps(&self) -> bool {
        self.steps.iter().any(|step| step.schedule.is_some())
            || self.plan.steps.iter().any(|step| step.settings.keep == Keep::Auto)
    }

    fn path(&self, step: StepId, name: &str) -> String {
        let [workflow, step] = [&self.plan.name, &self.plan[step].name].map(|it| history::part(it));
        format!("steps/{workflow}/{step}/{name}")
    }

    fn forecast(&self, path: &str) -> Option<f64> {
        self.elements.get(path)?.analysis.forecast.filter(|&value| value >= 0.0)
    }

    /// Says whether it is the first of its kind.
    pub fn note_checkpoint(&self, step: StepId, what: &Happened, feed: &mut Feed) -> bool {
        let (path, seconds) = match *what {
            Happened::Saved { seconds, .. } => (self.path(step, "checkpoint"), seconds),
            Happened::Restored { seconds, .. } => (self.path(step, "restart"), seconds),
            Happened::Trouble(_) => return false,
        };
        feed.add(&path, seconds);
        !self.elements.contains_key(&path)
    }

    /// Says whether a choice was waiting for it.
    pub fn note_work(&mut self, work: Vec<Work>) -> bool {
        self.work = work;
        let lacks = |step: &Step| step.keep.as_ref().is_some_and(|it| it.stakes.is_none());
        self.steps.iter().zip(&self.work).any(|(step, work)| lacks(step) && work.count > 0)
    }

    /// Records for later runs what this one has shown of the steps whose `keep` was weighed.
    pub fn sum_up(&self, tallies: &[Tally], rebuilt: &[StepId], feed: &mut Feed) {
        let weighed = || self.plan.step_ids().filter(|it| self.steps[it.index()].keep.is_some());
        let with_makers = weighed().flat_map(|step| self.makers(step)).chain(weighed());
        for step in BTreeSet::from_iter(with_makers) {
            if let Some((seconds, bytes)) = self.work[step.index()].each() {
                let Tally { executed, reused, .. } = tallies[step.index()];
                feed.add(&self.path(step, "time"), seconds);
                feed.add(&self.path(step, "output-size"), bytes);
                feed.add(&self.path(step, "activations"), (executed + reused) as f64);
            }
        }
        for step in weighed() {
            let mut readers = self.plan.step_ids().filter(|&it| self.makers(it).contains(&step));
            let was_read = readers.any(|reader| tallies[reader.index()].executed > 0);
            let own = tallies[step.index()];
            let was_needed = rebuilt.contains(&step) || (was_read && own.reused > 0);
            if was_read || own.executed > 0 {
                feed.add(&self.path(step, "needed-again"), f64::from(was_needed));
            }
        }
    }

    /// The steps whose documents this one reads.
    fn makers(&self, step: StepId) -> BTreeSet<StepId> {
        let streams = self.plan[step].bindings.iter().flat_map(|binding| &binding.streams);
        streams.filter_map(|&stream| self.plan.producer_of(stream)).collect()
    }

    /// Stores and orders each choice that differs from the last. The run is so many seconds old.
    pub fn choose(
        &mut self,
        journal: &Journal,
        present: &Attendance,
        age: f64,
        feed: &mut Feed,
        order: &mut impl FnMut(Order),
    ) -> Result<()> {
        let set_keeps: BTreeMap<_, Keep> = journal.steering(self.run, SET_KEEP)?;
        if set_keeps.is_empty() && !self.has_steps() {
            return Ok(());
        }
        let set_periods: BTreeMap<_, Schedule> = journal.steering(self.run, SET_PERIOD)?;
        let reliability = self.uptimes.reliability(journal, present)?;
        for watcher in &mut self.watchers {
            self.elements
                .extend(watcher.changes(journal)?.into_iter().map(|it| (it.path.clone(), it)));
        }
        // For each step that is not stored, the time to bring back one activation's documents.
        let mut rebuilds = BTreeMap::<StepId, f64>::new();
        for step in self.plan.step_ids() {
            if let Some(written) = self.steps[step.index()].schedule {
                let costs = ["checkpoint", "restart"].map(|it| self.forecast(&self.path(step, it)));
                let asked = (written, set_periods.get(&step).copied());
                let choice = PeriodChoice::new(asked, costs.into(), reliability);
                let last = self.steps[step.index()].period.as_ref();
                if !last.is_some_and(|last| last.is_like(&choice)) {
                    let [period, cost] = [Some(choice.seconds), choice.checkpoint]
                        .map(|seconds| Duration::try_from_secs_f64(seconds?).ok());
                    order(Order::Pace(step, Pace { period, cost }));
                    journal.steer(self.run, step, PERIOD, &choice)?;
                    if last.is_none_or(|last| last.seconds != choice.seconds) {
                        feed.add(&self.path(step, "period"), choice.seconds);
                    }
                    self.steps[step.index()].period = Some(choice);
                }
            }
            let asked = (self.plan[step].settings.keep, set_keeps.get(&step).copied());
            let of_all = |maker: &StepId| Some(*rebuilds.get(maker)? * self.activations(*maker));
            let before = self.makers(step).iter().filter_map(of_all).sum::<f64>();
            let before = before / self.activations(step);
            let measured = self.measured(step).map(|(seconds, bytes)| (seconds + before, bytes));
            let is_weighed = asked.1.unwrap_or(asked.0) == Keep::Auto;
            let stakes = measured.filter(|_| is_weighed).map(|(rebuild, bytes)| {
                let runs = self.elements.get(&self.path(step, "needed-again"));
                Stakes {
                    bytes,
                    rebuild,
                    needed_again: Stakes::chance_of_need(
                        &runs.map_or(Vec::new(), |it| it.ring.values()),
                    ),
                    lost: Stakes::chance_of_loss(age.max(rebuild), reliability.mtbf()),
                    bytes_per_second: self.store_speed(journal),
                }
            });
            let own = &mut self.steps[step.index()];
            let choice = KeepChoice::new(asked, own.must_be_stored, stakes);
            rebuilds
                .extend(measured.filter(|_| !choice.stored).map(|(seconds, _)| (step, seconds)));
            let is_news = !own.keep.as_ref().is_some_and(|last| last.is_like(&choice));
            if is_news && (is_weighed || asked.1.is_some()) {
                order(Order::Keep(step, choice.stored));
                journal.steer(self.run, step, KEEP, &choice)?;
                own.keep = Some(choice);
            }
        }
        Ok(())
    }

    /// An activation's seconds and bytes: in this run if any has ended, or else in earlier ones.
    fn measured(&self, step: StepId) -> Option<(f64, f64)> {
        let past = |name| self.forecast(&self.path(step, name));
        self.work[step.index()].each().or_else(|| past("time").zip(past("output-size")))
    }

    /// How many it has had in this run, or is expected to have from earlier ones; at least 1.
    fn activations(&self, step: StepId) -> f64 {
        let past = self.forecast(&self.path(step, "activations")).unwrap_or(0.0);
        past.max(self.work[step.index()].count as f64).max(1.0)
    }

    /// Measures it, unless that was done lately.
    fn store_speed(&mut self, journal: &Journal) -> f64 {
        let measured = self.elements.get(STORE_SPEED).and_then(|it| it.ring.newest());
        let age = measured.map(|it| Duration::from_micros(clock::now().saturating_sub(it.time)));
        if age.is_none_or(|age| age > PROBE_LIFE) && !std::mem::replace(&mut self.has_probed, true)
        {
            let mut feed = Feed::default();
            probe(&self.home).into_iter().for_each(|speed| feed.add(STORE_SPEED, speed));
            let written = feed.append_to(journal).into_iter().flatten();
            self.elements.extend(written.map(|it| (it.path.clone(), it)));
        }
        self.forecast(STORE_SPEED).filter(|&speed| speed > 0.0).unwrap_or(ASSUMED_SPEED)
    }
}

/// In bytes a second, until they are synced.
fn probe(home: &Home) -> Option<f64> {
    let (mut file, began) = (tempfile::tempfile_in(home.store_folder()?).ok()?, Instant::now());
    // Some file systems would not write zeros.
    let piece =
        Vec::from_iter((0..2048_u32).flat_map(|it| levada_model::Digest::of(&it.to_le_bytes()).0));
    (0..PROBE_BYTES / piece.len()).try_for_each(|_| file.write_all(&piece)).ok()?;
    file.sync_data().ok()?;
    Some(PROBE_BYTES as f64 / began.elapsed().as_secs_f64())
}
