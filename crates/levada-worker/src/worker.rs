//! Hands each task to its slot's thread, and each step to what runs it.

use crate::Context;
use crate::command::{Command, Programs};
use crate::filter::{Filters, Processes};
use crate::slot::Slot;
use anyhow::{Context as _, Result, anyhow};
use levada_model::plan::Action;
use levada_model::record::Attempt;
use levada_model::{Activation, Fact, Identity, Plan, Report, StepId, Task, TaskId};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

/// Dropping it kills every step's processes at once.
pub struct Worker {
    shared: Arc<Shared>,
    identities: Vec<Identity>,
    threads: BTreeMap<usize, SlotThread>,
}

struct Shared {
    context: Context,
    /// For tasks whose outputs are not kept.
    passing: Context,
    /// By step.
    commands: Vec<Option<Command>>,
    filters: Filters,
    on_report: Box<dyn Fn(Result<Report>) + Send + Sync>,
}

struct SlotThread {
    slot: Arc<Slot>,
    tasks: Sender<Task>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// Finds each step's identity and snapshots its code. An error means an invalid workflow.
    pub fn prepare(
        plan: Arc<Plan>,
        mut context: Context,
        on_report: Box<dyn Fn(Result<Report>) + Send + Sync>,
    ) -> Result<Worker> {
        // Outputs are told from links to elsewhere by their real paths.
        context.scratch = fs_err::canonicalize(&context.scratch).unwrap_or(context.scratch);
        let filters = Filters::prepare(&plan, &context)?;
        let mut programs = Programs::default();
        let (mut commands, mut identities) = (Vec::new(), Vec::new());
        for id in plan.step_ids() {
            let (command, identity) = match &plan[id].action {
                Action::Command { text, out } => {
                    let python_bin = filters.python_bin(id);
                    let command =
                        Command::prepare(&plan, id, text, out, python_bin, &context, &mut programs)
                            .with_context(|| format!("in step `{}`", plan[id].name))?;
                    let identity = command.identity();
                    (Some(command), identity)
                }
                Action::Python { .. } | Action::Filter { .. } => (None, filters.identity(id)),
                Action::Workflow { .. } => (None, Identity::default()),
            };
            commands.push(command);
            identities.push(identity);
        }
        let store = Arc::new(context.store.passing(&context.scratch));
        let passing = Context { store, ..context.clone() };
        let shared = Arc::new(Shared { context, passing, commands, filters, on_report });
        Ok(Worker { shared, identities, threads: BTreeMap::new() })
    }

    /// By step.
    pub fn identities(&self) -> &[Identity] {
        &self.identities
    }

    /// Whether something that a step was seen to use is still as it was.
    pub fn holds(&self, step: StepId, fact: &Fact) -> bool {
        self.shared.filters.holds(step, fact)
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

    /// Fills an empty folder with an activation's inputs and a script that repeats it in the
    /// foreground, and returns the script's path.
    pub fn stage_by_hand(
        &self,
        step: StepId,
        activation: &Activation,
        folder: &Path,
    ) -> Result<PathBuf> {
        let Shared { context, commands, filters, .. } = &*self.shared;
        match &commands[step.index()] {
            Some(command) => command.stage_by_hand(context, activation, folder),
            None => filters.stage_by_hand(context, step, activation, folder),
        }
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
    fn serve(&self, slot: &Slot, inbox: Receiver<Task>) {
        let mut processes = Processes::default();
        for task in inbox {
            let context = if task.keep { &self.context } else { &self.passing };
            let done: Result<(Vec<Attempt>, Vec<Fact>)> = match &self.commands[task.step.index()] {
                Some(command) => command.run(context, slot, &task).map(|a| (a, Vec::new())),
                None => self.filters.run(context, slot, &mut processes, &task),
            };
            (self.on_report)(done.map(|(attempts, observed)| Report { task, attempts, observed }));
        }
    }
}
