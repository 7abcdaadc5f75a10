//! The commands that look at a run, finished or not.

mod absence;
mod activations;
pub mod documents;
mod in_key_order;
pub mod logs;
pub mod reproduce;
pub mod status;
pub mod why;

use crate::args::{HomeArg, RunChoice};
use crate::exit::invalid;
use crate::failure::Pointer;
use crate::{names, text};
use anyhow::Result;
use levada_engine::Home;
use levada_inspect::lineage::{self, Lineage};
use levada_journal::{Journal, Progress, Run, RunQuery, RunSummary};
use levada_model::plan::Producer;
use levada_model::record::{RunId, RunStatus, Tally};
use levada_model::{Digest, Key, Plan, StepId, StreamId};

/// Advice that compares runs looks no further back than this.
const SEARCHED: RunQuery =
    RunQuery { before: None, workflow: None, reviewer: None, imports: false, limit: 1000 };

/// The run that the user asked about.
pub struct View {
    pub home: Home,
    pub journal: Journal,
    pub run: Run,
    pub summary: RunSummary,
    is_latest: bool,
    pointer: Pointer,
}

/// What a name on the command line stands for; often both.
struct Named {
    step: Option<StepId>,
    /// One, unless it is a step that has only named streams.
    streams: Vec<StreamId>,
}

impl View {
    pub fn open(home_arg: &HomeArg, choice: &RunChoice) -> Result<Self> {
        let home = home_arg.locate()?;
        let no_runs = || {
            if HomeArg::reviewer().is_some() {
                return invalid("you have no task in any run");
            } else if HomeArg::is_served() {
                return invalid("the server has no runs");
            }
            let home = text::path(home.root());
            invalid(format!("{home} has no runs; start one with `levada run`, or give --home"))
        };
        let journal = journal_of(&home)?.ok_or_else(no_runs)?;
        let latest = |imports| {
            let query = RunQuery {
                imports,
                limit: 1,
                reviewer: HomeArg::reviewer(),
                ..RunQuery::default()
            };
            anyhow::Ok(journal.latest_runs(&query)?.pop().map(|run| run.id))
        };
        let (own, highest) = (latest(false)?, latest(true)?.ok_or_else(no_runs)?);
        // An import is the default only where nothing was ever run.
        let wanted = choice.id.map(RunId).or(own).unwrap_or(highest);
        let no_such = || invalid(format!("no run {}; the latest is {}", wanted.0, highest.0));
        if let Some(reviewer) = HomeArg::reviewer() {
            let hidden = || levada_web::no_such_run(wanted).into_anyhow();
            anyhow::ensure!(journal.has_task_in(wanted, reviewer)?, hidden());
        }
        let summary = home.summary(&journal, wanted)?.ok_or_else(no_such)?;
        let run = journal.run(wanted)?.ok_or_else(no_such)?;
        let is_latest = own == Some(wanted);
        let pointer = Pointer::new(home_arg, (!is_latest).then_some(run.id));
        Ok(Self { home, journal, run, summary, is_latest, pointer })
    }

    fn plan(&self) -> &Plan {
        &self.run.plan
    }

    /// For what needs a run's bytes or commands.
    fn refuse_import(&self, lacking: &str) -> Result<()> {
        let refusal = || {
            invalid(format!(
                "run {} was imported from a trace, which has no {lacking}",
                self.run.id.0
            ))
        };
        if self.summary.import.is_some() { Err(refusal()) } else { Ok(()) }
    }

    /// An imported document has none.
    fn digest(&self, digest: Digest) -> Option<String> {
        self.summary.import.is_none().then(|| digest.to_string())
    }

    fn progress(&self) -> &Progress {
        &self.summary.progress
    }

    fn tally(&self, step: StepId) -> &Tally {
        &self.progress().tallies[step.index()]
    }

    fn is_live(&self) -> bool {
        self.progress().status == RunStatus::Running
    }

    fn is_running(&self, step: StepId, key: &Key) -> bool {
        self.progress().running.iter().any(|(own, own_key)| *own == step && own_key == key)
    }

    fn lineage(&self) -> Lineage<'_> {
        Lineage { journal: &self.journal, run: &self.run }
    }

    fn named(&self, name: &str) -> Result<Named> {
        let plan = self.plan();
        if let Some(stream) = plan.stream_named(name) {
            let step = match plan[stream].producer {
                Producer::Step { step, .. } => Some(step),
                Producer::Input(_) | Producer::Caller { .. } => None,
            };
            return Ok(Named { step, streams: vec![stream] });
        }
        let Some(step) = plan.step_named(name) else {
            if let Some(hint) = self.other_run_with(name)? {
                let (run, file) = (self.run.id.0, text::line(&self.summary.file));
                return Err(invalid(format!(
                    "run {run} of {file} has no step or input `{name}`; {hint}"
                )));
            }
            let streams = plan.streams.iter().map(|stream| stream.name.as_str());
            let steps = plan.steps.iter().map(|step| step.name.as_str());
            let known = streams.chain(steps.filter(|name| plan.stream_named(name).is_none()));
            return Err(names::unknown("step or input", name, known));
        };
        Ok(Named { step: Some(step), streams: plan[step].streams.clone() })
    }

    /// For what only steps have.
    pub fn step(&self, name: &str) -> Result<StepId> {
        self.named(name)?.step.ok_or_else(|| {
            let list = self.pointer.command("ls", name, &Key::default());
            invalid(format!("`{name}` is an input, so nothing ran for it; try `{list}`"))
        })
    }

    /// The error for a key that a step or stream does not have.
    fn unknown_key(
        &self,
        name: &str,
        key: &Key,
        round: Option<u32>,
        nearest: &names::Nearest,
    ) -> anyhow::Error {
        if let Some(left_out) = self.left_out(name).transpose() {
            return left_out.map_or_else(|error| error, invalid);
        }
        let list = || format!("`{}` lists them", self.pointer.command("ls", name, &Key::default()));
        let round = round.map_or(String::new(), |round| format!(" in round {round}"));
        invalid(format!(
            "`{name}` has no key `{}`{round} in run {}{}; {}",
            text::key(key),
            self.run.id.0,
            if self.is_live() { " so far" } else { "" },
            nearest.suggestion().unwrap_or_else(list),
        ))
    }
}

/// A home that cannot be read gives the same exit status as it does for `run`.
pub fn journal_of(home: &Home) -> Result<Option<Journal>> {
    home.journal().map_err(levada_engine::Error::Invalid).map_err(crate::exit::from_engine)
}
