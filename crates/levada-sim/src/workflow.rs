//! A random workflow: its plan, its inputs and what its steps do.

use crate::behaviour::{Behaviour, content};
use crate::random::Random;
use levada_core::{Capacity, Event, Item};
use levada_model::plan::{Mode, Producer};
use levada_model::{Document, InputId, Key, Meta, Place, Plan, StepId, StreamId};
use rustc_hash::FxHashSet;
use std::fmt;
use std::sync::Arc;

pub const SITES: [&str; 2] = ["east", "west"];

pub struct Workflow {
    pub plan: Arc<Plan>,
    pub behaviours: Vec<Behaviour>,
    pub inputs: Vec<Vec<Row>>,
    pub capacity: Capacity,
}

#[derive(Clone)]
pub struct Row {
    pub key: Key,
    pub meta: Meta,
    /// `None` for an empty cell.
    pub value: Option<u64>,
}

impl Row {
    pub fn document(&self, stream: StreamId) -> Option<Document> {
        Some(Document {
            key: self.key.clone(),
            meta: self.meta.clone(),
            extension: ".bin".into(),
            content: content(self.value?, Place::Inline(Default::default())),
            is_value: false,
            stream,
            round: 0,
        })
    }
}

impl Workflow {
    /// Any number of the next rows of an input.
    pub fn read(&self, input: InputId, rows_read: &mut [usize], random: &mut Random) -> Event {
        let stream = self.plan[input].stream;
        let rest = &self.inputs[input.index()][rows_read[input.index()]..];
        let rows = &rest[..random.below(2 * rest.len() + 1).min(rest.len())];
        rows_read[input.index()] += rows.len();
        let items = rows.iter().map(|row| match row.document(stream) {
            Some(document) => Item::Document(document),
            None => Item::Skip { stream, key: row.key.clone(), meta: row.meta.clone() },
        });
        Event::Read { input, items: items.collect(), last: rows.len() == rest.len() }
    }

    /// Changes one step's code, or one input's bytes, as a user does between runs.
    pub fn edit(&mut self, random: &mut Random) {
        let input = random.below(self.inputs.len());
        let rows = &mut self.inputs[input];
        if rows.is_empty() || random.one_in(3) {
            let step = random.below(self.behaviours.len());
            self.behaviours[step].code = random.number();
        } else {
            let row = random.below(rows.len());
            rows[row].value = Some(random.number());
        }
    }

    /// Whether a step may be withdrawn, or skipped since another was: it is no result, and each
    /// of its streams goes only towards a `first`.
    pub fn only_races(&self, step: StepId) -> bool {
        let plan = &*self.plan;
        let own = &plan[step].streams;
        let is_read = |reader: StepId| {
            let bindings = plan[reader].bindings.iter();
            let reading = bindings.filter(|b| b.streams.iter().any(|s| own.contains(s)));
            reading.map(move |binding| (reader, &binding.mode))
        };
        let mut readers = plan.step_ids().flat_map(is_read).peekable();
        plan[step].caller.is_some_and(|caller| self.only_races(caller))
            || readers.peek().is_some()
                && !plan.outputs.iter().any(|output| own.contains(&output.stream))
                && readers.all(|(reader, mode)| *mode == Mode::First || self.only_races(reader))
    }

    /// Whether a step, or one that it descends from, has a `first`, or a `lookup` of what a step
    /// makes: firings wait behind one that awaits its lookup.
    pub fn hangs_on_order(&self, step: StepId) -> bool {
        let plan = &*self.plan;
        let has_race = |step: StepId| {
            plan[step].bindings.iter().any(|binding| match binding.mode {
                Mode::Lookup { .. } => plan.producer_of(binding.streams[0]).is_some(),
                ref mode => *mode == Mode::First,
            })
        };
        let mut reached = vec![step];
        let mut next = 0;
        while let Some(&step) = reached.get(next) {
            next += 1;
            let bindings = plan[step].bindings.iter();
            let read: Vec<_> = bindings.flat_map(|b| b.streams.iter().chain(&b.feedback)).collect();
            for other in plan.step_ids() {
                let feeds = plan[other].streams.iter().any(|stream| read.contains(&stream));
                let nests = plan[other].caller == Some(step) || plan[step].caller == Some(other);
                if (feeds || nests) && !reached.contains(&other) {
                    reached.push(other);
                }
            }
        }
        reached.into_iter().any(has_race)
    }

    /// Whether the step takes one stream, one document at a time, that nothing else takes.
    pub fn consumes_alone(&self, step: StepId) -> bool {
        let plan = &*self.plan;
        let is_simple = |step: StepId| plan[step].in_loop.is_none() && plan[step].caller.is_none();
        let [binding] = &plan[step].bindings[..] else { return false };
        let [stream] = binding.streams[..] else { return false };
        let bindings = plan.steps.iter().flat_map(|step| &step.bindings);
        binding.mode == Mode::Each
            && is_simple(step)
            && !self.behaviours[step.index()].sees.stateful
            && bindings.filter(|binding| binding.streams.contains(&stream)).count() == 1
            && matches!(plan[stream].producer, Producer::Step { step, .. }
                if is_simple(step) && !plan.steps.iter().any(|inner| inner.caller == Some(step)))
    }

    pub fn is_noisy(&self) -> bool {
        self.behaviours.iter().any(|behaviour| behaviour.noisy)
    }

    /// Whether different keys may have equal bytes.
    pub fn has_twins(&self) -> bool {
        let mut seen = FxHashSet::default();
        self.behaviours.iter().any(|behaviour| behaviour.variety.is_some())
            || self.inputs.iter().flatten().flat_map(|row| row.value).any(|it| !seen.insert(it))
    }

    pub fn is_cached(&self, step: StepId) -> bool {
        self.plan[step].settings.cache
            && self.plan[step].caller.is_none_or(|caller| self.is_cached(caller))
    }
}

impl fmt::Display for Workflow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plan = &*self.plan;
        let name = |stream: &StreamId| plan[*stream].name.as_str();
        for (input, rows) in plan.inputs.iter().zip(&self.inputs) {
            let keys: Vec<_> = rows.iter().take(12).map(|row| row.key.as_str()).collect();
            writeln!(f, "{}: {} rows {keys:?}", input.name, rows.len())?;
        }
        for (step, behaviour) in plan.steps.iter().zip(&self.behaviours) {
            write!(f, "{} (caller {:?}, loop {:?}):", step.name, step.caller, step.in_loop)?;
            for binding in &step.bindings {
                let streams: Vec<_> =
                    binding.streams.iter().chain(&binding.feedback).map(name).collect();
                write!(f, " {:?}{streams:?}", binding.mode)?;
                f.write_str(if binding.optional { "?" } else { "" })?;
            }
            let (by, unmatched, settings) = (&step.by, step.skip_unmatched, &step.settings);
            write!(f, " by {by:?}, skip unmatched {unmatched}, keep {:?},", settings.keep)?;
            writeln!(f, " cache {}, allow {}", settings.cache, settings.allow_failures)?;
            let (cpus, memory, gpus) = (settings.cpus, settings.memory, settings.gpus);
            writeln!(f, "    {cpus} cores, {memory:?} bytes, {gpus} GPUs at {:?}", settings.site)?;
            writeln!(f, "    {behaviour:?}")?;
        }
        let outputs: Vec<_> = plan.outputs.iter().map(|output| name(&output.stream)).collect();
        write!(f, "outputs {outputs:?} on {:?}", self.capacity)
    }
}
