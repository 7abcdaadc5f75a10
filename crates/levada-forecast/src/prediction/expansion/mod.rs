//! From a workflow and its inputs to the graph of what a run would execute. The real core does the
//! joins, loops and reuse, while each activation that it starts ends at once with imagined outputs.

mod habits;
mod imagining;
mod outlooks;

use super::graph::Graph;
use super::models::Models;
use super::replay::surrogate::{content, number_of};
use super::workload::Outlook;
use anyhow::{Context, Result, ensure};
use imagining::Imagination;
use levada_core::{Capacity, Core, Effect, Event, Item, Machines, Past, Setup};
use levada_model::record::{Attempt, Outputs, RecordId, RunId};
use levada_model::{Activation, Arg, Content, Digest, Fingerprint, Identity, Key, Place, Plan};
use levada_model::{Report, StepId, Task};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Each takes about 1 kB of memory.
pub const MOST_DOCUMENTS: usize = 5_000_000;
const TOO_LARGE: &str = "the run would have more than 5,000,000 documents; predict a part of it";
const AMPLE: Capacity = Capacity { cpus: 4096, memory: u64::MAX >> 2, gpus: 256 };

/// Is shown each job of the graph in turn, and may end the expansion.
pub type Watcher<'a> = dyn FnMut(StepId, &Activation) -> Result<()> + 'a;

struct Expansion<'a, P> {
    watcher: &'a mut Watcher<'a>,
    past: &'a mut P,
    imagination: Imagination<'a>,
    graph: Graph,
    /// The files of the graph that stand for real documents and for collections.
    known: FxHashMap<Digest, usize>,
    /// Reused outputs whose bytes were dropped. If they are rebuilt, they come out the same.
    dropped: FxHashMap<Fingerprint, Outputs>,
}

/// `inputs` has all the documents of each of the plan's. Also returns an outlook for each step.
pub fn expand<'a>(
    (plan, identities): (&'a Arc<Plan>, &[Identity]),
    (until, force): (&[StepId], &[StepId]),
    inputs: Vec<Vec<Item>>,
    past: &'a mut impl Past,
    models: &'a Models,
    watcher: &'a mut Watcher<'a>,
) -> Result<(Graph, Vec<Outlook>)> {
    let (imagination, (graph, known, dropped)) =
        (Imagination::new(plan, models), Default::default());
    let mut expansion = Expansion { watcher, past, imagination, graph, known, dropped };
    let setup =
        Setup::new(RunId(u32::MAX), plan.clone(), identities.into(), Machines::Local(AMPLE));
    let setup = Setup { until: until.into(), force: force.into(), ..setup };
    let (mut core, mut inputs) = (Core::new(setup), inputs);
    let (mut held, mut problems) = (Vec::<Task>::new(), Vec::new());
    loop {
        while core.advance(&mut expansion) {}
        let mut events = Vec::new();
        for effect in core.effects() {
            match effect {
                Effect::Read(input) => {
                    let items = std::mem::take(&mut inputs[input.index()]);
                    items.iter().for_each(|item| expansion.note_input(item));
                    events.push(Event::Read { input, items, last: true });
                }
                Effect::Start(task) if expansion.imagination.needs_keys(task.step) => {
                    held.push(task)
                }
                Effect::Start(task) => events.push(expansion.execute(task)?),
                Effect::Deliver(_, document) if number_of(&document.content).is_some() => {
                    expansion.graph.delivered_bytes += document.content.size;
                }
                Effect::Problem(problem) => problems.push(problem),
                _ => {}
            }
        }
        if events.is_empty() {
            let Some(first) = held.iter().map(|task| task.step).min() else { break };
            let due = held.extract_if(.., |task| task.step == first);
            events = due.map(|task| expansion.execute(task)).collect::<Result<_>>()?;
        }
        events.into_iter().for_each(|event| core.handle(event));
    }
    let Expansion { graph, imagination, .. } = expansion;
    let outlooks = outlooks::judge(plan, models, &graph, &imagination, &core.tallies(), &problems);
    Ok((graph, outlooks))
}

impl<P> Expansion<'_, P> {
    fn note_input(&mut self, item: &Item) {
        if let Item::Document(document) = item {
            self.imagination.note_key(document.stream, || document.key.clone());
        }
    }

    fn execute(&mut self, task: Task) -> Result<Event> {
        let attempt = |activation| {
            let result = Ok(self.add_job(task.step, activation)?);
            Ok(Attempt { started: 0, nanos: 1, peak_memory: 0, log: None, result })
        };
        let attempts = task.activations.iter().map(attempt).collect::<Result<_>>()?;
        Ok(Event::Reported(Report { task, attempts, observed: Vec::new() }))
    }

    fn add_job(&mut self, step: StepId, activation: &Activation) -> Result<Outputs> {
        (self.watcher)(step, activation)?;
        let args = activation.feed.iter().chain([activation]).flat_map(|call| &call.args);
        let reads = args.filter_map(|arg| self.file_of(arg)).collect();
        let used = self.graph.files.len().max(self.graph.jobs.len());
        ensure!(used < MOST_DOCUMENTS, TOO_LARGE);
        let rebuilt = self.dropped.get(&activation.fingerprint).cloned();
        let is_rebuilt = rebuilt.is_some();
        let imagine = || self.imagination.outputs(step, activation, MOST_DOCUMENTS - used);
        let mut outputs = rebuilt.or_else(imagine).context(TOO_LARGE)?;
        let files = self.graph.add_job(step, reads, outputs.iter().map(|it| it.content.size));
        for (output, file) in outputs.iter_mut().zip(files) {
            if is_rebuilt {
                output.content.place = Place::Object;
                self.known.insert(output.content.digest, file);
            } else {
                output.content = content(file, output.content.size);
            }
        }
        if !is_rebuilt {
            self.imagination.note_outputs(step, &activation.key, &outputs);
        }
        Ok(outputs)
    }

    fn file_of(&mut self, arg: &Arg) -> Option<usize> {
        match arg {
            Arg::Missing => None,
            Arg::Document(document) => Some(self.file_with(&document.content)),
            Arg::Collection(all) => {
                Some(self.known.get(&all.digest).copied().unwrap_or_else(|| {
                    let members =
                        all.members.iter().map(|it| self.file_with(&it.content)).collect();
                    *self.known.entry(all.digest).or_insert(self.graph.add_collection(members))
                }))
            }
        }
    }

    fn file_with(&mut self, content: &Content) -> usize {
        number_of(content).unwrap_or_else(|| {
            *self
                .known
                .entry(content.digest)
                .or_insert_with(|| self.graph.add_existing(content.size))
        })
    }
}

impl<P: Past> Past for Expansion<'_, P> {
    fn recall(
        &mut self,
        step: StepId,
        signature: Digest,
        fingerprint: Fingerprint,
        key: &Key,
    ) -> Option<(RecordId, Outputs)> {
        let (record, outputs) = self.past.recall(step, signature, fingerprint, key)?;
        self.imagination.note_outputs(step, key, &outputs);
        if outputs.iter().any(|output| output.content.is_dropped()) {
            self.dropped.insert(fingerprint, outputs.clone());
        }
        Some((record, outputs))
    }
}
