//! A trace as the journal keeps a run. A task is an activation, with its id as the key. A file is a
//! document that has a size, but no bytes and no digest.

use super::MOST_TASKS;
use super::links::{Links, link};
use super::outline::{Outline, outline};
use super::trace::{File, Task, Trace, check_length, plain_name, quoted};
use crate::DONE_PORT;
use anyhow::{Result, ensure};
use levada_journal::{Group, Import, ImportedRun, Journal, LineageWriter, Progress, Timing};
use levada_model::record::{
    Arrival, Attempt, Batch, Cause, DocumentId, Entry, Failure, Fate, Output, Parents, Problem,
    Record, RecordId, RunId, RunStatus, Tally,
};
use levada_model::{Content, Digest, Hold, Identity, Key, Meta, Place, StepId, StreamId};
use std::collections::{BTreeMap, HashSet};

const PROBLEMS_SHOWN: usize = 10;

pub struct PastRun {
    pub run: ImportedRun,
    pub notes: Vec<String>,
    tasks: Vec<Task>,
    links: Links,
    steps: Vec<StepId>,
    done: Vec<Option<StreamId>>,
    outside: StreamId,
    /// The files that no task made, with their sizes.
    inputs: BTreeMap<String, u64>,
}

pub struct TaskOutline<'a> {
    pub number: usize,
    pub step: StepId,
    /// Each with the number of its maker, unless it came from outside.
    pub reads: Vec<(Option<usize>, &'a File)>,
    /// The tasks that it follows without reading their files.
    pub waits: &'a [usize],
    pub writes: &'a [File],
}

impl PastRun {
    pub fn new(trace: Trace) -> Result<Self> {
        let Trace { digest, format, system, mut machines, mut tasks, mut notes, .. } = trace;
        ensure!(!tasks.is_empty(), "it has no tasks");
        ensure!(tasks.len() <= MOST_TASKS, "it has more than 2,000,000 tasks");
        tasks.iter_mut().try_for_each(tidy)?;
        for machine in &mut machines {
            machine.name = plain_name(&machine.name)?;
        }
        let links = link(&tasks)?;
        if let Some(&failed) = links.parents.iter().flatten().find(|&&at| tasks[at].error.is_some())
        {
            anyhow::bail!("task {} failed, yet others follow it", quoted(&tasks[failed].id));
        }
        let Outline { plan, steps, done, outside } =
            outline(plain_name(&trace.name)?, &tasks, &links)?;

        let untimed = tasks.iter().filter(|task| task.nanos.is_none()).count();
        notes.extend(
            (untimed > 0).then(|| format!("tasks with no run time count as 0 s: {untimed}")),
        );
        let timing = match untimed {
            0 if tasks.iter().all(|task| task.started.is_some()) => Timing::Whole,
            0 => Timing::Durations,
            _ => Timing::Partial,
        };
        let first = || tasks.iter().filter_map(|task| task.started).min();
        let started = trace.started.or_else(first).unwrap_or(0);
        let span = fill_in_starts(&mut tasks, &links, started)?;
        let mut progress = progress(&tasks, &steps, plan.steps.len());
        progress.seconds = trace.makespan_nanos.map_or(span as f64 / 1e6, |took| took as f64 / 1e9);

        let mut inputs = BTreeMap::new();
        for (task, reads) in tasks.iter().zip(&links.reads) {
            for &(_, input) in reads.iter().filter(|(maker, _)| maker.is_none()) {
                inputs.entry(task.inputs[input].name.clone()).or_insert(task.inputs[input].size);
            }
        }
        let made = tasks.iter().flat_map(|task| &task.outputs).map(|file| &file.name);
        let mut names = HashSet::new();
        let repeats_file_names = !inputs.keys().chain(made).all(|name| names.insert(name));
        let import = Import { format, system, timing, machines, repeats_file_names };
        let identities = plan.steps.iter().map(|step| identity(&step.name)).collect();
        let run = ImportedRun { digest, import, started, plan, identities, progress };
        Ok(Self { run, notes, tasks, links, steps, done, outside, inputs })
    }

    /// Gives its number in the journal, and whether it is new there.
    pub fn add_to(&self, journal: &mut Journal, file: &str) -> Result<(RunId, bool)> {
        journal.import(file, &self.run, |run| self.contents(run))
    }

    pub fn contents(&self, run: RunId) -> Result<Group> {
        let (mut group, mut lineage) = (Group::default(), LineageWriter::default());
        for (name, &size) in &self.inputs {
            let document =
                output(name, size).inherit(&Key::default(), &Meta::default(), self.outside, 0);
            lineage
                .add_arrival(&mut group, Arrival { document: document.into(), alias_of: None })?;
        }
        // A batch is of one step and one machine.
        let place = |&at: &usize| (self.steps[at], &self.tasks[at].machine);
        let mut order = self.links.order.clone();
        order.sort_by_key(place);
        let alike = order.chunk_by(|a, b| place(a) == place(b));
        for (members, number) in alike.flat_map(|all| all.chunks(Batch::MAX_RECORDS)).zip(0..) {
            let (step, machine) = place(&members[0]);
            group.add_batch(&Batch {
                number,
                signature: self.run.identities[step.index()].signature(),
                observed: Vec::new(),
                machine: machine.clone().unwrap_or_default(),
                records: members.iter().map(|&at| (self.key(at), self.record(at))).collect(),
            })?;
            for (&at, position) in members.iter().zip(0..) {
                let entry = self.entry(at, RecordId { run, batch: number, position });
                lineage.add_entry(&mut group, step, &entry)?;
            }
        }
        lineage.flush(&mut group);
        Ok(group)
    }

    /// Each task after its parents, without what was measured of it.
    pub fn outlines(&self) -> impl Iterator<Item = TaskOutline<'_>> {
        self.links.order.iter().map(|&at| {
            let task = &self.tasks[at];
            let reads = self.links.reads[at].iter();
            TaskOutline {
                number: at,
                step: self.steps[at],
                reads: reads.map(|&(maker, input)| (maker, &task.inputs[input])).collect(),
                waits: &self.links.waits[at],
                writes: &task.outputs,
            }
        })
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn key(&self, task: usize) -> Key {
        key(&self.tasks[task])
    }

    fn record(&self, at: usize) -> Record {
        let task = &self.tasks[at];
        let done = self.done[at].map(|_| Output { port: DONE_PORT.into(), ..output("", 0) });
        let outputs = task.outputs.iter().map(|file| output(&file.name, file.size)).chain(done);
        Record {
            fingerprint: Digest::of_parts([&self.run.digest.0, task.id.as_bytes()]).into(),
            input_size: task.inputs.iter().fold(0, |sum, file| file.size.saturating_add(sum)),
            attempt: Attempt {
                started: task.started.unwrap_or_default(),
                nanos: task.nanos.unwrap_or_default(),
                peak_memory: task.peak_memory,
                log: None,
                result: failure(task).map_or_else(|| Ok(outputs.collect()), Err),
            },
        }
    }

    fn entry(&self, at: usize, record: RecordId) -> Entry {
        let task = &self.tasks[at];
        let id = |stream, key| DocumentId { stream, round: 0, key };
        let files = self.links.reads[at].iter().map(|&(maker, input)| {
            let name = Key::new(&task.inputs[input].name);
            match maker {
                Some(maker) => id(StreamId(self.steps[maker].0), self.key(maker).join(&name)),
                None => id(self.outside, name),
            }
        });
        let awaited = self.links.waits[at].iter();
        let after = awaited.filter_map(|&task| Some(id(self.done[task]?, self.key(task))));
        let failed = |failure| Fate::Failed { failure, record: Some(record) };
        Entry {
            key: self.key(at),
            round: 0,
            meta: task.measures.clone(),
            parents: [files.collect(), after.collect()].into_iter().map(Parents::Several).collect(),
            feed: Vec::new(),
            fate: failure(task).map_or(Fate::Executed(record), failed),
        }
    }
}

/// It has one part, so that the keys of different tasks' files differ.
fn key(task: &Task) -> Key {
    Key::new(task.id.replace('%', "%25").replace('/', "%2F"))
}

fn tidy(task: &mut Task) -> Result<()> {
    let names = task.inputs.iter().chain(&task.outputs).map(|file| &file.name);
    for name in names.chain([&task.id]) {
        ensure!(!name.is_empty(), "task {} has an empty id or file name", quoted(&task.id));
        check_length(name)?;
    }
    for files in [&mut task.inputs, &mut task.outputs] {
        let mut seen = HashSet::new();
        files.retain(|file: &File| seen.insert(file.name.clone()));
    }
    task.step = plain_name(&task.step)?;
    task.machine = task.machine.as_deref().map(plain_name).transpose()?;
    Ok(())
}

/// Returns the microseconds from `started` to the last end.
fn fill_in_starts(tasks: &mut [Task], links: &Links, started: u64) -> Result<u64> {
    const YEAR_9000: u64 = 221_845_392_000_000_000;
    let mut ends = vec![0; tasks.len()];
    for &at in &links.order {
        let ready = links.parents[at].iter().map(|&parent| ends[parent]).max().unwrap_or(started);
        ends[at] = *tasks[at].started.get_or_insert(ready) + tasks[at].nanos.unwrap_or(0) / 1000;
        ensure!(ends[at] < YEAR_9000, "its run times add up to thousands of years");
    }
    Ok(ends.into_iter().max().unwrap_or(0).saturating_sub(started))
}

fn progress(tasks: &[Task], steps: &[StepId], step_count: usize) -> Progress {
    let tallies = vec![Tally { complete: true, ..Tally::default() }; step_count];
    let mut progress = Progress { status: RunStatus::Done, ..Progress::new(tallies, Vec::new()) };
    for (task, &step) in tasks.iter().zip(steps) {
        let tally = &mut progress.tallies[step.index()];
        let Some(failure) = failure(task) else {
            tally.executed += 1;
            continue;
        };
        (tally.failed, progress.status) = (tally.failed + 1, RunStatus::Failed);
        if progress.problems.len() < PROBLEMS_SHOWN {
            let key = Some(key(task));
            progress.problems.push(Problem { step, key, failure, log: None, attempts: 1 });
        }
    }
    progress
}

fn failure(task: &Task) -> Option<Box<Failure>> {
    let message = task.error.as_ref()?;
    Some(Failure::new(crate::cause::parse(message).unwrap_or(Cause::Raised), message))
}

/// No step of a workflow has this one, so none looks for a result among these records.
fn identity(step: &str) -> Identity {
    let ingredients = [("imported step".into(), Digest::of(step.as_bytes()))].into();
    Identity { ingredients, ..Identity::default() }
}

fn output(name: &str, size: u64) -> Output {
    let place = Place::Dropped(Hold::default());
    let content = Content { digest: Digest::default(), size, executable: false, place };
    Output { own_key: Key::new(name), ..Output::new("", content) }
}
