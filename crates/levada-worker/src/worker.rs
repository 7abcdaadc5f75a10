//! Hands each task to its slot's thread, and each step to what runs it.

use crate::by_hand::write_script;
use crate::checkpoint::{Keeper, Terms};
use crate::command::{Check, Command, NamedFiles, Programs};
use crate::cwl::{self, CwlStep};
use crate::file_digests::FileDigests;
use crate::filter::{Filters, Processes};
use crate::provisions::{Provisions, provide};
use crate::shortage::{MemoryWatch, explain_full_disk};
use crate::slot::Slot;
use crate::stop::Stop;
use crate::{Context, advice, secrets};
use anyhow::{Context as _, Result, anyhow};
use levada_model::checkpoint::Schedule;
use levada_model::plan::Action;
use levada_model::record::Attempt;
use levada_model::{Activation, Digest, Fact, Identity, Plan, Report, StepId, Task, TaskId};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

/// Dropping it kills every step's processes at once.
pub struct Worker {
    shared: Arc<Shared>,
    identities: Vec<Identity>,
    warnings: Vec<String>,
    threads: BTreeMap<usize, SlotThread>,
}

struct Shared {
    plan: Arc<Plan>,
    context: Context,
    /// For tasks whose outputs are not kept.
    passing: Context,
    /// By step.
    commands: Vec<Option<Command>>,
    checks: Vec<Option<Check>>,
    cwl_steps: BTreeMap<StepId, CwlStep>,
    filters: Filters,
    digests: FileDigests,
    on_report: OnReport,
    keeper: OnceLock<Arc<dyn Keeper>>,
    /// For each step that takes checkpoints, when, and its signature.
    schedules: Vec<Option<(Schedule, Digest)>>,
}

/// A slot calls it with no lock held, and it may start or cancel tasks before it returns.
type OnReport = Box<dyn Fn(Result<Report>) + Send + Sync>;

struct SlotThread {
    slot: Arc<Slot>,
    tasks: Sender<Task>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// Finds each step's identity and snapshots its code. An error means an invalid workflow.
    pub fn prepare(plan: Arc<Plan>, context: Context, on_report: OnReport) -> Result<Worker> {
        Self::new(plan, context, on_report, false)
    }

    /// The same, where others run the steps: commands need no container runtime or conda here.
    pub fn prepare_to_coordinate(
        plan: Arc<Plan>,
        context: Context,
        on_report: OnReport,
    ) -> Result<Worker> {
        Self::new(plan, context, on_report, true)
    }

    fn new(
        plan: Arc<Plan>,
        mut context: Context,
        on_report: OnReport,
        coordinates: bool,
    ) -> Result<Worker> {
        // Outputs are told from links to elsewhere by their real paths.
        context.scratch = fs_err::canonicalize(&context.scratch).unwrap_or(context.scratch);
        let Provisions { plan, images, warnings: lacks } = provide(plan, &context, coordinates)?;
        let filters = Filters::prepare(&plan, &context, &images)?;
        let (mut programs, mut cwl_steps) = (Programs::default(), BTreeMap::new());
        let (mut commands, mut checks, mut identities) = (Vec::new(), Vec::new(), Vec::new());
        for id in plan.step_ids() {
            let in_step = || format!("in step `{}`", plan[id].name);
            let (command, mut identity) = match &plan[id].action {
                Action::Command { text, out } => {
                    let python_bin = filters.python_bin(id);
                    let mut command =
                        Command::prepare(&plan, id, text, out, python_bin, &context, &mut programs)
                            .with_context(in_step)?;
                    command.image = images.get(&id).cloned();
                    let identity = command.identity();
                    (Some(command), identity)
                }
                Action::Python { .. } | Action::Filter { .. } => (None, filters.identity(id)),
                Action::Cwl { operation, .. } => {
                    let step = CwlStep::prepare(&plan[id], operation, images.get(&id).cloned());
                    let step = cwl_steps.entry(id).or_insert(step.with_context(in_step)?);
                    (None, step.identity(&mut programs)?)
                }
                Action::Question(question) => (None, question.identity(&plan, id, &identities)),
                Action::Workflow { .. } => (None, Identity::default()),
            };
            let check = plan[id].settings.check.as_ref().map(|text| {
                Check::prepare(id, &plan[id], text, filters.python_bin(id), &context, &mut programs)
            });
            let mut check = check.transpose().with_context(in_step)?;
            check.iter_mut().for_each(|check| check.0.image = images.get(&id).cloned());
            check.iter().for_each(|check| check.add_to(&mut identity));
            checks.push(check);
            commands.push(command);
            identities.push(identity);
        }
        let all = commands.iter().flatten().chain(checks.iter().flatten().map(|check| &check.0));
        let mut warnings = advice::warnings(&plan, &identities, all, &filters);
        warnings.extend(lacks);
        let digests = FileDigests::default();
        let store = Arc::new(context.store.passing(&context.scratch));
        let passing = Context { store, ..context.clone() };
        let schedule = |(step, identity): (_, &Identity)| {
            Schedule::of(step, identity).map(|schedule| (schedule, identity.signature()))
        };
        let shared = Arc::new(Shared {
            schedules: plan.steps.iter().zip(&identities).map(schedule).collect(),
            keeper: OnceLock::new(),
            plan,
            context,
            passing,
            commands,
            checks,
            cwl_steps,
            filters,
            digests,
            on_report,
        });
        Ok(Worker { shared, identities, warnings, threads: BTreeMap::new() })
    }

    /// By step.
    pub fn identities(&self) -> &[Identity] {
        &self.identities
    }

    /// What is likely a mistake in the workflow, though it can run.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether something that a step was seen to use is still as it was.
    pub fn holds(&self, step: StepId, fact: &Fact) -> bool {
        self.shared.holds(step, fact)
    }

    /// Like [`Worker::holds`], but a machine that lacks a named file does not vouch for it.
    pub fn vouches_for(&self, step: StepId, fact: &Fact) -> bool {
        !NamedFiles::is_absent(fact) && self.holds(step, fact)
    }

    /// The task's slot must be idle. Exactly one report follows.
    pub fn start(&mut self, task: Task) {
        if let Err(error) = self.send(task) {
            (self.shared.on_report)(Err(error));
        }
    }

    fn send(&mut self, task: Task) -> Result<()> {
        let thread = match self.threads.entry(task.slot) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(SlotThread::start(&self.shared, task.slot)?),
        };
        thread.slot.begin(task.id);
        thread.tasks.send(task).map_err(|unsent| anyhow!("slot {} has stopped", unsent.0.slot))
    }

    /// Kills the task if it is still running. Its report then has only the attempts that had ended.
    pub fn cancel(&self, slot: usize, task: TaskId) {
        if let Some(thread) = self.threads.get(&slot) {
            thread.slot.cancel(Some(task));
        }
    }

    /// Until this is called, no checkpoint is taken or used.
    pub fn keep_checkpoints_with(&self, keeper: Arc<dyn Keeper>) {
        let _ = self.shared.keeper.set(keeper);
    }

    /// Whether what runs in the slot takes checkpoints.
    pub fn is_able_to_save(&self, slot: usize) -> bool {
        self.threads.get(&slot).is_some_and(|thread| thread.slot.is_able_to_save())
    }

    /// Like [`Worker::cancel`], but an activation that takes checkpoints has so long to take one.
    pub fn suspend(&self, slot: usize, task: TaskId, grace: Duration) {
        let Some(thread) = self.threads.get(&slot).filter(|it| it.slot.suspend(task)) else {
            return;
        };
        let slot = thread.slot.clone();
        let enforce = move || {
            std::thread::sleep(grace);
            slot.cancel(Some(task));
        };
        if std::thread::Builder::new().name("grace".into()).spawn(enforce).is_err() {
            thread.slot.cancel(Some(task));
        }
    }

    /// Fills an empty folder with an activation's inputs and a script that repeats it in the
    /// foreground, and returns the script's path.
    pub fn stage_by_hand(
        &self,
        step: StepId,
        activation: &Activation,
        folder: &Path,
    ) -> Result<PathBuf> {
        let Shared { context, commands, checks, filters, .. } = &*self.shared;
        let (path, folder) = (folder.join("run.sh"), &std::path::absolute(folder)?);
        let mut script = match &commands[step.index()] {
            Some(command) => {
                command.stage_by_hand(context, activation, folder).map_err(Stop::into_error)?
            }
            None if let Some(cwl) = self.shared.cwl_steps.get(&step) => {
                cwl.stage_by_hand(context, activation, folder)?
            }
            None => filters.stage_by_hand(context, step, activation, folder)?,
        };
        if let Some(check) = &checks[step.index()] {
            check
                .stage_by_hand(context, activation, folder, &mut script)
                .map_err(Stop::into_error)?;
        }
        write_script(&path, "/bin/sh", &script.lines)?;
        Ok(path)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.threads.values().for_each(|thread| thread.slot.cancel(None));
        let threads = std::mem::take(&mut self.threads).into_values();
        // Collected first, so that all channels are closed before any thread is awaited.
        for thread in threads.map(|slot| slot.thread).collect::<Vec<_>>() {
            let _ = thread.join();
        }
    }
}

impl SlotThread {
    fn start(shared: &Arc<Shared>, index: usize) -> Result<Self> {
        let slot = Arc::new(Slot::new(index, &shared.context.scratch));
        fs_err::create_dir_all(&slot.folder)?;
        let (tasks, inbox) = channel();
        let (shared, own) = (shared.clone(), slot.clone());
        let builder = std::thread::Builder::new().name(format!("slot {index}"));
        Ok(Self { slot, tasks, thread: builder.spawn(move || shared.serve(&own, inbox))? })
    }
}

impl Shared {
    /// Of its `run:`, its `check:` and its CWL tool.
    fn named_files_of(&self, step: StepId) -> impl Iterator<Item = &NamedFiles> {
        let check = self.checks[step.index()].iter().map(|check| &check.0);
        let commands = self.commands[step.index()].iter().chain(check).map(|it| &it.named_files);
        commands.chain(self.cwl_steps.get(&step).map(|it| &it.named_files))
    }

    fn holds(&self, step: StepId, fact: &Fact) -> bool {
        let named = self.named_files_of(step).find_map(|it| it.holds(fact, &self.digests));
        named.or_else(|| cwl::holds(fact)).unwrap_or_else(|| self.filters.holds(step, fact))
    }

    fn serve(&self, slot: &Slot, inbox: Receiver<Task>) {
        let mut processes = Processes::default();
        for task in inbox {
            let done = self.run(slot, &mut processes, &task);
            (self.on_report)(done.map(|(attempts, observed)| Report { task, attempts, observed }));
        }
    }

    fn run(
        &self,
        slot: &Slot,
        processes: &mut Processes,
        task: &Task,
    ) -> Result<(Vec<Attempt>, Vec<Fact>)> {
        let context = if task.keep { &self.context } else { &self.passing };
        let memory = MemoryWatch::start();
        let step = &self.plan[task.step];
        let named = self.named_files_of(task.step).map(|files| files.before(&self.digests));
        let named = Vec::from_iter(named);
        let holds = |fact: &Fact| !NamedFiles::is_absent(fact) && self.holds(task.step, fact);
        let named_files = || named.iter().flat_map(|files| files.facts(&self.digests)).collect();
        let terms = self.keeper.get().zip(self.schedules[task.step.index()]);
        let terms = terms.map(|(keeper, (schedule, signature))| {
            let (keeper, holds, named_files) = (&**keeper, &holds, &named_files);
            Terms { keeper, slot, step, schedule, signature, holds, named_files }
        });
        let (mut attempts, mut observed) = match &self.commands[task.step.index()] {
            Some(command) => (command.run(context, slot, task, terms)?, Vec::new()),
            None if let Some(cwl) = self.cwl_steps.get(&task.step) => {
                cwl.run(context, slot, task)?
            }
            None => {
                let (mut attempts, observed) =
                    self.filters.run(context, slot, processes, task, terms)?;
                for failure in attempts.iter_mut().filter_map(|a| a.result.as_mut().err()) {
                    explain_full_disk(failure, &context.scratch, &[]);
                    advice::explain_unset_variable(failure, step, &[]);
                }
                (attempts, observed)
            }
        };
        secrets::refuse_in_meta(step, &mut attempts);
        crate::unshipped::refuse_if_missed(step, &observed, &mut attempts);
        if let Some(check) = &self.checks[task.step.index()] {
            check.judge(context, slot, task, &mut attempts)?;
        }
        observed.extend(named_files());
        memory.explain(step, task.memory, &mut attempts);
        Ok((attempts, observed))
    }
}
