//! `python:` and `filter:` steps, which long-lived processes serve through the filter protocol.

mod answer;
mod by_hand;
mod contained;
mod copies;
mod facts;
mod gauge;
mod host;
mod identity;
mod instance;
mod launch;
mod pickles;
pub mod pip;
mod prepare;
mod prints;
mod process;
mod program;
mod python;
mod request;
mod run;

pub use run::attempt_since;

use crate::Context;
use crate::by_hand::Script;
use crate::checkpoint::Terms;
use crate::slot::Slot;
use crate::stop::Stop;
use anyhow::{Result, anyhow};
use host::Host;
use levada_filter::protocol::{NeededInput, Needs, Part};
use levada_model::plan::Step;
use levada_model::record::Attempt;
use levada_model::{Activation, Fact, Identity, Plan, StepId, Task};
use process::Process;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// All the Python and program filters of a plan.
pub struct Filters {
    plan: Arc<Plan>,
    hosts: Vec<Host>,
    steps: BTreeMap<StepId, Described>,
    python_bins: BTreeMap<StepId, PathBuf>,
    facts: facts::Facts,
}

/// One slot's processes, by host and number of CPUs.
#[derive(Default)]
pub struct Processes(BTreeMap<(usize, u32), Process>);

/// What a step's filter said of itself.
struct Described {
    host: usize,
    identity: Identity,
    start: Option<Takes>,
    call: Takes,
    finish: Option<Takes>,
    /// It can save an instance's state, and restore it.
    saves: bool,
    /// The arguments that are left at their defaults.
    defaulted: Vec<String>,
}

struct Takes {
    part: Part,
    needs: Needs,
    /// For each of the needed inputs, its position among the step's bindings.
    bindings: Vec<usize>,
}

impl Takes {
    fn inputs(&self) -> impl Iterator<Item = (usize, &NeededInput)> {
        self.bindings.iter().copied().zip(&self.needs.inputs)
    }
}

/// One step, with all that is needed to run it.
#[derive(Clone, Copy)]
struct Job<'a> {
    context: &'a Context,
    id: StepId,
    step: &'a Step,
    described: &'a Described,
    host: &'a Host,
}

impl Filters {
    pub fn identity(&self, step: StepId) -> Identity {
        let described = self.steps.get(&step).map(|described| described.identity.clone());
        described.unwrap_or_else(|| identity::unknown(&self.plan[step]))
    }

    pub fn defaulted(&self, step: StepId) -> &[String] {
        self.steps.get(&step).map_or(&[], |described| &described.defaulted)
    }

    pub fn holds(&self, step: StepId, fact: &Fact) -> bool {
        self.steps.get(&step).is_some_and(|step| self.facts.holds(&self.hosts[step.host], fact))
    }

    /// The programs of the step's `pip:` environment.
    pub fn python_bin(&self, step: StepId) -> Option<PathBuf> {
        self.python_bins.get(&step).cloned()
    }

    pub fn run(
        &self,
        context: &Context,
        slot: &Slot,
        processes: &mut Processes,
        task: &Task,
        checkpoints: Option<Terms>,
    ) -> Result<(Vec<Attempt>, Vec<Fact>)> {
        let job = self.job(context, task.step)?;
        let place = (job.described.host, task.cpus);
        let mut process = processes.0.remove(&place).filter(|process| process.gpus == task.gpus);
        let done = run::run(job, &self.facts, slot, &mut process, task, checkpoints);
        processes.0.extend(process.map(|process| (place, process)));
        done
    }

    pub fn stage_by_hand(
        &self,
        context: &Context,
        step: StepId,
        activation: &Activation,
        folder: &Path,
    ) -> Result<Script> {
        by_hand::stage(self.job(context, step)?, activation, folder).map_err(Stop::into_error)
    }

    fn job<'a>(&'a self, context: &'a Context, id: StepId) -> Result<Job<'a>> {
        let step = &self.plan[id];
        let described = self.steps.get(&id);
        let described = described.ok_or_else(|| anyhow!("`{}` is not a filter", step.name))?;
        Ok(Job { context, id, step, described, host: &self.hosts[described.host] })
    }
}

/// A path as the protocol carries it.
fn path_text(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.ok_or_else(|| anyhow!("filters need paths in UTF-8, which {path:?} is not"))
}
