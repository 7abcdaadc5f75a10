//! What a run needs of workers on other machines. `levada-cluster` provides it.

use anyhow::Result;
use levada_core::Event;
use levada_model::fleet::{Capacity, Demand, WorkerId};
use levada_model::record::RunId;
use levada_model::{Digest, Fact, Identity, Plan, Report, StepId, Task, TaskId};
use levada_store::Store;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Starts the name of a fact that is so on a worker, but not where the run is coordinated.
pub const FOREIGN: &str = "remote ";

/// Counts a run's reports.
pub type Mark = u64;

/// The place where workers join.
pub trait Fleet: Send + Sync {
    /// Called once the run holds its home. If workers can be asked for, returns the most that one
    /// can have.
    fn open(&self) -> Result<Option<Capacity>>;

    /// Offers a run to the workers.
    fn enlist(&self, assignment: Assignment) -> Result<Arc<dyn Crew>>;
}

pub struct Assignment {
    pub run: RunId,
    /// Workers leave a holder of the run for one with a higher number.
    pub epoch: u32,
    pub priority: i32,
    pub plan: Arc<Plan>,
    pub identities: Vec<Identity>,
    pub store: Arc<Store>,
    pub checkpoints: Arc<crate::Checkpoints>,
    pub scratch: PathBuf,
    pub home: crate::Home,
    pub live_logs: PathBuf,
    /// The workers that the last coordinator had.
    pub expected: Vec<String>,
    pub tell: Box<dyn Fn(News) + Send + Sync>,
}

pub enum News {
    Reported(Report, Mark),
    Event(Event),
    Vitals(crate::supervisor::Vitals),
    Note(String),
    Warning(String),
    /// Stops the run. All tasks still come back.
    Fault(anyhow::Error),
}

/// The workers of one run.
pub trait Crew: Send + Sync {
    /// Exactly one report follows, whatever becomes of the worker.
    fn start(&self, task: Task);
    fn cancel(&self, worker: WorkerId, task: TaskId);
    /// The same, but what takes checkpoints has so long to take one.
    fn suspend(&self, worker: WorkerId, task: TaskId, grace: std::time::Duration);
    /// The periods of the run's checkpoints have changed.
    fn spread_periods(&self);
    fn set_aside(&self, worker: WorkerId);
    /// Called about ten times a second.
    fn want(&self, demands: Vec<Demand>);
    /// Their names.
    fn workers(&self) -> Vec<String>;
    /// The steps that have long had no worker that could run them, in words.
    fn waits(&self) -> Vec<String>;
    /// Whether one of the last coordinator's may yet come back.
    fn expects_workers(&self) -> bool;
    /// Asks the workers that could run the step, and waits for one if there is none.
    fn holds(&self, step: StepId, fact: &Fact, interrupted: &AtomicBool) -> bool;
    /// Waits until the store has the kept files of all reports up to the mark, and returns those
    /// that were lost instead.
    fn secure(&self, mark: Mark) -> Vec<Digest>;
    /// The reports up to the mark are durable, so the workers can forget them.
    fn acknowledge(&self, mark: Mark);
    /// Only the first call counts. Unless they hand over, the workers end what they still run.
    fn part(&self, hand_over: bool);
}
