//! What a caller gives to a run, and gets back.

use crate::fleet::Fleet;
use levada_journal::{Forecast, Lease, Progress};
use levada_model::record::{Problem, RunId, Tally};
use levada_model::{Fact, Identity, InputId, Key, Plan, StepId};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

#[derive(Clone)]
pub struct Options {
    /// How many cores' worth of activations run at once; at least 1.
    pub jobs: u32,
    /// If any: run only these steps and what they need.
    pub until: Vec<StepId>,
    /// Execute these even where they could be reused.
    pub force: Vec<StepId>,
    pub dry_run: bool,
    /// Stop at the first failure that is not allowed.
    pub fail_fast: bool,
    /// Leave out the activations whose chance of failing is surely above this.
    pub skip_risky: Option<f64>,
    /// Stay until people, events and timers have answered, in place of ending as waiting.
    pub stays: bool,
    /// If given, file patterns match only these.
    pub arrived: Option<Arc<crate::Arrived>>,
    pub memory_tier: u64,
    /// If there is one, its workers execute everything.
    pub fleet: Option<Arc<dyn Fleet>>,
    /// For a run that a server holds.
    pub tenure: Option<Tenure>,
    /// Set before an interruption, it leaves the workers at their work for the next coordinator.
    pub hand_over: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
pub struct Tenure {
    pub lease: Lease,
    pub priority: i32,
    /// It was queued or only waited, so a `gc` that is under way may not know what it needs.
    pub was_unheld: bool,
}

impl Options {
    pub const DEFAULT_MEMORY_TIER: u64 = 256 << 20;

    /// Whether the run makes all that the workflow yields, so that the rest is out of date.
    pub(crate) fn is_whole(&self, plan: &Plan) -> bool {
        plan.sample.is_none()
            && self.until.is_empty()
            && self.arrived.as_ref().is_none_or(|arrived| !arrived.is_partial)
    }

    /// For all of a plan, on so many cores of this machine.
    pub fn local(jobs: u32) -> Self {
        Self {
            jobs,
            until: Vec::new(),
            force: Vec::new(),
            dry_run: false,
            fail_fast: false,
            skip_risky: None,
            memory_tier: Self::DEFAULT_MEMORY_TIER,
            fleet: None,
            tenure: None,
            hand_over: Arc::default(),
            stays: false,
            arrived: None,
        }
    }
}

/// Called on the thread that called `run`.
pub trait Observer: Send {
    /// Something that may be a mistake, or why the run has not started yet.
    fn warn(&mut self, warning: &str);
    /// What is worth knowing, and no cause for concern.
    fn note(&mut self, note: &str);
    /// About ten times a second. One tally for each step.
    fn progress(&mut self, tallies: &[Tally]);
    /// Comes before each call of `progress`.
    fn forecast(&mut self, _forecast: &Forecast) {}
    /// Before the start, if the run has looked ahead.
    fn risks(&mut self, _assessment: &levada_forecast::risk::Assessment) {}
    /// The first few of each step, as they happen, with the end of the log.
    fn problem(&mut self, problem: &Problem, log_tail: &str);
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` for a dry run.
    pub run: Option<RunId>,
    /// In a dry run, `queued` counts what is known to be due, and a tally that is not `complete`
    /// awaits the results of that.
    pub progress: Progress,
    /// One for each step.
    pub identities: Vec<Identity>,
    /// What earlier attempts of a step observed that no longer holds.
    pub stale_facts: Vec<(StepId, Fact)>,
    /// In a dry run, what is known to be due.
    pub due: Vec<(StepId, Key)>,
    /// Those of `due` that would only bring back dropped bytes.
    pub rebuilds: Vec<(StepId, Key)>,
    /// The first keys of each step that failed within its `allow_failures`.
    pub allowed_failures: Vec<(StepId, Vec<Key>)>,
    pub left_out: crate::LeftOut,
    /// The names of streams that something reads and that held no document.
    pub empty_streams: Vec<String>,
    pub results: ResultChanges,
    /// When a timer or deadline next passes, in microseconds since 1970.
    pub next_deadline: Option<u64>,
}

#[derive(Debug)]
pub struct Checked {
    /// How many each input has.
    pub documents: Vec<(InputId, u64)>,
    pub warnings: Vec<String>,
    /// One for each step.
    pub identities: Vec<Identity>,
}

#[derive(Debug, Default)]
pub struct ResultChanges {
    pub folder: PathBuf,
    pub written: u64,
    pub unchanged: u64,
    /// Results that the workflow no longer yields.
    pub removed: Vec<PathBuf>,
    /// The same, but left in place because the user changed them.
    pub left: Vec<PathBuf>,
    /// Results of an earlier run that this one, being failed or partial, neither wrote nor removed.
    pub outdated: Vec<PathBuf>,
    /// The user's files that were in a result's way, and their new names.
    pub moved_aside: Vec<(PathBuf, PathBuf)>,
}

#[derive(Debug)]
pub enum Error {
    /// The workflow, an input or the way it was asked for: exit status 2.
    Invalid(anyhow::Error),
    /// The machine let the run down, as with a full disk: exit status 1.
    Fault(anyhow::Error),
}

impl Error {
    /// A full disk is the machine's fault, even where it shows while something is being checked.
    pub fn full_disk(&self) -> Option<&anyhow::Error> {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        let (Self::Invalid(error) | Self::Fault(error)) = self;
        let is_full = |cause: &std::io::Error| matches!(cause.kind(), StorageFull | QuotaExceeded);
        (error.chain().filter_map(|cause| cause.downcast_ref()).any(is_full)
            || levada_journal::is_out_of_room(error))
        .then_some(error)
    }
}
