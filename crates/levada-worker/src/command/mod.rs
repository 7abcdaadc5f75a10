//! `run:` steps.

mod brace_lists;
mod by_hand;
mod check;
mod collect;
mod contained;
mod copies;
mod execute;
mod folder;
mod identity;
mod implied_paths;
mod kept;
mod mentions;
mod monitor;
mod named_files;
mod named_paths;
pub mod plain;
mod programs;
mod python_path;
mod saving;
mod spool;
mod stage;
mod stragglers;
mod substitutions;
mod withheld;

pub use check::Check;
pub use collect::META_FILE;
pub use copies::Copies;
pub use folder::WorkFolder;
pub use kept::KEPT_COLLECTIONS;
pub use mentions::leading_name;
pub use monitor::{Monitor, READ_BYTES};
pub use named_files::NamedFiles;
pub use programs::Programs;

use crate::Context;
use crate::advice::{explain_nested_members, explain_unset_variable};
use crate::attempts::{and_cleared, one_by_one};
use crate::checkpoint::Terms;
use crate::container::Image;
use crate::environment::{Environment, MEMORY, Variables};
use crate::log::{Log, redact_text};
use crate::project::Snapshot;
use crate::shortage::explain_full_disk;
use crate::slot::Slot;
use crate::stop::Stop;
use anyhow::Result;
use execute::{Execution, Family};
use levada_model::plan::{Collect, Collected, Step};
use levada_model::record::{Attempt, Cause, Failure, Outputs};
use levada_model::{Activation, Digest, StepId, Task};
use levada_store::Reader;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::path::{Path, PathBuf};

const SHELL: &str = "SHELL";

/// A step that is ready to run.
pub struct Command {
    id: StepId,
    step: Step,
    text: String,
    out: Vec<Collect>,
    /// Present if it can run without a shell.
    script: Option<plain::Script>,
    /// It or one of its scripts has `>(...)`.
    substitutes: bool,
    bash: CString,
    /// Where the script's programs are.
    located: BTreeMap<String, CString>,
    /// One for each binding.
    deliveries: Vec<Delivery>,
    sees_key: bool,
    environment: Environment,
    files: Snapshot,
    /// The part of `bin/` that the text reaches.
    bin: Snapshot,
    /// Where that part lies during the run.
    bin_folder: Option<PathBuf>,
    python_bin: Option<PathBuf>,
    pip: Option<(String, levada_model::Digest)>,
    /// The installed programs that it names.
    programs: BTreeMap<String, Digest>,
    pub named_files: NamedFiles,
    /// What it runs in.
    pub image: Option<Image>,
}

/// How a binding's documents reach the command.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Delivery {
    Files,
    StandardInput,
    /// Rows of which it reads only the meta.
    Withheld,
    FileAndStandardInput,
}

/// What the activations of one task share.
struct Bench<'a> {
    context: &'a Context,
    slot: &'a Slot,
    reader: Reader<'a>,
    folder: WorkFolder,
    /// A failure here is that of every activation.
    variables: Result<Variables, Box<Failure>>,
    gpus: Vec<String>,
    null: File,
    buffer: Vec<u8>,
}

impl Command {
    pub fn step_name(&self) -> &str {
        &self.step.name
    }

    pub fn run(
        &self,
        context: &Context,
        slot: &Slot,
        task: &Task,
        checkpoints: Option<Terms>,
    ) -> Result<Vec<Attempt>> {
        let (mut bench, secrets) =
            (self.bench(context, slot, task)?, &self.environment.secret_values);
        one_by_one(context, slot, task, secrets, |at, log, peak_memory| {
            let activation = &task.activations[at];
            let outcome = match checkpoints {
                Some(terms) => self.attempt_saving(terms, &mut bench, activation, log, peak_memory),
                None => self.attempt(&mut bench, activation, log, peak_memory),
            };
            let next = task.activations.get(at + 1).unwrap_or(activation);
            let spared = self.input_folders(next, &bench.folder.path);
            and_cleared(outcome, bench.folder.empty(&spared))
        })
    }

    fn bench<'a>(&self, context: &'a Context, slot: &'a Slot, task: &Task) -> Result<Bench<'a>> {
        let bins = Vec::from_iter(self.bin_folder.iter().chain(&self.python_bin).cloned());
        let variables = self.environment.variables(context, task.cpus, &task.gpus, &bins);
        // The slot's last task has left the folders of its inputs, which are often ours too.
        let mut folder = WorkFolder::new(slot.folder.join("work"))?;
        let spared = task.activations.first().map(|it| self.input_folders(it, &folder.path));
        folder.empty(&spared.unwrap_or_default())?;
        Ok(Bench {
            context,
            slot,
            reader: context.store.reader(),
            folder,
            variables: variables.and_then(|mut variables| {
                self.add_defaults(task.memory, &mut variables).map(|()| variables)
            }),
            gpus: context.gpu_ids(&task.gpus),
            null: File::open("/dev/null")?,
            buffer: vec![0; READ_BYTES],
        })
    }

    /// Sets `SHELL` and `memory`, unless the workflow has its own use for the name.
    fn add_defaults(
        &self,
        memory: Option<u64>,
        variables: &mut Variables,
    ) -> Result<(), Box<Failure>> {
        // Without it, bash looks the user up at each start, which may mean asking a server.
        if self.step.settings.container.is_none() && variables.get(SHELL).is_none() {
            variables.set(SHELL, self.bash.as_bytes())?;
        }
        let is_taken = self.step.params.contains_key(MEMORY) || variables.get(MEMORY).is_some();
        match memory.filter(|_| !is_taken) {
            Some(bytes) => variables.set(MEMORY, (bytes >> 20).max(1).to_string()),
            None => Ok(()),
        }
    }

    /// Leaves the folder as the command did. A failure's message is fit to show.
    fn attempt(
        &self,
        bench: &mut Bench,
        activation: &Activation,
        log: &mut Log,
        peak_memory: &mut u64,
    ) -> Result<Outputs, Stop> {
        let mut outcome = self.stage_and_run(bench, activation, log, peak_memory);
        bench.slot.copies.lock().take_back(&bench.folder.path);
        if let Err(Stop::Failed(failure)) = &mut outcome {
            let printed = log.text();
            explain_full_disk(failure, &bench.context.scratch, &printed);
            explain_unset_variable(failure, &self.step, &printed);
            explain_nested_members(failure, &self.step, &printed);
            failure.message = redact_text(&failure.message, &self.environment.secret_values);
        }
        outcome
    }

    fn stage_and_run(
        &self,
        bench: &mut Bench,
        activation: &Activation,
        log: &mut Log,
        peak_memory: &mut u64,
    ) -> Result<Outputs, Stop> {
        let Bench { context, slot, reader, folder, variables, gpus, null, buffer } = bench;
        if let Some(lack) = &self.step.surroundings.lack {
            return Err(Stop::invalid(lack.clone()));
        }
        let variables = variables.as_mut().map_err(|failure| failure.clone())?;
        self.set_up_desk(&folder.path, variables)?;
        let kept = self.kept(context, activation);
        let staged = self.stage(
            activation,
            (&self.deliveries, &kept),
            (reader, &mut slot.copies.lock()),
            &folder.path,
            variables,
        )?;
        let keeps_stdout = self.out.iter().any(|part| part.what == Collected::Stdout);
        let spill = keeps_stdout.then(|| slot.folder.join("stdout"));
        let monitor = Monitor::new(log, buffer, spill, self.step.settings.timeout, peak_memory)?;
        let (fed, mut family) = (&staged.fed[..], Family::default());
        if let Some(image) = &self.image {
            let container = self.with_request(
                &folder.path,
                self.bin_folder.as_deref(),
                variables,
                gpus,
                |request| image.container(request, &slot.folder),
            );
            family.container =
                Some(container.map_err(|error| Stop::invalid(format!("{error:#}")))?);
        }
        let stdin = staged.stdin.as_ref().unwrap_or(null);
        let execution =
            Execution { command: self, slot, folder, variables, reader, fed, stdin, family };
        let (status, stdout) = execution.run(monitor, &context.store)?;
        let outputs = match status {
            0 if self.out.is_empty() => Ok(Outputs::new()),
            0 => self.collect(context, &folder.path, &staged.paths, stdout),
            _ => Err(Stop::Failed(failure_of(status))),
        };
        kept.iter().for_each(|kept| kept.put_back(&folder.path));
        outputs.map_err(|stop| match (stop, self.hint(&folder.path)) {
            (Stop::Failed(failure), Some(hint)) => {
                Stop::Failed(Failure::new(failure.cause, format!("{}\n{hint}", failure.message)))
            }
            (stop, _) => stop,
        })
    }

    /// Points out a project file that the text or a param names and the command was not given.
    fn hint(&self, folder: &Path) -> Option<String> {
        let was_withheld = |path: &&str| {
            let original = self.step.dir.join(path);
            (original.is_file() || (path.contains('/') && original.is_dir()))
                && !folder.join(path).exists()
                && !self.out.iter().any(|part| part.what == Collected::Path(path.to_string()))
        };
        let values = || self.environment.named_values();
        let whole = values().filter(|value| Path::new(value).is_relative());
        let words = values().chain([&*self.text]).flat_map(mentions::relative_paths);
        let path = whole.chain(words).find(was_withheld)?;
        Some(format!(
            "hint: a command runs in a directory of its own; to bring {path} along, add \
             `files: [{path}]` to the step"
        ))
    }
}

/// A shell gives death by a signal as 128 plus its number, and so cannot tell it from that status.
pub fn failure_of(status: i32) -> Box<Failure> {
    const BROKEN_PIPE: i32 = 13;
    let signal = status - 128;
    if !(1..32).contains(&signal) {
        return Failure::new(Cause::Exit(status), format!("exit status {status}"));
    }
    // A closed pipe is the command's own doing, so trying again would not help.
    let cause = if signal == BROKEN_PIPE { Cause::Exit(status) } else { Cause::Signal(signal) };
    let signal = levada_sys::describe_signal(signal);
    Failure::new(cause, format!("exit status {status}: killed by {signal}"))
}
