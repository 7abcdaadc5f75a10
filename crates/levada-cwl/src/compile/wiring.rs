//! Adding steps, streams and inputs to the plan.

use super::Compiler;
use crate::document::Node;
use crate::links::{Feed, Sink};
use crate::mistake::{Mistake, Result};
use crate::operation::Operation;
use levada_model::plan::{Action, Binding, Input, Mode, Producer, Settings, Source, Step, Stream};
use levada_model::{InputId, Key, StepId, StreamId};
use serde_json::Value;
use std::rc::Rc;

const MOST_STEPS: usize = 10_000;
/// Of all operations together. Each use of a tool has a copy of it.
const MOST_BYTES: usize = 256 << 20;

/// Where the value of a source comes from. Of several streams, each key is in just one.
#[derive(Clone)]
pub enum Link {
    /// An input of the job, which becomes an input of the plan when a step takes it.
    Given(String, Rc<Value>),
    Whole(Vec<StreamId>),
    /// An array, as a document for each item. With a shape, the items of nested arrays.
    Items {
        streams: Vec<StreamId>,
        shape: Option<StreamId>,
    },
}

/// A step that is not yet in the plan.
pub struct Draft {
    pub name: String,
    pub caller: Option<StepId>,
    pub operation: Operation,
    pub settings: Settings,
    bindings: Vec<Binding>,
}

impl Draft {
    pub fn bind(&mut self, name: &str, mode: Mode, streams: Vec<StreamId>) -> usize {
        let position = self.bindings.len();
        let is_taken = self.bindings.iter().any(|other| other.name == name);
        let name = if is_taken { format!("{name}#{position}") } else { name.into() };
        self.bindings.push(binding(name, mode, streams));
        position
    }

    pub fn make_optional(&mut self, binding: usize) {
        self.bindings[binding].optional = true;
    }
}

pub fn binding(name: String, mode: Mode, streams: Vec<StreamId>) -> Binding {
    Binding { name, mode, streams, feedback: None, placed_as: None, optional: false }
}

impl Compiler<'_> {
    pub(super) fn draft(&self, name: &str, caller: Option<StepId>, at: &Node) -> Draft {
        let name =
            caller.map_or_else(|| name.into(), |it| format!("{}/{name}", self.plan[it].name));
        let (origin, script_seconds) = (at.at.to_string(), self.options.script_seconds);
        let operation = Operation { origin, script_seconds, ..Operation::default() };
        Draft { name, caller, operation, settings: Settings::default(), bindings: Vec::new() }
    }

    /// Gives a sink the whole value of each link.
    pub(super) fn feed(&mut self, draft: &mut Draft, mut sink: Sink, links: &[Link]) {
        for link in links {
            let (mode, streams, shape) = match link {
                // An input that was left out needs no document.
                Link::Given(_, value)
                    if value.is_null() && links.len() == 1 && sink.merge.is_none() =>
                {
                    continue;
                }
                Link::Given(name, value) => {
                    let whole = || vec![(Key::default(), (**value).clone())];
                    (Mode::With, vec![self.input(name.clone(), whole)], None)
                }
                Link::Whole(streams) => (Mode::With, streams.clone(), None),
                Link::Items { streams, shape } => (Mode::All, streams.clone(), *shape),
            };
            let binding = draft.bind(&sink.name, mode, streams);
            let shape = shape.map(|shape| draft.bind(&sink.name, Mode::With, vec![shape]));
            sink.feeds.push(Feed { binding, shape });
        }
        draft.operation.sinks.push(sink);
    }

    /// The streams that have a link's array item by item, if that needs no step.
    pub(super) fn items_of(&mut self, link: &Link) -> Option<Vec<StreamId>> {
        match link {
            Link::Items { streams, shape: None } => Some(streams.clone()),
            Link::Given(name, value) => {
                let items = value.as_array()?.iter().cloned();
                let keyed = || (0..).map(Key::number).zip(items).collect();
                Some(vec![self.input(format!("{name}:items"), keyed)])
            }
            _ => None,
        }
    }

    fn input(&mut self, name: String, values: impl FnOnce() -> Vec<(Key, Value)>) -> StreamId {
        if let Some(input) = self.plan.inputs.iter().find(|input| input.name == name) {
            return input.stream;
        }
        let producer = Producer::Input(InputId(self.plan.inputs.len() as u32));
        let stream = self.stream(name.clone(), producer);
        self.plan.inputs.push(Input {
            name,
            stream,
            source: Source::Cwl(values()),
            optional: true,
        });
        stream
    }

    pub(super) fn stream(&mut self, name: String, producer: Producer) -> StreamId {
        self.plan.streams.push(Stream { name, producer });
        StreamId(self.plan.streams.len() as u32 - 1)
    }

    pub(super) fn port(&mut self, step: StepId, port: &str) -> StreamId {
        if let Some(stream) = self.plan.stream_of(step, port) {
            return stream;
        }
        let owner = &self.plan[step].name;
        let name = if port.is_empty() { owner.clone() } else { format!("{owner}.{port}") };
        let stream = self.stream(name, Producer::Step { step, port: port.into() });
        self.plan.steps[step.index()].streams.push(stream);
        stream
    }

    /// What a step of the inner workflow gets under one of the caller's bindings.
    pub(super) fn handed_in(&mut self, caller: StepId, binding: usize) -> StreamId {
        let step = &self.plan[caller];
        let name = format!("{}/{}:given", step.name, step.bindings[binding].name);
        self.stream(name, Producer::Caller { step: caller, binding })
    }

    /// Passes a stream of the top level through each of the steps that lead to a workflow.
    fn hand_down(&mut self, stream: StreamId, caller: Option<StepId>) -> StreamId {
        let Some(caller) = caller else { return stream };
        let outside = self.hand_down(stream, self.plan[caller].caller);
        let name = self.plan[stream].name.clone();
        let bindings = &mut self.plan.steps[caller.index()].bindings;
        bindings.push(binding(name, Mode::With, vec![outside]));
        let position = bindings.len() - 1;
        self.handed_in(caller, position)
    }

    /// `held` has the literals with files that its operation refers to.
    pub(super) fn add(&mut self, mut draft: Draft, held: &[Value]) -> Result<StepId> {
        if !held.is_empty() {
            let stream =
                self.input(format!("{}:files", draft.name), || vec![(Key::default(), held.into())]);
            let stream = self.hand_down(stream, draft.caller);
            draft.operation.held = Some(draft.bind("#files", Mode::With, vec![stream]));
        }
        let operation = serde_json::to_string(&draft.operation).map_err(Mistake::new)?;
        self.bytes += operation.len();
        if self.plan.steps.len() >= MOST_STEPS || self.bytes > MOST_BYTES {
            let (origin, most) = (&draft.operation.origin, MOST_BYTES >> 20);
            return Err(Mistake::new(format!(
                "{origin}: the workflow is too large: over {MOST_STEPS} steps, or {most} MiB of tools"
            )));
        }
        let container = draft.operation.command().and_then(|tool| tool.container.as_ref());
        let container_is_hint =
            self.container.is_none() && container.is_some_and(|it| !it.is_required);
        let action =
            Action::Cwl { summary: draft.operation.summary(), operation, container_is_hint };
        Ok(self.push(draft, action))
    }

    pub(super) fn push(&mut self, draft: Draft, action: Action) -> StepId {
        let Draft { name, caller, settings, bindings, .. } = draft;
        let dir = self.dir.clone();
        self.plan.steps.push(Step {
            name,
            dir,
            caller,
            bindings,
            action,
            settings,
            ..Step::default()
        });
        StepId(self.plan.steps.len() as u32 - 1)
    }
}
