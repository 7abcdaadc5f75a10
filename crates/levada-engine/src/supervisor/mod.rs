//! Feeds the history while a run goes on, and sets its checkpoint periods and `keep` from it.
//!
//! The work is done on a thread of its own, which a short run with nothing to tune never starts.
//! The history is advice: no fault of it fails a run.

mod attendance;
mod overseer;
mod reliability;
mod tuning;

use crate::hands::Hands;
use crate::{Home, Observer, Options};
use levada_core::{Core, Event};
use levada_model::checkpoint::{Happened, Notice, Schedule};
use levada_model::fleet::{Load, WorkerId};
use levada_model::record::{RunId, Tally};
use levada_model::{Identity, Plan, Report, StepId};
use levada_worker::checkpoint::Pace;
use overseer::Overseer;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use attendance::Gauge;

/// A run with nothing to tune is monitored once it is this old.
const SHORT_RUN: Duration = Duration::from_secs(1);

/// The names in the journal's steering of a [`Schedule`] and a `Keep` that the user has set.
pub const SET_PERIOD: &str = "set period";
pub const SET_KEEP: &str = "set keep";
/// And of a `PeriodChoice` and a `KeepChoice`.
pub const PERIOD: &str = "period";
pub const KEEP: &str = "keep";

/// What a crew says of a worker.
pub enum Vitals {
    /// With its machine. A worker that serves several runs says so to only one of them.
    Alive(WorkerId, String, Option<Load>),
    Gone {
        worker: WorkerId,
        has_failed: bool,
    },
}

enum Note {
    Vitals(Vitals, Instant),
    Checkpoint(StepId, Happened),
    Work(Vec<Work>),
    /// With the steps whose documents from an earlier run were brought back.
    End(Vec<Tally>, Vec<StepId>),
}

enum Order {
    Pace(StepId, Pace),
    Keep(StepId, bool),
    Warn(String),
}

/// What a step's successful activations have come to in this run.
#[derive(Clone, Copy, Default)]
struct Work {
    count: u64,
    nanos: u64,
    bytes: u64,
}

impl Work {
    /// The mean seconds and bytes.
    fn each(self) -> Option<(f64, f64)> {
        let count = self.count as f64;
        (self.count > 0).then(|| (self.nanos as f64 / 1e9 / count, self.bytes as f64 / count))
    }
}

pub(crate) struct Supervisor {
    plan: Arc<Plan>,
    began: Instant,
    work: Vec<Work>,
    has_worked: bool,
    notes: Sender<Note>,
    orders: Receiver<Order>,
    /// Until its thread starts; never in a dry run.
    unstarted: Option<(Overseer, Receiver<Note>)>,
    thread: Option<JoinHandle<()>>,
}

impl Supervisor {
    /// The first orders are ready when it returns.
    pub fn new(
        (run, plan, identities): (RunId, &Arc<Plan>, &[Identity]),
        core: &Core,
        home: &Home,
        options: &Options,
    ) -> Self {
        let ((notes, noted), (ordered, orders)) = (channel(), channel());
        let steps = plan.step_ids().zip(identities);
        let steps = steps.map(|(id, it)| (Schedule::of(&plan[id], it), core.must_keep(id)));
        let tuning = tuning::Tuning::new(run, plan.clone(), steps, home.clone());
        let is_tuned = tuning.has_steps();
        let overseer = Overseer::new(tuning, options.fleet.is_none(), ordered);
        let mut supervisor = Self {
            plan: plan.clone(),
            began: Instant::now(),
            work: vec![Work::default(); plan.steps.len()],
            has_worked: false,
            notes,
            orders,
            unstarted: (!options.dry_run).then_some((overseer, noted)),
            thread: None,
        };
        if is_tuned {
            supervisor.unstarted.iter_mut().for_each(|(overseer, _)| overseer.round(false));
            supervisor.start();
        }
        supervisor
    }

    fn start(&mut self) {
        if let Some((overseer, notes)) = self.unstarted.take() {
            let thread = std::thread::Builder::new().name("supervisor".into());
            self.thread = thread.spawn(move || overseer.run(&notes)).ok();
        }
    }

    pub fn note_report(&mut self, report: &Report) {
        let work = &mut self.work[report.task.step.index()];
        for attempt in &report.attempts {
            if let Ok(outputs) = &attempt.result {
                work.count += 1;
                work.nanos += attempt.nanos;
                work.bytes += outputs.iter().map(|output| output.content.size).sum::<u64>();
            }
        }
        self.has_worked = true;
    }

    pub fn note_checkpoint(&self, notice: &Notice) {
        if let Some(step) = self.plan.step_named(&notice.step) {
            let _ = self.notes.send(Note::Checkpoint(step, notice.what.clone()));
        }
    }

    pub fn note_vitals(&mut self, vitals: Vitals) {
        if let Vitals::Gone { has_failed: true, .. } = vitals {
            self.start();
        }
        let _ = self.notes.send(Note::Vitals(vitals, Instant::now()));
    }

    /// Called about ten times a second.
    pub fn tick(&mut self) {
        if self.began.elapsed() >= SHORT_RUN {
            self.start();
        }
        if self.thread.is_some() && std::mem::take(&mut self.has_worked) {
            let _ = self.notes.send(Note::Work(self.work.clone()));
        }
    }

    /// Called before any task starts, so that a choice holds once the journal shows it.
    pub fn steer(&self, core: &mut Core, hands: &Hands, observer: &mut dyn Observer) {
        for order in self.orders.try_iter() {
            match order {
                Order::Pace(step, pace) => hands.set_checkpoint_pace(step, pace),
                Order::Keep(step, keep) => core.handle(Event::Keep(step, keep)),
                Order::Warn(warning) => observer.warn(&warning),
            }
        }
    }

    /// A server need not wait for the last writes, since it lives on.
    pub fn finish(self, core: &Core, waits: bool) {
        let _ = self.notes.send(Note::Work(self.work));
        let _ = self.notes.send(Note::End(core.tallies(), core.rebuilt_steps()));
        self.thread.filter(|_| waits).map(JoinHandle::join);
    }
}
