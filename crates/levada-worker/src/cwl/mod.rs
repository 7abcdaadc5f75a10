//! The steps of a CWL process.

mod by_hand;
mod execute;
mod harvest;
mod shelf;
mod workplace;

use crate::Context;
use crate::attempts::{and_cleared, one_by_one};
use crate::command::{NamedFiles, Programs};
use crate::container::Image;
use crate::environment::{Environment, find_program};
use crate::log::{Log, redact_text};
use crate::shortage::explain_full_disk;
use crate::slot::Slot;
use crate::stop::Stop;
use anyhow::Result;
use levada_cwl::value::Files;
use levada_cwl::{Operation, Progress, Tool};
use levada_model::plan::Step;
use levada_model::record::{Attempt, Outputs};
use levada_model::{Activation, Fact, Identity, Place, Stamp, Task};
use shelf::{StoreFault, StoreShelf};
use std::collections::BTreeSet;
use std::path::PathBuf;
use workplace::Workplace;

const SOURCE_FACT: &str = "passed on ";

pub struct CwlStep {
    step: Step,
    operation: Operation,
    environment: Environment,
    image: Option<Image>,
    /// Where the program of `baseCommand` is, unless the tool has its own `PATH`.
    program: Option<PathBuf>,
    pub named_files: NamedFiles,
}

/// What one attempt works with.
struct Bench<'a, 'l> {
    context: &'a Context,
    slot: &'a Slot,
    task: &'a Task,
    /// Made for the first command of a task.
    workplace: &'a mut Option<Workplace>,
    log: &'a mut Log<'l>,
    peak_memory: &'a mut u64,
}

fn refusal(error: anyhow::Error) -> Stop {
    if error.is::<StoreFault>() { Stop::Fatal(error) } else { Stop::invalid(format!("{error:#}")) }
}

impl CwlStep {
    pub fn prepare(step: &Step, operation: &str, image: Option<Image>) -> Result<Self> {
        let (operation, environment) =
            (Operation::parse(operation)?, Environment::new(step, &BTreeSet::new()));
        let tool =
            operation.command().filter(|tool| tool.variables.iter().all(|it| it.0 != "PATH"));
        let name = tool.filter(|tool| !tool.uses_shell).and_then(|tool| tool.base_command.first());
        let program = name
            .filter(|name| !name.contains('/'))
            .and_then(|it| find_program(it, &environment.path));
        let named_files = on_host(&operation, step).map(|tool| {
            let values = tool.variables.iter().map(|(_, value)| value.as_str());
            let texts = Vec::from_iter(tool.written_files().map(|(_, text)| text).chain(values));
            let stdin = tool.stdin.as_deref().unwrap_or_default();
            let text = format!("{}\n{}\n'{stdin}'", as_command(tool), texts.join("\n"));
            NamedFiles::new(&text, &mut Vec::new(), &environment, &step.dir)
        });
        let (step, named_files) = (step.clone(), named_files.unwrap_or_default());
        Ok(Self { step, operation, environment, image, program, named_files })
    }

    pub fn identity(&self, programs: &mut Programs) -> Result<Identity> {
        let mut identity = self.operation.identity(self.step.bindings.len())?;
        identity.ingredients.extend(self.environment.ingredients.clone());
        let Some(tool) = on_host(&self.operation, &self.step) else { return Ok(identity) };
        let path = match tool.variables.iter().rfind(|(name, _)| name == "PATH") {
            Some((_, own)) => std::env::split_paths(own).filter(|it| it.is_absolute()).collect(),
            None => self.environment.path.clone(),
        };
        let scripts = tool.written_files().map(|(name, text)| (name, text.as_bytes()));
        let named = programs.named_by(&as_command(tool), scripts, &path);
        identity
            .ingredients
            .extend(named.into_iter().map(|(name, it)| (format!("program {name}"), it)));
        Ok(identity)
    }

    pub fn run(
        &self,
        context: &Context,
        slot: &Slot,
        task: &Task,
    ) -> Result<(Vec<Attempt>, Vec<Fact>)> {
        let mut shelf = StoreShelf { store: &context.store, reader: context.store.reader() };
        let (workplace, secrets) = (&mut None, &self.environment.secret_values);
        let attempts = one_by_one(context, slot, task, secrets, |at, log, peak_memory| {
            let bench = Bench { context, slot, task, workplace, log, peak_memory };
            let mut outcome =
                self.attempt(bench, &task.activations[at], &mut Files::new(&mut shelf));
            let emptied = workplace.as_mut().map_or(Ok(()), |it| it.empty(&mut slot.copies.lock()));
            if let Err(Stop::Failed(failure)) = &mut outcome {
                explain_full_disk(failure, &context.scratch, &log.text());
                let clean = redact_text(&failure.message, secrets);
                failure.message = format!("{}: {clean}", self.operation.origin);
            }
            and_cleared(outcome, emptied)
        })?;
        let facts = passed_on(&attempts);
        Ok((attempts, facts))
    }

    fn attempt(
        &self,
        mut bench: Bench,
        activation: &Activation,
        files: &mut Files,
    ) -> Result<Outputs, Stop> {
        let (tool, inputs, held) = match self.operation.begin(activation, files).map_err(refusal)? {
            Progress::Done(outputs) => return Ok(outputs),
            Progress::Command { tool, inputs, held } => (tool, inputs, held),
        };
        if let Some(lack) = &self.step.surroundings.lack {
            return Err(Stop::invalid(lack.clone()));
        }
        let workplace = match bench.workplace.take() {
            Some(workplace) => workplace,
            None => Workplace::new(&bench.slot.folder.join("cwl"))?,
        };
        let folders = bench.workplace.insert(workplace).folders(tool, self.image.is_some());
        let invocation = tool.invoke(inputs, &held, &folders, files).map_err(refusal)?;
        workplace::furnish(
            &invocation,
            &folders,
            &bench.context.store,
            &mut bench.slot.copies.lock(),
        )?;
        let status = self.execute(&mut bench, &invocation, &folders, &tool.success_codes)?;
        if !tool.success_codes.contains(&status) {
            return Err(crate::command::failure_of(status).into());
        }
        harvest::mend_links(&folders).map_err(refusal)?;
        let made = tool.collect(invocation, status, &folders, files).map_err(refusal)?;
        harvest::store(&made, &folders, bench.context, files)?;
        files.pack_fields(made).map_err(refusal)
    }
}

/// The tool, if it starts this machine's programs.
fn on_host<'o>(operation: &'o Operation, step: &Step) -> Option<&'o Tool> {
    operation.command().filter(|_| step.settings.container.is_none())
}

/// Only to be searched for programs and files, as the text of a `run:` step is.
fn as_command(tool: &Tool) -> String {
    let spell = |it: &String| if it.starts_with('/') { format!("'{it}'") } else { it.clone() };
    Vec::from_iter(tool.fixed_words().map(spell)).join(" ")
}

/// An output that refers to one of the user's files is good only while that file stays where it is.
fn passed_on(attempts: &[Attempt]) -> Vec<Fact> {
    let outputs = attempts.iter().flat_map(|attempt| attempt.result.iter().flatten());
    let facts = outputs.flat_map(|output| output.content.files()).filter_map(|file| {
        let Place::Source { file, .. } = &file.place else { return None };
        Some(Fact {
            name: format!("{SOURCE_FACT}{}", file.path.display()),
            value: spell(&file.stamp),
        })
    });
    Vec::from_iter(BTreeSet::from_iter(facts))
}

fn spell(Stamp { inode, size, modified_ns, changed_ns }: &Stamp) -> String {
    format!("{inode}:{size}:{modified_ns}:{changed_ns}")
}

/// `None` if the fact is of another kind.
pub fn holds(fact: &Fact) -> Option<bool> {
    let found = std::fs::metadata(fact.name.strip_prefix(SOURCE_FACT)?);
    Some(found.is_ok_and(|file| spell(&Stamp::from(&file)) == fact.value))
}
