//! The rules of a workflow, applied one whole stream after another, with no reuse and no faults.
//! It shares no code with the core.

mod firings;

use crate::behaviour::{UNTIL, value_of};
use crate::workflow::Workflow;
use firings::{Firing, Held, agreed};
use levada_model::plan::{Action, Producer};
use levada_model::record::Output;
use levada_model::{Activation, Arg, Document, Key, LoopId, Meta, Plan, StepId, StreamId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A step, a round and a key.
pub type Site = (StepId, u32, Key);

/// All that the rules leave open, as one run settled it.
#[derive(Default)]
pub struct Choices {
    /// Which version each activation of a noisy step gave.
    pub noise: FxHashMap<Site, u64>,
    /// Which stream won each `first`.
    pub winners: BTreeMap<Site, StreamId>,
}

#[derive(Default)]
pub struct Results {
    /// For each of the plan's outputs, in key order.
    pub delivered: Vec<Vec<(Key, u64, Meta)>>,
    /// Each successful activation, with the bytes that it gave.
    pub made: BTreeSet<(Site, Vec<u64>)>,
    pub failed: bool,
}

pub fn values(outputs: &[Output]) -> Vec<u64> {
    outputs.iter().map(|output| value_of(&output.content)).collect()
}

pub fn summary(document: &Document) -> (Key, u64, Meta) {
    (document.key.clone(), value_of(&document.content), document.meta.clone())
}

/// Why a document is absent: the steps that failed, or none if it was skipped.
type Absence = BTreeSet<StepId>;

#[derive(Clone)]
struct Item {
    meta: Meta,
    document: Result<Arc<Document>, Absence>,
}

type Stream = BTreeMap<Key, Item>;
type Streams = FxHashMap<StreamId, Stream>;

/// The workflow, or one call of an inner one.
#[derive(Default)]
struct Frame {
    key: Key,
    meta: Meta,
    streams: Streams,
    round: u32,
    /// In a loop: the streams of the round before, and the keys that have left.
    before: Streams,
    left: BTreeSet<Key>,
    going_on: BTreeSet<Key>,
}

struct Interpreter<'a> {
    workflow: &'a Workflow,
    plan: &'a Plan,
    choices: &'a Choices,
    failures: BTreeMap<StepId, u64>,
    made: BTreeSet<(Site, Vec<u64>)>,
}

pub fn interpret(workflow: &Workflow, choices: &Choices) -> Results {
    let plan = &*workflow.plan;
    let mut frame = Frame::default();
    for (input, rows) in plan.inputs.iter().zip(&workflow.inputs) {
        for row in rows {
            match row.document(input.stream) {
                Some(document) => frame.put(document),
                None => frame.omit(input.stream, &row.key, &row.meta, &Absence::new()),
            }
        }
    }
    let (failures, made) = Default::default();
    let mut interpreter = Interpreter { workflow, plan, choices, failures, made };
    interpreter.run_steps(None, &mut frame);
    let documents = |stream| frame.items(stream).flat_map(|(_, item)| item.document.as_deref());
    Results {
        delivered: plan
            .outputs
            .iter()
            .map(|o| documents(o.stream).map(summary).collect())
            .collect(),
        failed: !interpreter.allows(&interpreter.failures.keys().copied().collect()),
        made: interpreter.made,
    }
}

impl Frame {
    fn items(&self, stream: StreamId) -> impl Iterator<Item = (&Key, &Item)> {
        self.streams.get(&stream).into_iter().flatten()
    }

    fn put(&mut self, document: Document) {
        let (stream, key, meta) = (document.stream, document.key.clone(), document.meta.clone());
        let item = Item { meta, document: Ok(Arc::new(document)) };
        self.streams.entry(stream).or_default().insert(key, item);
    }

    fn omit(&mut self, stream: StreamId, key: &Key, meta: &Meta, why: &Absence) {
        let item = Item { meta: meta.clone(), document: Err(why.clone()) };
        self.streams.entry(stream).or_default().insert(key.clone(), item);
    }
}

impl Interpreter<'_> {
    fn run_steps(&mut self, caller: Option<StepId>, frame: &mut Frame) {
        let plan = self.plan;
        for step in plan.step_ids().filter(|&step| plan[step].caller == caller) {
            match plan[step].in_loop {
                None => self.run_step(step, frame),
                Some(cycle) if plan[cycle].closer == step => self.run_loop(cycle, frame),
                Some(_) => {}
            }
        }
    }

    fn run_loop(&mut self, cycle: LoopId, frame: &mut Frame) {
        let plan = self.plan;
        let steps: Vec<_> = plan.step_ids().filter(|&s| plan[s].in_loop == Some(cycle)).collect();
        let mut latest = Streams::default();
        while frame.round == 0 || !frame.going_on.is_empty() {
            frame.round += 1;
            frame.going_on.clear();
            steps.iter().for_each(|&step| self.run_step(step, frame));
            let closing = frame.items(plan[plan[cycle].closer].streams[0]).map(|(key, _)| key);
            let leaving = closing.filter(|key| !frame.going_on.contains(key));
            frame.left.extend(leaving.cloned().collect::<Vec<_>>());
            for &stream in steps.iter().flat_map(|&step| &plan[step].streams) {
                let items = frame.streams.remove(&stream).unwrap_or_default();
                latest.entry(stream).or_default().extend(items.clone());
                frame.before.insert(stream, items);
            }
        }
        frame.streams.extend(latest);
        (frame.round, frame.left) = Default::default();
    }

    fn run_step(&mut self, step: StepId, frame: &mut Frame) {
        let behaviour = &self.workflow.behaviours[step.index()];
        let mut calls = Vec::new();
        for Firing { call, mut obstacle } in self.firings(step, frame) {
            if let (None, Some(when)) = (&obstacle, behaviour.when) {
                obstacle = match when.holds(&call.meta) {
                    Some(true) => None,
                    Some(false) => Some(Held::Absent(Absence::new())),
                    None => Some(Held::Fault),
                };
            }
            let by = self.plan[step].by.as_ref().filter(|_| behaviour.sees.stateful);
            if by.is_some_and(|by| firings::group_key(&call.meta, by).is_none()) {
                obstacle.get_or_insert(Held::Fault);
            }
            let absence = obstacle.map(|obstacle| self.stop(step, &call, obstacle, frame));
            match (&self.plan[step].action, absence) {
                (_, absence) if behaviour.sees.stateful => calls.push((call, absence)),
                (_, Some(_)) => {}
                (Action::Workflow { exports }, None) => self.call(step, call, exports, frame),
                (_, None) => self.execute(step, call, frame),
            }
        }
        if behaviour.sees.stateful {
            self.run_instances(step, calls, frame);
        }
    }

    fn run_instances(
        &mut self,
        step: StepId,
        calls: Vec<(Activation, Option<Absence>)>,
        frame: &mut Frame,
    ) {
        let by = self.plan[step].by.as_ref();
        let mut instances = BTreeMap::<Key, (Vec<Activation>, Absence)>::new();
        instances.extend(by.is_none().then(Default::default));
        let mut unplaced = Absence::new();
        for (call, absence) in calls {
            let key = by.map_or(Some(Key::default()), |by| firings::group_key(&call.meta, by));
            match (key, absence) {
                (Some(key), None) => instances.entry(key).or_default().0.push(call),
                (Some(key), Some(why)) => instances.entry(key).or_default().1.extend(why),
                (None, why) => unplaced.extend(why.into_iter().flatten()),
            }
        }
        for (key, (mut feed, mut culprits)) in instances {
            culprits.extend(&unplaced);
            feed.sort_by(|a, b| a.key.cmp(&b.key));
            let meta = frame.meta.with(&agreed(feed.iter().map(|call| &call.meta)));
            let is_void = !self.allows(&culprits) || feed.is_empty() && by.is_some();
            let call = Activation { feed, ..self.blank(step, frame.key.join(&key), meta) };
            let mut firing = Firing { call, obstacle: is_void.then_some(Held::Absent(culprits)) };
            firing.add(&self.plan[step], self.given(step, frame));
            match firing.obstacle {
                Some(obstacle) => _ = self.stop(step, &firing.call, obstacle, frame),
                None => self.execute(step, firing.call, frame),
            }
        }
    }

    fn execute(&mut self, step: StepId, call: Activation, frame: &mut Frame) {
        let plan = self.plan;
        let site = (step, frame.round, call.key.clone());
        let noise = self.choices.noise.get(&site).copied().unwrap_or_default();
        let Ok(outputs) = self.workflow.behaviours[step.index()].apply(&call, noise) else {
            self.stop(step, &call, Held::Fault, frame);
            return;
        };
        let closed = plan[step].in_loop.map(|id| &plan[id]).filter(|cycle| cycle.closer == step);
        if let (Some(cycle), Some(output)) = (closed, outputs.first())
            && UNTIL.holds(&output.own_meta) == Some(false)
        {
            if frame.round == cycle.max_rounds {
                self.stop(step, &call, Held::Fault, frame);
                return;
            }
            frame.going_on.insert(call.key.clone());
        }
        self.made.insert((site, values(&outputs)));
        for &stream in &plan[step].streams {
            let belongs = |output: &&Output| plan.stream_of(step, &output.port) == Some(stream);
            if !outputs.iter().any(|output| belongs(&output)) {
                frame.omit(stream, &call.key, &call.meta, &Absence::new());
            }
            // A call that returns nothing skips its key, unless the filter only speaks at the end.
            let mut calls = outputs.iter().filter(belongs).map(|output| output.call).peekable();
            if calls.peek().is_none() || calls.any(|call| call.is_some()) {
                for call in &call.feed {
                    frame.omit(stream, &call.key, &call.meta, &Absence::new());
                }
            }
            for output in outputs.iter().filter(belongs) {
                let from = output.call.map_or(&call, |at| &call.feed[at as usize]);
                frame.put(output.inherit(&from.key, &from.meta, stream, frame.round));
            }
        }
    }

    fn call(
        &mut self,
        caller: StepId,
        call: Activation,
        exports: &[(StreamId, StreamId)],
        frame: &mut Frame,
    ) {
        let mut inner = Frame { key: call.key.clone(), meta: call.meta, ..Frame::default() };
        for stream in self.plan.stream_ids() {
            let arg = match self.plan[stream].producer {
                Producer::Caller { step, binding } if step == caller => &call.args[binding],
                _ => continue,
            };
            for document in arg.documents() {
                let key = match arg {
                    Arg::Document(_) if !call.key.is_empty() => call.key.clone(),
                    _ if document.key.after(&call.key).is_some() => document.key.clone(),
                    _ => call.key.join(&document.key),
                };
                inner.put(Document { key, stream, ..(*document).clone() });
            }
        }
        self.run_steps(Some(caller), &mut inner);
        for &(from, stream) in exports {
            for (key, item) in inner.items(from) {
                match &item.document {
                    Ok(document) => frame.put(Document { stream, ..(**document).clone() }),
                    Err(why) => frame.omit(stream, key, &item.meta, why),
                }
            }
        }
    }

    /// Ends a firing without outputs, and says why they are absent.
    fn stop(&mut self, step: StepId, call: &Activation, why: Held, frame: &mut Frame) -> Absence {
        let why = match why {
            Held::Absent(why) => why,
            _ => {
                *self.failures.entry(step).or_default() += 1;
                [step].into()
            }
        };
        for call in call.feed.iter().chain([call]) {
            for &stream in &self.plan[step].streams {
                frame.omit(stream, &call.key, &call.meta, &why);
            }
        }
        why
    }

    /// Whether gathers may go on without what these steps failed to make.
    fn allows(&self, culprits: &Absence) -> bool {
        let around =
            |step: StepId| std::iter::successors(Some(step), |&step| self.plan[step].caller);
        let is_within = |outer: StepId| {
            let inside =
                self.failures.iter().filter(|(step, _)| around(**step).any(|s| s == outer));
            inside.map(|(_, count)| count).sum::<u64>() <= self.plan[outer].settings.allow_failures
        };
        culprits.iter().all(|&step| around(step).any(is_within))
    }
}
